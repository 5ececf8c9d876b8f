"""`text/unknowns.py` and `t5_letters.py` in TensorFlow's ops, for one translation."""

import tensorflow as tf

from keras_transformer.core.tokens import END_ID, UNKNOWN_ID
from keras_transformer.export.serving_sentences import contains
from keras_transformer.layers.common import Tensor
from keras_transformer.storage.published.t5_letters import (
    ENDS_IN_A_LETTER,
    PIECES_TO_READ,
    LetterRule,
)
from keras_transformer.text.unknowns import ORDER_WEIGHT, SPACE


def restore_letters(
    rules: tuple[LetterRule, ...], source_ids: Tensor, ids: Tensor, pieces: Tensor
) -> tuple[Tensor, Tensor]:
    """Put a letter in the place of each unknown token that a rule explains."""
    count, padded = tf.size(ids), tf.concat([[""], pieces, [""] * PIECES_TO_READ], axis=0)
    rest = tf.strings.join([padded[2 + offset :][:count] for offset in range(PIECES_TO_READ)])
    starts_word = ~contains(padded[:count], ENDS_IN_A_LETTER)
    after_unknown = tf.boolean_mask(source_ids[1:], source_ids[:-1] == UNKNOWN_ID)
    next_ids = tf.pad(ids, [(0, 1)])[1:]
    is_copy = tf.reduce_any(next_ids[:, None] == after_unknown, axis=1)
    letters = tf.constant([rule.letter for rule in rules], "string")
    is_letter = tf.reduce_any(pieces[:, None] == letters, axis=1)
    is_letter &= ~tf.reduce_any(ids[:, None] == source_ids, axis=1)
    before_unknown = tf.boolean_mask(source_ids[:-1], source_ids[1:] == UNKNOWN_ID)
    is_glued = tf.reduce_any(tf.pad(ids, [(1, 0)])[:-1, None] == before_unknown, axis=1)
    is_unknown = is_letter & (is_copy | (is_glued & (padded[:count] != SPACE)))
    is_open = ((ids == UNKNOWN_ID) & ~is_copy) | (is_letter & ~is_unknown)
    ids = tf.where(is_unknown, UNKNOWN_ID, ids)
    for rule in rules:
        applies = is_open & contains(rest, f"^(?:{rule.rest})")
        applies &= starts_word | (not rule.starts_word)
        ids, pieces = tf.where(applies, END_ID, ids), tf.where(applies, rule.letter, pieces)
        is_open &= ~applies
    return ids, pieces


def carry_over(
    source_ids: Tensor, source_pieces: Tensor, ids: Tensor, pieces: Tensor
) -> tuple[Tensor, Tensor]:
    """Copy the source's unknown text into the pieces. Also return whether any is still missing."""
    places, gaps = (tf.cast(tf.where(x == UNKNOWN_ID)[:, 0], "int32") for x in (source_ids, ids))
    ranks = tf.abs(tf.range(tf.size(gaps))[:, None] - tf.range(tf.size(places)))
    shared = _neighbours(ids, gaps)[:, None] == _neighbours(source_ids, places)
    fit = _count(shared, "float64") - ORDER_WEIGHT * tf.cast(ranks, "float64")
    chosen = tf.gather(places, tf.argmax(fit, axis=1))
    pieces = tf.tensor_scatter_nd_update(pieces, gaps[:, None], tf.gather(source_pieces, chosen))

    is_edge = tf.cast((source_ids == UNKNOWN_ID) | (source_pieces == SPACE), "int32")
    length, start = tf.size(is_edge), tf.reduce_sum(tf.math.cumprod(is_edge))
    stop = length - tf.reduce_sum(tf.math.cumprod(is_edge, reverse=True))
    adds_start = (places[0] < start) & tf.reduce_all(chosen >= start)
    adds_end = (places[-1] >= stop) & tf.reduce_all(chosen < stop)
    first = source_pieces[: tf.where(adds_start, start, 0)]
    last = source_pieces[tf.where(adds_end, stop, length) :]
    joined = tf.concat([first, pieces, last], axis=0)
    pieces = tf.cond(start > stop, lambda: source_pieces, lambda: joined)

    wanted = tf.gather(source_pieces, places)[:, None]
    return pieces, tf.reduce_any(_count(wanted == wanted[:, 0]) > _count(wanted == pieces))


def _neighbours(ids: Tensor, places: Tensor) -> Tensor:
    padded = tf.pad(ids, [(1, 1)], constant_values=END_ID)
    return tf.gather(padded, places[:, None] + [0, 2])


def _count(flags: Tensor, dtype: str = "int32") -> Tensor:
    return tf.reduce_sum(tf.cast(flags, dtype), axis=-1)
