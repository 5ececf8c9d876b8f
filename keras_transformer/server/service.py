"""What all routes share: admitting a request, and running its work in a thread of its own."""

import asyncio
import contextlib
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request

from keras_transformer.engines.scheduler import CLIENT, Client
from keras_transformer.server import reading
from keras_transformer.server.access import Access
from keras_transformer.server.directions import Directions
from keras_transformer.server.downloads import Downloads
from keras_transformer.server.metrics import Metrics

Result = TypeVar("Result")
MAX_QUEUE, MAX_FILES_IN_QUEUE = 256, 4
_SECONDS_TO_SEND = 60
_MOST_BYTES_ARRIVING = 256_000_000  # In all bodies that are being received.
# Python runs one thread at a time. If many long requests prepared their text at once, `/health` and
# short requests would get almost no time. So two long texts and one file are prepared at a time.
_BYTES_OF_A_LONG_TEXT = 2_000
_SECONDS_BETWEEN_CHECKS = 0.5


class _Request(Client):
    """One request. If it has a `slot`, its thread prepares text only while it holds that."""

    def __init__(self, slot: threading.Semaphore | None) -> None:
        self._slot, self._has_slot = slot, False

    def run(self, work: Callable[[Client], Result]) -> Result:
        token = CLIENT.set(self)
        try:
            self._take_slot()
            return work(self)
        finally:
            self._release_slot()
            CLIENT.reset(token)

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        self._release_slot()
        yield
        self._take_slot()

    def _take_slot(self) -> None:
        self.check()
        while self._slot and not self._slot.acquire(timeout=_SECONDS_BETWEEN_CHECKS):
            self.check()
        self._has_slot = True

    def _release_slot(self) -> None:
        if self._slot and self._has_slot:
            self._slot.release()
        self._has_slot = False


class Service:
    """The state of one server. `max_queue` limits the requests that are unanswered at one time."""

    def __init__(self, access: Access, max_queue: int = MAX_QUEUE) -> None:
        self.access, self.metrics, self.downloads = access, Metrics(), Downloads()
        self._directions: Directions | None = None
        self._limits = {"requests": max_queue, "files": MAX_FILES_IN_QUEUE}
        self._in_flight = Counter[str]()
        self._threads = ThreadPoolExecutor(max_queue)
        self._text_slot, self._file_slot = threading.Semaphore(2), threading.Semaphore(1)
        self._bytes_arriving = 0
        self.metrics.in_flight.set_function(lambda: self._in_flight["requests"])

    def open(self, directions: Directions) -> None:
        """Start to answer, with directions that have been warmed up."""
        schedulers = {direction.pipeline.model.engine.scheduler for direction in directions.firsts}
        self.metrics.waiting.set_function(lambda: sum(each.waiting for each in schedulers))
        self._directions = directions

    @property
    def directions(self) -> Directions:
        """The directions. Until they are ready, asking for them answers the request with 503."""
        if self._directions is None:
            raise HTTPException(503, "The server is loading its models.", {"Retry-After": "5"})
        return self._directions

    def _refuse_if_full(self, is_file: bool) -> None:
        for kind in ("requests", "files") if is_file else ("requests",):
            if self._in_flight[kind] >= self._limits[kind]:
                raise _busy_error(f"{self._limits[kind]:,} {kind}")

    async def read_body(self, request: Request, is_file: bool = False) -> bytes:
        """The request's body. It is not read if the queue is full or its declared size too large.

        A request takes no place in the queue yet, because its key may be in its body.
        """
        self._refuse_if_full(is_file)
        limit = reading.MAX_FORM_BYTES if is_file else reading.MAX_BODY_BYTES
        reading.check_size(int(request.headers.get("content-length", 0)), limit)
        body = bytearray()
        try:
            async with asyncio.timeout(_SECONDS_TO_SEND):
                async for chunk in request.stream():
                    body += chunk
                    self._bytes_arriving += len(chunk)
                    reading.check_size(len(body), limit)
                    if self._bytes_arriving > _MOST_BYTES_ARRIVING:
                        raise _busy_error("uploads")
        except TimeoutError:
            raise HTTPException(408, f"The body did not arrive in {_SECONDS_TO_SEND} s.") from None
        finally:
            self._bytes_arriving -= len(body)
        return bytes(body)

    async def run(
        self,
        request: Request,
        work: Callable[[Client], Result],
        size: int = 0,
        is_file: bool = False,
    ) -> Result:
        """Queue `work` for a text of `size` bytes or for a file. It stops if the client leaves."""
        self._refuse_if_full(is_file)
        text_slot = self._text_slot if size > _BYTES_OF_A_LONG_TEXT else None
        client = _Request(self._file_slot if is_file else text_slot)

        async def watch() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass
            client.is_gone = True

        watching, counts = asyncio.create_task(watch()), Counter(requests=1, files=int(is_file))
        self._in_flight.update(counts)
        try:
            return await asyncio.wrap_future(self._threads.submit(client.run, work))
        finally:
            client.is_gone = True  # This also stops the work if the server has been told to quit.
            watching.cancel()
            self._in_flight.subtract(counts)


def _busy_error(what: str) -> HTTPException:
    message = f"Slowdown: the server is busy with {what}. Try again."
    return HTTPException(429, message, {"Retry-After": "1"})


def service_of(request: Request) -> Service:
    """The service whose route is handling the request."""
    return request.app.state.service
