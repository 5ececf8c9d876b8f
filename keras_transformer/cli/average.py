"""Average the weights of checkpoints into a new model folder."""

import argparse
import functools
from pathlib import Path

from keras_transformer.cli import common
from keras_transformer.core.errors import InputError, check_at_least
from keras_transformer.core.progress import say
from keras_transformer.storage.loading import open_model
from keras_transformer.storage.model_folder import average
from keras_transformer.storage.run_folder import RunFolder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument(
        "models",
        nargs="+",
        metavar="FOLDER",
        help="several models, or one run folder whose checkpoints are averaged",
    )
    common.add_language_options(parser)
    parser.add_argument("--last", type=int, metavar="N", help="average only the last N (all)")
    parser.add_argument("--output", type=Path, required=True, metavar="MODEL", help="a new folder")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing model folder")


def run(options: argparse.Namespace) -> None:
    """Run the command."""
    check_at_least(1, **{"--last": options.last})
    checkpoints = RunFolder(options.models[0]).checkpoints() if len(options.models) == 1 else []
    folders = checkpoints or options.models
    count = options.last or len(folders)
    if count > len(folders):
        raise InputError(f"--last is {count}, but there are only {len(folders)} models. Lower it.")
    read = functools.partial(open_model, source=options.source, target=options.target)
    average(folders[-count:], read).write_new(options.output, options.overwrite)
    say(f"Averaged {', '.join(map(str, folders[-count:]))} into {options.output}")
