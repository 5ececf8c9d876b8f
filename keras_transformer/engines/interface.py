"""What the text pipeline needs from whatever runs the model."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from keras_transformer.engines.search_options import Keys, SearchOptions
from keras_transformer.text.tokenizer import Ids

Hypotheses = list[tuple[Ids, float]]  # Each has its ids and its score.


class Engine(Protocol):
    """Runs a model on lists of ids."""

    max_length: int  # The most tokens of a source to translate.
    longest_pair: int  # The most tokens of either side of a pair to score.
    lane_count: int  # How many batches it can run at once.

    def up_to_date(self) -> "Engine":
        """This engine, or a new one if its model has gained or lost variables."""

    def limit(self, source_length: int) -> int:
        """The most tokens of a translation."""

    def search(
        self, sources: list[Ids], options: SearchOptions, batch_size: int, keys: Keys = ()
    ) -> list[Hypotheses]:
        """Each source's hypotheses with their scores, best first."""

    def search_one_batch(
        self, sources: list[Ids], options: SearchOptions, batch_size: int
    ) -> list[Hypotheses]:
        """Like `search` for at most `batch_size` sources, but leave the other lanes free."""

    def log_probabilities(self, sources: list[Ids], labels: list[Ids]) -> list[float]:
        """The log-probability of each pair's labels, or NaN if the pair is too long."""

    def attention(
        self, sources: list[Ids], labels: list[Ids]
    ) -> Iterator[tuple[int, list[np.ndarray]]]:
        """A pair's index with its attention weights, cross attention last, in any order."""
