"""Sinusoidal and learned positions (section 3.5)."""

from typing import Any

import keras
from keras import ops

from keras_transformer.core.errors import InputError, check_counts
from keras_transformer.core.sinusoids import waves
from keras_transformer.layers import common
from keras_transformer.layers.common import Initializer, Shape, Tensor, fresh_copy, serializable

_CHUNK = 128


def sinusoids(positions: Tensor, width: int, fairseq: bool = False) -> Tensor:
    """`(..., width)`: sin(pos / 10000^(2i / width)) in column 2i, the cosine in 2i + 1.

    With `fairseq`, they are that library's variant.
    """
    frequencies, is_sine, first = waves(width, fairseq)
    # The angles are always float32, because in bfloat16 they are off by whole radians.
    positions = ops.cast(positions + first if first else positions, "float32")
    angles = ops.multiply(positions[..., None], frequencies.astype("float32"))
    return ops.where(is_sine, ops.sin(angles), ops.cos(angles))


def position_vectors(
    table: keras.Variable | None,
    width: int,
    length: Tensor | int,
    start_index: Tensor | int = 0,
    segment_ids: Tensor | None = None,
    positions: Tensor | None = None,
    fairseq: bool = False,
) -> Tensor:
    """Rows of a learned `table` or, without one, sinusoids. The layers describe the arguments."""
    if positions is None:
        needed = sum(part for part in (length, start_index) if isinstance(part, int))
        if table is not None and needed > table.shape[0]:
            raise ValueError(
                f"The input reaches position {needed}, but only {table.shape[0]} positions are "
                "learned. Raise `max_length`, shorten the input, or use sinusoids."
            )
        positions = ops.arange(length, dtype="int32") + start_index
    elif segment_ids is not None or not isinstance(start_index, int) or start_index:
        raise InputError(
            "`positions` takes the place of `start_index` and `segment_ids`. Pass one."
        )
    positions = ops.cast(positions, "int32")
    if table is None:
        vectors = sinusoids(positions, width, fairseq)
    else:
        vectors = ops.take(table, positions, axis=0)
    return vectors if segment_ids is None else ops.take(vectors, _offsets(segment_ids), axis=0)


def check_table_size(learned_positions: bool, max_length: int | None) -> None:
    """Refuse learned positions without a size."""
    check_counts(max_length=max_length)
    if learned_positions and max_length is None:
        raise InputError("Learned positions need `max_length`, the size of their table.")


def _offsets(segments: Tensor) -> Tensor:
    """For each token, the number of earlier ones in its segment."""
    segments, length = ops.convert_to_tensor(segments), ops.shape(segments)[1]
    indices = ops.arange(length, dtype="int32")

    # The tokens are counted one chunk at a time, so that a long row needs no square tensor.
    def add_chunk(number: Tensor, counts: Tensor) -> Tensor:
        chunk = number * _CHUNK + ops.arange(_CHUNK, dtype="int32")
        others = ops.take(segments, ops.minimum(chunk, length - 1), axis=1)
        is_same = ops.equal(segments[:, :, None], others[:, None, :])
        is_counted = ops.logical_and(is_same, chunk < indices[:, None])
        return counts + ops.sum(ops.cast(is_counted, "int32"), axis=-1)

    count = (length + _CHUNK - 1) // _CHUNK
    return ops.fori_loop(0, count, add_chunk, ops.zeros_like(segments, "int32"))


@serializable
class PositionalEncoding(keras.layers.Layer):
    """Adds positions to features that are not ids: patches, audio frames, another embedding.

    Args:
        learned_positions: Learn a table of positions. The default, sinusoids, has no length limit.
        max_length: Rows of that table.
        initializer: Its initializer.

    Call arguments:
        inputs: `(batch, length, width)`.
        start_index, segment_ids, positions: As for `PositionalEmbedding`.

    Example:
        >>> tuple(PositionalEncoding()(keras.ops.ones((2, 196, 64))).shape)
        (2, 196, 64)
    """

    def __init__(
        self,
        *,
        learned_positions: bool = False,
        max_length: int | None = None,
        initializer: Initializer = "random_normal",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_table_size(learned_positions, max_length)
        self.autocast = False  # Half precision would round positions that come as floats.
        self.supports_masking = True
        self.learned_positions = learned_positions
        self.max_length = max_length
        self.initializer = keras.initializers.get(initializer)

    def build(self, inputs_shape: Shape) -> None:
        """Make the table, if positions are learned."""
        shape = (self.max_length, common.width_of(inputs_shape, "inputs"))
        self.position_embeddings = None
        if self.learned_positions:
            self.position_embeddings = self.add_weight(
                shape, fresh_copy(self.initializer), autocast=False, name="position_embeddings"
            )

    def call(
        self,
        inputs: Tensor,
        *,
        start_index: Tensor | int = 0,
        segment_ids: Tensor | None = None,
        positions: Tensor | None = None,
    ) -> Tensor:
        """The sum of the inputs and their positions."""
        _, length, width = ops.shape(inputs)
        table, dtype = self.position_embeddings, self.variable_dtype
        vectors = position_vectors(table, width, length, start_index, segment_ids, positions)
        return ops.cast(ops.cast(inputs, dtype) + ops.cast(vectors, dtype), self.compute_dtype)

    def compute_output_shape(self, inputs_shape: Shape) -> Shape:
        """The outputs have the shape of the inputs."""
        return tuple(inputs_shape)

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments, for saving."""
        return super().get_config() | common.saved_options(self, PositionalEncoding.__init__)
