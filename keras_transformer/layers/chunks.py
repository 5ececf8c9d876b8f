"""Attention over long rows, a few queries at a time, so that memory grows linearly.

The backward pass computes each chunk again. Each backend has its own way to ask for that.
"""

from collections.abc import Callable, Sequence

import keras
from keras import ops

from keras_transformer.layers.common import Tensor

LONGEST_WHOLE_ROW = 512
QUERIES_PER_CHUNK = 128


def may_be_long(length: object) -> bool:
    """Whether an axis of this static size needs chunks. On TensorFlow the size may be None."""
    return length is None or (isinstance(length, int) and length > LONGEST_WHOLE_ROW)


def map_queries(
    function: Callable[..., Tensor], length: Tensor | int, tensors: Sequence[Tensor]
) -> Tensor:
    """Call `function(indices of queries, *tensors)` for each chunk, and join the results.

    Each result has shape `(batch, heads, queries, dim)`. `tensors` must hold every input that
    needs a gradient.
    """
    size: Tensor = QUERIES_PER_CHUNK
    if not isinstance(length, int):  # If the row turns out short, it is one chunk.
        size = ops.where(length > LONGEST_WHOLE_ROW, size, ops.maximum(length, 1))
    offsets, dtypes = ops.arange(size, dtype="int32"), [tensor.dtype for tensor in tensors]

    def chunk(index: Tensor, *wide: Tensor) -> Tensor:
        # The last chunk is filled up with the last query, to keep one shape.
        indices = ops.minimum(index * size + offsets, length - 1)
        return function(indices, *map(ops.cast, wide, dtypes))

    # The inputs are cast to float32, so that the chunks' gradients add up without loss.
    wide = [ops.cast(x, keras.backend.result_type(x.dtype, "float32")) for x in tensors]
    loops = {"jax": _on_jax, "tensorflow": _on_tensorflow, "torch": _on_torch}
    count = (length + size - 1) // size
    stacked = loops[keras.backend.backend()](chunk, count, wide)
    _, batch, heads, _, dim = ops.shape(stacked)
    joined = ops.reshape(ops.moveaxis(stacked, 0, 2), (batch, heads, count * size, dim))
    return joined[:, :, :length]


def _on_jax(chunk: Callable[..., Tensor], count: int, tensors: list[Tensor]) -> Tensor:
    import jax

    return jax.lax.map(jax.checkpoint(lambda index: chunk(index, *tensors)), ops.arange(count))


def _on_torch(chunk: Callable[..., Tensor], count: int, tensors: list[Tensor]) -> Tensor:
    from torch.utils.checkpoint import checkpoint

    return ops.stack([checkpoint(chunk, i, *tensors, use_reentrant=False) for i in range(count)])


def _on_tensorflow(chunk: Callable[..., Tensor], count: Tensor, tensors: list[Tensor]) -> Tensor:
    import tensorflow as tf

    def after_first(body: Callable[..., Tensor], state: Tensor) -> Tensor:
        return tf.while_loop(
            lambda index, _: index < count,
            lambda index, state: (index + 1, body(index, state)),
            (tf.constant(1), state),
            parallel_iterations=1,
        )[1]

    @tf.custom_gradient
    def later_chunks(*inputs: Tensor) -> tuple[Tensor, Callable[[Tensor], list[Tensor]]]:
        def write(index: Tensor, stacked: Tensor) -> Tensor:
            return tf.tensor_scatter_nd_update(stacked, [[index]], chunk(index, *inputs)[None])

        def gradient(upstream: Tensor) -> list[Tensor]:
            def add(index: Tensor, sums: list[Tensor]) -> list[Tensor]:
                with tf.GradientTape() as tape:
                    tape.watch(inputs)
                    outputs = chunk(index, *inputs)
                terms = tape.gradient(outputs, inputs, upstream[index], "zero")
                pairs = zip(sums, map(tf.convert_to_tensor, terms), strict=True)
                return [tf.ensure_shape(total + term, total.shape) for total, term in pairs]

            return after_first(add, [tf.zeros_like(each) for each in inputs])

        return after_first(write, ops.zeros((count, *ops.shape(first)), first.dtype)), gradient

    # The first chunk is not computed again in the backward pass, so short rows lose no time.
    first = chunk(0, *tensors)
    return tf.concat([first[None], later_chunks(*tensors)[1:]], axis=0)
