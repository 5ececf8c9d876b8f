"""Messages on stderr. Only the commands and `train` print those about slow steps."""

import contextlib
import sys
import threading
from collections.abc import Iterator

from tqdm import tqdm

_is_on = False


def say(message: str) -> None:
    """Report progress on stderr, above any progress bar."""
    with contextlib.suppress(OSError):  # A job must still save its work if its terminal has closed.
        tqdm.write(message, file=sys.stderr)


@contextlib.contextmanager
def announcing(is_on: bool = True) -> Iterator[None]:
    """Within this block, `announce` prints its messages, from every thread."""
    global _is_on
    before, _is_on = _is_on, is_on
    try:
        yield
    finally:
        _is_on = before


def announce(message: str) -> None:
    """Say that a slow step is about to start."""
    if _is_on:
        say(message)


@contextlib.contextmanager
def announce_if_slow(message: str) -> Iterator[None]:
    """Announce the step in this block only if it takes more than a second."""
    timer = threading.Timer(1, announce, [message])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
