"""The choice between export formats, for the command and for `Translator.export` alike."""

import dataclasses
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from keras_transformer.backend import start_backend, without_start_up_noise
from keras_transformer.decoding.options import SearchOptions
from keras_transformer.errors import InputError, check_at_least, flag, require
from keras_transformer.export.ctranslate2_model import export_ctranslate2
from keras_transformer.model_folder import StoredModel

_COMMAND = (sys.executable, "-m", "keras_transformer", "export")
# The options that apply to each format.
FORMATS = {
    "saved-model": ("beam_size", "length_penalty", "n_best", "split_sentences", "xla"),
    "ctranslate2": ("quantization", "overwrite"),
}


@dataclass(frozen=True)
class ExportOptions:
    """The options of `Translator.export`, which are the flags of `keras-transformer export`."""

    format: str = "saved-model"
    beam_size: int | None = None
    length_penalty: float | None = None
    n_best: int | None = None
    split_sentences: bool = True
    xla: bool = False
    quantization: str | None = None
    overwrite: bool = False

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise InputError(f"--format is {self.format!r}. Choose one of: {', '.join(FORMATS)}.")
        for name, value in dataclasses.asdict(self).items():
            defaults = getattr(type(self), name), getattr(SearchOptions, name, None)
            if name not in ("format", *FORMATS[self.format]) and value not in defaults:
                raise InputError(
                    f"{flag(name)} does not apply to --format {self.format}. Leave it out."
                )
        if self.quantization not in (None, "int8"):
            raise InputError(f"--quantization is {self.quantization!r}. Pass int8, or nothing.")
        check_at_least(1, **{"--beam-size": self.beam_size, "--n-best": self.n_best})
        check_at_least(0, **{"--length-penalty": self.length_penalty})


def export_model(model: StoredModel, destination: Path, options: ExportOptions) -> Path:
    """Write the export, and return its folder."""
    if options.format == "ctranslate2":
        export_ctranslate2(model, destination, options.quantization, options.overwrite)
        return destination
    settings = model.search.overridden(options.beam_size, options.length_penalty)
    count = options.n_best or settings.beam_size
    search = SearchOptions(settings.beam_size, settings.length_penalty, count)
    if destination.is_file() or (destination / "saved_model.pb").exists():
        raise InputError(f"{destination} is no folder of versions. Give one, or a new folder.")
    if "keras" in sys.modules and start_backend() != "tensorflow":
        flags = [f"--beam-size={search.beam_size}", f"--length-penalty={search.length_penalty}"]
        flags += [f"--n-best={count}", *(["--xla"] if options.xla else [])]
        flags += [] if options.split_sentences else ["--no-split-sentences"]
        return _run_command(model, destination, flags)
    # A model folder opens on every backend, but only TensorFlow makes a graph of plain ops.
    os.environ["KERAS_BACKEND"] = "tensorflow"
    with without_start_up_noise():
        require("tensorflow_text", "A SavedModel", "tensorflow-text")
    start_backend()
    from keras_transformer.export.saved_model import export_saved_model

    return export_saved_model(model, destination, search, options.xla, options.split_sentences)


def _run_command(model: StoredModel, destination: Path, flags: list[str]) -> Path:
    """Export in a second process, because this process cannot change its Keras backend."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with tempfile.TemporaryDirectory() as folder:
        model.write_files(Path(folder))
        command = [*_COMMAND, *flags, "--", folder, str(destination)]
        done = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8")
    if done.returncode == 2:
        raise InputError(done.stderr.rpartition("error: ")[2].strip())
    if done.returncode:
        raise RuntimeError(f"The export ended with status {done.returncode}:\n{done.stderr}")
    return destination / Path(done.stdout.strip()).name
