"""Writing files and folders so that a crash never leaves half of one."""

import contextlib
import glob
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from keras_transformer.core.errors import InputError

PathLike = str | os.PathLike[str]
_UNFINISHED = ".unfinished"
_LONGEST_NAME, _ROOM_FOR_SCRATCH = 255, 32  # In bytes.


class NewerFormatError(InputError):
    """A newer release wrote the file. It is intact, so it must never be replaced as damaged."""


def default_cache() -> Path:
    """The folder for downloads, prepared corpora and compiled code."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "keras-transformer"


@contextlib.contextmanager
def atomic_path(destination: Path) -> Iterator[Path]:
    """Yield a scratch path, and move it to `destination` when the block ends without an error."""
    destination = destination.resolve()  # If the destination is a symlink, replace its target.
    destination.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{shortened(destination.name, _ROOM_FOR_SCRATCH)}."
    with tempfile.TemporaryDirectory(_UNFINISHED, prefix, destination.parent) as name:
        scratch = Path(name, "new")
        yield scratch
        for path in Path(name).rglob("*"):
            _fsync(path)
        if scratch.is_file() and destination.is_file():
            shutil.copymode(destination, scratch)  # A private file must stay private.
        if scratch.is_dir() and destination.is_dir():
            destination.rename(Path(name, "old"))  # A rename cannot replace a non-empty folder.
        scratch.replace(destination)
        _fsync(destination.parent)


@contextlib.contextmanager
def atomic_folder(destination: Path) -> Iterator[Path]:
    """`atomic_path` for a folder, which starts out empty."""
    with atomic_path(destination) as scratch:
        scratch.mkdir()
        yield scratch


@contextlib.contextmanager
def locked(lock: Path, guarded: str = "*", timeout: float = -1) -> Iterator[None]:
    """Hold `lock`, after removing the scratch files that a killed holder left beside it.

    Only the scratch files of names that match the glob pattern `guarded` are removed.
    """
    with filelock.FileLock(lock, timeout):
        for leftover in unfinished(lock.parent, guarded):
            remove(leftover)
        yield


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """Write UTF-8 lines that end in LF, atomically."""
    with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        file.writelines(line + "\n" for line in lines)


def write_json(path: Path, content: Mapping[str, object]) -> None:
    """Write indented JSON, atomically."""
    write_lines(path, [json.dumps(content, indent=2, ensure_ascii=False)])


def read_json(path: Path, newest_version: int, remedy: str) -> dict[str, Any]:
    """Read one of our JSON files, which all carry a `format_version`."""
    try:
        content = json.loads(path.read_bytes())
        newer = content["format_version"] > newest_version
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is missing or damaged ({error}). {remedy}") from error
    if newer:
        raise NewerFormatError(
            f"{path} has format version {content['format_version']}, newer than the "
            f"{newest_version} that this release reads. Upgrade keras-transformer."
        )
    return content


def refuse_to_overwrite(path: Path, remedy: str) -> None:
    """Raise unless `path` is absent or an empty folder."""
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise InputError(f"{path} already exists. {remedy}")


def refuse_to_replace_inputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Raise if an output is one of the inputs, under any name or link."""

    def identities(paths: Iterable[Path]) -> dict[tuple[int, int], Path]:
        found = ((path.stat(), path) for path in map(Path.resolve, paths) if path.is_file())
        return {(status.st_dev, status.st_ino): path for status, path in found}

    read = identities(inputs)
    for identity in identities(outputs).keys() & read.keys():
        raise InputError(
            f"The output would replace {read[identity]}, which this job reads. "
            "Choose another --output."
        )


def shortened(name: str, room: int) -> str:
    """The name, or its start and a hash if a file's name could not be `room` bytes longer."""
    data, most = os.fsencode(name), _LONGEST_NAME - room
    if len(data) <= most:
        return name
    return data[: most - 8].decode(errors="ignore") + hashlib.sha256(data).hexdigest()[:8]


def sha256(path: Path) -> str:
    """The file's checksum, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remove(path: Path) -> None:
    """Delete a file or a folder, if it exists."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def unfinished(folder: Path, name: str = "*") -> list[Path]:
    """The scratch folders that killed writers left in `folder`. Remove them only under the lock."""
    return list(folder.glob(f".{name}.*{_UNFINISHED}"))


def remove_unfinished(path: Path) -> None:
    """Remove what killed writers of this file left beside it. No other writer may be running."""
    for leftover in unfinished(path.parent, glob.escape(shortened(path.name, _ROOM_FOR_SCRATCH))):
        remove(leftover)


def _fsync(path: Path) -> None:
    if path.is_file() or os.name != "nt":  # Windows cannot open a folder.
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
