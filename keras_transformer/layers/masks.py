"""Which keys each query may see, and what is added to their scores."""

import functools
from typing import NamedTuple

from keras import ops

from keras_transformer.layers.common import Tensor
from keras_transformer.layers.relative_bias import bias_between


class Mask(NamedTuple):
    """The parts of an attention mask, kept apart so that long rows need no square tensor.

    True means attend. A part that is None hides nothing, and an axis of size 1 is broadcast.
    """

    full: Tensor | None = None  # (batch, heads, queries, keys)
    queries: Tensor | None = None  # (batch, queries), false at padding
    keys: Tensor | None = None  # (batch, keys), false at padding
    query_segments: Tensor | None = None  # (batch, queries): sentence numbers, 0 at padding
    key_segments: Tensor | None = None  # (batch, keys)
    causal: bool = False
    window: int | None = None
    query_positions: Tensor | None = None  # (batch, queries). Default: 0, 1, 2, ...
    key_positions: Tensor | None = None  # (batch, keys)
    bias: Tensor | None = None  # (batch, heads, queries, keys)
    relative_bias: Tensor | None = None  # What `RelativePositionBias` returns.

    def is_at_most_causal(self) -> bool:
        """Whether the mask has no part other than `causal`, so that no tensor is needed for it."""
        return all(part is None or isinstance(part, bool) for part in self)

    def with_positions(self, query_count: Tensor | int, key_count: Tensor | int) -> "Mask":
        """The mask with default positions filled in, if any of its parts depends on positions."""
        if not self.causal and not self.window and self.relative_bias is None:
            return self
        return self._replace(
            query_positions=positions_or_default(self.query_positions, query_count),
            key_positions=positions_or_default(self.key_positions, key_count),
        )

    def of_queries(self, indices: Tensor) -> "Mask":
        """The mask for only the queries at `indices`."""
        axes = {"full": 2, "bias": 2, "queries": 1, "query_segments": 1, "query_positions": 1}
        parts = {}
        for name, axis in axes.items():
            if (part := getattr(self, name)) is not None and part.shape[axis] != 1:
                last = ops.shape(part)[axis] - 1  # An axis of unknown size may turn out to be 1.
                parts[name] = ops.take(part, ops.minimum(indices, last), axis=axis)
        return self._replace(**parts)

    def visible(self) -> Tensor | None:
        """All parts as one boolean `(batch, heads, queries, keys)`."""
        parts = []
        if self.queries is not None:
            parts.append(ops.cast(self.queries, "bool")[:, None, :, None])
        if self.keys is not None:
            parts.append(ops.cast(self.keys, "bool")[:, None, None, :])
        if self.query_segments is not None and self.key_segments is not None:
            key_segments = self.key_segments[:, None, None, :]
            is_same = ops.equal(self.query_segments[:, None, :, None], key_segments)
            parts += [is_same, key_segments > 0]
        if self.causal:
            parts.append(self._distances()[:, None] <= 0)
        if self.window:
            parts.append(ops.abs(self._distances()[:, None]) < self.window)
        if self.full is not None:
            parts.append(ops.cast(self.full, "bool"))
        return functools.reduce(ops.logical_and, parts) if parts else None

    def total_bias(self) -> Tensor | None:
        """Both biases as one `(batch, heads, queries, keys)`."""
        if self.relative_bias is None:
            return self.bias
        relative = bias_between(self.relative_bias, self._distances())
        return relative if self.bias is None else relative + self.bias

    def _distances(self) -> Tensor:
        """`(batch, queries, keys)`: how far each key lies after each query."""
        return ops.expand_dims(self.key_positions, 1) - ops.expand_dims(self.query_positions, 2)


def positions_or_default(positions: Tensor | None, count: Tensor | int) -> Tensor:
    """`positions`, or else 0, 1, 2, ... as one row."""
    return ops.arange(count, dtype="int32")[None] if positions is None else positions


def with_four_axes(tensor: Tensor | None, name: str) -> Tensor | None:
    """A user's mask or bias as `(batch, heads, queries, keys)`. Errors call it `name`."""
    if tensor is None or (rank := ops.ndim(tensor)) == 4:
        return tensor
    if rank not in (2, 3):
        raise ValueError(
            f"`{name}` must have shape (queries, keys), (batch, queries, keys) or "
            f"(batch, heads, queries, keys), but has shape {tuple(tensor.shape)}."
        )
    return tensor[None, None] if rank == 2 else tensor[:, None]


def first_given(*masks: Tensor | None) -> Tensor | None:
    """The first mask that is not None."""
    return next((mask for mask in masks if mask is not None), None)
