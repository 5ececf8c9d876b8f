"""The position-wise feed-forward network (section 3.3)."""

from collections.abc import Callable
from typing import Any

import keras

from keras_transformer.layers.common import Tensor
from keras_transformer.layers.projection import Projection


class FeedForward(keras.layers.Layer):
    """activation(x W1 + b1) W2 + b2."""

    def __init__(
        self,
        width: int,
        intermediate_dim: int,
        activation: Callable[[Tensor], Tensor],
        initializers: dict[str, keras.Initializer],
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        self.dims = (width, intermediate_dim)
        self.activation = activation
        self.initializers = initializers
        self.build()

    def build(self, input_shape: object = None) -> None:
        """Make the two projections."""
        outer, inner = self.dims
        shared = {"dtype": self.dtype_policy, **self.initializers}
        self.expand = Projection((outer,), (inner,), name="expand", **shared)
        self.narrow = Projection((inner,), (outer,), name="narrow", **shared)

    def call(self, inputs: Tensor) -> Tensor:
        """Transform each position on its own."""
        return self.narrow(self.activation(self.expand(inputs)))
