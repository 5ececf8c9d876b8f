"""The folder of a training run: where its files are, and who may write them. Needs no Keras."""

import contextlib
import itertools
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from keras_transformer.core import files
from keras_transformer.core.errors import InputError, warn
from keras_transformer.storage.model_folder import StoredModel

FORMAT_VERSION = 1
_TEST_FILES = ("source", "reference", "translation")


class RunFolder:
    """The paths within a run. No other class knows their names."""

    def __init__(self, path: files.PathLike) -> None:
        self.path = Path(path)
        self.settings = self.path / "settings.json"
        self.tokenizer = self.path / "tokenizer.model"
        self.final_model = self.path / "model"
        self.best_model = self.path / "best"
        self.initial_validation = self.path / "initial.json"
        self.results = self.path / "results.json"
        self.log = self.path / "log.csv"
        self.tensorboard = self.path / "tensorboard"
        self.learning_curve = self.path / "learning_curve.png"
        self.samples = self.path / "samples.txt"
        self._checkpoints, self._lock = self.path / "checkpoints", self.path / ".lock"

    def __str__(self) -> str:
        return str(self.path)

    def checkpoint(self, step: int) -> Path:
        """Where the checkpoint of `step` belongs."""
        return self._checkpoints / f"step-{step:09d}"

    def checkpoints(self) -> list[Path]:
        """The existing checkpoints, oldest first. Each is a model folder too."""
        return sorted(self._checkpoints.glob("step-" + "[0-9]" * 9))

    def has_models(self) -> bool:
        """Whether the run has saved any model. Until then, it may restart with other settings."""
        return bool(self.checkpoints()) or self.final_model.exists() or self.best_model.exists()

    def read_settings(self) -> dict[str, Any]:
        """What the latest start of this run wrote into settings.json."""
        remedy = "Restore it, or choose another --output."
        return files.read_json(self.settings, FORMAT_VERSION, remedy)

    def test_files(self, direction: str = "") -> list[Path]:
        """The test set's sources, references and translations. A multilingual run has several."""
        stem = f"test.{direction}" if direction else "test"
        return [self.path / f"{stem}.{x}.txt" for x in _TEST_FILES]

    def written_test_files(self) -> list[Path]:
        """Those that exist, in any direction."""
        return sorted(path for x in _TEST_FILES for path in self.path.glob(f"test*.{x}.txt"))

    @staticmethod
    def read_test_file(path: Path) -> list[str]:
        """The lines of one of `test_files`, exactly as they were written."""
        return path.read_bytes().decode(errors="replace").split("\n")[:-1]

    def keep_final_model(self) -> Path:
        """Copy the final model and move its results to a new numbered folder, and return that."""
        places = (self.path / "earlier" / str(number) for number in itertools.count(1))
        place = next(each for each in places if not each.exists())
        results = [path for path in (self.results, *self.written_test_files()) if path.exists()]
        with files.atomic_folder(place) as scratch:
            shutil.copytree(self.final_model, scratch / self.final_model.name)
            for path in results:
                shutil.copy(path, scratch)
        for path in results:
            files.remove(path)
        return place

    def set_aside(self, checkpoint: Path, reason: str) -> Path:
        """Rename a checkpoint so that the run no longer uses or deletes it."""
        name = f"{reason}-{checkpoint.name}-{uuid.uuid4().hex[:4]}"
        return checkpoint.rename(self._checkpoints / name)

    @contextlib.contextmanager
    def claim(self) -> Iterator[None]:
        """Lock the folder for this process. The OS releases the lock even after a crash."""
        if self.path.exists() and not self.settings.exists():
            ours = {self._lock, *files.unfinished(self.path)}
            if not self.path.is_dir() or set(self.path.iterdir()) - ours:
                raise InputError(f"{self} exists and is not a run folder. Choose another --output.")
        try:
            with files.locked(self._lock, timeout=0):
                for leftover in files.unfinished(self._checkpoints):
                    files.remove(leftover)
                yield
        except filelock.Timeout as error:
            raise InputError(
                f"Another process is training in {self}. Stop it, or choose another --output."
            ) from error


def find_model(path: files.PathLike) -> Path:
    """Return `path` if it is a model folder, or the model folder inside it if it is a run."""
    run = RunFolder(path)
    if run.settings.exists():
        if run.final_model.exists():
            return run.final_model
        for substitute in (run.best_model, *reversed(run.checkpoints())):
            if substitute.exists():
                warn(f"The run {run} has not finished; using {substitute}.")
                return substitute
        raise InputError(f"The run {run} has no checkpoint yet. Train it further.")
    if StoredModel.is_in(run.path):
        return run.path
    problem = (
        "is neither a run folder nor a model folder" if run.path.exists() else "does not exist"
    )
    raise InputError(
        f"{run} {problem}. Give the --output folder of a training run, "
        "or hf://OWNER/NAME for a published model."
    )
