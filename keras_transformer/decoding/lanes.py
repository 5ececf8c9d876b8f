"""Searching several batches at once, because one batch cannot keep all cores busy."""

import concurrent.futures
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

Batch = TypeVar("Batch")
Result = TypeVar("Result")


class Lanes:
    """Runs at most `count` batches at a time, however many threads ask for translations."""

    def __init__(self, count: int) -> None:
        self.count, self._free = count, threading.Semaphore(count)

    def map(self, run: Callable[[Batch], Result], batches: Sequence[Batch]) -> list[Result]:
        """The result of `run` for each batch, in order."""

        def run_in_lane(batch: Batch) -> Result:
            with self._free:
                return run(batch)

        if self.count == 1 or len(batches) <= 1:
            return list(map(run_in_lane, batches))
        pool = concurrent.futures.ThreadPoolExecutor(self.count)
        try:
            return list(pool.map(run_in_lane, batches))
        finally:  # After Ctrl-C, return at once and drop the batches that have not started.
            pool.shutdown(wait=False, cancel_futures=True)
