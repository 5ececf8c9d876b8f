"""Noticing a hypothesis that repeats itself, so that its search can end there.

These functions apply the same test as `options.is_loop`, but to tensors.
"""

from keras import ops

from keras_transformer.core.tokens import PAD_ID
from keras_transformer.engines.search_options import LOOP_TOKENS
from keras_transformer.layers.common import Tensor

_PERIODS = len(LOOP_TOKENS)


def longest_runs(source_ids: Tensor) -> Tensor:
    """`(batch, 1, periods)`: the number of consecutive repeated tokens that counts as a loop.

    A period is the length of the repeated phrase. The number is higher for a source that itself
    repeats tokens.
    """
    repeats = ops.sum(ops.cast(_repeats(source_ids[:, None]), "int32"), axis=2)
    return 2 * ops.max(repeats, axis=-1, keepdims=True) + ops.array(LOOP_TOKENS, "int32")


def is_looping(ids: Tensor, limits: Tensor) -> Tensor:
    """`(batch, beam)`: whether the ids `(batch, beam, length)` end in such a run of repeats."""
    from_the_end = ops.shape(ids)[2] - 1 - ops.arange(ops.shape(ids)[2], dtype="int32")
    runs = ops.min(ops.where(_repeats(ids), ops.shape(ids)[2], from_the_end[:, None]), axis=2)
    return ops.any(runs >= limits, axis=-1)


def _repeats(ids: Tensor) -> Tensor:
    """`(batch, beam, length, periods)`: whether each token equals the one a period before it."""
    columns = ops.arange(ops.shape(ids)[2], dtype="int32")[:, None]
    earlier = columns + ops.arange(_PERIODS - 1, -1, -1, dtype="int32")
    before = ops.take(ops.pad(ids, [(0, 0), (0, 0), (_PERIODS, 0)]), earlier, axis=2)
    return ops.logical_and(ops.equal(before, ids[..., None]), ids[..., None] > PAD_ID)
