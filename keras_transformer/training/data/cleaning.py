"""`--clean`: leaving out the pairs that would harm training or flatter a score."""

import contextlib
import hashlib
import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import Languages
from keras_transformer.formats.corpus import Corpus, Pair, digest
from keras_transformer.text.detection import other_language

# Lengths are compared in UTF-8 bytes, which differ less between scripts than characters do. The
# slack is added to both lengths, so that a short pair such as "OK", "In Ordnung" is kept.
_MOST_RATIO, _SLACK = 3, 15


class CleanedCorpus(Corpus):
    """A corpus without duplicates, untranslated pairs and pairs of very unequal length.

    Pairs that share a sentence with one of the `held` (test or validation) corpora are dropped too.
    So are those with a side that is certainly not in its language, if `languages` are given.
    """

    dropped: Mapping[str, int] = {}

    def __init__(self, corpus: Corpus, held: Sequence[Corpus], languages: Languages | None) -> None:
        self.name, self.synthetic = corpus.name, corpus.synthetic
        self._corpus, self._held, self._languages = corpus, held, languages

    def _read(self) -> Iterator[Pair]:
        held = {
            sentence_key(x) for corpus in self._held for pair in filter(all, corpus) for x in pair
        }
        dropped: Counter[str] = Counter()
        # SQLite keeps an unnamed database in a temporary file, so memory does not grow with the
        # corpus.
        with _blaming_the_disk(), contextlib.closing(sqlite3.connect("")) as seen:
            seen.execute("CREATE TABLE pairs (hash BLOB PRIMARY KEY) WITHOUT ROWID")
            for pair in self._corpus:
                reason = _fault(pair, held, seen, self._languages) if all(pair) else None
                if reason:
                    dropped[reason] += 1
                else:
                    yield pair
        self.dropped = dropped

    @property
    def fingerprint(self) -> str:
        """A hash of the wrapped corpus, the `held` corpora and the languages."""
        fingerprints = [each.fingerprint for each in (self._corpus, *self._held)]
        return digest("clean", fingerprints, *self._languages or ())


@contextlib.contextmanager
def _blaming_the_disk() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise InputError(
            f"--clean cannot write its temporary file ({error}). Free some space, or set TMPDIR "
            "to a folder that has room."
        ) from error


def sentence_key(sentence: str) -> str:
    """What two sentences share if they differ only in their spaces and capitals."""
    return " ".join(sentence.casefold().split())


def _fault(
    pair: Pair, held: set[str], seen: sqlite3.Connection, languages: Languages | None
) -> str | None:
    source, target = map(sentence_key, pair)
    shorter, longer = sorted(len(each.encode()) + _SLACK for each in pair)
    if source in held or target in held:
        return "in the test or validation text"
    if source == target:
        return "untranslated"
    if longer > _MOST_RATIO * shorter:
        return "of absurd lengths"
    if languages and any(map(other_language, pair, languages, reversed(pair))):
        return "in another language"
    hashed = hashlib.blake2b("\n".join(pair).encode(), digest_size=12).digest()
    is_new = seen.execute("INSERT OR IGNORE INTO pairs VALUES (?)", [hashed]).rowcount
    return None if is_new else "duplicates"
