"""Word alignments, read off cross attention."""

import numpy as np

from keras_transformer.data.tokenizer import Tokenizer


def align_words(
    tokenizer: Tokenizer, source_ids: list[int], labels: list[int], cross: np.ndarray
) -> list[tuple[int, int]]:
    """(source word, target word) for each target word: the source word it attends to most."""
    sources, targets = (_membership(tokenizer, ids[:-1]) for ids in (source_ids, labels))
    if not sources.size or not targets.size:
        return []
    # The end tokens are left out: heads with nothing to say rest on the source's.
    between_words = targets.T @ cross.mean(axis=(0, 1))[:-1, :-1] @ sources
    return [(int(source), target) for target, source in enumerate(between_words.argmax(axis=1))]


def _membership(tokenizer: Tokenizer, ids: list[int]) -> np.ndarray:
    """`(tokens, words)`: 1 where the token is part of that word of `text.split()`."""
    prefixes = tokenizer.decode(ids[: index + 1] for index in range(len(ids)))
    # A token of spaces alone belongs to the word that follows.
    words = [len(f"{prefix}x".split()) - 1 for prefix in prefixes]
    count = len(prefixes[-1].split()) if ids else 0
    return np.equal.outer(words, np.arange(count)).astype("float32")
