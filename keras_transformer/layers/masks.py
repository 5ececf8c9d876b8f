"""Attention masks. True means attend; all broadcast to `(batch, heads, queries, keys)`."""

import functools

from keras import ops

from keras_transformer.layers.common import Tensor


def combine(
    *,
    attention: Tensor | None = None,
    queries: Tensor | None = None,
    keys: Tensor | None = None,
    causal: Tensor | None = None,
) -> Tensor | None:
    """Join a custom mask, `(batch, length)` padding masks and a causal mask into one."""
    masks = []
    if attention is not None:
        attention = ops.cast(attention, "bool")
        if not 2 <= ops.ndim(attention) <= 4:
            raise ValueError(
                "An attention mask must have shape (queries, keys), (batch, queries, keys) or "
                f"(batch, heads, queries, keys), but has shape {tuple(attention.shape)}."
            )
        masks.append(attention[None] if ops.ndim(attention) == 2 else attention)
    if queries is not None:
        masks.append(ops.cast(queries, "bool")[:, :, None])
    if keys is not None:
        masks.append(ops.cast(keys, "bool")[:, None, :])
    if causal is not None:
        masks.append(causal[None])
    masks = [mask[:, None] if ops.ndim(mask) == 3 else mask for mask in masks]
    return functools.reduce(ops.logical_and, masks) if masks else None


def causal_mask(query: Tensor, key: Tensor) -> Tensor:
    """Query i sees keys 0 to i. Both are `(batch, length, ...)`."""
    query_positions = ops.arange(ops.shape(query)[1], dtype="int32")
    key_positions = ops.arange(ops.shape(key)[1], dtype="int32")
    return query_positions[:, None] >= key_positions[None, :]


def same_segment(query_segments: Tensor, key_segments: Tensor) -> Tensor:
    """`(batch, queries, keys)`: true within a sentence of a packed row."""
    return ops.equal(query_segments[:, :, None], key_segments[:, None, :])


def first_given(*masks: Tensor | None) -> Tensor | None:
    """The first mask that is not None."""
    return next((mask for mask in masks if mask is not None), None)
