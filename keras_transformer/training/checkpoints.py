"""Checkpoints: a model folder, plus the state that is needed to resume a run exactly."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.numpy

from keras_transformer.core import files
from keras_transformer.core.errors import InputError, warn
from keras_transformer.core.progress import say
from keras_transformer.storage.model_folder import (
    Arrays,
    StoredModel,
    verify_checksum,
    write_arrays,
)
from keras_transformer.storage.run_folder import RunFolder
from keras_transformer.training.history import History, last_sound

FORMAT_VERSION = 1
_PROGRESS, _STATE = "progress.json", "state.safetensors"
_RESUMABLE = 2  # Keep the optimizer state of the newest checkpoint, and of one fallback.


@dataclass(frozen=True)
class Checkpoint:
    """The content of a checkpoint's folder. `state` holds the optimizer's variables.

    `optimizer` has the class and the config of a user's optimizer, and is None for the paper's.
    `stopped_short_of` is the run's `--steps` if a callback ended the run at this checkpoint.
    """

    step: int
    history: History
    model: StoredModel
    state: Arrays
    optimizer: dict[str, Any] | None = None
    stopped_short_of: int | None = None

    @classmethod
    def read(cls, folder: Path) -> "Checkpoint":
        """Read a checkpoint, and verify its checksums."""
        progress = files.read_json(folder / _PROGRESS, FORMAT_VERSION, "")
        try:
            verify_checksum(folder / _STATE, progress["state_sha256"])
            state = safetensors.numpy.load_file(folder / _STATE)
            model = StoredModel.read(folder)
            optional = progress.get("optimizer"), progress.get("stopped_short_of")
            return cls(progress["step"], progress["history"], model, state, *optional)
        except KeyError as error:
            raise InputError(f"{folder / _PROGRESS} lacks {error}.") from error

    def write(self, run: RunFolder) -> None:
        """Write this checkpoint into the run folder, atomically."""
        with files.atomic_folder(run.checkpoint(self.step)) as scratch:
            self.model.write_files(scratch)
            write_arrays(scratch / _STATE, self.state)
            progress = {
                "format_version": FORMAT_VERSION,
                "step": self.step,
                "history": self.history,
                "optimizer": self.optimizer,
                "state_sha256": files.sha256(scratch / _STATE),
            }
            files.write_json(scratch / _PROGRESS, progress)


def optimizer_of(folder: Path) -> dict[str, Any] | None:
    """A checkpoint's `optimizer`, without reading its arrays."""
    return files.read_json(folder / _PROGRESS, FORMAT_VERSION, "").get("optimizer")


def amend(folder: Path, history: History, stopped_short_of: int | None) -> None:
    """Record what the user's callbacks did after this checkpoint had been written."""
    progress = files.read_json(folder / _PROGRESS, FORMAT_VERSION, "")
    progress |= {"history": history, "stopped_short_of": stopped_short_of}
    files.write_json(folder / _PROGRESS, progress)


def check_same(run: RunFolder, kind: str, before: dict[str, Any], now: dict[str, Any]) -> None:
    """Refuse to resume if the model or the optimizer has changed. `kind` says which this is."""
    names = ["class"] if before["class"] != now["class"] else before | now
    if changes := [
        f"its {name} was {before.get(name)}, now {now.get(name)}"
        for name in names
        if before.get(name) != now.get(name)
    ]:
        raise InputError(
            f"{run} holds a run with another {kind}: {'; '.join(changes)}. "
            f"Resume it with the same {kind}, or choose another --output."
        )


def newest_intact(run: RunFolder) -> Checkpoint:
    """Read the newest intact checkpoint, and rename the damaged ones that are newer.

    If no checkpoint is intact, raise an error and rename nothing.
    """
    damaged: dict[Path, InputError] = {}
    for folder in reversed(run.checkpoints()):
        try:
            checkpoint = Checkpoint.read(folder)
        except files.NewerFormatError:
            raise
        except InputError as error:
            damaged[folder] = error
            continue
        for bad in damaged:
            aside = run.set_aside(bad, "damaged")
            warn(f"The checkpoint {bad} is damaged, and is now {aside.name}. Using {folder.name}.")
        return checkpoint
    cause = f" ({next(iter(damaged.values()))})" if damaged else ""
    raise InputError(
        f"{run} has no whole checkpoint to resume from{cause}. Choose another --output; "
        "--initial-model can start it from a model folder of this run."
    )


def back_to_sound(run: RunFolder, newest: Checkpoint) -> Checkpoint:
    """The last checkpoint whose validation was sound. Any later ones are set aside."""
    if not newest.history or (step := last_sound(newest.history)["step"]) == newest.step:
        return newest
    sound = run.checkpoint(step)
    if not (sound / _STATE).exists():  # Earlier releases did not keep it.
        return newest
    checkpoint = Checkpoint.read(sound)
    for folder in reversed([each for each in run.checkpoints() if each > sound]):
        say(f"Setting {folder.name} aside as {run.set_aside(folder, 'diverged').name}")
    return checkpoint


def steps_to_average(history: History, last: int, count: int) -> list[int]:
    """The steps of the `count` checkpoints to average: `last` and the regular ones before it.

    Irregular checkpoints are skipped, so that the average does not depend on where the run paused.
    """
    return [*(row["step"] for row in history if row["regular"] and row["step"] < last), last][
        -count:
    ]


def prune(run: RunFolder, history: History, average_last: int, keep: int | None) -> None:
    """Delete old checkpoints, except the newest `keep`, the last sound one and those to average."""
    sound = run.checkpoint(last_sound(history)["step"])
    older = run.checkpoints()[: -max(_RESUMABLE, keep or 0)]
    # Keep one more checkpoint than is averaged, so that enough remain if the run falls back to the
    # previous checkpoint or is extended.
    wanted = set(
        map(run.checkpoint, steps_to_average(history, history[-1]["step"], average_last + 1))
    )
    for folder in (each for each in older if each != sound):
        if folder in wanted:
            files.remove(folder / _STATE)
        else:
            files.remove(folder)
