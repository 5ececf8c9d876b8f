"""Small layers through which a published model joins the functional graph of a larger one."""

from typing import Any

import keras
from keras import ops

from keras_transformer.layers.common import Shape, Tensor, serializable


@serializable
class PaddingMask(keras.layers.Layer):
    """Makes a padding mask the implicit Keras mask of a sequence, so that pooling skips padding."""

    def call(self, inputs: list[Tensor]) -> Tensor:
        """Return the first of `[sequence, padding_mask]`."""
        return inputs[0]

    def compute_mask(self, inputs: list[Tensor], previous_mask: Any = None) -> Tensor:
        """The padding mask."""
        return ops.cast(inputs[1], "bool")

    def compute_output_shape(self, input_shape: list[Shape]) -> Shape:
        """The shape of the sequence."""
        return input_shape[0]


@serializable
class FirstToken(keras.layers.Layer):
    """Takes the vector of each row's first token, even if padding comes before it."""

    def call(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        """Map `(batch, length, width)` to `(batch, width)`."""
        if mask is None:
            return inputs[:, 0]
        first = ops.argmax(ops.cast(mask, "int32"), axis=1)
        return ops.take_along_axis(inputs, first[:, None, None], axis=1)[:, 0]

    def compute_mask(self, inputs: Tensor, previous_mask: Any = None) -> None:
        """The output is no sequence, so it has no mask."""

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        """The shape without the length."""
        return input_shape[0], input_shape[2]


@serializable
class WordLogits(keras.layers.Layer):
    """Computes logits with an embedding table that another model may use for its inputs.

    Keras cannot reload a model that calls a layer which also belongs to a nested model. Wrapping
    the shared table in this layer avoids that.
    """

    def __init__(self, table: keras.Layer, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.table, self.supports_masking, self.built = table, True, True

    def call(self, inputs: Tensor) -> Tensor:
        """The logits."""
        return self.table(inputs, reverse=True)

    def compute_output_spec(self, inputs: Tensor) -> keras.KerasTensor:
        """The shape and type of the logits."""
        return self.table.compute_output_spec(inputs, reverse=True)

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments, for saving."""
        return {
            "table": shared_config(self.table),
            "name": self.name,
            "dtype": self.dtype_policy.name,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "WordLogits":
        """A layer from what `get_config` gave."""
        return cls(**config | {"table": keras.saving.deserialize_keras_object(config["table"])})


def word_logits(table: keras.Layer, hidden: Tensor) -> Tensor:
    """The logits of each word of an embedding table, for real or symbolic hidden states."""
    if isinstance(hidden, keras.KerasTensor):
        return WordLogits(table, dtype=table.dtype_policy)(hidden)
    return table(hidden, reverse=True)


def shared_config(layer: keras.Layer) -> dict[str, Any]:
    """The layer's config, marked so that all its copies in a saved model load as one layer."""
    # Keras adds that mark when it serialises a layer for the second time.
    keras.saving.serialize_keras_object(layer)
    return keras.saving.serialize_keras_object(layer)
