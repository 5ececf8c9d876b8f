"""`keras-transformer`."""

from collections.abc import Sequence

from keras_transformer import __version__
from keras_transformer.cli import (
    attention,
    average,
    corpus,
    evaluate,
    export,
    score,
    train,
    translate,
)
from keras_transformer.cli.common import Parser, run_command

COMMANDS = {
    "train": train,
    "translate": translate,
    "score": score,
    "evaluate": evaluate,
    "average": average,
    "export": export,
    "corpus": corpus,
    "attention": attention,
}


def build_parser() -> Parser:
    parser = Parser(
        prog="keras-transformer",
        description="Train, run and score the Transformer of 'Attention Is All You Need'.",
        epilog="KERAS_BACKEND chooses the backend: tensorflow, jax or torch.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        module.add_arguments(
            commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        )
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    options = build_parser().parse_args(arguments)
    run_command(lambda: COMMANDS[options.command].run(options))
