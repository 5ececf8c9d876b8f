"""Score a model on a test set, or finished translations against references."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from keras_transformer.cli import common
from keras_transformer.data.corpus import FileCorpus
from keras_transformer.data.lines import aligned_lines
from keras_transformer.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, nargs="?", metavar="RUN", help=common.MODEL_HELP)
    parser.add_argument(
        "--test", type=Path, nargs="+", metavar="FILE", help="with RUN: source and reference text"
    )
    parser.add_argument("--hypotheses", type=Path, metavar="FILE", help="finished translations")
    parser.add_argument("--references", type=Path, metavar="FILE", help="their references")
    parser.add_argument("--source", metavar="LANG", help="source language (the model's)")
    parser.add_argument("--target", metavar="LANG", help="target language (the model's)")
    parser.add_argument("--json", action="store_true", help="print the scores as JSON")
    common.add_translation_options(parser)


def run(options: argparse.Namespace) -> None:
    from keras_transformer.evaluation.scores import describe

    with_model = (options.model, options.test)
    with_files = (options.hypotheses, options.references)
    if all(with_model) and not any(with_files):
        scores = _score_model(options)
    elif all(with_files) and options.target and not any(with_model):
        scores = _score_files(options)
    else:
        raise InputError(
            "Give either RUN --test FILE [FILE], or --hypotheses FILE --references FILE "
            "--target LANG."
        )
    print(json.dumps(scores, indent=2) if options.json else describe(scores))


def _score_files(options: argparse.Namespace) -> dict[str, Any]:
    from keras_transformer.evaluation.scores import evaluate

    pairs = aligned_lines(options.hypotheses, options.references)
    return evaluate(*_columns(list(pairs), options.references), options.target)


def _score_model(options: argparse.Namespace) -> dict[str, Any]:
    from keras_transformer.evaluation.scores import evaluate

    search = common.search_options(options)
    translator = common.load_translator(options.model, options.precision)
    source, target = options.source or translator.source, options.target or translator.target
    if not source or not target:
        raise InputError("The model does not name its languages. Pass --source and --target.")
    corpus = FileCorpus(options.test, source, target)
    sources, references = _columns(list(corpus), corpus.name)
    found = translator._search_lines(sources, search, options.batch_size)
    return evaluate([candidates[0].text for candidates in found], references, target)


def _columns(pairs: list[tuple[str, str]], name: object) -> tuple[Sequence[str], Sequence[str]]:
    if not any(reference for _, reference in pairs):
        raise InputError(f"{name} is empty, so there is nothing to score.")
    return [left for left, _ in pairs], [right for _, right in pairs]
