"""Bringing prompts of different lengths into one padded tensor."""

from typing import Any

import numpy as np
from keras import ops

from keras_transformer.core.errors import InputError
from keras_transformer.generation.compiled import bucket, is_traced
from keras_transformer.generation.search import NO_TOKEN
from keras_transformer.layers.common import Tensor
from keras_transformer.layers.kernels import select

HIGHEST_ID = 2**31 - 1  # The search holds ids as int32.


def padded_ids(
    rows: Any, padding_mask: Tensor | None = None, name: str = "prompts", padding_id: int | None = 0
) -> Tensor:
    """`(batch, length)` ids with `NO_TOKEN` at the padding. Errors refer to `rows` as `name`.

    Every id in a list is a token. In an array or a tensor, a run of `padding_id` at the end of a
    row is padding, unless there is a `padding_mask`. The result is an array, unless `rows` is
    symbolic.
    """
    padding = NO_TOKEN if padding_id is None else padding_id
    if is_traced(rows) or is_traced(padding_mask):
        ids = ops.cast(rows, "int32")
        if padding_mask is None:
            columns = ops.arange(ops.shape(ids)[1], dtype="int32")
            last = ops.max(ops.where(ops.equal(ids, padding), 0, columns), axis=1, keepdims=True)
            padding_mask = columns <= last
        return ops.where(padding_mask, ids, NO_TOKEN)

    is_padded = hasattr(rows, "shape")
    arrays = [
        ops.convert_to_numpy(row) for row in (ops.convert_to_numpy(rows) if is_padded else rows)
    ]
    for number, row in enumerate(arrays):
        if row.ndim != 1 or (row.size and (row.dtype.kind not in "iu" or row.min() < 0)):
            raise InputError(
                f"{name} must be lists of token ids, such as [[2, 17], [2]], but {name}[{number}] "
                f"is {np.array2string(row, threshold=6)}."
            )
        if row.max(initial=0) > HIGHEST_ID:
            raise InputError(
                f"{name}[{number}] holds {row.max()}, which is too large for a token id. "
                "Use the ids of the model's own vocabulary."
            )
    if padding_mask is not None:
        masks = ops.convert_to_numpy(padding_mask).astype(bool)
        if list(map(len, masks)) != list(map(len, arrays)):
            raise InputError(f"padding_mask must have the shape of {name}, but has {masks.shape}.")
        arrays = [row[mask] for row, mask in zip(arrays, masks, strict=True)]
    elif is_padded:
        arrays = [row[: np.flatnonzero(row != padding).max(initial=0) + 1] for row in arrays]
    ids = np.full((len(arrays), bucket(max(map(len, arrays), default=0))), NO_TOKEN, "int32")
    for row, array in zip(ids, arrays, strict=True):
        row[: len(array)] = array
    return ids


def padding_first(ids: Tensor) -> Tensor:
    """Move each row's `NO_TOKEN`s to its start, and keep the order of its tokens."""
    length = ops.shape(ids)[1]
    ranks = ops.arange(length, dtype="int32") + length * ops.cast(ids > NO_TOKEN, "int32")
    return select(ids, ops.argsort(ranks, axis=1))
