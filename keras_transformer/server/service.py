"""What all routes share: admitting a request, and running its work in a thread of its own."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request

from keras_transformer.core.clients import ClientGoneError
from keras_transformer.server import bodies, reading
from keras_transformer.server.access import Access
from keras_transformer.server.directions import ServedDirections
from keras_transformer.server.downloads import Downloads
from keras_transformer.server.metrics import Metrics
from keras_transformer.server.turns import Turns, Worker

Result = TypeVar("Result")
MAX_QUEUE, MAX_FILES_IN_QUEUE = 256, 4
# Weblate stops for half an hour after one 429, so a request waits for a free worker. The wait is
# longer than Weblate's timeout, so Weblate gives up first. That fails only the one request.
SECONDS_TO_WAIT, MOST_WAITING = 30, 1_024
_BYTES_OF_A_LONG_TEXT = 2_000
_SECONDS_BETWEEN_CHECKS = 0.05


class Service:
    """The state of one server. `max_queue` limits the requests that it works on at one time.

    Attributes:
        progress: For each file whose client has named it, its finished and its total segments.
        is_closing: Whether the server is stopping, so that its models may never be ready.
    """

    def __init__(self, access: Access, max_queue: int = MAX_QUEUE) -> None:
        self.access, self.metrics, self.downloads = access, Metrics(), Downloads()
        self.progress: dict[str, tuple[int, int]] = {}
        self.is_closing = False
        self._directions: ServedDirections | None = None
        self._bodies, self._threads = bodies.Bodies(), ThreadPoolExecutor(max_queue)
        self._places = asyncio.Semaphore(max_queue)
        self._places_for_files = asyncio.Semaphore(MAX_FILES_IN_QUEUE)
        self._turns = Turns()
        self._waiting = self._waiting_bytes = 0

    def open(self, directions: ServedDirections) -> None:
        """Start to answer, with directions that have been warmed up."""
        schedulers = {direction.pipeline.model.engine.scheduler for direction in directions.firsts}
        self.metrics.waiting.set_function(lambda: sum(each.waiting for each in schedulers))
        self._directions = directions

    @property
    def directions(self) -> ServedDirections:
        """The directions. Until they are ready, asking for them answers the request with 503."""
        if self._directions is None:
            raise HTTPException(503, "The server is loading its models.", {"Retry-After": "5"})
        return self._directions

    async def loaded(self, request: Request, size: int = 0) -> ServedDirections:
        """Wait until the directions are ready. The request's body of `size` bytes has been read."""
        if self._directions is None:
            async with self._in_line(size):
                while self._directions is None and not self.is_closing:
                    if await request.is_disconnected():
                        raise ClientGoneError
                    await asyncio.sleep(_SECONDS_BETWEEN_CHECKS)
        return self.directions

    async def read_body(self, request: Request, is_file: bool = False) -> bytes:
        """The request's body. It takes no worker yet, because its key may be in the body."""
        limit = reading.MAX_FORM_BYTES if is_file else reading.MAX_BODY_BYTES
        has_key = self.access.has_key(request, request.query_params.get("api_key"))
        return await self._bodies.read(request, limit, has_key)

    async def run(
        self, request: Request, work: Callable[[], Result], size: int, is_file: bool = False
    ) -> Result:
        """Queue `work` for a text or a file of `size` bytes. It stops if the client leaves."""
        worker = Worker(self._turns if is_file or size > _BYTES_OF_A_LONG_TEXT else None)
        own, is_running = asyncio.current_task(), False

        async def watch() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass
            worker.is_gone = True
            if own and not is_running:
                own.cancel()

        async with contextlib.AsyncExitStack() as held:
            held.callback(asyncio.create_task(watch()).cancel)
            held.enter_context(self.metrics.in_flight.track_inprogress())
            try:
                async with self._in_line(size), asyncio.timeout(SECONDS_TO_WAIT):
                    for places in [self._places_for_files] * is_file + [self._places]:
                        await held.enter_async_context(places)
            except TimeoutError:
                raise _busy_error() from None
            except asyncio.CancelledError:
                if worker.is_gone:
                    raise ClientGoneError from None
                raise
            is_running = True
            try:
                return await asyncio.wrap_future(self._threads.submit(worker.run, work))
            finally:
                worker.is_gone = True  # This also stops the work if the server must quit at once.

    @contextlib.asynccontextmanager
    async def _in_line(self, size: int) -> AsyncIterator[None]:
        """Count a request among those that wait, which are limited in number and in size."""
        if self._waiting >= MOST_WAITING or self._waiting_bytes + size > bodies.MOST_BYTES:
            raise _busy_error()
        self._waiting, self._waiting_bytes = self._waiting + 1, self._waiting_bytes + size
        try:
            yield
        finally:
            self._waiting, self._waiting_bytes = self._waiting - 1, self._waiting_bytes - size


def _busy_error() -> HTTPException:
    return HTTPException(429, "Slowdown: the server is busy. Try again.", {"Retry-After": "5"})


def service_of(request: Request) -> Service:
    """The service whose route is handling the request."""
    return request.app.state.service
