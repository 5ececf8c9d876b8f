"""Making the batches of one engine, from the sentences of any number of threads.

Each thread runs its own text pipeline, so an error in its text stays with it. Only its calls of the
engine are queued here, and they return when all their sentences have been run. A lane is one of the
batches that the engine can run at the same time.
"""

import math
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from keras_transformer.core.clients import CLIENT, Client, ClientGoneError

# A call with at most this many sentences is short. Short calls never share a batch with a
# document, whose many sentences would make them wait.
_SHORT = 8
# Clients that shared a batch often send their next sentences right after it. The lane waits for
# them for up to this fraction of the batch's duration, so that its next batch is fuller.
_SHARE_TO_WAIT = 0.04
RunBatch = Callable[[list[Any]], list[Any]]


@dataclass(eq=False)
class _Call:
    """One call of the engine. Calls with an equal `kind` can share a batch."""

    kind: Hashable
    run: RunBatch
    items: list[Any]
    batch_size: int
    client: Client
    unbatched: list[int]  # The indices of the items that are in no batch yet, longest last.
    results: dict[int, Any] = field(default_factory=dict)
    done: Future[None] = field(default_factory=Future)


_Batch = list[tuple[_Call, int]]


class Scheduler:
    """Runs the waiting sentences in batches, at most `lanes` at a time. An idle one has no thread.

    Sentences are divided among the lanes if each lane then gets at least `smallest_share`.

    Attributes:
        on_batch: It is told the size of each batch.
    """

    def __init__(self, lanes: int, smallest_share: float = math.inf) -> None:
        self.lanes, self._smallest_share = lanes, smallest_share
        self.on_batch: Callable[[int], object] = lambda _: None
        self._calls: list[_Call] = []
        self._busy_lanes = self._running = 0  # The second counts the sentences in running batches.
        self._changed = threading.Condition()

    @property
    def waiting(self) -> int:
        """How many sentences are in no batch yet."""
        with self._changed:
            return sum(len(call.unbatched) for call in self._calls)

    @property
    def unfinished(self) -> int:
        """How many sentences are waiting or running."""
        return self.waiting + self._running

    def map(
        self, kind: Hashable, run: RunBatch, items: list[Any], lengths: list[int], batch_size: int
    ) -> list[Any]:
        """The result of `run` for each item. Items of similar length go into a batch together."""
        (client := CLIENT.get() or Client()).check()
        if not items:
            return []
        order = sorted(range(len(items)), key=lengths.__getitem__)
        call = _Call(
            (kind, batch_size, len(items) <= _SHORT), run, items, batch_size, client, order
        )
        with client.waiting():
            try:
                with self._changed:
                    self._calls.append(call)
                    # Work that needs only one lane stays in its caller's thread, because the
                    # backends keep settings such as the device for each thread.
                    needs_one_lane = self.lanes == 1 or len(items) <= self._size(call)
                    runs_here = needs_one_lane and not self._busy_lanes
                    self._busy_lanes += runs_here
                    if not runs_here:
                        self._start_lanes()
                if runs_here:
                    self._work(only_for=call)
                call.done.result()
            finally:  # After Ctrl-C, the batches that have not started are dropped.
                with self._changed:
                    call.unbatched.clear()
        return [call.results[index] for index in range(len(items))]

    def _start_lanes(self) -> None:
        self._changed.notify_all()
        while self._busy_lanes < self.lanes and self.waiting:
            threading.Thread(target=self._work).start()
            self._busy_lanes += 1

    def _work(self, only_for: _Call | None = None) -> None:
        """Run batches until none is left. A caller leaves its lane when other calls are waiting."""
        try:
            while batch := self._next_batch(only_for):
                start, calls = time.monotonic(), len({call for call, _ in batch})
                try:
                    self.on_batch(len(batch))
                    self._run(batch)
                    if calls > 1:
                        self._wait_for_more(calls, _SHARE_TO_WAIT * (time.monotonic() - start))
                finally:
                    with self._changed:
                        self._running -= len(batch)
        except BaseException:
            if only_for:
                only_for.unbatched.clear()
            raise
        finally:
            with self._changed:
                self._busy_lanes -= 1
                self._start_lanes()

    def _wait_for_more(self, calls: int, seconds: float) -> None:
        with self._changed:
            wanted = len(self._calls) + calls
            self._changed.wait_for(lambda: len(self._calls) >= wanted, seconds)

    def _size(self, call: _Call) -> int:
        """The size of the next batch.

        Work is divided among the lanes only if each share is large enough, because a small batch
        takes almost as long as a full one.
        """
        share = math.ceil(self.unfinished / self.lanes)
        return min(call.batch_size, share) if share >= self._smallest_share else call.batch_size

    def _next_batch(self, only_for: _Call | None) -> _Batch:
        """Take the longest sentences of the oldest call, and other calls that fit whole."""
        with self._changed:
            for call in (each for each in self._calls if each.client.is_gone):
                self._fail(call, ClientGoneError())
            self._calls = [call for call in self._calls if call.unbatched]
            if not self._calls or (only_for and self._calls != [only_for]):
                return []
            first, batch = self._calls[0], _Batch()
            size, left = self._size(first), len(first.unbatched)
            for call in (each for each in self._calls if each.kind == first.kind):
                # A call's batches have equal sizes, so that its last one is not nearly empty.
                count = (
                    math.ceil(left / math.ceil(left / size))
                    if call is first
                    else len(call.unbatched)
                )
                if len(batch) + count <= size:
                    batch += [(call, call.unbatched.pop()) for _ in range(count)]
            # The call that has had its turn goes to the end of the queue.
            self._calls = [call for call in (*self._calls[1:], first) if call.unbatched]
            self._running += len(batch)
            return batch

    def _run(self, batch: _Batch) -> None:
        calls = list(dict.fromkeys(call for call, _ in batch))
        try:
            results = list(zip(batch, calls[0].run([x.items[i] for x, i in batch]), strict=True))
        except Exception as error:
            if len(calls) == 1:
                return self._fail(calls[0], error)
            for call in calls:  # One request's sentence must not fail the others.
                self._run([each for each in batch if each[0] is call])
            return None
        with self._changed:
            for (call, index), result in results:
                call.results[index] = result
                if len(call.results) == len(call.items) and not call.done.done():
                    call.done.set_result(None)

    def _fail(self, call: _Call, error: Exception) -> None:
        with self._changed:
            call.unbatched.clear()
            if not call.done.done():
                call.done.set_exception(error)
