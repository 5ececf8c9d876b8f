"""Translate text, one output line for each input line."""

import argparse
import itertools
import json
import sys
from pathlib import Path

from keras_transformer.cli import common
from keras_transformer.converted_folder import ConvertedModel
from keras_transformer.data.formats import format_of, read_sentences
from keras_transformer.data.lines import line_blocks, read_bytes, stream_bytes
from keras_transformer.errors import InputError, check_at_least

_LINES_AT_ONCE = 2_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    common.add_model_argument(parser)
    parser.add_argument("--input", type=Path, metavar="FILE", help="text to translate (stdin)")
    common.add_output_options(parser, "where translations go (stdout)")
    common.add_translation_options(parser)
    parser.add_argument(
        "--n-best",
        type=int,
        metavar="N",
        help='write each line as a JSON list of its N best {"text", "score"}',
    )
    sampling = parser.add_argument_group("sampling", "In place of the beam. Needs keras-nlp.")
    sampling.add_argument("--top-k", type=int, metavar="K", help="among the K likeliest tokens")
    sampling.add_argument("--top-p", type=float, metavar="P", help="among those that make up P")
    sampling.add_argument("--seed", type=int, default=1, metavar="N", help="(%(default)s)")


def _wants_sampling(options: argparse.Namespace) -> bool:
    check_at_least(1, **{"--top-k": options.top_k})
    check_at_least(0, **{"--seed": options.seed})
    if options.top_p is not None and not 0 < options.top_p <= 1:
        raise InputError(f"--top-p must be above 0 and at most 1, but is {options.top_p}.")
    if (options.top_k or options.top_p) and options.n_best:
        raise InputError("--n-best needs the beam. Leave out --top-k and --top-p.")
    return bool(options.top_k or options.top_p)


def run(options: argparse.Namespace) -> None:
    """Run the command."""
    search = common.translation_options(options, 1 if options.n_best is None else options.n_best)
    is_sampling = _wants_sampling(options)
    common.check_output(options)
    if options.input is None:
        blocks = line_blocks(stream_bytes(sys.stdin.buffer), "standard input")
    elif options.input.is_file() and format_of(options.input) != "text":
        sentences = read_sentences(options.input)
        blocks = iter(lambda: list(itertools.islice(sentences, _LINES_AT_ONCE)), [])
    elif options.input.exists():
        blocks = line_blocks(read_bytes(options.input), options.input)
    else:
        raise InputError(f"--input {options.input} does not exist. Check the path.")
    model = options.model, options.source, options.target, options.precision, options.ensemble
    translator = common.load_translator(
        *model, count=1 if options.beam_size else options.n_best or 1
    )
    if is_sampling and ConvertedModel.is_in(options.model):
        raise InputError("A CTranslate2 export cannot sample. Leave out --top-k and --top-p.")
    if is_sampling:
        from keras_transformer.decoding.sampling import make_sampler

        search["sampler"] = make_sampler(options.top_k, options.top_p, options.seed)
    search |= {"first_line": 1}
    with common.open_output(options.output) as output:
        for block in blocks:
            if options.n_best is None:
                lines = translator.translate(block, **search)
            else:
                found = translator.candidates(block, count=options.n_best, **search)
                lines = [json.dumps([x._asdict() for x in n], ensure_ascii=False) for n in found]
            output.writelines(line + "\n" for line in lines)
            output.flush()
            search["first_line"] += len(block)
