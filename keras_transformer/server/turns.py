"""A request's thread: its limits, and its turns at preparing text."""

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TypeVar

from starlette.exceptions import HTTPException

from keras_transformer.core.clients import CLIENT, Client, Counted

Result = TypeVar("Result")
MOST: dict[Counted, int] = {"segments": 20_000, "sentences": 50_000, "nodes": 200_000}
_NAMES = {
    "segments": "segments, such as paragraphs, list items or messages",
    "sentences": "sentences and lines",
    "nodes": "tags, blocks or values",
}
_SECONDS_OF_A_TURN, _LONGEST_TURN = 0.05, 0.5


class Turns:
    """Lets one thread at a time prepare a long text, in the order in which they ask.

    Python runs one thread at a time. If many long requests prepared their text at once, `/health`
    and short requests would get almost no time.
    """

    def __init__(self) -> None:
        self._line: list[Client] = []  # It is the first one's turn.
        self._began, self._changed = 0.0, threading.Condition()

    def begin(self, client: Client) -> None:
        """Wait for the client's turn. A thread that holds the turn for too long loses it."""
        with self._changed:
            if not self._line:
                self._began = time.monotonic()
            self._line.append(client)
            while client in self._line[1:] and not client.is_gone:
                if time.monotonic() - self._began > _LONGEST_TURN:
                    self.end(self._line[0])
                else:
                    self._changed.wait(_SECONDS_OF_A_TURN)

    def end(self, client: Client) -> None:
        """Leave the line, if the client is still in it."""
        with self._changed:
            if self._line[:1] == [client]:
                self._began = time.monotonic()
                self._changed.notify_all()
            self._line = [each for each in self._line if each is not client]


class Worker(Client):
    """The client of one request. With `turns`, its thread prepares text only in its turns."""

    def __init__(self, turns: Turns | None) -> None:
        self._turns, self._counts = turns, Counter[Counted]()
        self._turn_began = 0.0

    def run(self, work: Callable[[], Result]) -> Result:
        """Do the request's work in this thread."""
        token = CLIENT.set(self)
        try:
            self._begin_turn()
            return work()
        finally:
            self._end_turn()
            CLIENT.reset(token)

    def check(self, made: Counted | None = None) -> None:
        """Stop if the client has left or has asked for too much, and let others have a turn."""
        super().check()
        if made:
            self._counts[made] += 1
            if self._counts[made] > MOST[made]:
                raise HTTPException(
                    413, f"The request has over {MOST[made]:,} {_NAMES[made]}. Send it in parts."
                )
        if self._turns and time.monotonic() - self._turn_began > _SECONDS_OF_A_TURN:
            self._end_turn()
            self._begin_turn()

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        """Give the turn up while the engine works."""
        self._end_turn()
        yield
        self._begin_turn()

    def _begin_turn(self) -> None:
        if self._turns:
            self._turns.begin(self)
            self._turn_began = time.monotonic()
        super().check()

    def _end_turn(self) -> None:
        if self._turns:
            self._turns.end(self)
