"""Sinusoidal position encodings in NumPy, for the layers and for the exports' tables."""

from typing import NamedTuple

import numpy as np


class Waves(NamedTuple):
    """Each column's frequency, whether it is a sine or a cosine, and the first position."""

    frequencies: np.ndarray
    is_sine: np.ndarray
    first_position: int


def waves(width: int, fairseq: bool = False) -> Waves:
    """The paper has sin(pos / 10000^(2i / width)) in column 2i, and the cosine in 2i + 1.

    fairseq puts all sines first, ends at a frequency of exactly 1 / 10000, and counts from 2.
    """
    columns, half = np.arange(width), max(1, width // 2)
    if not fairseq:
        return Waves(10_000.0 ** (-(columns - columns % 2) / width), columns % 2 == 0, 0)
    is_spare = columns >= 2 * half  # The last column of an odd width is sin(0).
    frequencies = 10_000.0 ** (-(columns % half) / max(1, half - 1)) * ~is_spare
    return Waves(frequencies, (columns < half) | is_spare, 2)


def sinusoid_table(length: int, width: int, fairseq: bool = False) -> np.ndarray:
    """`(length, width)`: the encoding of each position."""
    frequencies, is_sine, first = waves(width, fairseq)
    angles = np.outer(first + np.arange(length), frequencies)
    return np.where(is_sine, np.sin(angles), np.cos(angles)).astype("float32")
