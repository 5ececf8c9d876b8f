"""A SavedModel with text in and text out, as the next version in a TF Serving model folder."""

import math
from pathlib import Path

import filelock
import tensorflow as tf

from keras_transformer import files
from keras_transformer.decoding.options import SearchOptions
from keras_transformer.decoding.translator import Translator
from keras_transformer.errors import InputError
from keras_transformer.export.server_files import write_server_files
from keras_transformer.export.signatures import serving_module


def export_saved_model(
    translator: Translator, destination: Path, options: SearchOptions, use_xla: bool = False
) -> Path:
    """Returns the new version's folder, which appears only once it has passed its check."""
    destination.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(destination / ".lock"):  # Two exports must not take one number.
        for leftover in files.unfinished(destination):
            files.remove(leftover)
        taken = [int(path.name) for path in destination.iterdir() if path.name.isdecimal()]
        folder = destination / str(max(taken, default=0) + 1)
        sentences = _sample_sentences(translator)
        module, signatures = serving_module(translator, options, use_xla)
        with files.atomic_folder(folder) as scratch:
            tf.saved_model.save(module, str(scratch), signatures)
            write_server_files(scratch, sentences)
            _check(scratch, translator, options, sentences)
    return folder


def _sample_sentences(translator: Translator) -> list[str]:
    """Runs of the vocabulary's own words, which suit any language and any length limit."""
    tokenizer = translator.tokenizer
    pieces = tokenizer.pieces(range(tokenizer.vocabulary_size))
    words = [piece[1:] for piece in pieces if piece.startswith("▁") and piece[1:].isalpha()]
    words = (words or ["a"]) * 16
    lengths = [min(length, translator._engine.max_length // 2) for length in (1, 3, 5, 7)]
    return [" ".join(words[length : 2 * length]) for length in lengths]


def _check(
    folder: Path, translator: Translator, options: SearchOptions, sentences: list[str]
) -> None:
    served = tf.saved_model.load(str(folder)).signatures["serving_default"]
    outputs = served(text=tf.constant(sentences))
    best = SearchOptions(options.beam_size, options.length_penalty)
    for row, (expected,) in enumerate(translator._search_lines(sentences, best)):
        text, score = outputs["translation"][row].numpy().decode(), float(outputs["score"][row])
        # Other text can be right only in a tie.
        tolerance = 1e-2 if text == expected.text else 1e-4
        if not math.isclose(score, expected.score, rel_tol=tolerance, abs_tol=tolerance):
            raise InputError(
                f"Nothing was exported: for {sentences[row]!r} the SavedModel gives {text!r} "
                f"({score:.4f}), but Translator gives {expected.text!r} ({expected.score:.4f}). "
                "Install tensorflow and tensorflow-text of one release."
            )
