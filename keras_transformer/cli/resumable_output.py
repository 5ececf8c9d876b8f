"""The output file of a job that can be stopped, and that the same command then continues."""

import contextlib
import hashlib
import itertools
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from keras_transformer.core import files
from keras_transformer.core.errors import InputError
from keras_transformer.core.progress import say

FORMAT_VERSION = 2
Blocks = Iterator[list[str]]
Write = Callable[[list[str], list[str]], None]  # It takes source lines, and their output lines.
JobHashes = dict[int, list[str]]  # For each version of the record, the hashes that name this job.


class _Finished(NamedTuple):
    """How far a job has come. The hashes cover the finished lines of the input and the output."""

    lines: int = 0
    size: int = 0
    input_sha256: str = ""
    output_sha256: str = ""
    unfinished_size: int = 0  # The size of a write in progress. A crash may leave part of it.


class ResumableOutput:
    """Adds each finished line to `path`.partial at once, and writes `path` atomically at the end.

    Beside the partial file, a record says which job and which input its lines belong to. So the
    lines survive a job that is killed, or that runs out of disk space.
    """

    def __init__(self, path: Path, job_hashes: JobHashes) -> None:
        self._path, self._job_hashes = path, job_hashes
        name = files.shortened(path.name, room=len(".partial.json"))
        self._partial = path.with_name(f"{name}.partial")
        self._record = path.with_name(f"{name}.partial.json")
        self._input, self._output = hashlib.sha256(), hashlib.sha256()
        self._finished = _Finished()
        self._file: BinaryIO | None = None

    @property
    def finished_lines(self) -> int:
        """The number of lines that have been translated, by this run or an earlier one."""
        return self._finished.lines

    def skip_finished(self, blocks: Blocks) -> Blocks:
        """The blocks of input without the lines that an earlier, stopped run has finished."""
        if not self._partial.exists():
            return blocks
        remedy = f"To start from the first line, delete {self._partial}."
        file = self._open(0)
        record = files.read_json(self._record, FORMAT_VERSION, remedy)
        finished = _Finished(**{name: record[name] for name in _Finished._fields if name in record})
        if list(map(type, finished)) != list(map(type, _Finished())):
            raise InputError(f"{self._record} is damaged. {remedy}")
        missing, rest = finished.lines, []
        while missing > 0 and (block := next(blocks, None)) is not None:
            self._input.update(_encoded(block[:missing]))
            missing, rest = missing - len(block), block[missing:]
        while data := file.read(max(0, min(2**20, finished.size - file.tell()))):
            self._output.update(data)
        is_longer = self._partial.stat().st_size > finished.size + finished.unfinished_size
        is_changed = is_longer or self._output.hexdigest() != finished.output_sha256
        is_other_job = record.get("job") not in self._job_hashes.get(record["format_version"], ())
        problems = {
            "was written with another model or other options": is_other_job,
            "is the translation of another input": self._input.hexdigest() != finished.input_sha256,
            "was changed after it was written": is_changed,
        }
        for problem in (text for text, applies in problems.items() if applies):
            raise InputError(f"{self._partial} {problem}, so the job cannot resume. {remedy}")
        file.truncate(finished.size)
        self._finished = finished
        for path in (self._path.resolve(), self._record):
            files.remove_unfinished(path)
        say(f"Resuming after the {finished.lines:,} lines in {self._partial}")
        return itertools.chain([rest] if rest else [], blocks)

    @contextlib.contextmanager
    def writing(self) -> Iterator[Write]:
        """Yield a function that adds finished lines. The file appears when the block ends."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(self._path.parent, os.W_OK):
            raise InputError(f"{self._path.parent} is not writable. Choose another --output.")
        try:
            yield self._write
            with files.atomic_path(self._path) as scratch:
                scratch.touch()
                if self._file:
                    shutil.copyfile(self._partial, scratch)
            self._finished = _Finished()
        except BaseException:
            kept = f"The first {self.finished_lines:,} lines are in {self._partial}"
            is_empty, remedy = not self.finished_lines, "Run the same command to resume."
            say(
                "Stopped before any line was finished."
                if is_empty
                else f"Stopped. {kept}. {remedy}"
            )
            raise
        finally:
            self._close()

    def _write(self, sources: list[str], lines: list[str]) -> None:
        data, file = _encoded(lines), self._file or self._open(os.O_CREAT | os.O_EXCL)
        self._save(self._finished.lines, self._finished.size, unfinished_size=len(data))
        rest = memoryview(data)
        while rest:  # On a disk that is nearly full, a write takes only some of the bytes.
            rest = rest[file.write(rest) :]
        os.fsync(file.fileno())
        self._input.update(_encoded(sources))
        self._output.update(data)
        self._save(self._finished.lines + len(lines), self._finished.size + len(data))

    def _save(self, lines: int, size: int, unfinished_size: int = 0) -> None:
        hashes = self._input.hexdigest(), self._output.hexdigest()
        finished = _Finished(lines, size, *hashes, unfinished_size)
        job = {"format_version": FORMAT_VERSION, "job": self._job_hashes[FORMAT_VERSION][0]}
        files.write_json(self._record, job | finished._asdict())
        self._finished = finished

    def _open(self, flags: int) -> BinaryIO:
        """Open the partial file for this process alone. It is as private as the present output."""
        mode = self._path.stat().st_mode | 0o600 if self._path.exists() else 0o666
        file = os.fdopen(os.open(self._partial, os.O_RDWR | flags, mode & 0o666), "r+b", 0)
        if os.name == "posix":
            import fcntl

            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                file.close()
                raise InputError(f"Another job is writing {self._path}. Wait for it.") from None
        self._file = file
        return file

    def _close(self) -> None:
        if self._file:
            self._file.close()
            for path in () if self.finished_lines else (self._partial, self._record):
                path.unlink(missing_ok=True)


def _encoded(lines: list[str]) -> bytes:
    return "".join(line + "\n" for line in lines).encode()
