"""What every layer shares."""

from typing import Any

import keras

# A tensor of whichever backend is in use.
Tensor = Any
Shape = tuple[int | None, ...]

serializable = keras.saving.register_keras_serializable(package="keras_transformer")


def fresh_copy(initializer: keras.Initializer) -> keras.Initializer:
    """An unseeded Keras initializer repeats its numbers, so each weight needs its own."""
    return type(initializer).from_config(initializer.get_config())


def width_of(shape: Shape, name: str) -> int:
    if len(shape) != 3 or shape[-1] is None:
        raise ValueError(
            f"`{name}` must have shape (batch, length, width) with a known width, but has "
            f"shape {tuple(shape)}. Embed token ids first, with `PositionalEmbedding`."
        )
    return shape[-1]
