"""Translate lines of text, a document, or a folder of documents."""

import argparse
import functools
import itertools
import json
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from keras_transformer.cli import background, common, document_job, line_job, opening, search_flags
from keras_transformer.cli.search_flags import QUALITY, SAMPLING, SEARCH
from keras_transformer.core import signals
from keras_transformer.core.config import SearchSettings
from keras_transformer.core.errors import InputError, check_at_least
from keras_transformer.core.files import sha256
from keras_transformer.core.progress import announce_if_slow
from keras_transformer.formats import document_formats
from keras_transformer.formats.corpus import digest
from keras_transformer.formats.corpus_formats import format_of, read_sentences
from keras_transformer.formats.document_formats import FORMATS
from keras_transformer.formats.lines import line_blocks, read_bytes, read_lines, stream_bytes
from keras_transformer.storage.loading import fingerprint
from keras_transformer.translation.assembly import pipeline_of
from keras_transformer.translation.duplicates import Labels
from keras_transformer.translation.file_job import FileJob
from keras_transformer.translation.options import TranslationOptions
from keras_transformer.translation.pipeline import review_lines
from keras_transformer.translation.results import Result, warnings_for
from keras_transformer.translation.runs import Pipeline
from keras_transformer.translation.translator import Translator

_LINES_AT_ONCE = 4_096
# The options that decide what the translations are. A stopped job's record has their hash, so
# their order is part of a stored format.
_HASHED = """command source target prefix modules beam_size length_penalty split_sentences
    keep_markup precision repair engine json n_best temperature top_k top_p seed""".split()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    common.add_model_argument(parser)
    parser.add_argument(
        "--input", type=Path, metavar="PATH", help="a file or folder to translate (stdin)"
    )
    common.add_output_options(parser, "where translations go (stdout)")
    parser.add_argument(
        "--update",
        action="store_true",
        help="keep each translation in --output whose source has stayed, and translate the rest",
    )
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="with --update, only list what is stale; the exit status is 1 if anything is",
    )
    parser.add_argument(
        "--format", choices=FORMATS, help="text is line by line (by the suffix of --input)"
    )
    parser.add_argument(
        "--exclude",
        nargs="+",
        action="extend",
        default=[],
        metavar="PATTERN",
        help="in a folder, copy the files and folders that match, and do not translate them",
    )
    parser.add_argument(
        "--fuzzy",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="in PO and XLIFF, mark all machine output for review, and not only problems (yes)",
    )
    flags = (*SEARCH, "keep_markup", "batch_size", *QUALITY)
    search_flags.add_options(parser.add_argument, *flags, batch_size=None)
    search_flags.add_engine_options(parser, "auto", "precision", "ensemble")
    output = parser.add_mutually_exclusive_group()
    output.add_argument(
        "--json",
        action="store_true",
        help='write each line as {"text", "score", "problems"}, in place of warnings',
    )
    output.add_argument(
        "--n-best",
        type=int,
        metavar="N",
        help='write each line as a JSON list of its N best or sampled {"text", "score"}',
    )
    sampling = parser.add_argument_group("sampling", "Draw each token at random, with no beam.")
    search_flags.add_options(sampling.add_argument, *SAMPLING, seed=1)


def run(options: argparse.Namespace) -> None:
    """Run the command."""
    how = search_flags.translation_options(options)
    check_at_least(1, **{"--n-best": options.n_best})
    if options.n_best and how.files:
        raise InputError(
            "--n-best lists the model's own output. Leave out --glossary and --memory."
        )

    def check_beam(saved: SearchSettings) -> None:
        """The beam must hold all candidates, unless they are samples."""
        if not how.sampling.is_on:
            saved.overridden(how.beam_size, None).check_count(options.n_best or 1)

    if how.beam_size:
        check_beam(SearchSettings())
    with signals.interrupting_once():
        is_document = document_job.is_wanted(options)
        given = document_job.read(options, how.files) if is_document else _read(options, how.files)
        names = ("precision", "ensemble", "prefix", "engine", "zero_shot")
        load = functools.partial(
            opening.load_translator,
            *(options.model, options.source, options.target),
            **{name: vars(options)[name] for name in names},
            samples=how.sampling.is_on,
            check=check_beam,
        )
        if isinstance(given, FileJob) and options.update:
            document_job.update(given, lambda: _open(load, how, options)[2], options)
            return
        translator, how, pipeline = _open(load, how, options)
        if isinstance(given, FileJob):
            document_job.run(given, pipeline, options)
            return
        labels = Labels(pipeline.model.source_language)
        work = functools.partial(_reviewed, pipeline, labels, options)
        if options.n_best:
            work = functools.partial(_n_best, translator, how, options)
        hashes = functools.partial(_job_hashes, options)
        line_job.run_job(work, given, options.output, hashes, how.batch_size)


