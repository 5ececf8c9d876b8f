"""Holding validation pairs out of the training text."""

import functools
import hashlib
import heapq
from collections.abc import Callable, Iterator, Mapping

from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import Languages
from keras_transformer.formats.corpus import Corpus, Pair, digest
from keras_transformer.training.data.cleaning import sentence_key

_MOST_PAIRS, _SHARE = 2_000, 0.05
_HELD_OUT = "pairs held out of the training text"


def _rank(seed: int, sentence: str) -> bytes:
    return hashlib.blake2b(sentence.encode(), digest_size=8, key=b"%d" % seed).digest()


def _too_small_error(corpus: Corpus) -> InputError:
    return InputError(f"{corpus.name} is empty, or too small to hold out pairs. Add text.")


def hold_out(corpus: Corpus, seed: int) -> tuple[Corpus, Corpus]:
    """Split a corpus into a training and a validation part that share no source sentence."""
    rank = functools.partial(_rank, seed)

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
            raise _too_small_error(corpus)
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

    return Part(corpus.name, False), Part(_HELD_OUT, True)


def hold_out_of_all(
    train: Mapping[Languages, Corpus], given: Mapping[Languages, Corpus], seed: int
) -> tuple[dict[Languages, Corpus], Callable[[Corpus], Corpus]]:
    """Hold sentences out of every direction, on either side.

    Returns a validation set for each direction of `train`, which is the `given` one if there is
    one. Also returns a function that removes all their sentences from a training corpus.
    """
    # A user who validates on the training text itself wants nothing held out.
    apart = [x for key, x in given.items() if x.fingerprint != train[key].fingerprint]
    lacking = {languages: corpus for languages, corpus in train.items() if languages not in given}

    @functools.cache
    def chosen() -> tuple[dict[Languages, list[Pair]], set[str]]:
        held = {sentence_key(x) for corpus in apart for pair in filter(all, corpus) for x in pair}
        found = {}
        for languages, corpus in lacking.items():
            found[languages] = _validation_pairs(corpus, held, seed)
            held.update(sentence_key(sentence) for pair in found[languages] for sentence in pair)
        return found, held

    @functools.cache
    def fingerprint() -> str:
        return digest(seed, *([x.fingerprint for x in y] for y in (apart, lacking.values())))

    class Held(Corpus):
        def __init__(self, languages: Languages) -> None:
            self.name, self._languages = _HELD_OUT, languages

        def _read(self) -> Iterator[Pair]:
            return iter(chosen()[0][self._languages])

        @property
        def fingerprint(self) -> str:
            return digest(fingerprint(), self._languages)

    class Rest(Corpus):
        dropped: Mapping[str, int] = {}

        def __init__(self, corpus: Corpus) -> None:
            self.name, self.synthetic, self._corpus = corpus.name, corpus.synthetic, corpus

        def _read(self) -> Iterator[Pair]:
            held, count = chosen()[1], 0
            for pair in self._corpus:
                if held.isdisjoint(map(sentence_key, pair)):
                    yield pair
                else:
                    count += 1
            self.dropped = {**self._corpus.dropped, "with a validation sentence": count}

        @property
        def fingerprint(self) -> str:
            return digest(self._corpus.fingerprint, fingerprint())

    return {languages: given.get(languages) or Held(languages) for languages in train}, Rest


def _validation_pairs(corpus: Corpus, held: set[str], seed: int) -> list[Pair]:
    """A direction's validation pairs.

    Pairs with a sentence that is already held out come first, because no direction trains on them
    anyway. So the directions of a corpus with several languages validate on the same records.
    """
    count = 0

    def ranked() -> Iterator[tuple[bool, bytes, Pair]]:
        nonlocal count
        for count, pair in enumerate(filter(all, corpus), 1):  # noqa: B007
            yield held.isdisjoint(map(sentence_key, pair)), _rank(seed, pair[0]), pair

    lowest = [pair for *_, pair in heapq.nsmallest(_MOST_PAIRS, ranked())]
    if count < 2:
        raise _too_small_error(corpus)
    return lowest[: max(1, int(_SHARE * count))]
