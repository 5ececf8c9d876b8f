"""`text/unknowns.py` in TensorFlow's ops, for one translation."""

import tensorflow as tf

from keras_transformer.layers.common import Tensor
from keras_transformer.text.unknowns import ORDER_WEIGHT, SPACE
from keras_transformer.tokens import END_ID, UNKNOWN_ID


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
