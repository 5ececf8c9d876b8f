"""What the recipes here share: their command line, and a checkpoint's tokenizer."""

import argparse
import contextlib
from collections.abc import Iterator
from typing import Any

from tokenizers import Tokenizer

import keras_transformer as kt


@contextlib.contextmanager
def command_line(
    description: str, given: str, *model_types: str, generates: bool = False
) -> Iterator[tuple[Any, argparse.Namespace]]:
    """Yield the model and the arguments. A user's mistake gives one message and exit status 2."""
    parser = argparse.ArgumentParser(description=description, allow_abbrev=False)
    parser.add_argument("model", metavar="MODEL", help="hf://OWNER/NAME, or a folder")
    parser.add_argument(given, metavar=given.upper())
    if generates:
        parser.add_argument("--tokens", type=int, metavar="N", help="most tokens to write")
    options = parser.parse_args()
    try:
        model = kt.from_pretrained(options.model)
        if (found := model.settings["model_type"]) not in model_types:
            raise kt.InputError(f"{options.model} is a {found} model. Give a {model_types[0]} one.")
        yield model, options
    except (kt.InputError, OSError) as error:
        parser.exit(2, f"error: {error}\n")


def tokenizer_of(name: str) -> Tokenizer:
    """The checkpoint's tokenizer, set so that it neither pads nor truncates."""
    tokenizer = kt.Repository(name).read("tokenizer.json", lambda x: Tokenizer.from_file(str(x)))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def print_continuation(model: Any, options: argparse.Namespace) -> None:
    """Print what the model writes for the text."""
    tokenizer = tokenizer_of(options.model)
    found = model.generate([tokenizer.encode(options.text).ids], max_new_tokens=options.tokens)
    print(tokenizer.decode(found.ids[0]))
