"""Checkpoints: a model folder, plus what it takes to go on exactly as an unbroken run would."""

import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.numpy

from keras_transformer import files
from keras_transformer.errors import InputError, warn
from keras_transformer.model_folder import (
    Arrays,
    StoredModel,
    check_whole,
    checkpoint_folders,
    write_arrays,
)

FORMAT_VERSION = 1
_PROGRESS, _STATE = "progress.json", "state.safetensors"
_RESUMABLE = 2  # The newest, and one to fall back to.

# One row for each validation, with the columns of log.csv.
History = list[dict[str, Any]]


@dataclass(frozen=True)
class Checkpoint:
    step: int
    history: History
    model: StoredModel
    state: Arrays

    @classmethod
    def read(cls, folder: Path) -> "Checkpoint":
        progress = files.read_json(folder / _PROGRESS, FORMAT_VERSION, "")
        try:
            check_whole(folder / _STATE, progress["state_sha256"])
            state = safetensors.numpy.load_file(folder / _STATE)
            return cls(progress["step"], progress["history"], StoredModel.read(folder), state)
        except KeyError as error:
            raise InputError(f"{folder / _PROGRESS} lacks {error}.") from error

    def write(self, run: Path) -> None:
        with files.atomic_folder(folder_of(run, self.step)) as scratch:
            self.model.write_files(scratch)
            write_arrays(scratch / _STATE, self.state)
            progress = {
                "format_version": FORMAT_VERSION,
                "step": self.step,
                "history": self.history,
                "state_sha256": files.sha256(scratch / _STATE),
            }
            files.write_json(scratch / _PROGRESS, progress)


def folder_of(run: Path, step: int) -> Path:
    return run / "checkpoints" / f"step-{step:09d}"


def set_aside_damaged(run: Path) -> None:
    """Leave a whole checkpoint as the newest. Nothing moves unless there is one."""
    damaged: dict[Path, InputError] = {}
    for folder in reversed(checkpoint_folders(run)):
        try:
            Checkpoint.read(folder)
        except files.NewerFormatError:
            raise
        except InputError as error:
            damaged[folder] = error
            continue
        for bad in damaged:
            aside = bad.rename(bad.with_name(f"damaged-{bad.name}-{uuid.uuid4().hex[:4]}"))
            warn(f"The checkpoint {bad} is damaged, and is now {aside.name}. Using {folder.name}.")
        return
    cause = f" ({next(iter(damaged.values()))})" if damaged else ""
    raise InputError(
        f"{run} has no whole checkpoint to resume from{cause}. Choose another --output; "
        "--initial-model can start it from a model folder of this run."
    )


def steps_to_average(history: History, count: int) -> list[int]:
    """The last step and the regular ones before it, wherever the run may have paused."""
    regular = [row["step"] for row in history[:-1] if row["regular"]]
    return [*regular, *(row["step"] for row in history[-1:])][-count:]


def prune(run: Path, history: History, average_last: int) -> None:
    folders = checkpoint_folders(run)
    # One more than is averaged, so that a fall-back or an extension still finds them all.
    wanted = {folder_of(run, step) for step in steps_to_average(history, average_last + 1)}
    for folder in folders[:-_RESUMABLE]:
        if folder in wanted:
            files.remove(folder / _STATE)
        else:
            files.remove(folder)


def validations_since_best(history: History) -> int:
    losses = [row["valid_loss"] for row in history]
    return len(losses) - 1 - losses.index(min(losses)) if losses else 0
