"""The position-wise feed-forward network (section 3.3), and its gated form."""

from collections.abc import Callable
from typing import Any

import keras

from keras_transformer.layers.adaptation import Adaptable
from keras_transformer.layers.common import Tensor
from keras_transformer.layers.dropout import Dropout
from keras_transformer.layers.projection import Projection


class FeedForward(Adaptable):
    """activation(x W1 + b1) W2 + b2."""

    def __init__(
        self,
        width: int,
        intermediate_dim: int,
        activation: Callable[[Tensor], Tensor],
        projection_options: dict[str, Any],
        dropout: float,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        self.width, self.intermediate_dim = width, intermediate_dim
        self.activation = activation
        self.projection_options = projection_options
        # Without a rate there is no layer. It would draw a seed, and so change the later layers'
        # seeds, on which a resumed run relies.
        self.dropout = (
            Dropout(dropout, dtype=self.dtype_policy, name="dropout") if dropout else None
        )
        self.build()

    def build(self, input_shape: object = None) -> None:
        """Make the two projections."""
        self.expand = self._projection("expand", self.width, self.intermediate_dim)
        self.narrow = self._projection("narrow", self.intermediate_dim, self.width)

    def _projection(self, name: str, inputs: int, outputs: int) -> Projection:
        return Projection(
            (inputs,), (outputs,), **self.projection_options, **self.part_options(name)
        )

    def call(self, inputs: Tensor) -> Tensor:
        """Transform each position on its own."""
        hidden = self._hidden(inputs)
        return self.narrow(hidden if self.dropout is None else self.dropout(hidden))

    def _hidden(self, inputs: Tensor) -> Tensor:
        return self.activation(self.expand(inputs))

    def parts(self) -> list[keras.Layer]:
        """The projections."""
        return [self.expand, self.narrow]


class GatedFeedForward(FeedForward):
    """(activation(x V + c) * (x W1 + b1)) W2 + b2: SwiGLU and its kin (arXiv 2002.05202)."""

    def build(self, input_shape: object = None) -> None:
        """Make the gate's projection too."""
        self.gate = self._projection("gate", self.width, self.intermediate_dim)
        super().build()

    def _hidden(self, inputs: Tensor) -> Tensor:
        return self.activation(self.gate(inputs)) * self.expand(inputs)

    def parts(self) -> list[keras.Layer]:
        """The projections."""
        return [self.gate, *super().parts()]
