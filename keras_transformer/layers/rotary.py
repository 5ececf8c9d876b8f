"""Rotary positions (Su et al. 2021, arXiv 2104.09864): scores that depend on distance alone."""

from collections.abc import Sequence

import keras
import numpy as np
from keras import ops

from keras_transformer.core.errors import InputError
from keras_transformer.layers.common import Tensor

# The base of the wavelengths, such as 10,000; or each pair of columns' radians per position.
Rotary = float | Sequence[float]


def as_option(rotary: Rotary | None) -> Rotary | None:
    """Check `rotary`, and convert it to plain numbers that a config can hold."""
    if rotary is None:
        return None
    if np.ndim(rotary) == 0 and not np.asarray(rotary) > 1:
        raise InputError(f"rotary is {rotary!r}. Pass a base such as 10000, or the frequencies.")
    return np.asarray(rotary, "float64").tolist()


def frequencies_of(rotary: Rotary, key_dim: int) -> np.ndarray:
    """The radians by which each pair of columns turns from one position to the next."""
    values = np.asarray(rotary, "float64")
    if not values.ndim:
        values = values ** -(np.arange(0, key_dim, 2) / key_dim)
    if 2 * len(values) > key_dim:
        raise InputError(
            f"rotary turns {len(values)} pairs of columns, but key_dim is {key_dim}. "
            "Use an even key_dim, or fewer frequencies."
        )
    return values.astype("float32")


def rotate(heads: Tensor, positions: Tensor, frequencies: np.ndarray) -> Tensor:
    """Turn `(batch, heads, length, dim)`. With n frequencies, column i pairs with column n + i."""
    count, dtype = len(frequencies), keras.backend.result_type(heads.dtype, "float32")
    # The angles are at least float32, because in half precision they are off by whole radians.
    angles = ops.multiply(ops.cast(positions, dtype)[:, None, :, None], frequencies)
    cos, sin, wide = ops.cos(angles), ops.sin(angles), ops.cast(heads, dtype)
    first, second, rest = wide[..., :count], wide[..., count : 2 * count], wide[..., 2 * count :]
    turned = [first * cos - second * sin, second * cos + first * sin, rest]
    return ops.cast(ops.concatenate(turned, axis=-1), heads.dtype)
