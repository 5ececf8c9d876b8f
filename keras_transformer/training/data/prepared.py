"""Tokenising and packing a corpus once, into a cache that later runs map into memory."""

import contextlib
import hashlib
import itertools
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from keras_transformer.core import files
from keras_transformer.core.errors import InputError, warn
from keras_transformer.core.progress import say
from keras_transformer.core.tokens import END_ID, PAD_ID, UNKNOWN_ID
from keras_transformer.formats.corpus import Corpus, Pair, digest
from keras_transformer.text.packing import pack
from keras_transformer.text.tokenizer import Ids, Tokenizer

FORMAT_VERSION = 1
VOCABULARY_SAMPLE_PAIRS = 300_000
_LONGEST_SAMPLED_PAIR = 4_000  # In characters. This bounds the sample's memory.
_SEGMENTATIONS = 10
_WINDOW_PAIRS = 20_000  # Packing this many pairs at a time fills the rows to 99%.
_ROWS_TO_SCAN_AT_ONCE, _ROWS_TO_SAMPLE = 4_096, 1_000


class PreparedCorpus:
    """A folder with `corpus.json` and `rows.bin`, which holds what `pack` returns."""

    def __init__(self, folder: Path) -> None:
        facts = files.read_json(folder / "corpus.json", FORMAT_VERSION, "Delete that folder.")
        try:
            self.pairs: int = facts["pairs"]
            self.dropped: dict[str, int] = facts["dropped"]
            self.target_tokens: int = facts["target_tokens"]
            self.unigram_entropy: float = facts["unigram_entropy"]
            self.unwritable_pairs: int = facts.get("unwritable_pairs", 0)
            self.row_length: int = facts["row_length"]
            shape = (facts["rows"], 2, self.row_length)
            self.rows = np.memmap(folder / "rows.bin", facts["dtype"], "r", shape=shape)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"The prepared corpus {folder} is damaged ({error}).") from error

    def has_sentence_longer_than(self, length: int) -> bool:
        """Whether any source or target has more tokens than that, its end token included."""
        for start in range(0, len(self.rows), _ROWS_TO_SCAN_AT_ONCE):
            ids = self.rows[start : start + _ROWS_TO_SCAN_AT_ONCE]
            ends = np.flatnonzero(ids[ids != PAD_ID] == END_ID)
            if np.diff(ends, prepend=-1).max() > length:
                return True
        return False

    def sample(self, tokenizer: Tokenizer) -> list[Pair]:
        """The pairs of some evenly spaced rows, as text and without any task prefix."""
        rows = self.rows[:: max(1, len(self.rows) // _ROWS_TO_SAMPLE)]

        def sentences(ids: np.ndarray, skipped: int) -> list[str]:
            ids = ids[ids != PAD_ID]
            each = np.split(ids, np.flatnonzero(ids == END_ID) + 1)[:-1]
            return tokenizer.decode(own[skipped:].tolist() for own in each)

        sources = sentences(rows[:, 0], len(tokenizer.prefix_ids))
        return list(zip(sources, sentences(rows[:, 1], 0), strict=True))

    def describe(self) -> str:
        """One line for the start of a run."""
        filled = self.target_tokens / self.rows[:, 1].size
        return (
            f"{self.pairs:,} pairs, {self.target_tokens:,} target tokens, rows {filled:.0%} full "
            f"({self.row_length} tokens each); dropped: {_list_counts(self.dropped)}"
        )


def _list_counts(dropped: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {why}" for why, count in dropped.items() if count) or "none"


def prepare_tokenizer(
    corpus: Corpus,
    vocabulary_size: int,
    exact: bool,
    cache: Path,
    sample: Callable[[], list[Pair]] | None = None,
    sample_key: tuple[object, ...] = (),
) -> Tokenizer:
    """Load the corpus's tokenizer from the cache, or learn it. Concurrent runs take turns.

    `sample` may give the pairs to learn from. `sample_key` must then tell it from other samples.
    """
    key = digest(FORMAT_VERSION, corpus.fingerprint, vocabulary_size, exact, *sample_key)
    path = cache / f"vocabulary-{key}.model"
    with files.locked(cache / f"{path.name}.lock", path.name):
        if path.exists():
            with contextlib.suppress(InputError):
                return Tokenizer.load(path)
        pairs = sample() if sample else _sample(corpus, VOCABULARY_SAMPLE_PAIRS)
        if not (sentences := [sentence for pair in pairs for sentence in pair]):
            raise InputError(f"{corpus.name} is empty: no pair has a sentence on both sides.")
        say(f"Learning a vocabulary from {len(sentences):,} sentences")
        tokenizer = Tokenizer.train(sentences, vocabulary_size=vocabulary_size, exact=exact)
        tokenizer.save(path)
        return tokenizer


def sample_by_shares(corpora: Sequence[Corpus], shares: Sequence[float], total: int) -> list[Pair]:
    """Pairs for a vocabulary, in these shares of a `total`. A small corpus is repeated."""
    total, pairs = min(total, VOCABULARY_SAMPLE_PAIRS), list[Pair]()
    for corpus, share in zip(corpora, shares, strict=True):
        count = max(1, round(total * share / (sum(shares) or 1)))
        pairs += itertools.islice(itertools.cycle(_sample(corpus, count)), count)
    return pairs


def prepare_corpus(
    corpus: Corpus,
    tokenizer: Tokenizer,
    row_length: int,
    cache: Path,
    subword_dropout: float = 0.0,
    packs: bool = True,
) -> PreparedCorpus:
    """Load the corpus's packed rows from the cache, or build them. Concurrent runs take turns."""
    vocabulary = hashlib.sha256(bytes(tokenizer)).hexdigest()
    key = digest(FORMAT_VERSION, corpus.fingerprint, vocabulary, row_length, subword_dropout)
    folder = cache / f"corpus-{key}{'' if packs else '-unpacked'}"
    with files.locked(cache / f"{folder.name}.lock", folder.name):
        if folder.exists():
            try:
                return PreparedCorpus(folder)
            except files.NewerFormatError:
                raise
            except InputError:
                warn(f"The prepared corpus {folder} is damaged; preparing it again.")
        with files.atomic_folder(folder) as scratch:
            _write(corpus, tokenizer, row_length, subword_dropout, packs, scratch)
        return PreparedCorpus(folder)


def _with_progress_bar(corpus: Corpus, activity: str) -> Iterator[Pair]:
    yield from tqdm(corpus, activity, unit=" pairs", unit_scale=True, leave=False, disable=None)


def _sample(corpus: Corpus, size: int) -> list[Pair]:
    """A uniform sample of bounded size, in one pass (reservoir sampling)."""
    rng = random.Random(0)
    pairs = filter(all, _with_progress_bar(corpus, "Sampling"))
    usable = (pair for pair in pairs if sum(map(len, pair)) <= _LONGEST_SAMPLED_PAIR)
    sample = list(itertools.islice(usable, size))
    for seen, pair in enumerate(usable, len(sample) + 1):
        if (slot := int(rng.random() * seen)) < len(sample):
            sample[slot] = pair
    return sample


def _windows(
    corpus: Corpus, tokenizer: Tokenizer, subword_dropout: float
) -> Iterator[tuple[int, list[Ids], list[Ids]]]:
    """For each window of pairs, yield its size and the source and target ids of complete pairs."""
    seeds = itertools.count(1)

    def encode(sentences: list[str], are_sources: bool) -> list[Ids]:
        if subword_dropout:
            return tokenizer.encode_with_dropout(
                sentences, subword_dropout, next(seeds), are_sources
            )
        return (tokenizer.encode_sources if are_sources else tokenizer.encode_labels)(sentences)

    # Subword dropout is sampled here and stored, so that a batch stays a pure function of the step.
    for _ in range(_SEGMENTATIONS if subword_dropout else 1):
        stream = _with_progress_bar(corpus, "Tokenising")
        while window := list(itertools.islice(stream, _WINDOW_PAIRS)):
            whole = [pair for pair in window if all(pair)]
            sources, targets = (encode([x[side] for x in whole], side == 0) for side in (0, 1))
            yield len(window), sources, targets


def _write(
    corpus: Corpus,
    tokenizer: Tokenizer,
    row_length: int,
    subword_dropout: float,
    packs: bool,
    folder: Path,
) -> None:
    dtype = "<u2" if tokenizer.vocabulary_size <= 2**16 else "<u4"
    pairs = row_count = unwritable = 0
    dropped: Counter[str] = Counter()
    frequencies = np.zeros(tokenizer.vocabulary_size, "int64")
    with (folder / "rows.bin").open("wb") as file:
        for count, sources, targets in _windows(corpus, tokenizer, subword_dropout):
            encoded = zip(sources, targets, strict=True)
            kept = [pair for pair in encoded if max(map(len, pair)) <= row_length]
            dropped["with an empty side"] += count - len(sources)
            dropped[f"longer than {row_length} tokens"] += len(sources) - len(kept)
            # A translation gets unknown text only by copying it from the source, so the model
            # cannot write these targets.
            unwritable += sum(UNKNOWN_ID in y and UNKNOWN_ID not in x for x, y in kept)
            rows = pack([pair[0] for pair in kept], [pair[1] for pair in kept], row_length, packs)
            file.write(rows.astype(dtype).tobytes())
            frequencies += np.bincount(rows[:, 1].ravel(), minlength=len(frequencies))
            pairs, row_count = pairs + len(kept), row_count + len(rows)
    dropped.update(corpus.dropped)
    if not pairs:
        raise InputError(
            f"{corpus.name} is empty or has no usable pair (dropped: {_list_counts(dropped)}). "
            "Check the files, or raise --max-length."
        )
    frequencies[PAD_ID] = 0
    shares = frequencies[frequencies > 0] / frequencies.sum()
    facts = {
        "format_version": FORMAT_VERSION,
        "rows": row_count,
        "row_length": row_length,
        "dtype": dtype,
        "pairs": pairs,
        "dropped": dropped,
        "unwritable_pairs": unwritable,
        "target_tokens": int(frequencies.sum()),
        "unigram_entropy": float(-(shares * np.log(shares)).sum()),
    }
    files.write_json(folder / "corpus.json", facts)
