"""Scaled dot-product attention (section 3.2.1): plain, in the backend's kernel, or in chunks.

Queries, keys and values are `(batch, heads, length, dim)`. Keys and values may have fewer heads,
each of which then serves a group of query heads (Ainslie et al. 2023, arXiv 2305.13245).
"""

import functools
from collections.abc import Callable

import keras
from keras import ops

from keras_transformer.layers import chunks, served
from keras_transformer.layers.common import Tensor, is_few
from keras_transformer.layers.masks import Mask

# Finite, so that a fully masked row gives no NaN.
_MASKED_SCORE = -1e30
Product = Callable[..., Tensor]


def plain_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    visible: Tensor | None,
    scale: float,
    bias: Tensor | None = None,
    dropout: Callable[[Tensor], Tensor] | None = None,
    may_be_empty: bool = True,
) -> tuple[Tensor, Tensor]:
    """softmax(QK^T * scale + bias) V, and its weights. The paper's scale is 1 / sqrt(d_k)."""
    multiply, softmax = _kernels(query)
    scores = _scores(query, key, scale, multiply)
    scores = ops.cast(scores, keras.backend.result_type(scores.dtype, "float32"))
    if bias is not None:  # Users mask with minus infinity too.
        scores = scores + ops.maximum(ops.cast(bias, scores.dtype), _MASKED_SCORE)
    if visible is not None:
        scores = ops.where(visible, scores, _MASKED_SCORE)
    # Keras warns about a softmax over one key, though a one-token sentence is no mistake.
    weights = ops.cast(1 + 0 * scores if scores.shape[-1] == 1 else softmax(scores), value.dtype)
    attended = _by_groups(multiply, dropout(weights) if dropout else weights, value)
    if not may_be_empty:
        return attended, weights
    return _zero_fully_masked_rows(attended, visible), _zero_fully_masked_rows(weights, visible)


def fused_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    visible: Tensor | None,
    scale: float,
    causal: bool = False,
    may_be_empty: bool = True,
) -> Tensor:
    """The same result from the backend's own kernel, which never stores the weights."""
    mask = visible
    if visible is not None:
        if may_be_empty:  # cuDNN can give NaN gradients for such a row, so it sees every key.
            mask = ops.logical_or(mask, ops.logical_not(ops.any(mask, axis=-1, keepdims=True)))
        batch, _, queries, _ = ops.shape(query)
        mask = ops.broadcast_to(mask, (batch, visible.shape[1], queries, ops.shape(key)[2]))
        mask = _sharded_like_the_batch(mask)
    inputs = (ops.swapaxes(tensor, 1, 2) for tensor in (query, key, value))
    attended = ops.dot_product_attention(*inputs, mask=mask, scale=scale, is_causal=causal)
    return _zero_fully_masked_rows(ops.swapaxes(attended, 1, 2), visible if may_be_empty else None)


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Mask,
    scale: float,
    dropout: Callable[..., Tensor] | None = None,
    need_scores: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """`plain_attention` in the cheapest way. `dropout` is what `Dropout.draw` returns."""
    biases = {n: x for n in ("bias", "relative_bias") if (x := getattr(mask, n)) is not None}
    is_fused = not (dropout or need_scores or biases) and _has_fused_kernel(query, value)
    if is_fused and mask.is_at_most_causal():
        return fused_attention(query, key, value, None, scale, mask.causal), None
    length = ops.shape(query)[2]
    mask = mask.with_positions(length, ops.shape(key)[2])

    def attend(inputs: list[Tensor], mask: Mask, dropout: Callable[..., Tensor] | None) -> Tensor:
        query, key, value = inputs
        given = query, key, value, mask.visible(), scale
        if is_fused:
            return fused_attention(*given, may_be_empty=mask.may_be_empty), None
        return plain_attention(*given, mask.total_bias(), dropout, mask.may_be_empty)

    def attend_chunk(
        indices: Tensor, query: Tensor, key: Tensor, value: Tensor, *more: Tensor
    ) -> Tensor:
        own_mask = mask._replace(**dict(zip(biases, more, strict=True))).of_queries(indices)
        own_dropout = dropout and functools.partial(dropout, chunk=indices[0])
        return attend([ops.take(query, indices, axis=2), key, value], own_mask, own_dropout)[0]

    if need_scores or not all(chunks.may_be_long(each.shape[2]) for each in (query, key)):
        return attend([query, key, value], mask, dropout)
    return chunks.map_queries(attend_chunk, length, [query, key, value, *biases.values()]), None


