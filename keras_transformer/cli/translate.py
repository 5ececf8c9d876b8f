"""Translate text, one output line for each input line."""

import argparse
import itertools
import json
import sys
from pathlib import Path

from keras_transformer.cli import common
from keras_transformer.config import Sampling
from keras_transformer.converted_folder import ConvertedModel
from keras_transformer.data.formats import format_of, read_sentences
from keras_transformer.data.lines import line_blocks, read_bytes, stream_bytes
from keras_transformer.errors import InputError, check_at_least, flag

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
    if sampling.is_on and ConvertedModel.is_in(options.model):
        raise InputError("A CTranslate2 export cannot sample. Leave out the sampling flags.")
    translator = common.load_translator(
        *model, options.prefix, count=1 if options.beam_size else from_beam
    )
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
