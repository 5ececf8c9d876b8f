"""Searching several batches at once, because one batch cannot keep all cores busy."""

import concurrent.futures
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

Batches = Sequence[list[int]]
Result = TypeVar("Result")


class Lanes:
    """Runs at most `count` batches at a time, however many threads ask for translations."""

    def __init__(self, count: int) -> None:
        self.count, self._free = count, threading.Semaphore(count)

    def map(self, run: Callable[[list[int]], list[Result]], batches: Batches) -> list[Result]:
        """Each sentence's result, in the order of the sentences.

        Each batch is a list of sentence indices. `run` returns a result for each index, in order.
        """

        def run_in_lane(indices: list[int]) -> dict[int, Result]:
            with self._free:
                return dict(zip(indices, run(indices), strict=True))

        if self.count == 1 or len(batches) <= 1:
            results = list(map(run_in_lane, batches))
        else:
            pool = concurrent.futures.ThreadPoolExecutor(self.count)
            try:
                results = list(pool.map(run_in_lane, batches))
            finally:  # After Ctrl-C, return at once and drop the batches that have not started.
                pool.shutdown(wait=False, cancel_futures=True)
        found = {index: result for batch in results for index, result in batch.items()}
        return [found[index] for index in range(len(found))]
