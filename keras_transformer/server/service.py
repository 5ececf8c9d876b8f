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

from keras_transformer.server.access import Access
from keras_transformer.server.batching import Client
from keras_transformer.server.directions import Directions
from keras_transformer.server.downloads import Downloads
from keras_transformer.server.metrics import Metrics

Result = TypeVar("Result")
MAX_QUEUE, MAX_FILES_IN_QUEUE = 256, 4
# Python runs one thread at a time. If many long requests prepared their text at once, `/health` and
# short requests would get almost no time. So long requests take turns, two at once.
_BYTES_OF_A_LONG_REQUEST, _LONG_REQUESTS_AT_ONCE = 2_000, 2


class Service:
    """The state of one server. `max_queue` limits the requests that are unanswered at one time."""

    def __init__(self, access: Access, max_queue: int = MAX_QUEUE) -> None:
        self.access, self.metrics, self.downloads = access, Metrics(), Downloads()
        self._directions: Directions | None = None
        self._limits = {"requests": max_queue, "files": MAX_FILES_IN_QUEUE}
        self._in_flight = Counter[str]()
        self._threads = ThreadPoolExecutor(max_queue)
        self._turn = threading.Semaphore(_LONG_REQUESTS_AT_ONCE)
        self.metrics.in_flight.set_function(lambda: self._in_flight["requests"])

    def open(self, directions: Directions) -> None:
        """Start to answer, with directions that have been warmed up."""
        batchers = {direction.batcher for direction in directions}
        self.metrics.waiting.set_function(lambda: sum(x.waiting_sentences for x in batchers))
        self._directions = directions

    @property
    def directions(self) -> Directions:
        """The directions. Until they are ready, asking for them answers the request with 503."""
        if self._directions is None:
            raise HTTPException(503, "The server is loading its models.", {"Retry-After": "5"})
        return self._directions

    @contextlib.contextmanager
    def admitted(self, kind: str) -> Iterator[None]:
        """Count one of the "requests" or "files" in flight, or refuse it if there are too many."""
        if self._in_flight[kind] >= self._limits[kind]:
            message = f"Slowdown: the server is busy with {self._limits[kind]:,} {kind}. Try again."
            raise HTTPException(429, message, {"Retry-After": "1"})
        self._in_flight[kind] += 1
        try:
            yield
        finally:
            self._in_flight[kind] -= 1

    async def run(self, request: Request, size: int, work: Callable[[Client], Result]) -> Result:
        """Run `work` for a request of `size` bytes. It is stopped if the client disconnects."""
        client = Client(turn=self._turn if size > _BYTES_OF_A_LONG_REQUEST else None)

        def run_in_turn() -> Result:
            with client.turn or contextlib.nullcontext():
                client.check()
                return work(client)

        async def watch() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass
            client.is_gone = True

        watching = asyncio.create_task(watch())
        try:
            return await asyncio.wrap_future(self._threads.submit(run_in_turn))
        finally:
            client.is_gone = True  # This also stops the work if the server has been told to quit.
            watching.cancel()


def service_of(request: Request) -> Service:
    """The service whose route is handling the request."""
    return request.app.state.service
