"""Translate lines of text, a document, or a folder of documents."""

import argparse
import functools
import itertools
import json
import sys
from pathlib import Path
from typing import Any

from keras_transformer.cli import background, common, document_job, line_job, opening, search_flags
from keras_transformer.core import signals
from keras_transformer.core.config import Sampling
from keras_transformer.core.errors import InputError, check_at_least, flag
from keras_transformer.core.files import sha256
from keras_transformer.formats import document_formats
from keras_transformer.formats.corpus import digest
from keras_transformer.formats.corpus_formats import format_of, read_sentences
from keras_transformer.formats.document_formats import FORMATS
from keras_transformer.formats.lines import line_blocks, read_bytes, read_lines, stream_bytes
from keras_transformer.storage.loading import fingerprint
from keras_transformer.text.problems import warnings_for
from keras_transformer.translation.file_job import FileJob
from keras_transformer.translation.translator import Translator, reviewer

_LINES_AT_ONCE = 4_096


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    common.add_model_argument(parser)
    parser.add_argument(
        "--input", type=Path, metavar="PATH", help="a file or folder to translate (stdin)"
    )
    common.add_output_options(parser, "where translations go (stdout)")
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
    search_flags.add_translation_options(parser)
    search_flags.add_quality_options(parser, repairs=True)
    search_flags.add_engine_option(parser, "auto")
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
    sampling.add_argument("--temperature", type=float, metavar="T", help="divide the logits by T")
    sampling.add_argument("--top-k", type=int, metavar="K", help="keep the K likeliest tokens")
    sampling.add_argument(
        "--top-p", type=float, metavar="P", help="keep the likeliest tokens that add up to P"
    )
    sampling.add_argument("--seed", type=int, default=1, metavar="N", help="(%(default)s)")


def _sampling(options: argparse.Namespace) -> Sampling:
    try:
        return Sampling(options.temperature, options.top_k, options.top_p, options.seed)
    except InputError as error:  # The message starts with the option's name in Python.
        name, _, rest = str(error).partition(" ")
        raise InputError(f"{flag(name)} {rest}") from error


def run(options: argparse.Namespace) -> None:
    """Run the command."""
    sampling = _sampling(options)
    check_at_least(1, **{"--n-best": options.n_best})
    # The beam must hold all candidates, unless they are samples.
    from_beam = 1 if sampling.is_on else options.n_best or 1
    search = search_flags.translation_options(options, from_beam) | vars(sampling)
    if not (is_document := document_job.is_wanted(options)):
        read = options.input or Path("/dev/stdin")  # Standard input may be redirected from a file.
        common.check_output(options, read, *search_flags.quality_files(options))
    search_flags.check_quality_files(options)
    if options.n_best and (options.glossary or options.memory):
        raise InputError(
            "--n-best lists the model's own output. Leave out --glossary and --memory."
        )
    with signals.interrupting_once():
        given = document_job.read(options) if is_document else _read(options.input, options.format)
        model = options.model, options.source, options.target, options.precision, options.ensemble
        load = functools.partial(
            opening.load_translator,
            *model,
            prefix=options.prefix,
            count=1 if options.beam_size else from_beam,
            engine=options.engine,
            samples=sampling.is_on,
        )
        translator = background.wait_for(background.start(load))
        review = background.wait_for(
            background.start(search_flags.review_options, options, translator)
        )
        if isinstance(given, FileJob):
            document_job.run(given, reviewer(translator, **search, **review), options)
            return
        batch_size = review["batch_size"]
        if options.n_best is None:
            work = functools.partial(_reviewed, translator, search | review, options)
        else:
            search |= {"count": options.n_best, "batch_size": batch_size}
            work = functools.partial(_n_best, translator, search)
        hashes = functools.cache(functools.partial(_job_hashes, options))
        line_job.run_job(work, given, options.output, hashes, batch_size)


def _reviewed(
    translator: Translator, how: dict[str, Any], options: argparse.Namespace, chunk: line_job.Chunk
) -> line_job.Output:
    results = translator.review(chunk.lines, first_line=chunk.first_line, **how)
    if not options.json:
        warnings = list(warnings_for(results, chunk.first_line))
        # A memory's translation may have a line break, which would shift all later lines.
        return line_job.Output([each.text.replace("\n", " ") for each in results], warnings)
    records = [
        {"text": each.text, "score": each.score, "problems": [x._asdict() for x in each.problems]}
        | ({"origin": each.origin} if options.memory else {})
        for each in results
    ]
    return line_job.Output([json.dumps(record, ensure_ascii=False) for record in records])


def _n_best(translator: Translator, how: dict[str, Any], chunk: line_job.Chunk) -> line_job.Output:
    found = translator.candidates(chunk.lines, first_line=chunk.first_line, **how)
    lists = ([candidate._asdict() for candidate in candidates] for candidates in found)
    return line_job.Output([json.dumps(each, ensure_ascii=False) for each in lists])


def _read(path: Path | None, format: str | None) -> line_job.Input:
    if path is None:
        if sys.stdin is None:
            raise InputError("Standard input is closed. Pass --input FILE.")
        return line_job.Input(line_blocks(stream_bytes(sys.stdin.buffer), "standard input"))
    if not path.exists():
        raise InputError(f"--input {path} does not exist. Check the path.")
    if not path.is_file():  # A pipe can be read only once, so its lines cannot be counted.
        return line_job.Input(line_blocks(read_bytes(path), path))
    is_sgml = format_of(path) == "SGML"
    if not format and not is_sgml:
        document_formats.format_of(path)  # This refuses a file that is no prose.
    read = read_sentences if is_sgml else read_lines
    total, lines = sum(1 for _ in read(path)), read(path)
    return line_job.Input(iter(lambda: list(itertools.islice(lines, _LINES_AT_ONCE)), []), total)


def _job_hashes(options: argparse.Namespace, version: int) -> list[str]:
    """A hash of the models, files and options that decide what the translations are."""
    models = [fingerprint(name) for name in (options.model, *options.ensemble)]
    contents = [list(map(sha256, paths or ())) for paths in (options.glossary, options.memory)]
    others = """run model ensemble glossary memory input output overwrite batch_size format fuzzy
        exclude""".split()
    settings = {name: value for name, value in vars(options).items() if name not in others}
    return [digest(models, contents, settings)]
