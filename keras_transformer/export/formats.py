"""The choice between export formats, for the command and for `Translator.export` alike."""

import dataclasses
import functools
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keras_transformer.core.backend import start_backend, without_start_up_noise
from keras_transformer.core.errors import InputError, check_at_least, flag, require
from keras_transformer.core.files import PathLike
from keras_transformer.core.progress import announce
from keras_transformer.engines.ctranslate2_model import export_ctranslate2
from keras_transformer.engines.engine import Engine
from keras_transformer.engines.opening import Opened
from keras_transformer.engines.search_options import SearchOptions
from keras_transformer.export.samples import sample_sentences
from keras_transformer.export.transformers_folder import export_transformers
from keras_transformer.storage.model_folder import StoredModel

_SECOND_PROCESS = """import pickle, sys
from keras_transformer.core import backend, errors
backend.take_over_process(), backend.start_backend()
try:
    print(pickle.load(sys.stdin.buffer)())
except (errors.InputError, OSError) as error:
    print("error:", error, file=sys.stderr), sys.exit(2)"""
# From a model, sentences and options of `Translator.translate` to each sentence's text and score.
Translate = Callable[..., list[tuple[str, float]]]
# The options that apply to each format.
FORMATS = {
    "saved-model": ("beam_size", "length_penalty", "n_best", "split_sentences", "xla"),
    "ctranslate2": ("quantization", "overwrite"),
    "transformers": ("overwrite",),
}


@dataclass(frozen=True)
class ExportOptions:
    """The options of `Translator.export`, which are the flags of `keras-transformer export`."""

    format: str = "saved-model"
    beam_size: int | None = None
    length_penalty: float | None = None
    n_best: int | None = None
    split_sentences: bool | None = None
    xla: bool = False
    quantization: str | None = None
    overwrite: bool = False

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise InputError(f"--format is {self.format!r}. Choose one of: {', '.join(FORMATS)}.")
        for name, value in dataclasses.asdict(self).items():
            if name not in ("format", *FORMATS[self.format]) and value != getattr(type(self), name):
                raise InputError(
                    f"{flag(name)} does not apply to --format {self.format}. Leave it out."
                )
        if self.quantization not in (None, "int8"):
            raise InputError(f"--quantization is {self.quantization!r}. Pass int8, or nothing.")
        check_at_least(1, **{"--beam-size": self.beam_size, "--n-best": self.n_best})
        check_at_least(0, **{"--length-penalty": self.length_penalty})


def export_model(
    model: StoredModel,
    destination: Path,
    options: ExportOptions,
    translate: Translate,
    origin: PathLike | None,
    engine: Engine | None = None,
) -> Path:
    """Write the export, and return its folder.

    `origin` is where the model was opened. A model card takes its scores from there.
    A SavedModel is checked against the results of `translate`. For a user's class, those come from
    the `engine` that runs the user's own model, if there is one.
    """
    if options.format == "ctranslate2":
        export_ctranslate2(model, destination, options.quantization, options.overwrite)
        return destination
    if options.format == "transformers":
        export_transformers(model, destination, options.overwrite, origin)
        return destination
    model = _with_a_direction(model)
    settings = model.search.overridden(options.beam_size, options.length_penalty)
    search = SearchOptions(**vars(settings), count=options.n_best or settings.beam_size)
    if destination.is_file() or (destination / "saved_model.pb").exists():
        raise InputError(f"{destination} is no folder of versions. Give one, or a new folder.")
    how = {**vars(settings), "split_sentences": options.split_sentences}
    translate, expected = functools.partial(translate, **how), None
    if model.user_class and engine:
        sentences = sample_sentences(model.tokenizer, model.config.max_length)
        expected = translate(Opened(engine, model.tokenizer, model), sentences)
    splits = model.tokenizer.splits_sentences(options.split_sentences, model.reads_lines_whole)
    arguments = model, destination, search, options.xla, splits, translate, expected
    if "keras" in sys.modules and start_backend() != "tensorflow":
        return destination / _in_second_process(arguments).name
    return _on_tensorflow(arguments, {})


def _with_a_direction(model: StoredModel) -> StoredModel:
    """Give a multilingual model its first direction, for the signatures that name none."""
    directions = model.tokenizer.directions
    if not directions or model.target:
        return model
    # The first of a published model's languages is only the first in the alphabet.
    first = directions.offered()[0] if directions.pairs else (None, None)
    source, target, *_ = directions.route(*first)
    announce(f"The default signature translates {source} to {target} (see --source and --target)")
    tokenizer = model.tokenizer.in_direction(source, target)
    return dataclasses.replace(model, source=source, target=target, tokenizer=tokenizer)


def _on_tensorflow(arguments: tuple[Any, ...], classes: dict[str, type]) -> Path:
    """Register the user's `classes` with Keras, and call `export_saved_model`."""
    # A model folder opens on every backend, but only TensorFlow makes a graph of plain ops.
    os.environ["KERAS_BACKEND"] = "tensorflow"
    with without_start_up_noise():
        require("tensorflow_text", "A SavedModel")
    start_backend()
    import keras

    from keras_transformer.export.saved_model import export_saved_model

    keras.saving.get_custom_objects().update(classes)
    return export_saved_model(*arguments)


def _in_second_process(arguments: tuple[Any, ...]) -> Path:
    """Export in a second process, because this process cannot change its Keras backend."""
    import cloudpickle

    from keras_transformer.storage.stored_keras_model import registered_class

    user_class = arguments[0].user_class
    classes = {user_class.name: registered_class(user_class)} if user_class else {}
    # cloudpickle carries a class that was defined in a script or a notebook, without running that
    # script again. The pickle goes only through a pipe, and is never stored.
    job = cloudpickle.dumps(functools.partial(_on_tensorflow, arguments, classes))
    environment = {"PYTHONPATH": os.pathsep.join(sys.path), "KERAS_BACKEND": "tensorflow"}
    environment |= {"CUDA_VISIBLE_DEVICES": "-1", "PYTHONUTF8": "1"}  # Tracing needs no GPU.
    command = sys.executable, "-c", _SECOND_PROCESS
    done = subprocess.run(command, input=job, env=os.environ | environment, capture_output=True)
    if done.returncode == 2:
        raise InputError(done.stderr.decode().rpartition("error: ")[2].strip())
    if done.returncode:
        raise RuntimeError(f"The export failed on TensorFlow:\n{done.stderr.decode()}")
    return Path(done.stdout.decode().strip())
