"""Scaled dot-product attention (section 3.2.1), in a plain and a fused form."""

from collections.abc import Callable

import keras
from keras import ops

from keras_transformer.layers.common import Tensor

# Finite, so that a fully masked row gives no NaN.
_MASKED_SCORE = -1e30


def plain_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout: Callable[[Tensor], Tensor] | None = None,
) -> tuple[Tensor, Tensor]:
    """softmax(QK^T / sqrt(d_k)) V and its weights, for `(batch, heads, length, dim)` inputs."""
    # Scaling before the product keeps float16 from overflowing.
    scores = ops.einsum("bhqd,bhkd->bhqk", query * query.shape[-1] ** -0.5, key)
    scores = ops.cast(scores, keras.backend.result_type(scores.dtype, "float32"))
    if mask is not None:
        scores = ops.where(mask, scores, _MASKED_SCORE)
    # Keras warns about a softmax over one key, though a one-token sentence is no mistake.
    weights = 1 + 0 * scores if scores.shape[-1] == 1 else ops.softmax(scores, axis=-1)
    weights = ops.cast(weights, value.dtype)
    attended = ops.einsum("bhqk,bhkd->bhqd", dropout(weights) if dropout else weights, value)
    return _zero_fully_masked_rows(attended, mask), _zero_fully_masked_rows(weights, mask)


def fused_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
    """The same result from the backend's own kernel, which never stores the weights."""
    full_mask = None
    if mask is not None:
        batch, _, queries, _ = ops.shape(query)
        full_mask = ops.broadcast_to(mask, (batch, mask.shape[1], queries, ops.shape(key)[2]))
    query, key, value = (ops.swapaxes(tensor, 1, 2) for tensor in (query, key, value))
    attended = ops.dot_product_attention(query, key, value, mask=full_mask)
    return _zero_fully_masked_rows(ops.swapaxes(attended, 1, 2), mask)


def has_fused_kernel(query: Tensor, value: Tensor) -> bool:
    """torch has one everywhere, JAX has cuDNN's for half precision, TensorFlow has none."""
    if query.shape[-1] != value.shape[-1]:
        return False
    if keras.backend.backend() == "jax":
        import jax

        return jax.default_backend() == "gpu" and query.dtype.itemsize == 2
    return keras.backend.backend() == "torch"


def _zero_fully_masked_rows(values: Tensor, mask: Tensor | None) -> Tensor:
    """A query that may see no key gets zeros, not the mean of the padding."""
    if mask is None:
        return values
    return values * ops.cast(ops.any(mask, axis=-1, keepdims=True), values.dtype)