def _has_fused_kernel(query: Tensor, value: Tensor) -> bool:
    """torch has one everywhere, JAX has cuDNN's for half precision, TensorFlow has none."""
    if query.shape[-1] != value.shape[-1]:
        return False
    if keras.backend.backend() == "jax":
        import jax

        return jax.default_backend() == "gpu" and _suits_cudnn(query, value)
    return keras.backend.backend() == "torch"


def _suits_cudnn(query: Tensor, value: Tensor) -> bool:
    """With other shapes, JAX logs an error and falls back to a slower form than our plain one."""
    lengths, dim = (query.shape[2], value.shape[2]), query.shape[3]
    is_even = all(length % 2 == 0 for length in lengths)
    return query.dtype.itemsize == 2 and is_even and dim % 8 == 0 and dim <= 128


def _sharded_like_the_batch(mask: Tensor) -> Tensor:
    """cuDNN's kernel in JAX refuses a mask that is laid out otherwise, as a broadcast one is."""
    distribution = keras.distribution.distribution()
    if distribution is None or keras.backend.backend() != "jax":
        return mask
    return keras.distribution.distribute_tensor(mask, distribution.get_data_layout(mask.shape))


def _kernels(query: Tensor) -> tuple[Product, Callable[[Tensor], Tensor]]:
    """The product of two batches of matrices, and the softmax."""
    if served.runs_op_by_op() and query.shape[1] * query.shape[3] <= served.WIDEST_SMALL_MODEL:
        return served.small_product, served.small_softmax
    return _product, ops.softmax


def _product(left: Tensor, right: Tensor, transposes: bool = False) -> Tensor:
    return ops.einsum("bhqd,bhkd->bhqk" if transposes else "bhqk,bhkd->bhqd", left, right)


def _scores(query: Tensor, key: Tensor, scale: float, multiply: Product) -> Tensor:
    """QK^T * scale."""
    batch, heads, queries, _ = query.shape
    is_compiled = isinstance(batch, int) or served.is_for_xla()
    if is_compiled and is_few(queries) and heads == key.shape[1] and query.dtype == "float32":
        # XLA transposes the right operand, which had better not be a whole cache. Scaling
        # in between keeps it from turning the product back.
        return ops.swapaxes(ops.matmul(key, ops.swapaxes(query, 2, 3)) * scale, 2, 3)
    # Scaling before the product keeps float16 from overflowing.
    return _by_groups(functools.partial(multiply, transposes=True), query * scale, key)


def _by_groups(multiply: Product, by_query: Tensor, by_key: Tensor) -> Tensor:
    """A group's query heads are stacked as rows, so that no key or value is copied."""
    groups = by_key.shape[1]
    if by_query.shape[1] == groups:
        return multiply(by_query, by_key)
    batch, heads, queries, columns = ops.shape(by_query)
    stacked = ops.reshape(by_query, (batch, groups, heads // groups * queries, columns))
    product = multiply(stacked, by_key)
    return ops.reshape(product, (batch, heads, queries, ops.shape(product)[-1]))


def _zero_fully_masked_rows(values: Tensor, visible: Tensor | None) -> Tensor:
    """A query that may see no key gets zeros, not the mean of the padding."""
    if visible is None:
        return values
    # Selected, since a NaN times zero stays a NaN.
    return ops.where(ops.any(visible, axis=-1, keepdims=True), values, ops.zeros((), values.dtype))