def _open(
    load: Callable[[], Translator], how: TranslationOptions, options: argparse.Namespace
) -> tuple[Translator, TranslationOptions, Pipeline]:
    """Load the model. Return it, the options with its engine's batch size, and their pipeline."""
    translator = background.wait_for(background.start(load))
    how = replace(how, batch_size=options.batch_size or translator.engine.batch_size)
    with announce_if_slow("Reading the glossary and the memory"):
        return translator, how, background.wait_for(background.start(pipeline_of, translator, how))


def _reviewed(
    pipeline: Pipeline, labels: Labels, options: argparse.Namespace, chunk: line_job.Chunk
) -> Callable[[], line_job.Output]:
    finish = review_lines(pipeline, chunk.lines, chunk.first_line)
    return lambda: _output(finish(labels), options, chunk)


def _output(
    results: list[Result], options: argparse.Namespace, chunk: line_job.Chunk
) -> line_job.Output:
    if not options.json:
        warnings = list(warnings_for(results, chunk.first_line))
        # A memory's translation may have a line break, which would shift all later lines.
        return line_job.Output([each.text.replace("\n", " ") for each in results], warnings)
    records = [x.record() | ({"origin": x.origin} if options.memory else {}) for x in results]
    return line_job.Output([json.dumps(record, ensure_ascii=False) for record in records])


def _n_best(
    translator: Translator,
    how: TranslationOptions,
    options: argparse.Namespace,
    chunk: line_job.Chunk,
) -> Callable[[], line_job.Output]:
    given = {name: vars(how)[name] for name in (*SEARCH, *SAMPLING, "keep_markup", "batch_size")}
    found = translator.candidates(
        chunk.lines, count=options.n_best, first_line=chunk.first_line, **given
    )
    lists = ([candidate._asdict() for candidate in candidates] for candidates in found)
    return lambda: line_job.Output([json.dumps(each, ensure_ascii=False) for each in lists])


def _read(options: argparse.Namespace, references: list[Path]) -> line_job.Input:
    path = options.input
    # Standard input may be redirected from a file.
    common.check_output(options, path or Path("/dev/stdin"), *references)
    if path is None:
        if sys.stdin is None:
            raise InputError("Standard input is closed. Pass --input FILE.")
        return line_job.Input(line_blocks(stream_bytes(sys.stdin.buffer), "standard input"))
    if not path.exists():
        raise InputError(f"--input {path} does not exist. Check the path.")
    if not path.is_file():  # A pipe can be read only once, so its lines cannot be counted.
        return line_job.Input(line_blocks(read_bytes(path), path))
    is_sgml = format_of(path) == "SGML"
    if not options.format and not is_sgml:
        document_formats.format_of(path)  # This refuses a file that is no prose.
    read = read_sentences if is_sgml else read_lines
    total, lines = sum(1 for _ in read(path)), read(path)
    return line_job.Input(iter(lambda: list(itertools.islice(lines, _LINES_AT_ONCE)), []), total)


def _job_hashes(options: argparse.Namespace) -> dict[int, list[str]]:
    """For each version of a stopped job's record, the hashes that it may have for this job."""
    models = [fingerprint(name) for name in (options.model, *options.ensemble)]
    contents = [list(map(sha256, paths or ())) for paths in (options.glossary, options.memory)]
    settings = {name: vars(options)[name] for name in _HASHED}
    own = digest(models, contents, settings)
    # When version 1 was written, the same command ran in float32 and kept no markup.
    earlier = settings | {"precision": options.precision or "float32"}
    forms = earlier, earlier | {"keep_markup": False}
    return {1: [digest(models, contents, form) for form in forms], 2: [own]}
