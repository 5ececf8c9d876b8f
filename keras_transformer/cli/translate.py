"""Translate text, one output line for each input line."""

import argparse
import functools
import itertools
import json
import sys
from pathlib import Path
from typing import Any

from keras_transformer import signals
from keras_transformer.cli import background, common, line_job
from keras_transformer.config import Sampling
from keras_transformer.data.corpus import digest
from keras_transformer.data.formats import format_of, read_sentences
from keras_transformer.data.lines import line_blocks, read_bytes, read_lines, stream_bytes
from keras_transformer.errors import InputError, check_at_least, flag
from keras_transformer.loading import fingerprint

_LINES_AT_ONCE = 4_096


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    common.add_model_argument(parser)
    parser.add_argument("--input", type=Path, metavar="FILE", help="text to translate (stdin)")
    common.add_output_options(parser, "where translations go (stdout)")
    common.add_translation_options(parser)
    common.add_engine_option(parser, "auto")
    parser.add_argument(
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
    search = common.translation_options(options, from_beam) | vars(sampling)
    common.check_output(options)
    with signals.interrupting_once():
        given = _read(options.input)
        model = options.model, options.source, options.target, options.precision, options.ensemble
        needs = 1 if options.beam_size else from_beam, options.engine, sampling.is_on
        loading = background.start(common.load_translator, *model, options.prefix, *needs)
        translator = background.wait_for(loading)

        def translate(chunk: line_job.Chunk) -> list[str]:
            how: dict[str, Any] = search | {"first_line": chunk.first_line}
            if options.n_best is None:
                return translator.translate(chunk.lines, **how)
            found = translator.candidates(chunk.lines, count=options.n_best, **how)
            return [json.dumps([x._asdict() for x in each], ensure_ascii=False) for each in found]

        job = functools.partial(_job_hash, options)
        line_job.run_job(translate, given, options.output, job, options.batch_size)


def _read(path: Path | None) -> line_job.Input:
    if path is None:
        if sys.stdin is None:
            raise InputError("Standard input is closed. Pass --input FILE.")
        return line_job.Input(line_blocks(stream_bytes(sys.stdin.buffer), "standard input"))
    if not path.exists():
        raise InputError(f"--input {path} does not exist. Check the path.")
    if not path.is_file():  # A pipe can be read only once, so its lines cannot be counted.
        return line_job.Input(line_blocks(read_bytes(path), path))
    read = read_lines if format_of(path) == "text" else read_sentences
    total, lines = sum(1 for _ in read(path)), read(path)
    return line_job.Input(iter(lambda: list(itertools.islice(lines, _LINES_AT_ONCE)), []), total)


def _job_hash(options: argparse.Namespace) -> str:
    """A hash of the models and the options that decide what the translations are."""
    models = [fingerprint(name) for name in (options.model, *options.ensemble)]
    free = ("run", "model", "ensemble", "input", "output", "overwrite", "batch_size")
    return digest(models, {name: x for name, x in vars(options).items() if name not in free})
