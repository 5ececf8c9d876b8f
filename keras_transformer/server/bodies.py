"""Receiving the bodies of requests, within one budget of memory."""

import asyncio
import time
from dataclasses import dataclass, field

from starlette.exceptions import HTTPException
from starlette.requests import Request

from keras_transformer.server import reading
from keras_transformer.server.connections import SECONDS_FOR_A_BODY

MOST_BYTES = 256_000_000


@dataclass(eq=False)
class _Arriving:
    deadline: asyncio.Timeout
    has_key: bool
    began: float = field(default_factory=time.monotonic)
    data: bytearray = field(default_factory=bytearray)

    def burden(self) -> tuple[bool, float]:
        """The body with the highest burden is dropped first."""
        return not self.has_key, len(self.data) * (time.monotonic() - self.began)


class Bodies:
    """The bodies that are arriving. Only the event loop's thread may use this.

    The API key may come at the end of a body, so a client without one can fill the budget. The
    request that has held the most memory for the longest time then gets a 408.
    """

    def __init__(self) -> None:
        self._arriving: set[_Arriving] = set()
        self._bytes = 0

    async def read(self, request: Request, limit: int, has_key: bool) -> bytes:
        """The request's body. One that declares more than `limit` bytes is not read."""
        reading.check_size(int(request.headers.get("content-length", 0)), limit)
        own = _Arriving(asyncio.timeout(SECONDS_FOR_A_BODY), has_key)
        try:
            async with own.deadline:
                self._arriving.add(own)
                async for chunk in request.stream():
                    self._add(own, chunk)
                    reading.check_size(len(own.data), limit)
                if own not in self._arriving:
                    raise TimeoutError
                return bytes(own.data)
        except TimeoutError:
            message = "The body arrived too slowly. Send it again."
            raise HTTPException(408, message, {"Connection": "close"}) from None
        finally:
            self._remove(own)

    def _add(self, own: _Arriving, chunk: bytes) -> None:
        if own in self._arriving:
            own.data += chunk
            self._bytes += len(chunk)
        while self._bytes > MOST_BYTES:
            self._remove(slowest := max(self._arriving, key=_Arriving.burden))
            if not slowest.deadline.expired():
                slowest.deadline.reschedule(asyncio.get_running_loop().time())

    def _remove(self, own: _Arriving) -> None:
        self._arriving.discard(own)
        self._bytes -= len(own.data)
        own.data.clear()
