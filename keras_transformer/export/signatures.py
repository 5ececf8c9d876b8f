"""The serving signatures: `Translator`'s own search, between a tokenizer and a detokenizer."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import tensorflow as tf

from keras_transformer.data.tokenizer import Tokenizer
from keras_transformer.decoding.inference import Inference
from keras_transformer.decoding.options import BATCH_SIZE, SCORING_BATCH_SIZE, SearchOptions
from keras_transformer.export.serving_text import (
    CHARACTERS_LOST,
    EMPTY,
    NOT_FINITE,
    OK,
    GraphTokenizer,
)
from keras_transformer.layers import chunks
from keras_transformer.layers.common import Tensor

# JSON has no infinity, and the server's REST interface would write one all the same.
NO_SCORE = -1e9


def serving_module(
    inference: Inference, vocabulary: Tokenizer, options: SearchOptions, use_xla: bool
) -> tuple[tf.Module, dict[str, Any]]:
    """What `tf.saved_model.save` takes: an object that owns the state, and the signatures."""
    module, (model,) = tf.Module(), inference.models
    # Not the Keras model: that would hide variables from the server's graph-mode loader.
    module.weights = [weight.value for weight in model.weights]
    module.tokenizer = tokenizer = GraphTokenizer(vocabulary)
    max_length, longest_output = inference.max_length, inference.longest_output
    in_groups = functools.partial(_in_groups, xla_length=max_length if use_xla else None)

    def candidates(text: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
        def search(source_ids: Tensor) -> list[Tensor]:
            ids, scores, _ = inference.search(source_ids, options=replace(options, count=count))
            return [tf.pad(ids, [(0, 0), (0, 0), (0, longest_output - tf.shape(ids)[2])]), scores]

        sources, status, _ = rows = tokenizer.encode(text, max_length, are_sources=True)
        defaults = [tf.zeros((count, longest_output), "int32"), tf.fill([count], float("-inf"))]
        ids, scores = in_groups(search, [sources], status == OK, BATCH_SIZE, defaults)
        is_found = tf.math.is_finite(scores)
        status = tf.where((status == OK) & ~is_found[:, 0], NOT_FINITE, status)
        is_blank = (status == EMPTY)[:, None] & (tf.range(count) == 0)
        scores = tf.where(is_found, scores, tf.where(is_blank, 0.0, NO_SCORE))
        translations, is_lost = tokenizer.decode(ids, rows)
        status = tf.where((status == OK) & is_lost[:, 0], CHARACTERS_LOST, status)
        return tf.where(is_found, translations, ""), scores, status

    def translate(text: Tensor) -> dict[str, Tensor]:
        translations, scores, status = candidates(text, 1)
        return {"translation": translations[:, 0], "score": scores[:, 0], "status": status}

    def n_best(text: Tensor) -> dict[str, Tensor]:
        translations, scores, status = candidates(text, options.count)
        return {"translations": translations, "scores": scores, "status": status}

    def score(source: Tensor, target: Tensor) -> dict[str, Tensor]:
        def log_probability(*ids: Tensor) -> list[Tensor]:
            return [inference.log_probability(*ids)]

        tf.debugging.assert_equal(tf.size(source), tf.size(target), "Give one target per source.")
        sources = tokenizer.encode(source, max_length, are_sources=True)
        targets = tokenizer.encode(target, max_length, are_sources=False)
        status = tf.where(sources.status == OK, targets.status, sources.status)
        ids, defaults = [sources.ids, targets.ids], [tf.constant(NO_SCORE)]
        (scores,) = in_groups(log_probability, ids, status == OK, SCORING_BATCH_SIZE, defaults)
        is_finite = tf.math.is_finite(scores)
        status = tf.where(is_finite, status, NOT_FINITE)
        return {"score": tf.where(is_finite, scores, NO_SCORE), "status": status}

    def signature(function: Callable[..., Any], *names: str) -> Any:
        inputs = [tf.TensorSpec([None], tf.string, name) for name in names]
        with chunks.short_rows():  # `max_length` bounds them, and the groups bound the memory.
            return tf.function(function, autograph=False).get_concrete_function(*inputs)

    return module, {
        "serving_default": signature(translate, "text"),
        "n_best": signature(n_best, "text"),
        "score": signature(score, "source", "target"),
    }


def _in_groups(
    function: Callable[..., list[Tensor]],
    columns: list[tf.RaggedTensor],
    is_wanted: Tensor,
    group_size: int,
    defaults: list[Tensor],
    xla_length: int | None,
) -> list[Tensor]:
    """Apply `function` to the wanted rows, a few of like length at a time, which bounds memory.

    Every other row gets `defaults`. XLA gets one fixed shape, so that it compiles only once.
    """
    if xla_length:
        function = tf.function(function, jit_compile=True, autograph=False)
    wanted = tf.where(is_wanted)[:, 0]
    order = tf.gather(wanted, tf.argsort(tf.gather(columns[0].row_lengths(), wanted)))

    def one_group(start: Tensor, results: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        rows = order[start : start + group_size]
        shape = (group_size, xla_length) if xla_length else None
        outputs = function(*(tf.gather(column, rows).to_tensor(shape=shape) for column in columns))
        return start + group_size, [
            tf.tensor_scatter_nd_update(result, rows[:, None], output[: tf.size(rows)])
            for result, output in zip(results, outputs, strict=True)
        ]

    results = [tf.broadcast_to(each, (tf.size(is_wanted), *each.shape)) for each in defaults]
    return tf.while_loop(
        lambda start, _: start < tf.size(order), one_group, (0, results), parallel_iterations=1
    )[1]
