"""Parallel text, wherever it comes from."""

import abc
import functools
import hashlib
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from keras_transformer.core.errors import InputError, warn
from keras_transformer.core.languages import Languages
from keras_transformer.formats.lines import clean
from keras_transformer.text.segment import Text

Pair = tuple[str, str]


class Entry(NamedTuple):
    """A pair as its file holds it, with any line breaks, inline codes and context."""

    source: Text
    target: Text
    context: str = ""


class Corpus(abc.ABC):
    """(source, target) pairs that can be read any number of times, always in one order."""

    name: str
    synthetic = False
    languages: Languages | None = None

    def __iter__(self) -> Iterator[Pair]:
        return ((clean(source), clean(target)) for source, target in self._read())

    @abc.abstractmethod
    def _read(self) -> Iterator[Pair]: ...

    def entries(self) -> Iterator[Entry]:
        """The pairs with all that a translation memory needs."""
        return itertools.starmap(Entry, self._read())

    def parts(self) -> Sequence["Corpus"]:
        """The corpora that this one joins, to which `--train-weights` gives their shares."""
        return [self]

    @property
    def dropped(self) -> Mapping[str, int]:
        """How many pairs the latest complete pass over the corpus dropped, by reason."""
        return {}

    @property
    @abc.abstractmethod
    def fingerprint(self) -> str:
        """A hash that depends on the corpus's content, and not on where the corpus is stored."""


class Splits(NamedTuple):
    """The training, validation and test pairs of a corpus."""

    train: Corpus
    valid: Corpus
    test: Corpus | None


def whole_pairs(test: Corpus) -> list[Pair]:
    """The pairs of a test set that have a sentence on both sides, and so can be scored."""
    pairs = list(test)
    whole = list(filter(all, pairs))
    if not whole:
        raise InputError(f"{test.name} is empty: no pair has a sentence on both sides.")
    if len(whole) < len(pairs):
        warn(f"{test.name}: left out {len(pairs) - len(whole):,} pairs with an empty side.")
    return whole


def digest(*parts: object) -> str:
    """A short hash of values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]


class ListCorpus(Corpus):
    """Pairs in memory."""

    def __init__(self, name: str, pairs: Sequence[Pair], *, synthetic: bool = False) -> None:
        self.name, self.pairs, self.synthetic = name, pairs, synthetic

    def _read(self) -> Iterator[Pair]:
        return iter(self.pairs)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of the pairs."""
        return digest(self.pairs)


class JoinedCorpus(Corpus):
    """Several corpora, one after another."""

    def __init__(self, corpora: Sequence[Corpus]) -> None:
        self._corpora, self.name = corpora, " + ".join(corpus.name for corpus in corpora)
        self.synthetic = all(corpus.synthetic for corpus in corpora)

    def _read(self) -> Iterator[Pair]:
        return itertools.chain(*self._corpora)

    def parts(self) -> Sequence[Corpus]:
        """The corpora, in the order given."""
        return self._corpora

    @property
    def fingerprint(self) -> str:
        """A hash of the parts' fingerprints."""
        return digest(*(corpus.fingerprint for corpus in self._corpora))


class ReversedCorpus(Corpus):
    """A corpus in the opposite direction."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus, self.name, self.synthetic = corpus, corpus.name, corpus.synthetic

    def _read(self) -> Iterator[Pair]:
        return ((target, source) for source, target in self._corpus)

    @property
    def fingerprint(self) -> str:
        """A hash of the other direction's fingerprint."""
        return digest("reversed", self._corpus.fingerprint)
