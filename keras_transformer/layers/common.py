"""What every layer shares."""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any

import keras

# A tensor of whichever backend is in use.
Tensor = Any
Shape = tuple[int | None, ...]

serializable = keras.saving.register_keras_serializable(package="keras_transformer")


_DRAWS_WEIGHTS = contextvars.ContextVar("draws_weights", default=True)


@contextlib.contextmanager
def weights_to_be_loaded() -> Iterator[None]:
    """Start weights at zero: random ones take seconds that a loaded model has no use for."""
    before = _DRAWS_WEIGHTS.set(False)
    try:
        yield
    finally:
        _DRAWS_WEIGHTS.reset(before)


def fresh_copy(initializer: keras.Initializer) -> keras.Initializer:
    """An unseeded Keras initializer repeats its numbers, so each weight needs its own."""
    if not _DRAWS_WEIGHTS.get():
        return keras.initializers.Zeros()
    return type(initializer).from_config(initializer.get_config())


def width_of(shape: Shape, name: str) -> int:
    if len(shape) != 3 or shape[-1] is None:
        raise ValueError(
            f"`{name}` must have shape (batch, length, width) with a known width, but has "
            f"shape {tuple(shape)}. Embed token ids first, with `PositionalEmbedding`."
        )
    return shape[-1]
