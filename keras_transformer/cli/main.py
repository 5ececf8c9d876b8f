"""`keras-transformer`."""

import importlib
import os
import sys
from collections.abc import Sequence

from keras_transformer import __version__
from keras_transformer.cli import background
from keras_transformer.cli.common import Parser, import_modules, run_command

# Each is a module here, with `add_arguments` and `run`. Its docstring is its help.
COMMANDS = """train compare translate check serve score evaluate average export corpus
    attention""".split()


def build_parser() -> Parser:
    """The parser of all commands."""
    parser = Parser(
        prog="keras-transformer",
        description="Train, run and score the Transformer of 'Attention Is All You Need'.",
        epilog="KERAS_BACKEND chooses the backend: tensorflow, jax or torch.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = importlib.import_module(f"{__package__}.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command that `arguments`, or else the command line, names."""
    options = build_parser().parse_args(arguments)

    def run() -> None:
        if options.command != "export":  # `export` imports them after it has chosen a backend.
            import_modules(getattr(options, "modules", ()))
        options.run(options)

    try:
        run_command(run)
    except SystemExit as stop:
        owns_process = arguments is None or list(arguments) == sys.argv[1:]
        is_stopped = options.command in ("translate", "serve") and int(stop.code or 0) > 128
        if owns_process and (is_stopped or background.is_busy()):
            # A normal exit would wait for the batches that are still running, and for the reader
            # of a full pipe.
            sys.stderr.flush()
            os._exit(int(stop.code or 0))
        raise
