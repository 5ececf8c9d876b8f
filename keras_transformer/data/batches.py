"""Batches as a pure function of (corpus, seed, step): resuming needs no iterator state."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from keras_transformer.data.prepared import PreparedCorpus
from keras_transformer.tokens import PAD_ID


@dataclass(frozen=True)
class StepShape:
    """How a step's rows are dealt out. Empty rows even out the shares and change no update."""

    rows: int
    replicas: int
    micro_batches: int

    @classmethod
    def fitting(cls, rows: int, replicas: int, most_rows_per_pass: int) -> "StepShape":
        """The fewest micro-batches that keep within `most_rows_per_pass`."""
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
        """A step's rows, with the empty ones added."""
        missing = self.rows_per_pass * self.micro_batches * self.replicas - len(rows)
        return np.pad(rows, [(0, missing), (0, 0), (0, 0)], constant_values=PAD_ID)


def rows_for_tokens(corpus: PreparedCorpus, tokens: int) -> int:
    """The number of rows that hold, on average, this many real target tokens."""
    return max(1, round(tokens * len(corpus.rows) / corpus.target_tokens))


class ShuffledRows:
    """Epoch after epoch of all rows, each epoch in an order of its own."""

    def __init__(self, corpus: PreparedCorpus, rows_per_step: int, seed: int) -> None:
        self._rows, self._rows_per_step, self._seed = corpus.rows, rows_per_step, seed
        self._latest = (-1, np.empty(0, "int64"))

    def __getitem__(self, step: int) -> np.ndarray:
        """The rows of update `step`, counted from 0."""
        places = np.arange(step * self._rows_per_step, (step + 1) * self._rows_per_step)
        epochs, places = np.divmod(places, len(self._rows))
        chosen = [self._order(epoch)[places[epochs == epoch]] for epoch in np.unique(epochs)]
        return self._rows[np.concatenate(chosen)]

    def _order(self, epoch: int) -> np.ndarray:
        latest = self._latest
        if latest[0] != epoch:
            # NumPy keeps RandomState's numbers fixed across releases; Generator's may change.
            order = np.random.RandomState([self._seed, epoch]).permutation(len(self._rows))
            latest = self._latest = (epoch, order)
        return latest[1]


def rows_in_order(corpus: PreparedCorpus, rows_per_step: int) -> Iterator[np.ndarray]:
    """All rows once, for validation."""
    for start in range(0, len(corpus.rows), rows_per_step):
        yield corpus.rows[start : start + rows_per_step]
