"""Writing files and folders so that a crash never leaves half of one."""

import contextlib
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from keras_transformer.errors import InputError

PathLike = str | os.PathLike[str]
_UNFINISHED = ".unfinished"


@contextlib.contextmanager
def atomic_path(destination: Path) -> Iterator[Path]:
    """Yield a scratch path; what is made there replaces `destination` once it is whole."""
    destination = Path(os.path.realpath(destination))  # Write through a link; do not replace it.
    destination.parent.mkdir(parents=True, exist_ok=True)
    scratch = _scratch_beside(destination)
    try:
        yield scratch
        for path in [*scratch.rglob("*"), scratch]:
            _flush_to_disk(path)
        if scratch.is_dir() and destination.is_dir():
            # No system call swaps folders portably, so the old one steps aside first.
            old = destination.rename(_scratch_beside(destination))
            scratch.rename(destination)
            remove(old)
        else:
            scratch.replace(destination)
        _flush_to_disk(destination.parent)
    finally:
        remove(scratch)


@contextlib.contextmanager
def atomic_folder(destination: Path) -> Iterator[Path]:
    with atomic_path(destination) as scratch:
        scratch.mkdir()
        yield scratch


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        file.writelines(line + "\n" for line in lines)


def write_json(path: Path, content: dict[str, Any]) -> None:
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


class NewerFormatError(InputError):
    """The file is whole, so it must never be treated as damaged and replaced."""


def refuse_to_overwrite(path: Path, remedy: str) -> None:
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise InputError(f"{path} already exists. {remedy}")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def unfinished(folder: Path, name: str = "*") -> list[Path]:
    """What a killed writer left in `folder`. Only the holder of its lock may remove these."""
    return list(folder.glob(f".{name}.*{_UNFINISHED}"))


def _scratch_beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{_UNFINISHED}")


def _flush_to_disk(path: Path) -> None:
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
