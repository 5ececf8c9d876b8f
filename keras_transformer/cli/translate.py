"""Translate text, one output line for each input line."""

import argparse
import json
import sys
from pathlib import Path

from keras_transformer.cli import common
from keras_transformer.data.lines import line_blocks, read_line_blocks
from keras_transformer.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="RUN", help=common.MODEL_HELP)
    parser.add_argument("--input", type=Path, metavar="FILE", help="text to translate (stdin)")
    common.add_output_options(parser, "where translations go (stdout)")
    common.add_translation_options(parser)
    parser.add_argument(
        "--n-best",
        type=int,
        metavar="N",
        help='write each line as a JSON list of its N best {"text", "score"}',
    )
    parser.add_argument(
        "--split-sentences", action="store_true", help="treat each line as a paragraph"
    )


def run(options: argparse.Namespace) -> None:
    search = common.search_options(options, 1 if options.n_best is None else options.n_best)
    common.check_output(options)
    if options.input is None:
        blocks = line_blocks(sys.stdin.buffer, "standard input")
    elif options.input.exists():
        blocks = read_line_blocks(options.input)
    else:
        raise InputError(f"--input {options.input} does not exist. Check the path.")
    translator = common.load_translator(options.model, options.precision)
    with common.open_output(options.output) as output:
        line = 1
        for block in blocks:
            for candidates in translator._search_lines(
                block, search, options.batch_size, options.split_sentences, line
            ):
                if options.n_best is None:
                    output.write(candidates[0].text + "\n")
                else:
                    entries = [candidate._asdict() for candidate in candidates]
                    output.write(json.dumps(entries, ensure_ascii=False) + "\n")
            output.flush()
            line += len(block)
