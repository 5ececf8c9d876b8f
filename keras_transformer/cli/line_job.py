"""Translating a stream of lines in order, with a progress display, until it ends or is stopped."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from keras_transformer import cpus
from keras_transformer.cli import background, common
from keras_transformer.cli.resumable_output import Blocks, ResumableOutput, Write
from keras_transformer.errors import say, warn

_SECONDS_BETWEEN_LOG_LINES = 30
# Lines are finished in chunks. A small first chunk gives early results. Later chunks are larger,
# because a chunk's sentences are sorted into batches, and more sentences mean less padding.
_FIRST_CHUNK, _MOST_BATCHES_FOR_EACH_CORE = 64, 4


class Chunk(NamedTuple):
    """Consecutive lines of the input."""

    first_line: int
    lines: list[str]


class Output(NamedTuple):
    """One line for each line of a chunk, and the warnings to give about them."""

    lines: list[str]
    warnings: Sequence[str] = ()


class Input(NamedTuple):
    """The lines of a job, in the blocks in which they arrive, and their number if it is known."""

    blocks: Blocks
    total: int | None = None


def run_job(
    translate: Callable[[Chunk], Output],
    given: Input,
    path: Path | None,
    job: Callable[[], str],
    batch_size: int,
) -> None:
    """Write the translation of each line to `path`, or to stdout.

    `job` returns a hash of the model and the options. A stopped job is resumed only if that
    hash has not changed.
    """
    blocks, done = given.blocks, 0
    if path and not common.is_device(path):
        output = ResumableOutput(path, background.wait_for(background.start(job)))
        blocks = output.skip_finished(blocks)
        done, writing = output.finished_lines, output.writing()
    else:
        writing = _streaming(path)
    chunks = _chunks(blocks, done + 1, _MOST_BATCHES_FOR_EACH_CORE * batch_size * cpus.count())
    with writing as write, contextlib.closing(_Progress(done, given.total)) as progress:
        for chunk, (lines, warnings) in background.in_order(translate, chunks, progress.show):
            for message in warnings:
                warn(message)
            write(chunk.lines, lines)
            progress.add(len(lines))


def _chunks(blocks: Blocks, first_line: int, largest: int) -> Iterator[Chunk]:
    size = _FIRST_CHUNK
    for block in blocks:
        while block:
            lines, block = block[:size], block[size:]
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


class _Progress:
    """Shows the number of finished lines, as a bar on a terminal or else as occasional lines."""

    def __init__(self, done: int, total: int | None) -> None:
        self._done, self._total, self._last_line = done, total, time.monotonic()
        is_typing = total is None and sys.stdin is not None and sys.stdin.isatty()
        options = {"unit": " lines", "leave": False, "smoothing": 0, "dynamic_ncols": True}
        self._bar = tqdm(initial=done, total=total, disable=is_typing or None, **options)

    def add(self, lines: int) -> None:
        self._done += lines
        self._bar.update(lines)
        self.show()

    def show(self) -> None:
        if not self._bar.disable:
            self._bar.refresh()
        elif time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LOG_LINES:
            self._last_line = time.monotonic()
            say(f"Translated {self._done:,}{f' of {self._total:,}' if self._total else ''} lines")

    def close(self) -> None:
        self._bar.close()
