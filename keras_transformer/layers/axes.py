"""Keras's `attention_axes`: images and other inputs with more axes, folded into sequences."""

import math
from collections.abc import Sequence

from keras import ops

from keras_transformer.core.errors import InputError
from keras_transformer.layers.common import Shape, Tensor

Sizes = Sequence[Tensor]  # Numbers, None in a symbolic shape, or tensors in a TensorFlow graph.


class AttentionAxes:
    """The attention axes become one sequence. All others but the last join the batch."""

    def __init__(self, axes: Sequence[int] | None, query_shape: Sizes, value_shape: Sizes) -> None:
        rank = len(query_shape)
        inner = range(1, rank - 1)
        self.axes = list(inner) if axes is None else [x + rank if x < 0 else x for x in axes]
        if not self.axes or len(set(self.axes) & set(inner)) < len(self.axes):
            raise InputError(
                f"attention_axes is {axes}, but the query has {rank} axes. Name each once, and "
                "neither the batch nor the features."
            )
        batch_axes = [axis for axis in range(rank - 1) if axis not in self.axes]
        self._order, self._split = batch_axes + self.axes, len(batch_axes)
        self._batch = [query_shape[axis] for axis in batch_axes]
        self._queries = [query_shape[axis] for axis in self.axes]
        self._keys = [value_shape[axis] for axis in self.axes]

    def scores_shape(self, heads: int) -> Shape:
        """The shape of the scores, as in Keras: batch axes, heads, query axes, key axes."""
        return (*self._batch, heads, *self._queries, *self._keys)

    def fold(self, tensor: Tensor | None) -> Tensor | None:
        """Inputs or their padding mask, as `(batch, length, ...)`."""
        if tensor is None:
            return None
        count = len(self._order)
        tensor = ops.transpose(tensor, [*self._order, *range(count, ops.ndim(tensor))])
        shape = ops.shape(tensor)
        batch, length = math.prod(shape[: self._split]), math.prod(shape[self._split : count])
        return ops.reshape(tensor, (batch, length, *shape[count:]))

    def fold_pairs(self, tensor: Tensor | None) -> Tensor | None:
        """A mask or bias for the scores, as `(batch, heads, queries, keys)`."""
        if tensor is None:
            return None
        while ops.ndim(tensor) < len(self.scores_shape(1)):
            tensor = ops.expand_dims(tensor, -2 * len(self.axes) - 1)
        heads = ops.shape(tensor)[self._split]
        batch, queries, keys = map(math.prod, (self._batch, self._queries, self._keys))
        whole = ops.broadcast_to(tensor, self.scores_shape(heads))
        return ops.reshape(whole, (batch, heads, queries, keys))

    def unfold(self, outputs: Tensor) -> Tensor:
        """Give the outputs the axes of the query again."""
        outputs = ops.reshape(outputs, (*self._batch, *self._queries, *outputs.shape[2:]))
        return ops.moveaxis(outputs, list(range(len(self._order))), self._order)
