"""The folder of a run: who may write to it, and whether a command may resume it."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from keras_transformer import files
from keras_transformer.data.tokenizer import Tokenizer
from keras_transformer.errors import InputError
from keras_transformer.model_folder import TOKENIZER, checkpoint_folders
from keras_transformer.training.plan import Plan
from keras_transformer.training.settings import OPTIONS, flag

FORMAT_VERSION = 1
SETTINGS, RESULTS, _LOCK = "settings.json", "results.json", ".lock"
_KNOWN_BY_CONTENT = ("train", "valid", "test", "initial_model")


@contextlib.contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Hold the folder for this process. The system frees it however the process ends."""
    if folder.exists() and not (folder / SETTINGS).exists():
        ours = {folder / _LOCK, *files.unfinished(folder)}
        if not folder.is_dir() or set(folder.iterdir()) - ours:
            raise InputError(f"{folder} exists and is not a run folder. Choose another --output.")
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / _LOCK)
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout as error:
        raise InputError(
            f"Another process is training in {folder}. Stop it, or choose another --output."
        ) from error
    try:
        for leftover in [*files.unfinished(folder), *files.unfinished(folder / "checkpoints")]:
            files.remove(leftover)
        yield
    finally:
        lock.release()


def holds_work(folder: Path) -> bool:
    """Until a run has something to lose, it may start over with other settings."""
    return bool(checkpoint_folders(folder)) or any((folder / n).exists() for n in ("model", "best"))


def check_same_settings(plan: Plan) -> None:
    path = plan.output / SETTINGS
    record = files.read_json(path, FORMAT_VERSION, "Restore it, or choose another --output.")
    # An option that is newer than the run was at its default then.
    before = {field.name: field.default for field in OPTIONS} | record.get("fixed", {})
    changes = [
        f"{flag(name)} has other content"
        if name in _KNOWN_BY_CONTENT
        else f"{flag(name)} was {before.get(name)}, now {value}"
        for name, value in plan.fixed_options().items()
        if before.get(name) != value
    ]
    if changes:
        raise InputError(
            f"{plan.output} holds a run with other settings: {'; '.join(changes)}. "
            "Restore them to resume it, or choose another --output."
        )


def record_settings(plan: Plan, tokenizer: Tokenizer) -> None:
    record = {
        "format_version": FORMAT_VERSION,
        "data": {name: corpus and corpus.name for name, corpus in plan.data._asdict().items()},
        "options": plan.options(),
        "fixed": plan.fixed_options(),
    }
    files.write_json(plan.output / SETTINGS, record)
    tokenizer.save(plan.output / TOKENIZER)
