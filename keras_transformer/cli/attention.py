"""Show where a model looks as it translates a sentence: an interactive page, or heat maps."""

import argparse
from pathlib import Path

from keras_transformer.cli import common, opening
from keras_transformer.translation.attention.maps import check_suffix


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    common.add_model_argument(parser)
    parser.add_argument("sentence", metavar="SENTENCE", help="the source sentence")
    parser.add_argument(
        "--translation", metavar="TEXT", help="show this translation instead of the model's"
    )
    common.add_output_options(parser, "an .html or .png file (%(default)s)")
    parser.set_defaults(output=Path("attention.html"))


def run(options: argparse.Namespace) -> None:
    """Run the command."""
    check_suffix(options.output)
    common.check_output(options)
    translator = opening.load_translator(
        options.model,
        options.source,
        options.target,
        prefix=options.prefix,
        zero_shot=options.zero_shot,
    )
    attention = translator.attention(options.sentence, options.translation)
    attention.save(options.output)
    print(attention.translation)
