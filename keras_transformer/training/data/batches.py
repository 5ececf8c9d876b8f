"""Training batches.

A batch is a pure function of the corpus, the seed and the step, so resuming a run needs no iterator
state.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from keras_transformer.core.tokens import PAD_ID
from keras_transformer.training.data.prepared import PreparedCorpus


@dataclass(frozen=True)
class StepShape:
    """How the rows of one step are divided among replicas and micro-batches.

    Rows of padding are added to make all parts equally large. They do not change the update.
    """

    rows: int
    replicas: int
    micro_batches: int

    @classmethod
    def fitting(cls, rows: int, replicas: int, most_rows_per_pass: int) -> "StepShape":
        """The shape with the fewest micro-batches of at most `most_rows_per_pass` rows each."""
        return cls(rows, replicas, math.ceil(rows / replicas / max(1, most_rows_per_pass)))

    @property
    def rows_per_pass(self) -> int:
        """The rows of one micro-batch on one replica."""
        return math.ceil(self.rows / self.replicas / self.micro_batches)

    def describe(self) -> str:
        """The shape in words."""
        return (
            f"{self.rows} rows, as {self.micro_batches} x {self.rows_per_pass} on "
            f"{'one device' if self.replicas == 1 else f'each of {self.replicas} devices'}"
        )

    def fill(self, rows: np.ndarray) -> np.ndarray:
        """Append rows of padding, so that the step's rows divide evenly among all passes."""
        missing = self.rows_per_pass * self.micro_batches * self.replicas - len(rows)
        return np.pad(rows, [(0, missing), (0, 0), (0, 0)], constant_values=PAD_ID)


class Mixture:
    """Gives the rows of each step, drawn from several corpora in proportion to their weights."""

    def __init__(
        self, corpora: Sequence[PreparedCorpus], weights: Sequence[float], tokens: int, seed: int
    ) -> None:
        self._corpora = [ShuffledRows(corpus, seed) for corpus in corpora]
        self._weights = [Fraction(weight) for weight in weights]
        fills = [corpus.target_tokens / len(corpus.rows) for corpus in corpora]
        tokens_per_row = float(np.average(fills, weights=weights))
        self.rows_per_step = max(1, round(tokens / tokens_per_row))
        self.tokens_per_step = self.rows_per_step * tokens_per_row  # Real target tokens.

    def __getitem__(self, step: int) -> np.ndarray:
        """The rows of update `step`, counted from 0."""
        starts, stops = (self._shares(each * self.rows_per_step) for each in (step, step + 1))
        parts = zip(self._corpora, starts, stops, strict=True)
        return np.concatenate(
            [rows.between(start, stop) for rows, start, stop in parts if stop > start]
        )

    def _shares(self, count: int) -> Iterator[int]:
        """How many of the run's first `count` rows come from each corpus.

        No corpus's share decreases as `count` grows, so two calls give a valid range of rows.
        """
        for index, weight in enumerate(self._weights):
            share = math.ceil(count * weight / sum(self._weights[index:]))
            count -= share
            yield share


class ShuffledRows:
    """An endless sequence of a corpus's rows, shuffled differently in each epoch."""

    def __init__(self, corpus: PreparedCorpus, seed: int) -> None:
        self._rows, self._seed = corpus.rows, seed
        self._order = functools.lru_cache(maxsize=1)(self._shuffle)

    def between(self, start: int, stop: int) -> np.ndarray:
        """The rows from position `start` up to `stop` of the endless sequence."""
        epochs, places = np.divmod(np.arange(start, stop), len(self._rows))
        chosen = [self._order(epoch)[places[epochs == epoch]] for epoch in np.unique(epochs)]
        return self._rows[np.concatenate(chosen)]

    def _shuffle(self, epoch: int) -> np.ndarray:
        # NumPy keeps RandomState's numbers fixed across releases; Generator's may change.
        return np.random.RandomState([self._seed, epoch]).permutation(len(self._rows))
