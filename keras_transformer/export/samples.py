"""Sentences with which to check and warm up an export."""

from keras_transformer.text.tokenizer import Tokenizer


def sample_words(tokenizer: Tokenizer, max_length: int) -> list[str]:
    """At least `max_length` words. They come from the vocabulary, so they suit any language."""
    pieces = tokenizer.pieces(range(tokenizer.vocabulary_size))
    words = [piece[1:] for piece in pieces if piece.startswith("▁") and piece[1:].isalpha()]
    return (words or ["a"]) * max(16, max_length)


def sample_sentences(tokenizer: Tokenizer, max_length: int) -> list[str]:
    """A few short sentences of different lengths."""
    words = sample_words(tokenizer, max_length)
    counts = [min(count, max_length // 2) for count in (1, 3, 5, 7)]
    return [" ".join(words[count : 2 * count]) for count in counts]
