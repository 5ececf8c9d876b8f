"""Dropout (section 5.4)."""

from collections.abc import Callable

import keras

from keras_transformer.layers import kernels
from keras_transformer.layers.common import Tensor


class Dropout(keras.layers.Dropout):
    """Keras's dropout layer, with the mask that is cheapest to make on each backend."""

    def call(self, inputs: Tensor, training: bool | None = False) -> Tensor:
        """In training, zero a share of the inputs and scale up the rest."""
        return self.draw()(inputs) if training and self.rate else inputs

    def draw(self) -> Callable[..., Tensor]:
        """The dropout of one forward pass, as a function that can repeat its masks."""
        return kernels.draw_dropout(self.rate, self.seed_generator)
