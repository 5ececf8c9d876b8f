"""What every layer shares."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

import keras
from keras import ops

# A tensor of whichever backend is in use.
Tensor = Any
Shape = tuple[int | None, ...]
# Tensors, nested in any way, that a search hands from step to step.
State = Any
# (tokens, parents, index, state) -> (log_probs, state). `beam_search` describes them.
StepResult = tuple[Tensor, State]
Step = Callable[[Tensor, Tensor, Tensor, State], StepResult]
Initializer = str | keras.Initializer

serializable = keras.saving.register_keras_serializable(package="keras_transformer")
_WIDEST_BEAM = 8
_DRAWS_WEIGHTS = contextvars.ContextVar("draws_weights", default=True)


@contextlib.contextmanager
def skip_initialization() -> Iterator[None]:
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
    if not isinstance(initializer, keras.Initializer):  # A plain function.
        return initializer
    return type(initializer).from_config(initializer.get_config())


def saved_options(owner: object, names: str) -> dict[str, Any]:
    """The named attributes, in the form that `get_config` returns."""
    values = {name: getattr(owner, name) for name in names.split()}
    serialize = keras.saving.serialize_keras_object
    return {n: list(x) if isinstance(x, list) else serialize(x) for n, x in values.items()}


def width_of(shape: Shape, name: str, any_rank: bool = False) -> int:
    """The last axis of `(batch, length, width)`. `name` is the argument's, for the error."""
    if len(shape) < 3 or (len(shape) > 3 and not any_rank) or shape[-1] is None:
        raise ValueError(
            f"`{name}` must have shape (batch, length, width) with a known width, but has "
            f"shape {tuple(shape)}. Embed token ids first, with `PositionalEmbedding`."
        )
    return shape[-1]


def select(values: Tensor, hypotheses: Tensor) -> Tensor:
    """`values[row, hypotheses[row]]` for each row; values are `(batch, hypotheses, ...)`."""
    values, hypotheses = ops.convert_to_tensor(values), ops.convert_to_tensor(hypotheses, "int32")
    if keras.backend.backend() == "tensorflow":  # One node, where `ops.take` makes a dozen.
        import tensorflow as tf

        return tf.gather(values, hypotheses, batch_dims=1)
    return values[ops.arange(len(values), dtype="int32")[:, None], hypotheses]


def take(values: Tensor, indices: Tensor) -> Tensor:
    """`values[indices]`, for indices that are never negative."""
    if keras.backend.backend() == "tensorflow":  # One node, where `ops.take` makes six.
        import tensorflow as tf

        return tf.gather(ops.convert_to_tensor(values), indices)
    return ops.take(values, indices, axis=0)


def top_k(values: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The `k` largest of each row, and their int32 indices."""
    # On torch, `ops.top_k` sorts the whole row.
    best, indices = values.topk(k) if keras.backend.backend() == "torch" else ops.top_k(values, k)
    return best, ops.cast(indices, "int32")


def resize(tensor: Tensor, axis: int, size: Tensor | int) -> Tensor:
    """The tensor with one axis cut off at `size`, or filled up with zeros."""
    kept = tensor[(*[slice(None)] * axis, slice(size))]
    padding = [(0, 0)] * len(tensor.shape)
    padding[axis] = (0, size - ops.shape(kept)[axis])
    return ops.pad(kept, padding, constant_values=ops.zeros((), tensor.dtype))


def is_few(rows: object) -> bool:
    """Of an axis's static size: whether it is like a step's, beside which a weight is huge."""
    return isinstance(rows, int) and rows <= _WIDEST_BEAM


def leading_axes(tensor: Tensor) -> tuple[Tensor | int, Tensor | int]:
    """Batch and length, for a reshape. With a known length, a graph need not ask for the batch."""
    batch, length = tensor.shape[:2]
    return (-1, length) if batch is None and length else ops.shape(tensor)[:2]
