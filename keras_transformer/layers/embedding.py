"""Token embeddings, positions and the tied output projection (sections 3.4 and 3.5)."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_transformer.errors import InputError, check_at_least
from keras_transformer.layers import common, masks
from keras_transformer.layers.common import Initializer, Tensor, fresh_copy, serializable


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """`(length, width)`: sin(pos / 10000^(2i / width)) in column 2i, the cosine in 2i + 1."""
    columns = np.arange(width)
    frequencies = (10_000.0 ** (-(columns - columns % 2) / width)).astype("float32")
    # Always float32: in bfloat16 the angles are off by whole radians.
    angles = ops.outer(ops.cast(positions, "float32"), frequencies)
    return ops.where(columns % 2 == 0, ops.sin(angles), ops.cos(angles))


@serializable
class PositionalEmbedding(keras.layers.Layer):
    """Looks tokens up, multiplies them by sqrt(embedding_dim) and adds their positions.

    Args:
        vocabulary_size: Number of token ids.
        embedding_dim: Width of the output.
        learned_positions: Learn a table of positions. The default, sinusoids, has no length limit.
        max_length: Rows of that table.
        mask_zero: Treat id 0 as padding, and pass a Keras mask on to later layers.
        embeddings_initializer: Defaults to a normal with deviation `embedding_dim ** -0.5`.

    Call arguments:
        inputs: Ids, `(batch, length)`. With `reverse`, `(batch, length, embedding_dim)`.
        start_index: Position of the first token, for decoding step by step.
        segment_ids: `(batch, length)`. Positions count from 0 within each segment of a row.
        reverse: Project onto the vocabulary with the same matrix, giving float32 logits.

    Example:
        >>> embedding = PositionalEmbedding(vocabulary_size=1000, embedding_dim=64)
        >>> hidden = embedding(keras.ops.array([[5, 6, 7, 0]]))
        >>> tuple(hidden.shape), tuple(embedding(hidden, reverse=True).shape)
        ((1, 4, 64), (1, 4, 1000))
    """

    def __init__(
        self,
        vocabulary_size: int,
        embedding_dim: int,
        *,
        learned_positions: bool = False,
        max_length: int | None = None,
        mask_zero: bool = True,
        embeddings_initializer: Initializer | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_at_least(
            1, vocabulary_size=vocabulary_size, embedding_dim=embedding_dim, max_length=max_length
        )
        if learned_positions and max_length is None:
            raise InputError("Learned positions need `max_length`, the size of their table.")
        self.vocabulary_size = vocabulary_size
        self.embedding_dim = embedding_dim
        self.learned_positions = learned_positions
        self.max_length = max_length
        self.mask_zero = mask_zero
        self.embeddings_initializer = keras.initializers.get(
            embeddings_initializer or keras.initializers.RandomNormal(stddev=embedding_dim**-0.5)
        )

    def build(self, input_shape: object = None) -> None:
        """Make the table of tokens, and that of learned positions."""

        def table(name: str, rows: int | None) -> keras.Variable:
            initializer = fresh_copy(self.embeddings_initializer)
            # Not cast down, so that the gradients of a frequent token add up in float32.
            return self.add_weight(
                (rows, self.embedding_dim), initializer, autocast=False, name=name
            )

        self.embeddings = table("embeddings", self.vocabulary_size)
        if self.learned_positions:
            self.position_embeddings = table("position_embeddings", self.max_length)

    def call(
        self,
        inputs: Tensor,
        *,
        start_index: Tensor | int = 0,
        segment_ids: Tensor | None = None,
        reverse: bool = False,
    ) -> Tensor:
        """Embed ids or, with `reverse`, compute logits."""
        if reverse:
            return self._logits(inputs)
        positions = self._positions(ops.shape(inputs)[1], start_index)
        if segment_ids is not None:
            earlier = ops.logical_and(
                masks.same_segment(segment_ids, segment_ids), masks.causal_mask(inputs, inputs)
            )
            offsets = ops.sum(ops.cast(earlier, "int32"), axis=-1) - 1
            positions = ops.take(positions, offsets, axis=0)
        return self.embed(inputs, positions)

    def embed(self, inputs: Tensor, positions: Tensor) -> Tensor:
        """The scaled embeddings of ids, plus the given position vectors."""
        tokens = ops.take(self.embeddings, ops.cast(inputs, "int32"), axis=0)
        total = tokens * self.embedding_dim**0.5 + ops.cast(positions, tokens.dtype)
        return ops.cast(total, self.compute_dtype)

    def position_table(self, length: Tensor | int) -> Tensor:
        """The first `length` positions, or all learned ones, for a search to look up."""
        return self.position_embeddings if self.learned_positions else self._positions(length, 0)

    def _positions(self, length: Tensor | int, start_index: Tensor | int) -> Tensor:
        indices = ops.arange(length, dtype="int32") + start_index
        if not self.learned_positions:
            return sinusoids(indices, self.embedding_dim)
        needed = sum(part for part in (length, start_index) if isinstance(part, int))
        if needed > self.position_embeddings.shape[0]:
            raise ValueError(
                f"The input reaches position {needed}, but only {self.max_length} positions are "
                "learned. Raise `max_length`, shorten the input, or use sinusoids."
            )
        return ops.take(self.position_embeddings, indices, axis=0)

    def _logits(self, hidden: Tensor) -> Tensor:
        rows = ops.reshape(hidden, (-1, self.embedding_dim))
        logits = ops.einsum("td,vd->tv", rows, ops.cast(self.embeddings, self.compute_dtype))
        shape = (*ops.shape(hidden)[:-1], self.vocabulary_size)
        return ops.cast(ops.reshape(logits, shape), self.variable_dtype)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None = None) -> Tensor | None:
        """False at id 0, with `mask_zero`."""
        is_reversed = len(inputs.shape) == 3
        if is_reversed or not self.mask_zero:
            return previous_mask
        return ops.not_equal(inputs, 0)

    def compute_output_spec(self, inputs: Tensor, **kwargs: Any) -> keras.KerasTensor:
        """The shape and type of the result of `call`."""
        if kwargs.get("reverse"):
            shape = (*inputs.shape[:-1], self.vocabulary_size)
            return keras.KerasTensor(shape, self.variable_dtype)
        return keras.KerasTensor((*inputs.shape, self.embedding_dim), self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments, for saving."""
        names = """vocabulary_size embedding_dim learned_positions max_length mask_zero
            embeddings_initializer"""
        return super().get_config() | common.saved_options(self, names)
