"""What every layer shares."""

import contextlib
import contextvars
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import keras
from keras import ops

# A tensor of whichever backend is in use.
Tensor = Any
Shape = tuple[int | None, ...]
# Tensors, nested in any way, that a search hands from step to step.
State = Any
Initializer = str | keras.Initializer

serializable = keras.saving.register_keras_serializable(package="keras_transformer")
_DRAWS_WEIGHTS = contextvars.ContextVar("draws_weights", default=True)


@contextlib.contextmanager
def skip_initialization() -> Iterator[None]:
    """Start new weights at zero, because drawing them takes seconds that loading would waste."""
    before = _DRAWS_WEIGHTS.set(False)
    try:
        yield
    finally:
        _DRAWS_WEIGHTS.reset(before)


def fresh_copy(initializer: keras.Initializer) -> keras.Initializer:
    """A new copy of an initializer, as one without a seed gives every weight the same numbers."""
    if not _DRAWS_WEIGHTS.get():
        return keras.initializers.Zeros()
    if not isinstance(initializer, keras.Initializer):  # A plain function.
        return initializer
    return type(initializer).from_config(initializer.get_config())


def saved_options(owner: object, constructor: Callable[..., None], **others: Any) -> dict[str, Any]:
    """The constructor's arguments, for `get_config`: attributes of `owner`, or else `others`."""
    _, *names = (name for name in inspect.signature(constructor).parameters if name != "kwargs")
    values = {name: getattr(owner, name) for name in names if name not in others} | others
    serialize = keras.saving.serialize_keras_object
    return {n: list(x) if isinstance(x, list) else serialize(x) for n, x in values.items()}


def width_of(shape: Shape, name: str, any_rank: bool = False) -> int:
    """The width of `(batch, length, width)`. The error message names the argument `name`."""
    if len(shape) < 3 or (len(shape) > 3 and not any_rank) or shape[-1] is None:
        raise ValueError(
            f"`{name}` must have shape (batch, length, width) with a known width, but has "
            f"shape {tuple(shape)}. Embed token ids first, with `PositionalEmbedding`."
        )
    return shape[-1]


def resize(tensor: Tensor, axis: int, size: Tensor | int) -> Tensor:
    """The tensor with one axis cut off at `size`, or filled up with zeros."""
    kept = tensor[(*[slice(None)] * axis, slice(size))]
    padding = [(0, 0)] * len(tensor.shape)
    padding[axis] = (0, size - ops.shape(kept)[axis])
    return ops.pad(kept, padding, constant_values=ops.zeros((), tensor.dtype))


def leading_axes(tensor: Tensor) -> tuple[Tensor | int, Tensor | int]:
    """Batch and length, for a reshape. If the length is known, a graph needs no op for either."""
    batch, length = tensor.shape[:2]
    return (-1, length) if batch is None and length else ops.shape(tensor)[:2]
