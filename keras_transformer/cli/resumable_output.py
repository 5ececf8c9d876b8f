"""The output file of a job that can be stopped, and that the same command then continues."""

import contextlib
import hashlib
import itertools
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from keras_transformer import files
from keras_transformer.errors import InputError, say

FORMAT_VERSION = 1
Blocks = Iterator[list[str]]
Write = Callable[[list[str], list[str]], None]  # It takes source lines, and their output lines.


class _Finished(NamedTuple):
    """How far a job has come. The hashes cover the finished lines of the input and the output."""

    lines: int
    size: int
    input_sha256: str
    output_sha256: str


class ResumableOutput:
    """Writes `path` atomically. If the job is stopped, the finished lines go to `path`.partial.

    Beside that file, a record says which job and which input the lines belong to.
    """

    def __init__(self, path: Path, job: str) -> None:
        self._path, self._job = path, job
        self._partial = path.with_name(f"{path.name}.partial")
        self._record = path.with_name(f"{path.name}.partial.json")
        self._input, self._output = hashlib.sha256(), hashlib.sha256()
        self._finished = _Finished(0, 0, "", "")

    @property
    def finished_lines(self) -> int:
        """The number of lines that have been translated, by this run or an earlier one."""
        return self._finished.lines

    def skip_finished(self, blocks: Blocks) -> Blocks:
        """The blocks of input without the lines that an earlier, stopped run has finished."""
        if not self._partial.exists():
            return blocks
        remedy = f"To start from the first line, delete {self._partial}."
        record = files.read_json(self._record, FORMAT_VERSION, remedy)
        finished = _Finished(*(record.get(name, 0) for name in _Finished._fields))
        if not all(isinstance(each, int) for each in (finished.lines, finished.size)):
            raise InputError(f"{self._record} is damaged. {remedy}")
        missing, rest = finished.lines, []
        while missing > 0 and (block := next(blocks, None)) is not None:
            self._input.update(_encoded(block[:missing]))
            missing, rest = missing - len(block), block[missing:]
        with self._partial.open("rb") as file:
            self._output = hashlib.file_digest(file, "sha256")
        problems = {
            "was written with another model or other options": record.get("job") != self._job,
            "is the translation of another input": self._input.hexdigest() != finished.input_sha256,
            "was changed after it was written": self._output.hexdigest() != finished.output_sha256,
        }
        for problem in (text for text, applies in problems.items() if applies):
            raise InputError(f"{self._partial} {problem}, so the job cannot resume. {remedy}")
        self._finished = finished
        say(f"Resuming after the {finished.lines:,} lines in {self._partial}")
        return itertools.chain([rest] if rest else [], blocks)

    @contextlib.contextmanager
    def writing(self) -> Iterator[Write]:
        """Yield a function that adds finished lines. The file appears when the block ends."""

        def write(sources: list[str], lines: list[str]) -> None:
            file.write(data := _encoded(lines))
            self._input.update(_encoded(sources))
            self._output.update(data)
            # A signal may come between any two statements, so one assignment records the progress.
            counts = self._finished.lines + len(lines), self._finished.size + len(data)
            self._finished = _Finished(*counts, self._input.hexdigest(), self._output.hexdigest())

        with files.atomic_path(self._path) as scratch:
            if self.finished_lines:
                shutil.copyfile(self._partial, scratch)
            with scratch.open("ab") as file:
                try:
                    yield write
                except KeyboardInterrupt:
                    file.truncate(self._finished.size)
                    file.close()
                    self._keep(scratch)
                    raise
        if self._record.exists():
            for path in (self._partial, self._record):
                path.unlink(missing_ok=True)

    def _keep(self, scratch: Path) -> None:
        if not self.finished_lines:
            say("Stopped before any line was finished.")
            return
        record = {"format_version": FORMAT_VERSION, "job": self._job, **self._finished._asdict()}
        files.write_json(self._record, record)
        shutil.move(scratch, self._partial)
        say(
            f"Stopped. The first {self.finished_lines:,} lines are in {self._partial}. Run the "
            "same command to resume."
        )


def _encoded(lines: list[str]) -> bytes:
    return "".join(line + "\n" for line in lines).encode()
