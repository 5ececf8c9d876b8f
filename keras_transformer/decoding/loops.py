"""Noticing a hypothesis that repeats itself, so that its search can end there."""

from typing import NamedTuple

from keras import ops

from keras_transformer.decoding.options import LOOP_TOKENS
from keras_transformer.layers.common import Tensor, select
from keras_transformer.tokens import PAD_ID

_PERIODS = len(LOOP_TOKENS)


class Repeats(NamedTuple):
    """A part of the search's state. The last axis is the period, from 1."""

    recent: Tensor  # (batch, beam, periods): the latest tokens, newest first
    runs: Tensor  # (batch, beam, periods): how many tokens in a row equal the one a period before

    @classmethod
    def none(cls, batch: Tensor | int, beam_size: int) -> "Repeats":
        """Before the first token."""
        zeros = ops.zeros((batch, beam_size, _PERIODS), "int32")
        return cls(zeros, zeros)

    def after(self, tokens: Tensor, parents: Tensor) -> "Repeats":
        """With one more token for each hypothesis."""
        recent, runs, tokens = (
            select(self.recent, parents),
            select(self.runs, parents),
            tokens[..., None],
        )
        runs = (runs + 1) * ops.cast(ops.equal(recent, tokens), "int32")
        return Repeats(ops.concatenate([tokens, recent[..., :-1]], axis=-1), runs)


def longest_runs(source_ids: Tensor) -> Tensor:
    """`(batch, 1, periods)`: `options.is_loop`'s limits, for each source."""
    places = ops.arange(ops.shape(source_ids)[1], dtype="int32")
    earlier = places[:, None] + ops.arange(_PERIODS, dtype="int32")
    before = ops.take(ops.pad(source_ids, [(0, 0), (_PERIODS, 0)]), earlier, axis=1)
    ids = source_ids[..., None]
    is_repeat = ops.logical_and(ops.equal(before, ids), ops.not_equal(ids, PAD_ID))
    repeats = ops.max(ops.sum(ops.cast(is_repeat, "int32"), axis=1), axis=1)
    return 2 * repeats[:, None, None] + ops.array(LOOP_TOKENS, "int32")
