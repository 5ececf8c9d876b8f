"""What every command shares: its parser, its errors and its output."""

import argparse
import contextlib
import functools
import importlib
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn, TextIO

from keras_transformer import backend, conversion, files, gpus, progress
from keras_transformer.converted_folder import ConvertedModel
from keras_transformer.decoding.options import BATCH_SIZE, SearchOptions
from keras_transformer.errors import InputError, InputWarning, check_at_least, say, warn
from keras_transformer.loading import open_ensemble, open_model
from keras_transformer.quality.glossary import Glossary
from keras_transformer.quality.memory import Memory
from keras_transformer.translator import Translator, from_conversion, from_stored, languages_of

# CTranslate2 drops finished sentences from a batch, so a larger batch wastes no work there.
_CTRANSLATE2_BATCH_SIZE = 64


class Parser(argparse.ArgumentParser):
    """An argument parser whose errors are one line."""

    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today could become ambiguous in a later release.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        """Print the mistake, and exit with status 2."""
        self.exit(2, f"error: {message}. See: {self.prog} --help\n")


def run_command(command: Callable[[], None]) -> None:
    """Run `command`; a user's mistake gives one message and exit status 2."""
    backend.take_over_process()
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
    """Add `--source` and `--target`, which a published model with several pairs needs."""
    parser.add_argument("--source", metavar="LANG", help="source language (the model's)")
    parser.add_argument("--target", metavar="LANG", help="target language (the model's)")


def add_columns_option(parser: argparse.ArgumentParser) -> None:
    """Add `--columns`."""
    parser.add_argument(
        "--columns",
        nargs=2,
        metavar=("SOURCE", "TARGET"),
        help="names or numbers of the two columns (by the header)",
    )


def add_search_options(add_argument: Callable[..., object]) -> None:
    """Add the search's flags, with the `add_argument` of a parser or of a group."""
    add_argument("--beam-size", type=int, metavar="K", help="1 is greedy (the model's, or 4)")
    add_argument(
        "--length-penalty",
        type=float,
        metavar="ALPHA",
        help="higher favours longer translations (the model's, or 0.6)",
    )
    add_argument(
        "--split-sentences",
        action=argparse.BooleanOptionalAction,
        help="translate each sentence of a line on its own (yes, unless there is a --prefix)",
    )


def add_engine_option(parser: argparse.ArgumentParser, default: str) -> None:
    """Add `--engine`."""
    parser.add_argument(
        "--engine",
        choices=conversion.ENGINES,
        default=default,
        help="auto takes CTranslate2 if there is no GPU and the job allows it (%(default)s)",
    )


def add_quality_options(parser: argparse.ArgumentParser, repairs: bool) -> None:
    """Add `--glossary`, `--memory` and `--repair`, whose default is `repairs`."""
    several: dict[str, Any] = {"type": Path, "nargs": "+", "action": "extend", "metavar": "FILE"}
    parser.add_argument(
        "--glossary", help="terms and their translations, as a table or TBX", **several
    )
    parser.add_argument(
        "--memory", help="finished translations to reuse, in any corpus format", **several
    )
    parser.add_argument(
        "--repair",
        action=argparse.BooleanOptionalAction,
        help="try other translations when a check finds a problem "
        + ("(yes)" if repairs else "(only with --glossary)"),
        default=repairs or None,
    )


def check_quality_files(options: argparse.Namespace) -> None:
    """Refuse a missing `--glossary` or `--memory`, before the model is loaded."""
    for name in ("glossary", "memory"):
        for path in (path for path in vars(options)[name] or () if not path.is_file()):
            raise InputError(f"--{name} {path} does not exist, or is not a file. Check the path.")


def review_options(options: argparse.Namespace, translator: Translator) -> dict[str, Any]:
    """The arguments for `Translator.review` that depend on the model, with its files read once."""
    languages = languages_of(translator)
    usual_batch_size = BATCH_SIZE if hasattr(translator, "model") else _CTRANSLATE2_BATCH_SIZE
    with progress.announce_if_slow("Reading the glossary and the memory"):
        return {
            "batch_size": options.batch_size or usual_batch_size,
            "glossary": Glossary.load(options.glossary, languages),
            "memory": Memory.load(options.memory, languages),
            "repair": bool(options.glossary) if options.repair is None else options.repair,
        }


