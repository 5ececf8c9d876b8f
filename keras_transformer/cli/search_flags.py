"""The flags that say how to translate. Most are made from the fields of `TranslationOptions`."""

import argparse
import dataclasses
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Any

from keras_transformer.core.errors import InputError, flag
from keras_transformer.engines.opening import ENGINES, PRECISIONS
from keras_transformer.translation.options import TranslationOptions

SEARCH = ("beam_size", "length_penalty", "split_sentences")
QUALITY = ("glossary", "memory", "repair")
SAMPLING = ("temperature", "top_k", "top_p", "seed")
_FIELDS = {field.name: field for field in dataclasses.fields(TranslationOptions)}


def add_options(add_argument: Callable[..., object], *names: str, **defaults: Any) -> None:
    """Add a flag for each named option, with the `add_argument` of a parser or of a group."""
    for field in map(_FIELDS.__getitem__, names):
        kind, default = (typing.get_args(field.type) or [field.type])[0], field.default
        default, metavar = defaults.get(field.name, default), field.metadata["metavar"]
        how: dict[str, Any] = {"type": kind, "metavar": metavar}
        if kind is bool:
            how = {"action": argparse.BooleanOptionalAction}
        elif metavar == "FILE":
            how |= {"type": Path, "nargs": "+", "action": "extend"}
        shown = ("no", "yes")[default] if isinstance(default, bool) else default
        help = field.metadata["help"]
        help = help if default is None else f"{help.partition(' (')[0]} ({shown})"
        add_argument(flag(field.name), default=default, help=help, **how)


def add_engine_options(parser: argparse.ArgumentParser, default: str, *others: str) -> None:
    """Add `--engine`, and `--precision` and `--ensemble` if they are among the `others`."""
    parser.add_argument(
        "--engine",
        choices=ENGINES,
        default=default,
        help="auto takes CTranslate2 if there is no GPU and the job allows it (%(default)s)",
    )
    if "precision" in others:
        # A command whose default engine is Keras measures a model, so it stays exact.
        precision = None if default == "auto" else "float32"
        shown = precision or "int8 if auto takes CTranslate2 and the model allows it, else float32"
        parser.add_argument("--precision", choices=PRECISIONS, default=precision, help=f"({shown})")
    if "ensemble" in others:
        parser.add_argument(
            "--ensemble",
            nargs="+",
            default=[],
            metavar="MODEL",
            help="other models with the same vocabulary, whose predictions are combined",
        )


def translation_options(options: argparse.Namespace) -> TranslationOptions:
    """The options that the flags give, checked before the slow start of a model."""
    given = {name: x for name, x in vars(options).items() if name in _FIELDS and x is not None}
    for name in ("glossary", "memory"):
        for path in (path for path in given.get(name, ()) if not path.is_file()):
            raise InputError(f"--{name} {path} does not exist, or is not a file. Check the path.")
    try:
        return TranslationOptions(**given)
    except InputError as error:  # The message may start with the option's name in Python.
        name, _, rest = str(error).partition(" ")
        raise InputError(f"{flag(name) if name in _FIELDS else name} {rest}") from error
