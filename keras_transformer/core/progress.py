"""Messages about slow steps. Only the commands and `train` print them."""

import contextlib
import threading
from collections.abc import Iterator

from keras_transformer.core.errors import say

_is_on = False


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
