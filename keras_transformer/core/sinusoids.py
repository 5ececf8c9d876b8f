"""The paper's position encodings in NumPy, for the exports that store them as a table."""

import numpy as np


def sinusoid_table(length: int, width: int) -> np.ndarray:
    """`(length, width)`: sin(pos / 10000^(2i / width)) in column 2i, the cosine in 2i + 1."""
    columns = np.arange(width)
    angles = np.outer(np.arange(length), 10_000.0 ** (-(columns - columns % 2) / width))
    return np.where(columns % 2, np.cos(angles), np.sin(angles)).astype("float32")
