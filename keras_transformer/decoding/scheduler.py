"""Keeping a batch of searches full: a finished sentence gives its row to a waiting one."""

import collections
import functools
import math
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_transformer.data.tokenizer import Ids, pad
from keras_transformer.decoding.compiled import SMALL_BATCHES, bucket, compile_for_backend
from keras_transformer.decoding.inference import Goal, Inference, Report
from keras_transformer.decoding.options import SearchOptions
from keras_transformer.decoding.sampling import draw_seeds
from keras_transformer.layers.common import State, Tensor, resize
from keras_transformer.tokens import PAD_ID

# New sentences enter in groups of a quarter of the batch, so that the encoder sees one shape.
_GROUPS = 4
# The last few sentences move to a small batch after so many steps. Most end before, uncompiled.
_PATIENCE = 16
_FEW = SMALL_BATCHES[-1]
Hypotheses = list[tuple[Ids, float]]


class CompiledSearch:
    """The parts of `Inference`'s search. Each takes its fixed arguments, and gives a function."""

    def __init__(self, inference: Inference, weights: list[keras.Variable]) -> None:
        def compiled(function: Any, **how: bool) -> Any:
            return functools.cache(
                lambda **fixed: compile_for_backend(
                    weights, functools.partial(function, **fixed), **how
                )
            )

        self.max_length = inference.max_length
        self.start, self.regroup = compiled(inference.start), compiled(inference.regroup)
        self.replace_rows = compile_for_backend([], _replace_rows, consumes_first=True)
        self.sample = compiled(inference.advance, consumes_first=True)
        # torch can trace a step, but not a loop.
        advance = compiled(inference.advance, consumes_first=True, is_hot=True)
        self.advance = advance(just_one_step=keras.backend.backend() == "torch")


class Scheduler:
    """One pass over some sources. The state of their searches stays on the device.

    `limits` stand in for the usual length limits.
    """

    def __init__(
        self,
        compiled: CompiledSearch,
        sources: list[Ids],
        options: SearchOptions,
        batch_size: int,
        limits: list[int] | None = None,
    ) -> None:
        self._compiled, self._sources, self._limits = compiled, sources, limits
        self._options = options
        # The longest go first, so that the batch ends with those that finish soonest.
        order = sorted(range(len(sources)), key=lambda index: -len(sources[index]))
        self._waiting = collections.deque(order)
        size = min([batch_size, *(each for each in SMALL_BATCHES if each >= len(sources))])
        self._group = size if len(sources) <= size else math.ceil(size / _GROUPS)
        self._owners = np.full(size, -1)  # Each row's source. -1 marks a free row.
        self._search: State = None
        self._shape = {"length": 0, "entries": 0}
        self.is_cancelled = False

    def run(self) -> list[Hypotheses]:
        """Each source's hypotheses, best first."""
        found: list[Hypotheses] = [[] for _ in self._sources]
        needed, has_waited = 0, False
        while not self.is_cancelled and (self._waiting or (self._owners >= 0).any()):
            self._reshape(needed, has_waited)
            self._refill()
            is_wanted, size = self._owners >= 0, len(self._owners)
            has_waited = not self._waiting and is_wanted.sum() <= _FEW < size
            if self._waiting:
                report = self._advance(may_stay_open=size - self._group)
            elif has_waited:
                report = self._advance(most_steps=_PATIENCE)
            else:
                report = self._advance(may_stay_open=_FEW if size > _FEW else 0)
            for row in np.flatnonzero(is_wanted & ~report.is_open).tolist():
                found[self._owners[row]] = _hypotheses(report, row, self._options.count)
            self._owners[~report.is_open] = -1
            needed = report.entries_needed[report.is_open].max(initial=0)
        return found

    def _reshape(self, needed: int, drops_rows: bool) -> None:
        """Fit the batch to its open rows, and to the next sentence."""
        rows = np.arange(len(self._owners), dtype="int32")
        if drops_rows:
            rows = rows[np.argsort(self._owners < 0, kind="stable")[:_FEW]]
        length, entries = self._shape.values()
        if self._waiting:  # Otherwise a smaller shape would not pay for its compiling.
            indices = [self._waiting[0], *self._owners[self._owners >= 0]]
            longest = max(len(self._sources[index]) for index in indices)
            length = min(bucket(longest), max(longest, self._compiled.max_length))
            entries = first_entries(length, self._options.beam_size)
        shape = {"length": length, "entries": bucket(max(entries, needed))}
        if self._search is not None and (drops_rows or shape != self._shape):
            self._search = self._compiled.regroup(**shape)(self._search, rows)
        self._shape, self._owners = shape, self._owners[rows]

    def _refill(self) -> None:
        compiled, group = self._compiled, self._group
        while self._waiting and len(free := np.flatnonzero(self._owners < 0)) >= group:
            indices = [self._waiting.popleft() for _ in range(min(group, len(self._waiting)))]
            self._owners[free[: len(indices)]] = indices
            arrays = [pad([self._sources[i] for i in indices], (group, self._shape["length"]))]
            if self._limits:
                arrays.append(pad([[self._limits[i] for i in indices]], (1, group))[0])
            fresh = compiled.start(beam_size=self._options.beam_size)(*arrays)
            if self._search is None:
                rows = np.arange(len(self._owners), dtype="int32") % group
                self._search = compiled.regroup(**self._shape)(fresh, rows)
            else:
                rows = free[:group].astype("int32")
                self._search = compiled.replace_rows(self._search, rows, fresh)

    def _advance(self, **until: int) -> Report:
        (sources, progress), options = self._search, self._options
        goal = Goal(options.length_penalty, options.count, is_wanted=self._owners >= 0, **until)
        goal = Goal(*map(np.asarray, goal, ("float32", "int32", "int32", "int32", "bool")))
        if options.sampler:
            seeds = draw_seeds(options.sampler, progress.beams.live_ids.shape[2])
            sample = self._compiled.sample(sampler=options.sampler)
            progress, report = sample(progress, sources, goal, *seeds)
        else:
            progress, report = self._compiled.advance(progress, sources, goal)
        self._search = sources, progress
        return Report(*map(ops.convert_to_numpy, report))


def first_entries(length: Tensor, beam_size: int, maximum: Any = max) -> Tensor:
    """A cache that holds most translations of sources padded to `length`."""
    return maximum(2 * length, 16 * beam_size)


def _replace_rows(search: State, rows: Tensor, fresh: State) -> State:
    def replace(old: Tensor, new: Tensor) -> Tensor:
        for axis in range(1, len(old.shape)):
            if new.shape[axis] != old.shape[axis]:
                new = resize(new, axis, old.shape[axis])
        return ops.scatter_update(old, rows[:, None], new)

    return keras.tree.map_structure(replace, search, fresh)


def _hypotheses(report: Report, row: int, count: int) -> Hypotheses:
    pairs = zip(report.ids[row, :count], report.scores[row].tolist(), strict=False)
    return [(ids[ids != PAD_ID].tolist(), score) for ids, score in pairs if math.isfinite(score)]
