"""Print a corpus's pairs as they are read, one JSON line each, and report on them."""

import argparse
import json
from pathlib import Path
from typing import Any

from keras_transformer.cli.common import add_columns_option
from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import Languages
from keras_transformer.core.progress import say
from keras_transformer.formats.corpus import Corpus
from keras_transformer.formats.file_corpus import FileCorpus
from keras_transformer.training.data.cleaning import CleanedCorpus
from keras_transformer.training.data.report import CorpusReport


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument(
        "files", type=Path, nargs="+", metavar="FILE", help="the corpus, in any known format"
    )
    parser.add_argument("--source", required=True, metavar="LANG", help="such as en")
    parser.add_argument("--target", required=True, metavar="LANG", help="such as de")
    parser.add_argument(
        "--test",
        type=Path,
        nargs="+",
        metavar="FILE",
        help="a test set; report how many of its sentences occur in the corpus",
    )
    add_columns_option(parser)
    parser.add_argument(
        "--clean",
        action="store_true",
        help="drop duplicates, untranslated pairs, pairs of very unequal length or in other "
        "languages, and pairs with a sentence of --test",
    )
    parser.add_argument("--summary", action="store_true", help="print only the report, as JSON")


def run(options: argparse.Namespace) -> None:
    """Run the command."""
    how = options.source, options.target, options.columns
    test = options.test and FileCorpus(options.test, *how)
    corpus: Corpus = FileCorpus(options.files, *how)
    if options.clean:
        corpus = CleanedCorpus(corpus, [test] if test else [], Languages(*how[:2]))
    report = CorpusReport(test, counts_duplicates=not options.clean)
    for source, target in report.usable(corpus):
        if not options.summary:
            print(json.dumps({"source": source, "target": target}, ensure_ascii=False))
    facts = report.facts()
    facts["dropped"] |= corpus.dropped
    if not facts["pairs"] and corpus.dropped:
        raise InputError(f"--clean left nothing of {corpus.name}: {_words(facts['dropped'])}.")
    if not facts["pairs"]:
        raise InputError(f"{corpus.name} is empty: no pair has a sentence on both sides.")
    if options.summary:
        print(json.dumps(facts, indent=2))
    else:
        say("\n".join(f"{name.replace('_', ' '):<22}{_words(x)}" for name, x in facts.items()))


def _words(fact: Any) -> str:
    if isinstance(fact, dict):
        return ", ".join(f"{name.replace('_', ' ')} {x:,}" for name, x in fact.items()) or "none"
    return f"{fact:,}"
