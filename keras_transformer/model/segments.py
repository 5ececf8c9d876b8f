"""Layers that keep the sentences of a packed row apart, and hide its padding."""

import keras
from keras import ops

from keras_transformer.layers import masks
from keras_transformer.layers.common import Tensor
from keras_transformer.tokens import PAD_ID


class Segments(keras.layers.Layer):
    """The sentence of each token: 0 at padding, and 1 throughout a row that is not packed."""

    def call(self, ids: Tensor, segments: Tensor | None = None) -> Tensor:
        """`ids` may also be a mask that is false at padding."""
        is_real = ops.cast(ops.not_equal(ops.cast(ids, "int32"), PAD_ID), "int32")
        return is_real if segments is None else is_real * ops.cast(segments, "int32")

    def compute_output_spec(self, ids: Tensor, segments: Tensor | None = None) -> Tensor:
        """`(batch, length)`."""
        return keras.KerasTensor(ids.shape, "int32")


class SameSegment(keras.layers.Layer):
    """The attention mask between two results of `Segments`."""

    def call(self, queries: Tensor, keys: Tensor) -> Tensor:
        """True where the key is a real token of the query's sentence."""
        return ops.logical_and(masks.same_segment(queries, keys), keys[:, None, :] > 0)

    def compute_output_spec(self, queries: Tensor, keys: Tensor) -> Tensor:
        """`(batch, queries, keys)`."""
        return keras.KerasTensor((*queries.shape, keys.shape[1]), "bool")
