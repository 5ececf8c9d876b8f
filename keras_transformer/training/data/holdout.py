"""Holding validation pairs out of the training text, for a run without a validation set."""

import functools
import hashlib
import heapq
from collections.abc import Iterator, Mapping

from keras_transformer.core.errors import InputError
from keras_transformer.formats.corpus import Corpus, Pair, digest

_MOST_PAIRS, _SHARE = 2_000, 0.05


def hold_out(corpus: Corpus, seed: int) -> tuple[Corpus, Corpus]:
    """Split a corpus into a training and a validation part that share no source sentence."""

    def rank(source: str) -> bytes:
        return hashlib.blake2b(source.encode(), digest_size=8, key=b"%d" % seed).digest()

    @functools.cache
    def held_ranks() -> set[bytes]:
        count = 0

        def ranks() -> Iterator[bytes]:
            nonlocal count
            for source, _ in filter(all, corpus):
                count += 1
                yield rank(source)

        lowest = heapq.nsmallest(_MOST_PAIRS, ranks())
        if len(set(lowest)) < 2 and count <= _MOST_PAIRS:
            raise InputError(f"{corpus.name} is empty, or too small to hold out pairs. Add text.")
        return set(lowest[: max(1, int(_SHARE * count))])

    class Part(Corpus):
        def __init__(self, name: str, is_held: bool) -> None:
            self.name, self.is_held, self.synthetic = name, is_held, corpus.synthetic

        def _read(self) -> Iterator[Pair]:
            held = held_ranks()
            return (pair for pair in corpus if (rank(pair[0]) in held) == self.is_held)

        @property
        def dropped(self) -> Mapping[str, int]:
            return {} if self.is_held else corpus.dropped

        @property
        def fingerprint(self) -> str:
            return digest(corpus.fingerprint, seed, self.is_held)

    return Part(corpus.name, False), Part("pairs held out of the training text", True)
