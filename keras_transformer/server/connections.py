"""Closing the connections of clients that keep the server waiting.

uvicorn closes a connection that is idle after a request, but not one that never finishes a header
or never reads its reply. Each holds a file descriptor, and a process has only so many.
"""

import asyncio
import contextlib
import time
from typing import Any

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

SECONDS_FOR_A_HEADER, SECONDS_FOR_A_BODY = 10, 60
_MOST_CONNECTIONS = 4_096
# The event loop accepts this many connections in a round, and needs a few rounds to close others.
ACCEPTED_AT_ONCE = 16
_SPARE_DESCRIPTORS = 8 * ACCEPTED_AT_ONCE + 64


def most_connections() -> int:
    """Raise the process's limit on open files, and return how many connections it then allows."""
    try:
        import resource
    except ImportError:  # Windows has no such limit on sockets.
        return _MOST_CONNECTIONS
    wanted = _MOST_CONNECTIONS + _SPARE_DESCRIPTORS
    soft, hard = (wanted if x < 0 else x for x in resource.getrlimit(resource.RLIMIT_NOFILE))
    if soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            own_hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(wanted, hard), own_hard))
            soft = min(wanted, hard)
    return max(ACCEPTED_AT_ONCE, min(soft, wanted) - _SPARE_DESCRIPTORS)


class Connections:
    """The open connections of one server. Only the event loop's thread may use this."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._open: dict[Connection, None] = {}  # In the order in which their requests began.

    def add(self, connection: "Connection") -> None:
        """Note that a request begins. A full server drops the client that is slowest to send."""
        self.remove(connection)
        self._open[connection] = None
        if len(self._open) > self._most:
            next(each for each in self._open if each.waits_for_its_client).drop()

    def remove(self, connection: "Connection") -> None:
        """Forget a connection."""
        self._open.pop(connection, None)

    def drop_overdue(self) -> None:
        """Drop each connection whose client has run out of time."""
        for connection in [each for each in self._open if each.is_overdue()]:
            connection.drop()


class Connection(H11Protocol):
    """uvicorn's protocol, which also knows for how long it has been waiting for its client."""

    def __init__(self, *arguments: Any, others: Connections, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._others = others
        self._began: float | None = time.monotonic()  # It is None between two requests.
        self._unsent, self._last_sent = 0, time.monotonic()

    def connection_made(self, transport: Any) -> None:
        """Start the time for the first header."""
        super().connection_made(transport)
        self._others.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        """Leave the list of connections."""
        self._others.remove(self)
        super().connection_lost(error)

    def data_received(self, data: bytes) -> None:
        """Start the time for a header, if these are its first bytes."""
        if self._began is None:
            self._began = time.monotonic()
            self._others.add(self)
        super().data_received(data)

    def on_response_complete(self) -> None:
        """Stop the time, unless the client has yet to send the rest of a refused body."""
        if self.conn.their_state is not h11.SEND_BODY:
            self._began = None
        super().on_response_complete()

    @property
    def waits_for_its_client(self) -> bool:
        """Whether the server has nothing to do here until the client sends or reads."""
        is_sending = self.conn.their_state in (h11.IDLE, h11.SEND_BODY)
        return is_sending or bool(self.transport.get_write_buffer_size())

    def is_overdue(self) -> bool:
        """Whether the client has taken too long to send its request, or has stopped reading."""
        now, unsent = time.monotonic(), self.transport.get_write_buffer_size()
        if not unsent or unsent != self._unsent:
            self._unsent, self._last_sent = unsent, now
        # A body that is late gets a 408 first, so its connection has a little longer.
        limits = {h11.IDLE: SECONDS_FOR_A_HEADER, h11.SEND_BODY: SECONDS_FOR_A_BODY + 5}
        limit = limits.get(self.conn.their_state)
        is_late = limit is not None and self._began is not None and now - self._began > limit
        return is_late or now - self._last_sent > SECONDS_FOR_A_BODY

    def drop(self) -> None:
        """Close the connection at once."""
        self._others.remove(self)
        transport: asyncio.Transport = self.transport
        transport.abort()
