"""The flags that say how to translate, and the arguments of `Translator` that they give."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from keras_transformer.core import backend, progress
from keras_transformer.core.errors import InputError, check_at_least
from keras_transformer.engines import conversion
from keras_transformer.engines.search_options import BATCH_SIZE, SearchOptions
from keras_transformer.translation.glossary import Glossary
from keras_transformer.translation.memory import Memory
from keras_transformer.translation.translator import Translator, languages_of

# CTranslate2 drops finished sentences from a batch, so a larger batch wastes no work there.
_CTRANSLATE2_BATCH_SIZE = 64


def add_search_options(add_argument: Callable[..., object]) -> None:
    """Add the search's flags, with the `add_argument` of a parser or of a group."""
    add_argument("--beam-size", type=int, metavar="K", help="1 is greedy (the model's, or 4)")
    add_argument(
        "--length-penalty",
        type=float,
        metavar="ALPHA",
        help="higher favours longer translations (the model's, or 0.6)",
    )
    add_argument(
        "--split-sentences",
        action=argparse.BooleanOptionalAction,
        help="translate each sentence of a line on its own (yes, unless there is a --prefix)",
    )


def add_engine_option(parser: argparse.ArgumentParser, default: str) -> None:
    """Add `--engine`."""
    parser.add_argument(
        "--engine",
        choices=conversion.ENGINES,
        default=default,
        help="auto takes CTranslate2 if there is no GPU and the job allows it (%(default)s)",
    )


def add_quality_options(parser: argparse.ArgumentParser, repairs: bool) -> None:
    """Add `--glossary`, `--memory` and `--repair`, whose default is `repairs`."""
    several: dict[str, Any] = {"type": Path, "nargs": "+", "action": "extend", "metavar": "FILE"}
    parser.add_argument(
        "--glossary", help="terms and their translations, as a table or TBX", **several
    )
    parser.add_argument(
        "--memory", help="finished translations to reuse, in any corpus format", **several
    )
    parser.add_argument(
        "--repair",
        action=argparse.BooleanOptionalAction,
        help="try other translations when a check finds a problem "
        + ("(yes)" if repairs else "(only with --glossary)"),
        default=repairs or None,
    )


def check_quality_files(options: argparse.Namespace) -> None:
    """Refuse a missing `--glossary` or `--memory`, before the model is loaded."""
    for name in ("glossary", "memory"):
        for path in (path for path in vars(options)[name] or () if not path.is_file()):
            raise InputError(f"--{name} {path} does not exist, or is not a file. Check the path.")


def quality_files(options: argparse.Namespace) -> list[Path]:
    """The files of `--glossary` and `--memory`."""
    return [*(options.glossary or ()), *(options.memory or ())]


def review_options(options: argparse.Namespace, translator: Translator) -> dict[str, Any]:
    """The arguments for `Translator.review` that depend on the model, with its files read once."""
    languages = languages_of(translator)
    usual_batch_size = BATCH_SIZE if hasattr(translator, "model") else _CTRANSLATE2_BATCH_SIZE
    with progress.announce_if_slow("Reading the glossary and the memory"):
        return {
            "batch_size": options.batch_size or usual_batch_size,
            "glossary": Glossary.load(options.glossary, languages),
            "memory": Memory.load(options.memory, languages),
            "repair": bool(options.glossary) if options.repair is None else options.repair,
        }


def add_translation_options(parser: argparse.ArgumentParser) -> None:
    """Add the flags of the commands that translate."""
    add_search_options(parser.add_argument)
    parser.add_argument(
        "--keep-markup", action="store_true", help="carry tags, placeholders and addresses over"
    )
    parser.add_argument(
        "--batch-size",
        type=int,
        metavar="N",
        help=f"sentences ({BATCH_SIZE}, or {_CTRANSLATE2_BATCH_SIZE} with CTranslate2)",
    )
    parser.add_argument(
        "--precision", choices=backend.PRECISIONS[1:], default="float32", help="(%(default)s)"
    )
    parser.add_argument(
        "--ensemble",
        nargs="+",
        default=[],
        metavar="MODEL",
        help="other models with the same vocabulary, whose predictions are combined",
    )


def translation_options(options: argparse.Namespace, count: int = 1) -> dict[str, Any]:
    """The arguments for `Translator.translate`, checked before the slow start of a backend."""
    check_at_least(1, **{"--beam-size": options.beam_size, "--n-best": count})
    check_at_least(1, **{"--batch-size": options.batch_size})
    check_at_least(0, **{"--length-penalty": options.length_penalty})
    SearchOptions(options.beam_size or count, options.length_penalty or 0, count)
    names = "beam_size length_penalty split_sentences keep_markup"
    return {name: vars(options)[name] for name in names.split()}
