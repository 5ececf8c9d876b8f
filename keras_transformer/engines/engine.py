"""What the text pipeline needs from whatever runs the model."""

import abc
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_transformer.core.errors import InputError
from keras_transformer.engines.scheduler import Scheduler
from keras_transformer.engines.search_options import (
    BATCH_SIZE,
    SCORING_BATCH_SIZE,
    Keys,
    SearchOptions,
)
from keras_transformer.text.tokenizer import Ids

if TYPE_CHECKING:
    from keras_transformer.engines.keras_engine import KerasEngine

Hypotheses = list[tuple[Ids, float]]  # Each has its ids and its score.
Source = tuple[Ids, list[int]]  # A sentence, and the numbers that seed its sample.
Pairs = list[tuple[Ids, Ids]]


class Engine(abc.ABC):
    """Runs a model on lists of ids. A subclass runs one batch, and the `scheduler` makes those.

    In a model such as M2M100, the tag of the target's language starts each translation. The tag is
    given, and not predicted. So labels start with it, but hypotheses, scores and the rows of cross
    attention leave it out.

    Attributes:
        max_length: The most tokens of a source to translate.
        longest_pair: The most tokens of either side of a pair to score.
        batch_size: The size of a batch that suits a long job.
        models: The Keras models, if it runs any.
        load_with_keras: Loads the same model for a task that this engine cannot do, if it may.
        load_exact: Loads the same model in float32, if this engine is in int8 by default.
    """

    max_length: int
    longest_pair: int
    scheduler: Scheduler
    batch_size = BATCH_SIZE
    models: Sequence[Any] = ()
    load_with_keras: "Callable[[], KerasEngine] | None" = None
    load_exact: "Callable[[], Engine] | None" = None
    _attention_batch_size = SCORING_BATCH_SIZE

    def up_to_date(self) -> "Engine":
        """This engine, or a new one if its model has gained or lost variables."""
        return self

    def on_keras(self, purpose: str) -> "KerasEngine":
        """The engine for a task that only Keras can do."""
        if self.load_with_keras is None:
            raise needs_keras_error(purpose)
        return self.load_with_keras()

    def exact(self) -> "Engine":
        """The engine for scoring. It is in float32 unless the user has asked for int8."""
        return self.load_exact() if self.load_exact else self

    @abc.abstractmethod
    def limit(self, source_length: int) -> int:
        """The most tokens of a translation."""

    def search(
        self, sources: list[Ids], options: SearchOptions, batch_size: int, keys: Keys = ()
    ) -> list[Hypotheses]:
        """Each source's hypotheses with their scores, best first. Samples are in no order."""
        items, count = [(ids, list[int]()) for ids in sources], 1
        if options.is_sampling:  # Each sample is a search of its own, with a beam of 1.
            count, options = options.count, replace(options, beam_size=1, count=1)
            seed, keyed = options.sampling.seed or 0, zip(sources, keys, strict=True)
            items = [(ids, [seed, *key, number]) for ids, key in keyed for number in range(count)]
        run = functools.partial(self._search, options, size=batch_size)
        found = self.scheduler.map(options, run, items, [len(ids) for ids, _ in items], batch_size)
        groups = (found[start : start + count] for start in range(0, len(found), count))
        return [[hypothesis for each in group for hypothesis in each] for group in groups]

    def log_probabilities(self, sources: list[Ids], labels: list[Ids]) -> list[float]:
        """The log-probability of each pair's labels, or NaN if the pair is too long."""
        found = self._on_pairs(self._score, sources, labels, SCORING_BATCH_SIZE)
        return [math.nan if total is None else total for total in found]

    def cross_attention(self, sources: list[Ids], labels: list[Ids]) -> list[np.ndarray | None]:
        """Each pair's `(layers, heads, target, source)` weights, or None if it is too long."""
        return self._on_pairs(self._attend, sources, labels, self._attention_batch_size)

    def _on_pairs(
        self, run: Callable[[Pairs], list[Any]], sources: list[Ids], labels: list[Ids], size: int
    ) -> list[Any]:
        pairs = list(zip(sources, labels, strict=True))
        lengths = {
            i: n for i, x in enumerate(pairs) if (n := max(map(len, x))) <= self.longest_pair
        }
        fitting = [pairs[index] for index in lengths]
        found = iter(self.scheduler.map(run, run, fitting, list(lengths.values()), size))
        return [next(found) if index in lengths else None for index in range(len(pairs))]

    @abc.abstractmethod
    def _search(self, options: SearchOptions, batch: list[Source], size: int) -> list[Hypotheses]:
        """Search a batch of at most `size` sentences."""

    @abc.abstractmethod
    def _score(self, batch: Pairs) -> list[float]:
        """Each pair's log-probability."""

    @abc.abstractmethod
    def _attend(self, batch: Pairs) -> list[np.ndarray]:
        """Each pair's cross attention."""


def needs_keras_error(purpose: str) -> InputError:
    """The error for a task that CTranslate2 cannot do."""
    return InputError(
        f"{purpose} is not possible with a CTranslate2 export or with that engine. "
        'Open the original model, with engine="keras".'
    )
