"""The settings of a search."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from keras_transformer.core.config import Sampling, SearchSettings
from keras_transformer.core.errors import InputError, check_at_least

EXTRA_TOKENS = 50  # A translation may be this much longer than its source (section 6.1).
# A loop is a run of tokens that each equal the token one period earlier. These are the lengths of
# the shortest runs that count, for the periods 1 to 16.
LOOP_TOKENS = tuple(max(12, 3 * period) for period in range(1, 17))
BATCH_SIZE = 32
_MOST_SAMPLES = 100_000
SCORING_BATCH_SIZE = 8  # Scoring holds the logits of every position at once.
# For each sentence, the number of its line and its number within the line. They seed its samples.
Keys = Sequence[tuple[int, int]]


@dataclass(frozen=True)
class SearchOptions(SearchSettings):
    """How to search, and how many candidates to return for each sentence."""

    count: int = 1
    sampling: Sampling = Sampling()
    sampler: Any = None  # One of keras-nlp's samplers.
    target_tag: tuple[int, ...] = ()  # The id that each translation follows, if the model has one.

    def __post_init__(self) -> None:
        super().__post_init__()
        check_at_least(1, count=self.count)
        if self.sampler is not None and self.sampling.is_on:
            raise InputError("Pass either a `sampler`, or `temperature`, `top_k` and `top_p`.")
        if not self.is_sampling:
            self.check_count(self.count)
        elif self.count > _MOST_SAMPLES:
            raise InputError(f"A line can get {_MOST_SAMPLES:,} samples, but not {self.count:,}.")

    @property
    def is_sampling(self) -> bool:
        """Whether random draws take the place of the beam."""
        return self.sampling.is_on or self.sampler is not None


def is_loop(ids: Sequence[int], source_ids: Sequence[int]) -> bool:
    """Whether the ids end in more repeats of a phrase than the source's repeats explain."""

    def repeats(ids: Sequence[int], period: int) -> list[bool]:
        return [a == b for a, b in zip(ids, ids[period:], strict=False)]

    periods = dict(enumerate(LOOP_TOKENS, 1))
    if not any(
        ids[-least:] == ids[-least - x : -x] and len(ids) > least for x, least in periods.items()
    ):
        return False
    allowed = 2 * max(sum(repeats(source_ids, period)) for period in periods)
    return any(
        sum(repeats(ids, period)[-least - allowed :]) >= least + allowed
        for period, least in periods.items()
    )
