"""From a `StoredModel` to a Keras model and back, whether the class is ours or the user's."""

import contextlib
import dataclasses
import inspect
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import keras
import numpy as np

from keras_transformer.core.errors import InputError
from keras_transformer.layers.common import skip_initialization
from keras_transformer.model.transformer import Transformer
from keras_transformer.model.weights import assign_values, float_weights, named_weights
from keras_transformer.storage.model_folder import StoredModel, UserClass

# A subclass that overrides none of these methods computes what `Transformer` computes.
_COMPUTATION = ("make_block", "encode", "decode", "call")
_REMEDY = (
    "Make the change in a subclass of kt.Transformer, and let its get_config return every argument "
    "of its constructor."
)


@contextlib.contextmanager
def dtype_policy(precision: str) -> Iterator[None]:
    """Set Keras's global dtype policy for a while, so that a user's layers get this precision."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(precision)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)


def registered_class(user_class: UserClass, place: object = "this model") -> type[Transformer]:
    """The class that a folder names. It must be registered already, as nothing is imported."""
    found = keras.saving.get_registered_object(user_class.name)
    if not isinstance(found, type) or not issubclass(found, Transformer):
        raise InputError(
            f"The class {user_class.name} of {place} is not registered with Keras. If "
            f"you trust its code, import the module that defines it. The model was saved from "
            f"{user_class.module}. In a command, pass --import MODULE_OR_FILE."
        )
    return found


def build(
    stored: StoredModel, precision: str = "float32", place: object = "this model"
) -> Transformer:
    """Build the Keras model and load its weights. `place` is the model's name in errors."""
    kind, arguments = Transformer, {}
    if stored.user_class:
        kind, arguments = registered_class(stored.user_class, place), stored.user_class.arguments
    try:
        with dtype_policy(precision), skip_initialization():
            model = kind.from_config(dataclasses.asdict(stored.config) | arguments)
        assign_values(named_weights(model), stored.weights)
    except (TypeError, ValueError) as error:
        if not stored.user_class:
            raise StoredModel.mismatch_error(place, error) from error
        raise InputError(
            f"The class {stored.user_class.name} does not fit the weights of {place} ({error}). "
            "Use the version of the class that the model was saved with."
        ) from error
    return model


def user_class_of(model: Transformer) -> UserClass | None:
    """How a folder names the model's class, or None if `Transformer` can stand in for it."""
    kind = type(model)
    name = keras.saving.get_registered_name(kind)
    if kind is Transformer or ">" not in name:  # Only a registered name has the form package>name.
        if any(getattr(kind, x) is not getattr(Transformer, x) for x in _COMPUTATION):
            raise InputError(
                f"{name} cannot be stored, because Keras does not know that class. Put "
                "@keras.saving.register_keras_serializable() above its definition."
            )
        return None
    inherited = Transformer.get_config(model)
    arguments = {key: value for key, value in model.get_config().items() if key not in inherited}
    try:
        arguments = json.loads(json.dumps(arguments))
    except TypeError as error:
        raise InputError(
            f"The get_config of {name} holds a value that JSON cannot store ({error}). "
            "Use numbers, strings, lists and dictionaries."
        ) from error
    script = getattr(sys.modules["__main__"], "__file__", "a notebook")
    module = Path(script).name if kind.__module__ == "__main__" else kind.__module__
    return UserClass(name, module, arguments)


def check_rebuilds(model: Transformer, stored: StoredModel) -> None:
    """Raise an error unless a model that is built from `stored` computes what `model` does."""
    stored = dataclasses.replace(stored, weights=float_weights(model))
    problem = f"A stored copy of this {type(model).__name__} would not be the same model"
    try:
        copy = build(stored, model.dtype_policy.name, "the model")
    except InputError as error:
        raise InputError(f"{problem} ({error.__cause__}). {_REMEDY}") from error
    for name in inspect.signature(type(model).__init__).parameters.keys() - {"name", "trainable"}:
        value = getattr(model, name, None)
        if isinstance(value, int | float | str) and value != getattr(copy, name, None):
            raise InputError(f"{problem}: it would lose {name}={value!r}. {_REMEDY}")
    shape = 1, min(model.config.max_length, 128)
    ids = np.random.default_rng(0).integers(1, model.config.vocabulary_size, shape, "int32")
    ours, theirs = (
        keras.ops.convert_to_numpy(each({"source_ids": ids, "target_ids": ids}))
        for each in (model, copy)
    )
    # Quantised and half-precision layers round differently from their stored float32 weights.
    is_exact = all(x.dtype == "float32" for x in model.weights) and model.compute_dtype == "float32"
    if not np.linalg.norm(ours - theirs) <= (3e-3 if is_exact else 0.1) * np.linalg.norm(ours):
        raise InputError(f"{problem}: its logits differ. {_REMEDY}")
