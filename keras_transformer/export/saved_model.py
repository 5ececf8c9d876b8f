"""A SavedModel with text in and text out, as the next version in a TF Serving model folder."""

import bisect
import contextlib
import math
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

from keras_transformer.core import files
from keras_transformer.core.errors import InputError
from keras_transformer.engines.keras_engine import KerasEngine
from keras_transformer.engines.opening import Opened
from keras_transformer.engines.search_options import SearchOptions
from keras_transformer.export.formats import Translate
from keras_transformer.export.output_table import untied
from keras_transformer.export.samples import sample_sentences, sample_words
from keras_transformer.export.server_files import write_server_files
from keras_transformer.export.serving_search import xla_shapes
from keras_transformer.export.signatures import serving_module
from keras_transformer.storage.model_folder import StoredModel
from keras_transformer.text.tokenizer import Tokenizer


def export_saved_model(
    model: StoredModel,
    destination: Path,
    options: SearchOptions,
    use_xla: bool,
    splits_sentences: bool,
    translate: Translate,
    expected: list[tuple[str, float]] | None,
) -> Path:
    """Write the next version, and return its folder. It appears only if it passes a check.

    The saved graph must translate the sample sentences as `expected`, or else as `translate` does.
    """
    engine = KerasEngine([untied(model)], model.tokenizer)
    requests = warm_up_requests(model.tokenizer, engine.max_length, use_xla)
    module, signatures = serving_module(engine.inference, model, options, splits_sentences, use_xla)
    with files.locked(destination / ".lock"):  # Two exports must not get the same version.
        taken = [int(path.name) for path in destination.iterdir() if path.name.isdecimal()]
        folder = destination / str(max(taken, default=0) + 1)
        with files.atomic_folder(folder) as scratch:
            tf.saved_model.save(module, str(scratch), signatures)
            write_server_files(scratch, requests)
            with _without_tf32():
                expected = expected or translate(
                    Opened(engine, model.tokenizer, model), requests[0]
                )
                _check(scratch, requests[0], expected)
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
    """The sample sentences and, for XLA, a request for each shape that the server will compile."""
    requests = [sample_sentences(tokenizer, max_length)]
    if use_xla:
        words = sample_words(tokenizer, max_length)
        texts = [" ".join(words[:count]) for count in range(1, max_length + 1)]
        sizes = [len(ids) for ids in tokenizer.encode_sources(texts)]
        rows, lengths = xla_shapes(max_length)
        longest = [texts[max(0, bisect.bisect(sizes, length) - 1)] for length in lengths]
        requests += [[text, *texts[:1] * (count - 1)] for count in rows for text in longest]
    return requests


def _check(folder: Path, sentences: list[str], candidates: list[tuple[str, float]]) -> None:
    """Raise an error unless the saved graph translates the sentences as the `candidates` say."""
    served = tf.saved_model.load(str(folder)).signatures["serving_default"]
    outputs = served(text=tf.constant(sentences))
    for row, (expected, expected_score) in enumerate(candidates):
        text, score = outputs["translation"][row].numpy().decode(), float(outputs["score"][row])
        # A different text is acceptable only if its score ties with the expected one.
        tolerance = 1e-2 if text == expected else 1e-4
        if not math.isclose(score, expected_score, rel_tol=tolerance, abs_tol=tolerance):
            raise InputError(
                f"Nothing was exported: for {sentences[row]!r} the SavedModel gives {text!r} "
                f"({score:.4f}), but Translator gives {expected!r} ({expected_score:.4f}). "
                "Install tensorflow and tensorflow-text of one release. If the model is your own "
                "subclass, check that it gives the same results under tf.function."
            )
