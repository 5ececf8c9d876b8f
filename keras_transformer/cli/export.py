"""Export a model for TF Serving, CTranslate2 or transformers."""

import argparse
import dataclasses
import os
from pathlib import Path

from keras_transformer.cli import common, opening, search_flags
from keras_transformer.core.progress import say
from keras_transformer.export.formats import FORMATS, ExportOptions, export_model
from keras_transformer.storage.loading import open_model
from keras_transformer.translation.translator import raw_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    common.add_model_argument(parser)
    parser.add_argument("destination", type=Path, metavar="DEST", help="the folder to write")
    parser.add_argument("--format", choices=FORMATS, default="saved-model", help="(%(default)s)")
    served = parser.add_argument_group(
        "saved-model", "The export is written as the next version in DEST."
    )
    search_flags.add_options(served.add_argument, *search_flags.SEARCH)
    served.add_argument(
        "--n-best",
        type=int,
        metavar="N",
        help="translations that the n_best signature returns (the beam size)",
    )
    served.add_argument(
        "--xla", action="store_true", help="compile the search; the server needs XLA switched on"
    )
    converted = parser.add_argument_group("ctranslate2 and transformers")
    converted.add_argument(
        "--quantization", choices=("int8",), help="quantise CTranslate2's weights (keep float32)"
    )
    converted.add_argument("--overwrite", action="store_true", help="replace an earlier export")


def run(options: argparse.Namespace) -> None:
    """Run the command."""
    names = [field.name for field in dataclasses.fields(ExportOptions)]
    export = ExportOptions(**{name: vars(options)[name] for name in names})
    # Avoid `Translator.load`, which starts a backend. Only the SavedModel export needs one, and
    # it chooses the backend itself.
    asked = options.source, options.target, options.prefix
    model = open_model(options.model, *asked, zero_shot=options.zero_shot)
    if export.format == "saved-model":
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"  # Tracing a graph needs no GPU.
        os.environ["KERAS_BACKEND"] = "tensorflow"
        common.import_modules(options.modules)
        opening.warn_if_synthetic(model.synthetic)
        say("Exporting, then checking the result against Translator")
    print(export_model(model, options.destination, export, raw_output, options.model))