def add_translation_options(parser: argparse.ArgumentParser) -> None:
    """Add the flags of the commands that translate."""
    add_search_options(parser.add_argument)
    parser.add_argument(
        "--keep-markup", action="store_true", help="carry tags, placeholders and addresses over"
    )
    parser.add_argument(
        "--batch-size",
        type=int,
        metavar="N",
        help=f"sentences ({BATCH_SIZE}, or {_CTRANSLATE2_BATCH_SIZE} with CTranslate2)",
    )
    parser.add_argument(
        "--precision", choices=backend.PRECISIONS[1:], default="float32", help="(%(default)s)"
    )
    parser.add_argument(
        "--ensemble",
        nargs="+",
        default=[],
        metavar="MODEL",
        help="other models with the same vocabulary, whose predictions are combined",
    )


def translation_options(options: argparse.Namespace, count: int = 1) -> dict[str, Any]:
    """The arguments for `Translator.translate`, checked before the slow start of a backend."""
    check_at_least(1, **{"--beam-size": options.beam_size, "--n-best": count})
    check_at_least(1, **{"--batch-size": options.batch_size})
    check_at_least(0, **{"--length-penalty": options.length_penalty})
    SearchOptions(options.beam_size or count, options.length_penalty or 0, count)
    names = "beam_size length_penalty split_sentences keep_markup"
    return {name: vars(options)[name] for name in names.split()}


def add_output_options(parser: argparse.ArgumentParser, what: str) -> None:
    """Add `--output`, which `what` describes, and `--overwrite`."""
    parser.add_argument("--output", type=Path, metavar="FILE", help=what)
    parser.add_argument("--overwrite", action="store_true", help="replace an existing --output")


def check_output(options: argparse.Namespace) -> None:
    """Refuse an `--output` that would replace something, before any work is done."""
    path = options.output
    if path and path.is_dir():
        raise InputError(f"--output {path} is a folder. Give the path of a file.")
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


def load_translator(
    name: files.PathLike,
    source: str | None = None,
    target: str | None = None,
    precision: str = "float32",
    ensemble: Sequence[str] = (),
    prefix: str | None = None,
    count: int = 1,
    engine: str = "keras",
    samples: bool = False,
) -> Translator:
    """Open a model for a command. Reading weights and starting a backend come after all checks.

    One check is that the model's saved beam size is at least `count`. `samples` says whether the
    command will sample, which CTranslate2 cannot do.
    """
    asked: dict[str, Any] = {"source": source, "target": target, "prefix": prefix}
    if ConvertedModel.is_in(name) and not ensemble:
        if samples:
            raise InputError("A CTranslate2 export cannot sample. Leave out the sampling flags.")
        translator = Translator.load(name, **asked, precision=precision)
    else:
        model = open_model(name, **asked, with_weights=False)
        SearchOptions(model.search.beam_size, count=count)
        if conversion.uses_ctranslate2(engine, model, precision, bool(ensemble), samples):
            translator = from_conversion(name, model)
            if engine == "auto":
                say("Translating with CTranslate2 in float32 on the CPU (see --engine)")
        else:
            translator = _load_with_keras([name, *ensemble], precision, **asked)
    warn_if_synthetic(translator.synthetic)
    return translator


def _load_with_keras(names: list[files.PathLike], precision: str, **asked: Any) -> Translator:
    with progress.announce_if_slow(f"Reading the weights of {names[0]}"):
        models = open_ensemble(names, **asked)
    progress.announce(f"Loading {names[0]} with Keras")
    framework = backend.start_backend()
    gpus.keep_first(1, framework)
    gpus.warn_if_unused(framework)
    if framework == "jax":
        backend.enable_compilation_cache(files.default_cache() / "compiled")
    return from_stored(models, precision)


def warn_if_synthetic(synthetic: bool) -> None:
    """Warn that a model is the demo's, so that nobody mistakes it for a real one."""
    if synthetic:
        warn("This model was trained on the demo's synthetic corpus, and knows only its words.")
