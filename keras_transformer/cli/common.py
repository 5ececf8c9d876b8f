"""What every command shares: its parser, its errors and its output."""

import argparse
import contextlib
import functools
import importlib
import io
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn, TextIO

from keras_transformer.core import backend, files, progress
from keras_transformer.core.errors import InputError, InputWarning
from keras_transformer.core.progress import say


class Parser(argparse.ArgumentParser):
    """An argument parser whose errors are one line."""

    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today could become ambiguous in a later release.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        """Print the mistake, and exit with status 2."""
        self.exit(2, f"error: {message}. See: {self.prog} --help\n")


class _ClosedOutput(io.TextIOBase):
    """Stands in for a closed stdout, so that only a command that writes to stdout fails."""

    def write(self, text: str) -> int:
        raise InputError("Standard output is closed. Redirect it to a file, or pass --output.")


def run_command(command: Callable[[], None]) -> None:
    """Run `command`; a user's mistake gives one message and exit status 2."""
    backend.take_over_process()
    # Python sets a standard stream to None if the process was started with that stream closed.
    sys.stdout, sys.stderr = sys.stdout or _ClosedOutput(), sys.stderr or io.StringIO()
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with warnings.catch_warnings(), progress.announcing():
            warnings.simplefilter("always", InputWarning)
            warnings.showwarning = _warning_printer()
            command()
            sys.stdout.flush()
    except BrokenPipeError:  # The reader of our output has gone, as with `| head`.
        # Redirect stdout, or Python would report the error again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (InputError, OSError) as error:
        say(f"error: {error}")
        sys.exit(2)
    except KeyboardInterrupt as interruption:
        sys.exit(getattr(interruption, "exit_status", 130))


def _warning_printer() -> Callable[..., None]:
    say_once = functools.lru_cache(maxsize=64)(say)  # Training reads a corpus several times.

    def show(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        if issubclass(category, InputWarning):
            say_once(f"warning: {message}")
        elif sys.warnoptions:  # Other warnings are shown only if Python was started with -W.
            say_once(f"{category.__name__}: {message}")

    return show


def add_model_argument(parser: argparse.ArgumentParser, **options: Any) -> None:
    """Add the model, and the flags that choose among its languages."""
    # The argument stays a string, because a `Path` would drop one slash of hf://.
    parser.add_argument(
        "model",
        metavar="MODEL",
        help="a run or model folder, hf://OWNER/NAME, a folder in Hugging Face's layout, "
        "or a CTranslate2 export",
        **options,
    )
    add_language_options(parser)
    add_zero_shot_option(parser)
    parser.add_argument(
        "--prefix", metavar="TEXT", help='replace T5\'s task prefix, as with "summarize: "'
    )
    add_import_option(parser)


def add_import_option(parser: argparse.ArgumentParser) -> None:
    """Add `--import`, the only way in which a command runs a user's code."""
    parser.add_argument(
        "--import",
        dest="modules",
        action="append",
        default=[],
        metavar="MODULE",
        help="import this module or .py file, which defines the class of a model of your own",
    )


def import_modules(names: Sequence[str]) -> None:
    """Import the modules of `--import`, so that their classes register with Keras."""
    for name in names:
        backend.start_backend()
        path = Path(name if name.endswith(".py") else f"{name}.py")
        # A file's folder goes on the path, as when Python runs that file.
        sys.path.insert(0, str(path.parent.resolve()))
        try:
            importlib.import_module(path.stem)
        except ModuleNotFoundError as error:
            raise InputError(
                f"--import {name} failed ({error}). Give a module's name, or a .py file's path."
            ) from error


def add_language_options(parser: argparse.ArgumentParser) -> None:
    """Add `--source` and `--target`, which a model with several directions needs."""
    parser.add_argument(
        "--source",
        metavar="LANG",
        help="source language (the model's); translate detects it if you give auto",
    )
    parser.add_argument("--target", metavar="LANG", help="target language (the model's)")


def add_zero_shot_option(parser: argparse.ArgumentParser) -> None:
    """Add `--zero-shot`."""
    parser.add_argument(
        "--zero-shot",
        action="store_true",
        help="allow a direction that a multilingual model has never seen",
    )


def add_columns_option(parser: argparse.ArgumentParser) -> None:
    """Add `--columns`."""
    parser.add_argument(
        "--columns",
        nargs=2,
        metavar=("SOURCE", "TARGET"),
        help="names or numbers of the two columns (by the header)",
    )


def add_output_options(parser: argparse.ArgumentParser, what: str) -> None:
    """Add `--output`, which `what` describes, and `--overwrite`."""
    parser.add_argument("--output", type=Path, metavar="FILE", help=what)
    parser.add_argument("--overwrite", action="store_true", help="replace an existing --output")


def check_output(options: argparse.Namespace, *inputs: Path) -> None:
    """Refuse an `--output` that would replace something, before any work is done."""
    path = options.output
    if path and path.is_dir():
        raise InputError(f"--output {path} is a folder. Give the path of a file.")
    files.refuse_to_replace_inputs([path] if path else [], inputs)
    if path and path.is_file() and not options.overwrite:
        files.refuse_to_overwrite(path, "Choose another --output, or pass --overwrite.")


def is_device(path: Path) -> bool:
    """Whether the path is something like /dev/null or a pipe, which must not be replaced."""
    return path.exists() and not path.is_file()


@contextlib.contextmanager
def open_output(path: Path | None) -> Iterator[TextIO]:
    """Yield stdout, or a scratch file that is moved to `path` once it is complete."""
    if path is None:
        yield sys.stdout
        return
    if is_device(path):
        file = path.open("w", encoding="utf-8", newline="")
        try:
            yield file
        except KeyboardInterrupt:  # Closing flushes the file, which would wait for a full pipe.
            os.dup2(os.open(os.devnull, os.O_WRONLY), file.fileno())
            raise
        finally:
            file.close()
        return
    with (
        files.atomic_path(path) as scratch,
        scratch.open("w", encoding="utf-8", newline="") as file,
    ):
        yield file
