"""Score a model on a test set, or finished translations against references."""

import argparse
import json
from pathlib import Path
from typing import Any

from keras_transformer.cli import common, opening, search_flags
from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import NO_LANGUAGES
from keras_transformer.core.progress import announce
from keras_transformer.formats.corpus import whole_pairs
from keras_transformer.formats.corpus_formats import read_sentences
from keras_transformer.formats.file_corpus import FileCorpus
from keras_transformer.storage.loading import is_published, open_description
from keras_transformer.translation.results import warn_briefly

# Each system's name and translations, each list of references, and the target language.
Texts = tuple[list[tuple[str, list[str]]], list[list[str]], str]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    common.add_model_argument(parser, nargs="?")
    several: dict[str, Any] = {"type": Path, "nargs": "+", "action": "extend", "metavar": "FILE"}
    parser.add_argument("--test", help="sources and references, in any known format", **several)
    parser.add_argument(
        "--hypotheses",
        help="finished translations; further files are tested for significance against the first",
        **several,
    )
    parser.add_argument("--references", help="reference translations, as text or SGML", **several)
    common.add_columns_option(parser)
    parser.add_argument(
        "--confidence", action="store_true", help="give confidence intervals even for one system"
    )
    parser.add_argument("--json", action="store_true", help="print the scores as JSON")
    # By default, the scores are those of the model's raw output for whole lines, as in the paper.
    # A glossary switches repair on.
    flags = (*search_flags.SEARCH, "keep_markup", "batch_size", *search_flags.QUALITY)
    search_flags.add_options(
        parser.add_argument,
        *flags,
        batch_size=None,
        keep_markup=False,
        repair=None,
        split_sentences=False,
    )
    search_flags.add_engine_options(parser, "keras", "precision", "ensemble")


def run(options: argparse.Namespace) -> None:
    """Run the command."""
    from keras_transformer.translation.scores import describe, evaluate
    from keras_transformer.translation.significance import compare, describe_comparison

    given = {name for name in ("model", "test", "hypotheses", "references") if vars(options)[name]}
    if given == {"model", "test"}:
        systems, references, target = _translate(options)
    elif options.target and (
        given == {"hypotheses", "references"}
        or (given == {"hypotheses", "test"} and options.source)
    ):
        systems, references, target = _read(options)
    else:
        raise InputError(
            "Give either MODEL --test FILE [FILE], or --hypotheses FILE --target LANG with "
            "--references FILE or with --test FILE --source LANG."
        )
    scores = evaluate(systems[0][1], references, target=target)
    text = describe(scores)
    if len(systems) > 1 or options.confidence:
        scores |= compare(systems, references, target)
        text = describe_comparison(scores)
    print(json.dumps(scores, indent=2) if options.json else text)


def _read(options: argparse.Namespace) -> Texts:
    if options.test:
        corpus = FileCorpus(options.test, options.source, options.target, options.columns)
        references = [(corpus.name, [reference for _, reference in whole_pairs(corpus)])]
    else:
        references = [(str(path), list(read_sentences(path))) for path in options.references]
    systems = [(str(path), list(read_sentences(path))) for path in options.hypotheses]
    name, first = references[0]
    count = min(len(lines) for _, lines in systems + references)
    for path, lines in systems + references:
        if any(map(str.strip, lines[count:])):
            path, lines = (
                min(systems + references, key=lambda x: len(x[1]))
                if lines is first
                else (path, lines)
            )
            raise InputError(
                f"{path} has {len(lines):,} lines but {name} has {len(first):,}. "
                "Give one translation for each reference, in the same order."
            )
    if not any(first):
        raise InputError(f"{name} is empty, so there is nothing to score.")
    # Drop the extra blank lines at the end of any file.
    return (
        [(x, lines[:count]) for x, lines in systems],
        [x[:count] for _, x in references],
        options.target,
    )


def _translate(options: argparse.Namespace) -> Texts:
    search = vars(search_flags.translation_options(options))
    # For a bilingual model in this package's format, --source and --target only select the test
    # set's columns.
    has_choice = is_published(options.model) or open_description(options.model)[1].directions
    pair = (options.source, options.target) if has_choice else ()
    names = ("precision", "ensemble", "prefix", "engine", "zero_shot")
    how = {name: vars(options)[name] for name in names}
    translator = opening.load_translator(options.model, *pair, **how)
    source, target = options.source or translator.source, options.target or translator.target
    if translator.tokenizer.extension.keeps_lines_whole:  # Its task may have no languages.
        source, target = source or NO_LANGUAGES.source, target or NO_LANGUAGES.target
    if not source or not target:
        raise InputError("The model does not name its languages. Pass --source and --target.")
    sources, references = zip(
        *whole_pairs(FileCorpus(options.test, source, target, options.columns)), strict=True
    )
    repair = bool(options.glossary) if options.repair is None else options.repair
    search = search | {
        "repair": repair,
        "batch_size": options.batch_size or translator.engine.batch_size,
    }
    announce(f"Translating {len(sources):,} lines")
    warn_briefly(results := translator.review(sources, **search))
    return [(str(options.model), [result.text for result in results])], [list(references)], target
