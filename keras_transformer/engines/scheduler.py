"""Merging the sentences of many requests into the batches of one engine.

Each request runs the text pipeline in its own thread, so an error in its text stays with it. Only
its calls of the engine are queued here, and they return when all their sentences have been run.
"""

import collections
import math
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from keras_transformer.engines.interface import Engine, Hypotheses
from keras_transformer.engines.search_options import Keys, SearchOptions
from keras_transformer.text.tokenizer import Ids

# A call with at most this many sentences is short. Short calls never share a batch with a
# document, whose many sentences would make them wait.
_SHORT = 8
# Clients that shared a batch often send their next sentences right after it. The lane waits for
# them for up to this fraction of the batch's duration, so that its next batch is fuller.
_SHARE_TO_WAIT = 0.04
_SECONDS_BETWEEN_CHECKS = 0.5
Run = Callable[[list[Any]], list[Any]]


class ClientGoneError(Exception):
    """The request's client has disconnected, so its remaining work is dropped."""


@dataclass
class Client:
    """One request, as its thread and the batcher see it.

    Attributes:
        is_gone: The server sets this when the client disconnects.
        slot: If set, the thread may run the text pipeline only while it holds this semaphore.
    """

    is_gone: bool = False
    slot: threading.Semaphore | None = None
    _has_slot: bool = False

    def check(self) -> None:
        """Raise if the client has disconnected."""
        if self.is_gone:
            raise ClientGoneError

    def take_slot(self) -> None:
        """Wait for the slot, unless the client disconnects first."""
        self.check()
        while self.slot and not self.slot.acquire(timeout=_SECONDS_BETWEEN_CHECKS):
            self.check()
        self._has_slot = True

    def release_slot(self) -> None:
        """Give up the slot, if this request holds it."""
        if self.slot and self._has_slot:
            self.slot.release()
        self._has_slot = False


@dataclass(eq=False)
class _Call:
    """One call of the engine. Calls with an equal `kind` can share a batch."""

    kind: Hashable
    run: Run
    items: list[Any]
    client: Client
    unbatched: list[int]  # The indices of the items that are in no batch yet, longest last.
    results: dict[int, Any] = field(default_factory=dict)
    done: Future[None] = field(default_factory=Future)


_Batch = list[tuple[_Call, int]]


