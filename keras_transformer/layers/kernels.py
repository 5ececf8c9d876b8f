"""The operations for which a backend has a better way than the plain `keras.ops` one.

The layers call these functions by plain names, and so hold no backend check themselves. Only
`chunks.py`, with its loop for each backend, also asks which backend is in use.
"""

from collections.abc import Callable

import keras
import numpy as np
from keras import ops

from keras_transformer.layers.common import Tensor

_BACKEND = keras.backend.backend()
# One sentence's decoding step has one row for each hypothesis, and few beams are wider than this.
_MOST_ROWS_OF_A_STEP = 8
# A step has one vector for each head of each hypothesis. This limit allows for 16 heads.
_MOST_VECTORS_OF_A_STEP = 16 * _MOST_ROWS_OF_A_STEP


def select(values: Tensor, indices: Tensor) -> Tensor:
    """`values[row, indices[row]]` for each row of the batch."""
    values, indices = ops.convert_to_tensor(values), ops.convert_to_tensor(indices, "int32")
    if _BACKEND == "tensorflow":  # TensorFlow cannot index a tensor with tensors.
        import tensorflow as tf

        return tf.gather(values, indices, batch_dims=1)
    rows = ops.arange(len(values), dtype="int32")
    return values[ops.reshape(rows, (-1, *[1] * (indices.ndim - 1))), indices]


def top_k(values: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The `k` largest values along the last axis, and their int32 indices."""
    # On torch, `ops.top_k` sorts the whole row.
    best, indices = values.topk(k) if _BACKEND == "torch" else ops.top_k(values, k)
    return best, ops.cast(indices, "int32")


def swap_axes(tensor: Tensor) -> Tensor:
    """Convert `(batch, length, heads, dim)` to `(batch, heads, length, dim)`, or back."""
    batch, first, second, dim = tensor.shape
    if (
        _BACKEND == "tensorflow"
        and batch is None
        and first
        and second
        and first * second <= _MOST_VECTORS_OF_A_STEP
    ):
        import tensorflow as tf

        # Without XLA, the fixed overhead of a transpose exceeds the whole cost of this gather.
        order = np.arange(first * second, dtype="int32").reshape(first, second).T
        return tf.gather(tf.reshape(tensor, (-1, first * second, dim)), order, axis=1)
    return ops.swapaxes(tensor, 1, 2)


def logits_product(rows: Tensor, table: Tensor) -> Tensor:
    """`rows @ table.T`, for an embedding table of shape `(vocabulary, width)`."""
    if _BACKEND == "torch":  # torch would run the `einsum` as a slower batched product.
        return ops.matmul(rows, ops.transpose(table))
    if rows.shape[0] is not None and rows.shape[0] <= _MOST_ROWS_OF_A_STEP:
        # XLA would copy the table into another layout in every step, so the rows are transposed
        # instead. Dividing and multiplying by 2 stops XLA from undoing the transpose.
        return ops.transpose(ops.matmul(table, ops.transpose(rows) / 2) * 2)
    return ops.einsum("td,vd->tv", rows, table)


def has_fused_attention(query: Tensor, value: Tensor) -> bool:
    """Whether the backend has an attention kernel for these `(batch, heads, length, dim)`.

    torch always has one, JAX has cuDNN's on a GPU, and TensorFlow has none.
    """
    if query.shape[-1] != value.shape[-1]:
        return False
    if _BACKEND == "jax":
        import jax

        return jax.default_backend() == "gpu" and _suits_cudnn(query, value)
    return _BACKEND == "torch"


def _suits_cudnn(query: Tensor, value: Tensor) -> bool:
    """With other shapes, JAX logs an error and falls back to a slower form than our plain one."""
    lengths, dim = (query.shape[2], value.shape[2]), query.shape[3]
    is_even = all(length % 2 == 0 for length in lengths)
    return query.dtype.itemsize == 2 and is_even and dim % 8 == 0 and dim <= 128


def sharded_like_the_batch(mask: Tensor) -> Tensor:
    """Split a mask over JAX's devices as the batch is. cuDNN's kernel refuses any other layout."""
    distribution = keras.distribution.distribution()
    if distribution is None or _BACKEND != "jax":
        return mask
    return keras.distribution.distribute_tensor(mask, distribution.get_data_layout(mask.shape))


def draw_dropout(rate: float, generator: keras.random.SeedGenerator) -> Callable[..., Tensor]:
    """The dropout of one forward pass, as a function `drop(inputs, chunk=None)`.

    Attention over long rows computes each chunk again in the backward pass, so a second call with
    the same `chunk` number repeats the mask.
    """
    return (_torch_dropout if _BACKEND == "torch" else _hashed_dropout)(rate, generator)


def _hashed_dropout(rate: float, generator: keras.random.SeedGenerator) -> Callable[..., Tensor]:
    """The mask is a hash of the seed and each element's index, which XLA never has to store."""
    seed = ops.cast(generator.next(), "uint32")
    pass_key = _hash(_hash(seed[0]) ^ seed[1])
    # TensorFlow keeps an int32 range on the host, and would copy each mask to the GPU.
    index_type = "int64" if _BACKEND == "tensorflow" else "int32"

    def drop(inputs: Tensor, chunk: Tensor | None = None) -> Tensor:
        key = pass_key if chunk is None else _hash(pass_key ^ _hash(ops.cast(chunk, "uint32")))
        indices = ops.cast(ops.arange(ops.size(inputs), dtype=index_type), "uint32")
        noise = _hash(_hash(indices + key) ^ key)
        is_kept = ops.reshape(noise >= np.uint32(rate * 2**32), ops.shape(inputs))
        return ops.where(is_kept, inputs * (1 / (1 - rate)), ops.zeros_like(inputs))

    return drop


def _hash(bits: Tensor) -> Tensor:
    """MurmurHash3's finaliser: each input bit flips each output bit half of the time."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits = (bits ^ ops.right_shift(bits, shift)) * np.uint32(factor)
    return bits ^ ops.right_shift(bits, 16)


def _torch_dropout(rate: float, generator: keras.random.SeedGenerator) -> Callable[..., Tensor]:
    seeds: list[int] = []

    def drop(inputs: Tensor, chunk: Tensor | None = None) -> Tensor:
        if chunk is None:
            return keras.random.dropout(inputs, rate, seed=generator)
        if not seeds:  # Reading the seed waits for the device, so only chunked attention does it.
            seeds.extend(generator.next().tolist())
        return keras.random.dropout(inputs, rate, seed=hash((*seeds, int(chunk))) % 2**31)

    return drop
