"""Copying text that the vocabulary cannot encode from a source into its translation.

A model copies the unknown token much as it copies a name. `export/serving_unknowns.py` implements
the same rules in a TensorFlow graph.
"""

import numpy as np

from keras_transformer.core.tokens import END_ID, UNKNOWN_ID
from keras_transformer.text.tokenizer import Ids

SPACE = "▁"
# The penalty for each step of difference in order. A shared neighbour counts 1, so order only
# breaks ties.
ORDER_WEIGHT = 1e-3


def fill_gaps(
    source_ids: Ids, source_pieces: list[str], ids: Ids, pieces: list[str]
) -> tuple[list[str], np.ndarray]:
    """Replace each unknown token of a translation with unknown text from its source.

    Returns the translation's new pieces, and the source positions that were copied. Pass both
    sentences without the end token, and the source without its task prefix.
    """
    places, gaps = (np.flatnonzero(np.equal(each, UNKNOWN_ID)) for each in (source_ids, ids))
    if not gaps.size:
        return pieces, gaps
    # Each gap takes the source's unknown token that shares the most neighbours with it. Ties go by
    # order: the nth gap prefers the nth unknown token.
    ranks = np.abs(np.arange(len(gaps))[:, None] - np.arange(len(places)))
    shared = _neighbours(ids, gaps)[:, None] == _neighbours(source_ids, places)
    chosen = places[(shared.sum(axis=-1) - ORDER_WEIGHT * ranks).argmax(axis=1)]
    texts = dict(zip(gaps.tolist(), chosen.tolist(), strict=True))
    return [source_pieces[texts[i]] if i in texts else x for i, x in enumerate(pieces)], chosen


def carry_over(
    source_ids: Ids, source_pieces: list[str], ids: Ids, pieces: list[str]
) -> tuple[list[str], list[str]]:
    """Apply `fill_gaps`, and restore unknown text that was dropped at either end of the sentence.

    Returns the translation's new pieces, and the unknown texts that are still missing from it.
    """
    pieces, chosen = fill_gaps(source_ids, source_pieces, ids, pieces)
    places = np.flatnonzero(np.equal(source_ids, UNKNOWN_ID))
    # Models drop a bullet or an emoji at either end of a sentence.
    is_edge = [
        x == UNKNOWN_ID or y == SPACE for x, y in zip(source_ids, source_pieces, strict=True)
    ]
    start, from_end = ([*each, False].index(False) for each in (is_edge, is_edge[::-1]))
    stop = len(is_edge) - from_end
    if start > stop:  # The source consists only of unknown text and spaces.
        return source_pieces, []
    if places[0] < start and not (chosen < start).any():
        pieces = source_pieces[:start] + pieces
    if places[-1] >= stop and not (chosen >= stop).any():
        pieces = pieces + source_pieces[stop:]
    # Count the missing texts by value, because a repeated text may have been copied from any of its
    # positions.
    wanted = [source_pieces[place] for place in places]
    return pieces, [
        text
        for index, text in enumerate(wanted)
        if wanted[: index + 1].count(text) > pieces.count(text)
    ]


def _neighbours(ids: Ids, places: np.ndarray) -> np.ndarray:
    """The ids before and after each of `places`, with shape `(places, 2)`."""
    padded = np.array([END_ID, *ids, END_ID])
    return np.stack([padded[places], padded[places + 2]], axis=-1)