class Batcher:
    """Runs the waiting sentences in batches, in a thread for each lane of the engine.

    A lane is one of the batches that the engine can run at the same time. `on_batch` is told
    the size of each batch.
    """

    def __init__(
        self, engine: Engine, batch_size: int, on_batch: Callable[[int], object] = lambda _: None
    ) -> None:
        self.engine, self.batch_size, self._on_batch = engine, batch_size, on_batch
        self._calls: collections.deque[_Call] = collections.deque()
        self._running = 0  # The sentences in the batches that are running.
        self._changed = threading.Condition()
        for _ in range(engine.lane_count):
            threading.Thread(target=self._work, daemon=True).start()

    @property
    def waiting_sentences(self) -> int:
        """How many sentences are in no batch yet."""
        with self._changed:
            return sum(len(call.unbatched) for call in self._calls)

    def call(
        self, kind: Hashable, run: Run, items: list[Any], lengths: list[int], client: Client
    ) -> list[Any]:
        """The result of `run` for each item. Items of similar length go into a batch together."""
        client.check()
        if not items:
            return []
        order = sorted(range(len(items)), key=lengths.__getitem__)
        call = _Call((kind, len(items) <= _SHORT), run, items, client, order)
        with self._changed:
            self._calls.append(call)
            self._changed.notify_all()
        client.release_slot()
        call.done.result()
        client.take_slot()
        return [call.results[index] for index in range(len(items))]

    def _work(self) -> None:
        while True:
            with self._changed:
                while not (batch := self._next_batch()):
                    self._changed.wait()
                self._running += len(batch)
            start, size, calls = time.monotonic(), len(batch), len({call for call, _ in batch})
            self._on_batch(size)
            self._run(batch)
            del batch  # Users' text must not stay in memory while the server is idle.
            if calls > 1:
                self._wait_for_more(calls, _SHARE_TO_WAIT * (time.monotonic() - start))
            with self._changed:
                self._running -= size

    def _wait_for_more(self, calls: int, seconds: float) -> None:
        with self._changed:
            wanted = min(self.batch_size, len(self._calls) + calls)
            self._changed.wait_for(lambda: len(self._calls) >= wanted, seconds)

    def _next_batch(self) -> _Batch:
        """Take sentences from the oldest call, and in turn from the other calls of its kind."""
        for call in self._calls:
            if call.client.is_gone:
                self._fail(call, ClientGoneError())
        self._calls = collections.deque(call for call in self._calls if call.unbatched)
        chosen = collections.deque(x for x in self._calls if x.kind == self._calls[0].kind)
        # A small batch takes almost as long as a full one, so the sentences are divided evenly
        # among the lanes.
        share = math.ceil((self.waiting_sentences + self._running) / self.engine.lane_count)
        batch: _Batch = []
        while chosen and len(batch) < min(self.batch_size, max(share, _SHORT)):
            call = chosen.popleft()
            batch.append((call, call.unbatched.pop()))
            if call.unbatched:
                chosen.append(call)
        # The calls that have had their turn go to the end of the queue.
        served = {call for call, _ in batch}
        in_order = sorted(self._calls, key=served.__contains__)
        self._calls = collections.deque(call for call in in_order if call.unbatched)
        return batch

    def _run(self, batch: _Batch) -> None:
        calls = list(dict.fromkeys(call for call, _ in batch))
        try:
            results = list(zip(batch, calls[0].run([x.items[i] for x, i in batch]), strict=True))
        except Exception as error:
            if len(calls) == 1:
                with self._changed:
                    self._fail(calls[0], error)
                return
            for call in calls:  # One request's sentence must not fail the others.
                self._run([each for each in batch if each[0] is call])
            return
        with self._changed:
            for (call, index), result in results:
                call.results[index] = result
                if len(call.results) == len(call.items) and not call.done.done():
                    call.done.set_result(None)

    def _fail(self, call: _Call, error: Exception) -> None:
        call.unbatched.clear()
        if not call.done.done():
            call.done.set_exception(error)


class SharedEngine:
    """The `Engine` that one request sees. Each of its calls goes through the batcher."""

    lane_count = 1

    def __init__(self, batcher: Batcher, client: Client) -> None:
        self._batcher, self._client, self._engine = batcher, client, batcher.engine
        self.max_length, self.longest_pair = self._engine.max_length, self._engine.longest_pair

    def up_to_date(self) -> "SharedEngine":
        """Return this engine, because a served model never changes."""
        return self

    def limit(self, source_length: int) -> int:
        """The most tokens of a translation."""
        return self._engine.limit(source_length)

    def search(
        self, sources: list[Ids], options: SearchOptions, batch_size: int, keys: Keys = ()
    ) -> list[Hypotheses]:
        """Each source's hypotheses with their scores, best first."""

        def run(batch: list[Ids]) -> list[Hypotheses]:
            return self._engine.search_one_batch(batch, options, self._batcher.batch_size)

        return self._batcher.call(options, run, sources, list(map(len, sources)), self._client)

    search_one_batch = search

    def log_probabilities(self, sources: list[Ids], labels: list[Ids]) -> list[float]:
        """The log-probability of each pair's labels, or NaN if the pair is too long."""
        return self._on_pairs("score", self._engine.log_probabilities, sources, labels)

    def attention(
        self, sources: list[Ids], labels: list[Ids]
    ) -> Iterator[tuple[int, list[np.ndarray]]]:
        """Each pair's index with its cross attention, which is all that placing tags needs."""

        def run(sources: list[Ids], labels: list[Ids]) -> list[list[np.ndarray]]:
            found = {index: maps[-1:] for index, maps in self._engine.attention(sources, labels)}
            return [found[index] for index in range(len(sources))]

        return enumerate(self._on_pairs("attention", run, sources, labels))

    def _on_pairs(
        self, kind: str, function: Callable[..., list[Any]], sources: list[Ids], labels: list[Ids]
    ) -> list[Any]:
        def run(batch: list[tuple[Ids, Ids]]) -> list[Any]:
            return function([source for source, _ in batch], [label for _, label in batch])

        pairs = list(zip(sources, labels, strict=True))
        return self._batcher.call(kind, run, pairs, list(map(len, labels)), self._client)
