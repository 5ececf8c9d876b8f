"""Scaled dot-product attention (section 3.2.1): plain, in the backend's kernel, or in chunks.

Queries, keys and values are `(batch, heads, length, dim)`. Keys and values may have fewer heads,
each of which then serves a group of query heads (Ainslie et al. 2023, arXiv 2305.13245).
"""

import functools
from collections.abc import Callable

import keras
from keras import ops

from keras_transformer.layers import chunks, kernels
from keras_transformer.layers.common import Tensor
from keras_transformer.layers.masks import Mask

# The score is finite, so that a fully masked row gives no NaN.
_MASKED_SCORE = -1e30


def plain_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    visible: Tensor | None,
    scale: float,
    bias: Tensor | None = None,
    dropout: Callable[[Tensor], Tensor] | None = None,
) -> tuple[Tensor, Tensor]:
    """softmax(QK^T * scale + bias) V, and its weights. The paper's scale is 1 / sqrt(d_k)."""
    return _attend_by_scores(scaled_scores(query, key, scale), value, visible, bias, dropout)


def scaled_scores(query: Tensor, key: Tensor, scale: float) -> Tensor:
    """QK^T * scale. Scaling before the product keeps float16 from overflowing."""
    return _by_groups("bhqd,bhkd->bhqk", query * scale, key)


def _attend_by_scores(
    scores: Tensor,
    value: Tensor,
    visible: Tensor | None,
    bias: Tensor | None,
    dropout: Callable[[Tensor], Tensor] | None,
) -> tuple[Tensor, Tensor]:
    scores = ops.cast(scores, keras.backend.result_type(scores.dtype, "float32"))
    if bias is not None:  # A bias may hold minus infinity, and clamping that avoids NaN.
        scores = scores + ops.maximum(ops.cast(bias, scores.dtype), _MASKED_SCORE)
    if visible is not None:
        scores = ops.where(visible, scores, _MASKED_SCORE)
    # Keras warns about a softmax over one key, though a one-token sentence is no mistake.
    weights = 1 + 0 * scores if scores.shape[-1] == 1 else ops.softmax(scores)
    weights = ops.cast(weights, value.dtype)
    attended = _by_groups("bhqk,bhkd->bhqd", dropout(weights) if dropout else weights, value)
    return _zero_fully_masked_rows(attended, visible), _zero_fully_masked_rows(weights, visible)


def fused_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    visible: Tensor | None,
    scale: float,
    causal: bool = False,
) -> Tensor:
    """The same result from the backend's own kernel, which never stores the weights."""
    mask = visible
    if visible is not None:
        # cuDNN can give NaN gradients for a fully masked row, so such a row sees every key.
        mask = ops.logical_or(mask, ops.logical_not(ops.any(mask, axis=-1, keepdims=True)))
        batch, _, queries, _ = ops.shape(query)
        mask = ops.broadcast_to(mask, (batch, visible.shape[1], queries, ops.shape(key)[2]))
        mask = kernels.sharded_like_the_batch(mask)
    inputs = (ops.swapaxes(tensor, 1, 2) for tensor in (query, key, value))
    attended = ops.dot_product_attention(*inputs, mask=mask, scale=scale, is_causal=causal)
    return _zero_fully_masked_rows(ops.swapaxes(attended, 1, 2), visible)


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Mask,
    scale: float,
    dropout: Callable[..., Tensor] | None = None,
    need_scores: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """The result of `plain_attention`, fused or in chunks where possible.

    `dropout` is what `Dropout.draw` returns.
    """
    biases = {n: x for n in ("bias", "relative_bias") if (x := getattr(mask, n)) is not None}
    is_fused = not (dropout or need_scores or biases) and kernels.has_fused_attention(query, value)
    if is_fused and mask.is_at_most_causal():
        return fused_attention(query, key, value, None, scale, mask.causal), None
    length = ops.shape(query)[2]
    mask = mask.with_positions(length, ops.shape(key)[2])

    def attend(inputs: list[Tensor], mask: Mask, dropout: Callable[..., Tensor] | None) -> Tensor:
        query, key, value = inputs
        given = query, key, value, mask.visible(), scale
        if is_fused:
            return fused_attention(*given), None
        return plain_attention(*given, mask.total_bias(), dropout)

    def attend_chunk(
        indices: Tensor, query: Tensor, key: Tensor, value: Tensor, *more: Tensor
    ) -> Tensor:
        chunk_mask = mask._replace(**dict(zip(biases, more, strict=True))).of_queries(indices)
        drop = dropout and functools.partial(dropout, chunk=indices[0])
        return attend([ops.take(query, indices, axis=2), key, value], chunk_mask, drop)[0]

    if need_scores or not all(chunks.may_be_long(each.shape[2]) for each in (query, key)):
        return attend([query, key, value], mask, dropout)
    return chunks.map_queries(attend_chunk, length, [query, key, value, *biases.values()]), None


def attention_by(
    score: Callable[[Tensor, Tensor], Tensor],
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Mask,
    dropout: Callable[..., Tensor] | None,
) -> tuple[Tensor, Tensor]:
    """Attention with a user's scores. `score` gets all queries at once, and keys for every head."""
    mask = mask.with_positions(ops.shape(query)[2], ops.shape(key)[2])
    if (group := query.shape[1] // key.shape[1]) > 1:
        key = ops.repeat(key, group, axis=1)
    return _attend_by_scores(score(query, key), value, mask.visible(), mask.total_bias(), dropout)


def _by_groups(equation: str, by_query: Tensor, by_key: Tensor) -> Tensor:
    """An einsum that stacks the query heads of a group as rows, so that no key is copied."""
    groups = by_key.shape[1]
    if by_query.shape[1] == groups:
        return ops.einsum(equation, by_query, by_key)
    batch, heads, queries, columns = ops.shape(by_query)
    stacked = ops.reshape(by_query, (batch, groups, heads // groups * queries, columns))
    product = ops.einsum(equation, stacked, by_key)
    return ops.reshape(product, (batch, heads, queries, ops.shape(product)[-1]))


def _zero_fully_masked_rows(values: Tensor, visible: Tensor | None) -> Tensor:
    """A query that may see no key gets zeros, not the mean of the padding."""
    if visible is None:
        return values
    # Multiplying by the mask would not do, because NaN times zero is still NaN.
    return ops.where(ops.any(visible, axis=-1, keepdims=True), values, ops.zeros((), values.dtype))
