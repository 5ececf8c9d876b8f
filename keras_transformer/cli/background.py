"""Doing a command's work in other threads, so that the main thread can always handle a signal.

Python runs a signal's handler only in the main thread, and only between calls of native code. One
such call, as when XLA compiles a search, can take a minute.
"""

import concurrent.futures
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_TICK_SECONDS = 0.5
# Two items run at once, so that the second can use the cores that are idle as the first finishes.
_ITEMS_AT_ONCE = 2


def start(work: Callable[..., Result], *arguments: object) -> Future[Result]:
    """Start `work` in a thread that does not keep the process alive."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name=__name__, daemon=True).start()
    return future


def is_busy() -> bool:
    """Whether any work that `start` began is still running."""
    return any(thread.name == __name__ for thread in threading.enumerate())


def wait_for(future: Future[Result], tick: Callable[[], object] = lambda: None) -> Result:
    """Return the future's result, and call `tick` twice a second until then."""
    while not concurrent.futures.wait([future], _TICK_SECONDS).done:
        tick()
    return future.result()


def in_order(
    work: Callable[[Item], Result], items: Iterable[Item], tick: Callable[[], object]
) -> Iterator[tuple[Item, Result]]:
    """Yield each item with the result of `work`, and call `tick` while work is under way.

    The items are read in a thread too, so a result is not held back while the next is awaited.
    """
    started: queue.SimpleQueue[tuple[Item, Future[Result]] | None] = queue.SimpleQueue()
    free = threading.Semaphore(_ITEMS_AT_ONCE)

    def read() -> None:
        try:
            for item in items:
                free.acquire()
                started.put((item, start(work, item)))
        finally:
            started.put(None)

    reading = start(read)
    while True:
        try:  # A wait without a timeout would miss a signal that another thread has received.
            entry = started.get(timeout=_TICK_SECONDS)
        except queue.Empty:
            continue
        if entry is None:
            break
        item, future = entry
        yield item, wait_for(future, tick)
        free.release()
    reading.result()  # This raises any error in reading the items.
