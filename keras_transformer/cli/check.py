"""Check anybody's translations. The exit status is 1 if there is a problem."""

import argparse
import contextlib
import itertools
import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from keras_transformer.cli import common, line_job, opening, search_flags
from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import NO_LANGUAGES
from keras_transformer.core.progress import say
from keras_transformer.formats import document_formats
from keras_transformer.formats.corpus_formats import read_sentences
from keras_transformer.formats.document import Bitext, Direction
from keras_transformer.formats.file_corpus import FileCorpus
from keras_transformer.formats.lines import aligned_lines
from keras_transformer.text.detection import AUTO
from keras_transformer.text.segment import Segment, plain
from keras_transformer.translation.assembly import ONLY_TO_TRANSLATE, pipeline_of
from keras_transformer.translation.document_job import Flagged
from keras_transformer.translation.duplicates import Labels
from keras_transformer.translation.file_job import parse_file
from keras_transformer.translation.given import bitext_of, check_bitexts
from keras_transformer.translation.results import Result
from keras_transformer.translation.runs import Pipeline

_PAIRS_AT_ONCE = 2_048
_KINDS = """invented omission number loop untranslated language duplicate placeholder term
    width too_long""".split()
_CATALOGUES = ("po", "xliff", "xcstrings")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    common.add_model_argument(parser)
    parser.add_argument(
        "--input",
        type=Path,
        nargs="+",
        action="extend",
        metavar="FILE",
        help="PO or XLIFF files, or a corpus in any known format",
    )
    parser.add_argument("--sources", type=Path, metavar="FILE", help="lines of source text")
    parser.add_argument("--targets", type=Path, metavar="FILE", help="their translations")
    common.add_columns_option(parser)
    parser.add_argument(
        "--json", action="store_true", help="write each pair as a line of JSON, with its problems"
    )
    parser.add_argument(
        "--ignore",
        nargs="+",
        action="extend",
        default=[],
        choices=_KINDS,
        metavar="KIND",
        help=f"leave out the problems of these kinds: {', '.join(_KINDS)}",
    )
    search_flags.add_options(parser.add_argument, "glossary", "split_sentences", "keep_markup")
    search_flags.add_engine_options(parser, "auto", "precision")


def run(options: argparse.Namespace) -> None:
    """Run the command."""
    given = {name for name in ("input", "sources", "targets") if vars(options)[name]}
    if given not in ({"input"}, {"sources", "targets"}):
        raise InputError("Give either --input FILE, or --sources FILE with --targets FILE.")
    for path in (x for x in options.input or (options.sources, options.targets) if not x.is_file()):
        raise InputError(f"{path} does not exist, or is not a file. Give the path of a file.")
    if options.source == AUTO:
        raise InputError(ONLY_TO_TRANSLATE)
    how = search_flags.translation_options(options)
    engine = {name: vars(options)[name] for name in ("precision", "prefix", "engine", "zero_shot")}
    translator = opening.load_translator(options.model, options.source, options.target, **engine)
    pipeline, checked, flagged = pipeline_of(translator, how), 0, 0
    with contextlib.closing(line_job.Progress(0, None, "pairs")) as progress:
        for name, bitexts in _files(options, pipeline):
            for source, result in _results(pipeline, bitexts, options.ignore):
                found = Flagged(name, source.place, source.text, result.problems)
                if options.json:
                    print(json.dumps(found._asdict() | result.record(), ensure_ascii=False))
                elif result.problems:
                    print(found)
                checked, flagged = checked + 1, flagged + bool(result.problems)
                progress.add(1)
    say(f"Translations: {checked:,} checked, {flagged:,} flagged")
    if flagged:
        sys.stdout.flush()
        sys.exit(1)


def _results(
    pipeline: Pipeline, bitexts: Iterator[Bitext], ignored: list[str]
) -> Iterator[tuple[Segment, Result]]:
    """Each source of one file, with the result for its translation."""
    labels = Labels(pipeline.model.source_language, trusts_synonyms=True)
    while chunk := list(itertools.islice(bitexts, _PAIRS_AT_ONCE)):
        for bitext, result in zip(chunk, check_bitexts(pipeline, chunk, labels), strict=True):
            problems = tuple(each for each in result.problems if each.kind not in ignored)
            yield bitext.source, replace(result, problems=problems)


def _files(
    options: argparse.Namespace, pipeline: Pipeline
) -> Iterator[tuple[str, Iterator[Bitext]]]:
    """Each file's name, and its translations."""
    direction = Direction(pipeline.model.source_language, pipeline.model.target_language)
    if options.sources:
        lines = enumerate(aligned_lines(options.sources, options.targets, read=read_sentences), 1)
        yield (
            str(options.targets),
            (bitext_of(*pair, pipeline.keeps_markup, f"line {number}") for number, pair in lines),
        )
        return
    corpus_files = []
    for path in options.input:
        if not (kind := document_formats.by_suffix(path)) or kind.name not in _CATALOGUES:
            corpus_files.append(path)
            continue
        document = parse_file(path, kind)
        yield document.name, iter(document.bitexts(direction))
        _say_untranslated(document.name, document.left_alone)
    if corpus_files:
        source, target = (x or y for x, y in zip(direction, NO_LANGUAGES, strict=True))
        for corpus in FileCorpus(corpus_files, source, target, options.columns).parts():
            yield corpus.name, _bitexts_in(corpus, pipeline.keeps_markup)


def _bitexts_in(corpus: FileCorpus, keeps_markup: bool) -> Iterator[Bitext]:
    untranslated = 0
    for number, (source, target, _) in enumerate(corpus.entries(), 1):
        if plain(source).strip() and plain(target).strip():
            yield bitext_of(source, target, keeps_markup, f"pair {number}")
        else:
            untranslated += bool(plain(source).strip())
    _say_untranslated(corpus.name, untranslated)


def _say_untranslated(name: str, count: int) -> None:
    if count:
        say(f"{name}: sources without a translation, which are not checked: {count:,}")
