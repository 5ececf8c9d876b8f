"""Average the weights of checkpoints into a new model folder."""

import argparse
from pathlib import Path

from keras_transformer.errors import InputError, check_at_least, say
from keras_transformer.model_folder import average
from keras_transformer.run_folder import RunFolder, find_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument(
        "models",
        type=Path,
        nargs="+",
        metavar="FOLDER",
        help="one run folder, for its checkpoints, or several model folders",
    )
    parser.add_argument("--last", type=int, metavar="N", help="only the last N of them (all)")
    parser.add_argument("--output", type=Path, required=True, metavar="MODEL", help="a new folder")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing model folder")


def run(options: argparse.Namespace) -> None:
    """Run the command."""
    check_at_least(1, **{"--last": options.last})
    folders = RunFolder(options.models[0]).checkpoints() if len(options.models) == 1 else []
    folders = folders or [find_model(path) for path in options.models]
    count = options.last or len(folders)
    if count > len(folders):
        raise InputError(f"--last is {count}, but there are only {len(folders)} models. Lower it.")
    average(folders[-count:]).write_new(options.output, options.overwrite)
    say(f"Averaged {', '.join(map(str, folders[-count:]))} into {options.output}")
