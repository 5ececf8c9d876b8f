"""A SavedModel with text in and text out, as the next version in a TF Serving model folder."""

import bisect
import contextlib
import math
import warnings
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

from keras_transformer import files
from keras_transformer.data.tokenizer import Tokenizer
from keras_transformer.decoding.engine import KerasEngine
from keras_transformer.decoding.options import SearchOptions
from keras_transformer.decoding.pipeline import TextPipeline
from keras_transformer.errors import InputError, InputWarning
from keras_transformer.export.output_table import untied
from keras_transformer.export.server_files import write_server_files
from keras_transformer.export.serving_search import xla_shapes
from keras_transformer.export.signatures import serving_module
from keras_transformer.model_folder import StoredModel


def export_saved_model(
    model: StoredModel,
    destination: Path,
    options: SearchOptions,
    use_xla: bool = False,
    split_sentences: bool = True,
) -> Path:
    """Write the next version, and return its folder. It appears only if it passes `_check`."""
    engine = KerasEngine([untied(model)], model.tokenizer)
    requests = warm_up_requests(model.tokenizer, engine.max_length, use_xla)
    languages = model.source, model.target
    pipeline = TextPipeline(engine, model.tokenizer, *languages, split_sentences=split_sentences)
    module, signatures = serving_module(engine.inference, pipeline, options, use_xla)
    with files.locked(destination / ".lock"):  # Two exports must not get the same version.
        taken = [int(path.name) for path in destination.iterdir() if path.name.isdecimal()]
        folder = destination / str(max(taken, default=0) + 1)
        with files.atomic_folder(folder) as scratch:
            tf.saved_model.save(module, str(scratch), signatures)
            write_server_files(scratch, requests)
            with _without_tf32(), warnings.catch_warnings(action="ignore", category=InputWarning):
                _check(scratch, pipeline, options, requests[0])
    return folder


@contextlib.contextmanager
def _without_tf32() -> Iterator[None]:
    """Switch off a GPU's TF32 products, whose rounding would make two equal graphs disagree."""
    was_enabled = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(was_enabled)


def warm_up_requests(tokenizer: Tokenizer, max_length: int, use_xla: bool) -> list[list[str]]:
    """Requests made of the vocabulary's words, so that they suit any language and length limit.

    For XLA, the first request is followed by one for each shape that the server will compile.
    """
    pieces = tokenizer.pieces(range(tokenizer.vocabulary_size))
    words = [piece[1:] for piece in pieces if piece.startswith("▁") and piece[1:].isalpha()]
    words = (words or ["a"]) * max(16, max_length)
    counts = [min(count, max_length // 2) for count in (1, 3, 5, 7)]
    requests = [[" ".join(words[count : 2 * count]) for count in counts]]
    if use_xla:
        texts = [" ".join(words[:count]) for count in range(1, max_length + 1)]
        sizes = [len(ids) for ids in tokenizer.encode_sources(texts)]
        rows, lengths = xla_shapes(max_length)
        longest = [texts[max(0, bisect.bisect(sizes, length) - 1)] for length in lengths]
        requests += [[text, *texts[:1] * (count - 1)] for count in rows for text in longest]
    return requests


def _check(
    folder: Path, pipeline: TextPipeline, options: SearchOptions, sentences: list[str]
) -> None:
    """Raise an error unless the saved graph translates the sentences as the pipeline does."""
    served = tf.saved_model.load(str(folder)).signatures["serving_default"]
    outputs = served(text=tf.constant(sentences))
    best = SearchOptions(options.beam_size, options.length_penalty)
    for row, (expected,) in enumerate(pipeline.search(sentences, best)):
        text, score = outputs["translation"][row].numpy().decode(), float(outputs["score"][row])
        # A different text is acceptable only if its score ties with the expected one.
        tolerance = 1e-2 if text == expected.text else 1e-4
        if not math.isclose(score, expected.score, rel_tol=tolerance, abs_tol=tolerance):
            raise InputError(
                f"Nothing was exported: for {sentences[row]!r} the SavedModel gives {text!r} "
                f"({score:.4f}), but Translator gives {expected.text!r} ({expected.score:.4f}). "
                "Install tensorflow and tensorflow-text of one release."
            )
