"""Export a model for TF Serving or CTranslate2."""

import argparse
import os
from pathlib import Path

from keras_transformer.backend import start_backend, without_start_up_noise
from keras_transformer.cli import common
from keras_transformer.decoding.options import BEAM_SIZE, LENGTH_PENALTY
from keras_transformer.errors import InputError, require, say
from keras_transformer.model_folder import StoredModel, find_model
from keras_transformer.training.settings import flag


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="RUN", help=common.MODEL_HELP)
    parser.add_argument("destination", type=Path, metavar="DEST", help="the folder to write")
    parser.add_argument(
        "--format",
        choices=("saved-model", "ctranslate2"),
        default="saved-model",
        help="(%(default)s)",
    )
    served = parser.add_argument_group("saved-model", "It becomes the next version in DEST.")
    common.add_search_options(served)
    served.add_argument(
        "--n-best", type=int, metavar="N", help="candidates of the n_best signature (the beam)"
    )
    served.add_argument("--xla", action="store_true", help="for a server that has XLA switched on")
    converted = parser.add_argument_group("ctranslate2")
    converted.add_argument("--quantization", choices=("int8",), help="(none: float32)")
    converted.add_argument("--overwrite", action="store_true", help="replace an earlier export")


def run(options: argparse.Namespace) -> None:
    if options.format == "saved-model":
        _refuse(options, quantization=None, overwrite=False)
        print(_export_saved_model(options))
        return
    _refuse(options, beam_size=BEAM_SIZE, length_penalty=LENGTH_PENALTY, n_best=None, xla=False)
    from keras_transformer.export.ctranslate2_model import export_ctranslate2

    model = StoredModel.read(find_model(options.model))
    export_ctranslate2(model, options.destination, options.quantization, options.overwrite)
    print(options.destination)


def _refuse(options: argparse.Namespace, **defaults: object) -> None:
    for name, default in defaults.items():
        if getattr(options, name) != default:
            raise InputError(
                f"{flag(name)} does not apply to --format {options.format}. Leave it out."
            )


def _export_saved_model(options: argparse.Namespace) -> Path:
    count = options.beam_size if options.n_best is None else options.n_best
    search, destination = common.search_options(options, count), options.destination
    if destination.is_file() or (destination / "saved_model.pb").exists():
        raise InputError(f"{destination} is no folder of versions. Give one, or a new folder.")
    folder = find_model(options.model)
    # Model folders open on every backend, and only this one makes a graph of plain ops.
    os.environ["KERAS_BACKEND"] = "tensorflow"
    with without_start_up_noise():
        require("tensorflow_text", "A SavedModel", "tensorflow-text")
    if start_backend() != "tensorflow":
        raise InputError("Keras has started on another backend. Export in a process of its own.")
    from keras_transformer.export.saved_model import export_saved_model

    translator = common.load_translator(folder)
    say("Exporting, then checking the result against Translator")
    return export_saved_model(translator, destination, search, options.xla)
