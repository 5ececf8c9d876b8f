"""Translating a stream of lines in order, with a progress display, until it ends or is stopped."""

import contextlib
import itertools
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from keras_transformer.cli import background, common
from keras_transformer.cli.resumable_output import Blocks, JobHashes, ResumableOutput, Write
from keras_transformer.core import cpus
from keras_transformer.core.errors import warn
from keras_transformer.core.progress import say

_SECONDS_BETWEEN_LOG_LINES = 30
# Lines are finished in chunks. A small first chunk gives early results. Later chunks are larger,
# because a chunk's sentences are sorted into batches, and more sentences mean less padding.
_FIRST_CHUNK, _MOST_BATCHES_FOR_EACH_CORE = 64, 4


class Chunk(NamedTuple):
    """Consecutive lines of the input."""

    first_line: int
    lines: list[Any]


class Output(NamedTuple):
    """One line for each line of a chunk, and the warnings to give about them."""

    lines: list[str]
    warnings: Sequence[str] = ()


class Input(NamedTuple):
    """The lines of a job, in the blocks in which they arrive, and their number if it is known."""

    blocks: Blocks
    total: int | None = None


def run_job(
    translate: Callable[[Chunk], Callable[[], Output]],
    given: Input,
    path: Path | None,
    job_hashes: Callable[[], JobHashes],
    batch_size: int,
) -> None:
    """Write the translation of each line to `path`, or to stdout.

    Several chunks are translated at once. `translate` returns a function that finishes its chunk,
    and those functions are called in order.
    """
    blocks, done = given.blocks, 0
    if path and not common.is_device(path):
        output = ResumableOutput(path, background.wait_for(background.start(job_hashes)))
        blocks = output.skip_finished(blocks)
        done, writing = output.finished_lines, output.writing()
    else:
        writing = _streaming(path)
    parts = chunks(blocks, done + 1, batch_size)
    with writing as write, contextlib.closing(Progress(done, given.total)) as progress:
        for chunk, finish in background.in_order(translate, parts, progress.show):
            lines, warnings = background.wait_for(background.start(finish), progress.show)
            for message in warnings:
                warn(message)
            write(chunk.lines, lines)
            progress.add(len(lines))


def chunks(blocks: Iterator[list[Any]], first_line: int, batch_size: int) -> Iterator[Chunk]:
    """Cut the blocks of lines into the chunks that are translated at once."""
    size, largest = _FIRST_CHUNK, _MOST_BATCHES_FOR_EACH_CORE * batch_size * cpus.count()
    for block in map(iter, blocks):
        while lines := list(itertools.islice(block, size)):
            yield Chunk(first_line, lines)
            first_line += len(lines)
            size = min(max(size, 4 * len(lines)), max(largest, _FIRST_CHUNK))


@contextlib.contextmanager
def _streaming(path: Path | None) -> Iterator[Write]:
    """Yield a function that writes lines to stdout or a device. Such output cannot be resumed."""
    written = 0

    def write(_: list[str], lines: list[str]) -> None:
        nonlocal written
        with tqdm.external_write_mode():
            file.writelines(line + "\n" for line in lines)
            file.flush()
        written += len(lines)

    with common.open_output(path) as file:
        try:
            yield write
        except KeyboardInterrupt:
            say(
                f"Stopped after {written:,} lines, which were written to "
                f"{path or 'standard output'}. A job with a file as --output can be resumed."
            )
            raise


class Progress:
    """Shows the number of finished lines, as a bar on a terminal or else as occasional lines."""

    def __init__(self, done: int, total: int | None, unit: str = "lines") -> None:
        self._unit = unit
        self._done, self._total, self._last_line = done, total, time.monotonic()
        is_typing = total is None and sys.stdin is not None and sys.stdin.isatty()
        options = {"unit": f" {unit}", "leave": False, "smoothing": 0, "dynamic_ncols": True}
        self._bar = tqdm(initial=done, total=total, disable=is_typing or None, **options)

    def add(self, lines: int) -> None:
        """Count more finished lines."""
        self._done += lines
        self._bar.update(lines)
        self.show()

    def show(self) -> None:
        """Refresh the bar, or print a line if one is due."""
        if not self._bar.disable:
            self._bar.refresh()
        elif time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LOG_LINES:
            self._last_line = time.monotonic()
            total = f" of {self._total:,}" if self._total else ""
            say(f"Translated {self._done:,}{total} {self._unit}")

    def close(self) -> None:
        """Remove the bar."""
        self._bar.close()
