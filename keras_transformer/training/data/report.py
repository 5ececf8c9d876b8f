"""Statistics of a corpus, gathered in one pass that keeps eight bytes for each pair."""

import array
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from keras_transformer.formats.corpus import Pair


class CorpusReport:
    """Counts pairs, duplicates, lengths, and the sentences shared with a test set."""

    def __init__(self, test: Iterable[Pair] | None, counts_duplicates: bool) -> None:
        self._test = None if test is None else list(filter(all, test))
        self._unseen = [{pair[side] for pair in self._test or ()} for side in (0, 1)]
        self._hashes = array.array("q")
        self._lengths: tuple[Counter[int], Counter[int]] = (Counter(), Counter())
        self._dropped: Counter[str] = Counter()
        self._pairs = self._copies = 0
        self._counts_duplicates = counts_duplicates

    def usable(self, pairs: Iterable[Pair]) -> Iterator[Pair]:
        """Count all of `pairs`, and pass on those with a sentence on both sides."""
        for pair in pairs:
            if not all(pair):
                missing = "without a target" if pair[0] else "without a source"
                self._dropped[missing if any(pair) else "blank"] += 1
                continue
            self._pairs += 1
            if self._counts_duplicates:
                self._hashes.append(hash(pair))
            self._copies += pair[0] == pair[1]
            for sentence, lengths, unseen in zip(pair, self._lengths, self._unseen, strict=True):
                lengths[len(sentence.split())] += 1
                unseen.discard(sentence)
            yield pair

    def facts(self) -> dict[str, Any]:
        """The counts so far."""
        facts = {
            "pairs": self._pairs,
            "dropped": dict(self._dropped),
            "duplicates": len(self._hashes) - len(np.unique(self._hashes)),
            "target_equals_source": self._copies,
            "source_words": _spread(self._lengths[0]),
            "target_words": _spread(self._lengths[1]),
        }
        if self._test is not None:
            facts["test_pairs"] = len(self._test)
            for side, name in enumerate(("test_sources_seen", "test_targets_seen")):
                facts[name] = sum(pair[side] not in self._unseen[side] for pair in self._test)
        return facts


def _spread(lengths: Counter[int]) -> dict[str, int]:
    values = sorted(lengths) or [0]
    totals = np.cumsum([lengths[value] for value in values])
    shares = {"shortest": 0.0, "median": 0.5, "99th_percentile": 0.99, "longest": 1.0}
    spread = {name: values[np.searchsorted(totals, x * totals[-1])] for name, x in shares.items()}
    return {"total": sum(length * count for length, count in lengths.items())} | spread
