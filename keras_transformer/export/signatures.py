"""The serving signatures: `Translator`'s own search, between a tokenizer and a detokenizer."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from keras_transformer.engines.inference import Inference
from keras_transformer.engines.search_options import BATCH_SIZE, SCORING_BATCH_SIZE, SearchOptions
from keras_transformer.export import serving_sentences, serving_text
from keras_transformer.export.output_table import TransposedOutputTable
from keras_transformer.export.serving_directions import (
    DirectionTable,
    RowDirections,
    in_one_direction,
)
from keras_transformer.export.serving_search import GraphSearch
from keras_transformer.export.serving_text import GraphTokenizer
from keras_transformer.export.statuses import (
    CHARACTERS_LOST,
    EMPTY,
    NO_SCORE,
    NOT_FINITE,
    OK,
    TOO_LONG,
    UNKNOWN_DIRECTION,
)
from keras_transformer.layers.common import Tensor
from keras_transformer.storage.model_folder import StoredModel
from keras_transformer.text.sentences import LETTER


def serving_module(
    inference: Inference,
    model: StoredModel,
    options: SearchOptions,
    splits_sentences: bool,
    use_xla: bool,
) -> tuple[tf.Module, dict[str, Any]]:
    """What `tf.saved_model.save` takes: an object that owns the state, and the signatures."""
    module = tf.Module()
    module.tokenizer = tokenizer = GraphTokenizer(model.tokenizer)
    max_length, longest_output = inference.max_length, inference.longest_output
    graph_search = GraphSearch(inference, options, use_xla)

    def own_direction(text: Tensor) -> RowDirections:
        return in_one_direction(model.tokenizer, model.source, model.target, tf.size(text))

    def sentence_candidates(
        text: Tensor, directions: RowDirections, count: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        def search(source_ids: Tensor, tags: Tensor) -> list[Tensor]:
            return [each[:, :count] for each in graph_search.search(source_ids, tags, count)]

        has_letters = serving_sentences.contains(text, LETTER)
        spelling = serving_sentences.ordinary_spelling(text, tokenizer.cost)
        spelling = tf.where(has_letters, spelling, "")
        rows = tokenizer.encode(spelling, max_length, True, directions.prefixes)
        unchanged = tf.one_hot(0, count, 0.0, float("-inf"))
        defaults = [tf.zeros((count, longest_output), "int32"), unchanged]
        is_wanted, columns = has_letters & (rows.status == OK), [rows.ids, directions.tags]
        ids, scores = _in_groups(search, columns, is_wanted, BATCH_SIZE, defaults)
        translations, is_lost = tokenizer.decode(ids, rows, directions)
        status = tf.where(is_lost[:, 0], CHARACTERS_LOST, rows.status)
        return tf.where(has_letters[:, None], translations, text[:, None]), scores, status

    def candidates(
        text: Tensor, directions: RowDirections, count: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        text, status = serving_text.screen(text)
        rows, before = serving_sentences.split(
            text, serving_text.tidy, directions, splits_sentences
        )
        own = directions.take(rows.value_rowids())
        texts, scores, statuses = sentence_candidates(rows.values, own, count)
        translations, scores = serving_sentences.rejoin(rows, before[:, None] + texts, scores)

        is_valid = status == OK
        for problem in (CHARACTERS_LOST, TOO_LONG):
            status = tf.where(
                tf.reduce_any(rows.with_values(statuses == problem), 1), problem, status
            )
        is_found = tf.math.is_finite(scores)
        status = tf.where(is_valid & ~is_found[:, 0], NOT_FINITE, status)
        is_found &= ((is_valid & (status != TOO_LONG)) | (status == EMPTY))[:, None]
        translations = tf.where(is_found, translations, "")
        return translations, tf.where(is_found, scores, NO_SCORE), status

    def translate(text: Tensor) -> dict[str, Tensor]:
        translations, scores, status = candidates(text, own_direction(text), 1)
        return {"translation": translations[:, 0], "score": scores[:, 0], "status": status}

    def n_best(text: Tensor) -> dict[str, Tensor]:
        translations, scores, status = candidates(text, own_direction(text), options.count)
        return {"translations": translations, "scores": scores, "status": status}

    def in_directions(
        table: DirectionTable, text: Tensor, target: Tensor, source: Tensor | None = None
    ) -> dict[str, Tensor]:
        for codes in (target, target if source is None else source):
            tf.debugging.assert_equal(tf.size(text), tf.size(codes), "Give one code for each text.")
        directions, is_known = table.look_up(source, target)
        translations, scores, status = candidates(tf.where(is_known, text, ""), directions, 1)
        return {
            "translation": translations[:, 0],
            "score": tf.where(is_known, scores[:, 0], NO_SCORE),
            "status": tf.where(is_known, status, UNKNOWN_DIRECTION),
        }

    def score(source: Tensor, target: Tensor) -> dict[str, Tensor]:
        def log_probability(*ids: Tensor) -> list[Tensor]:
            return [inference.log_probability(*ids)]

        tf.debugging.assert_equal(tf.size(source), tf.size(target), "Give one target per source.")
        (source, status), (target, target_status) = map(serving_text.screen, (source, target))
        spelling = serving_sentences.ordinary_spelling(serving_text.tidy(source), tokenizer.cost)
        *_, prefixes, tags = own_direction(source)
        sources = tokenizer.encode(spelling, max_length, True, prefixes)
        targets = tokenizer.encode(serving_text.clean(target), max_length, False, tags)
        for later in (sources.status, target_status, targets.status):
            status = tf.where(status == OK, later, status)
        ids, defaults = [sources.ids, targets.ids], [tf.constant(NO_SCORE)]
        (scores,) = _in_groups(log_probability, ids, status == OK, SCORING_BATCH_SIZE, defaults)
        is_finite = tf.math.is_finite(scores)
        status = tf.where(is_finite, status, NOT_FINITE)
        return {"score": tf.where(is_finite, scores, NO_SCORE), "status": status}

    def signature(function: Callable[..., Any], *names: str) -> Any:
        inputs = [tf.TensorSpec([None], tf.string, name) for name in names]
        return tf.function(function, autograph=False).get_concrete_function(*inputs)

    with TransposedOutputTable(inference.models[0]) as scope:
        signatures = {
            "serving_default": signature(translate, "text"),
            "n_best": signature(n_best, "text"),
            "score": signature(score, "source", "target"),
        }
        if directions := model.tokenizer.directions:
            table = DirectionTable(model.tokenizer, directions, model.source)

            def into(text: Tensor, target: Tensor) -> dict[str, Tensor]:
                return in_directions(table, text, target)

            def between(text: Tensor, source: Tensor, target: Tensor) -> dict[str, Tensor]:
                return in_directions(table, text, target, source)

            signatures["into"] = signature(into, "text", "target")
            signatures["between"] = signature(between, "text", "source", "target")
    # The module holds plain variables, because a Keras model would hide them from the server's
    # graph-mode loader.
    module.weights = scope.variables
    return module, signatures


def _in_groups(
    function: Callable[..., list[Tensor]],
    columns: list[Any],
    is_wanted: Tensor,
    group_size: int,
    defaults: list[Tensor],
) -> list[Tensor]:
    """Apply `function` to the wanted rows, in groups of similar length, which bounds memory.

    The first of the `columns` is ragged, and others may be. Every other row gets `defaults`.
    """
    wanted = tf.where(is_wanted)[:, 0]
    order = tf.gather(wanted, tf.argsort(tf.gather(columns[0].row_lengths(), wanted)))

    def one_group(start: Tensor, results: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        rows = order[start : start + group_size]
        own = (tf.gather(column, rows) for column in columns)
        outputs = function(*(x.to_tensor() if isinstance(x, tf.RaggedTensor) else x for x in own))
        return start + group_size, [
            tf.tensor_scatter_nd_update(result, rows[:, None], output)
            for result, output in zip(results, outputs, strict=True)
        ]

    results = [tf.broadcast_to(each, (tf.size(is_wanted), *each.shape)) for each in defaults]
    return tf.while_loop(
        lambda start, _: start < tf.size(order), one_group, (0, results), parallel_iterations=1
    )[1]
