"""Word alignments, read off cross attention."""

import numpy as np

from keras_transformer.text.tokenizer import Tokenizer


def align_words(
    tokenizer: Tokenizer, source: list[str], target: list[str], cross: np.ndarray
) -> list[tuple[int, int]]:
    """Pair each target word with the source word that it attends to most, as (source, target)."""
    # Leave out the end tokens, because idle heads put their weight on the source's end token.
    own = slice(len(tokenizer.prefix_ids), -1)
    sources, targets = _membership(tokenizer, source[own]), _membership(tokenizer, target[:-1])
    if not sources.size or not targets.size:
        return []
    between_words = targets.T @ cross.mean(axis=(0, 1))[:-1, own] @ sources
    return [(int(source), target) for target, source in enumerate(between_words.argmax(axis=1))]


def _membership(tokenizer: Tokenizer, pieces: list[str]) -> np.ndarray:
    """A `(tokens, words)` matrix that is 1 where a token is part of a word of `text.split()`."""
    prefixes = [tokenizer.join(pieces[: index + 1]) for index in range(len(pieces))]
    # A token that consists only of spaces belongs to the next word.
    words = [len(f"{prefix}x".split()) - 1 for prefix in prefixes]
    count = len(prefixes[-1].split()) if pieces else 0
    return np.equal.outer(words, np.arange(count)).astype("float32")
