"""The connection around each sublayer (sections 3.1 and 5.4)."""

from typing import Any

import keras

from keras_transformer.layers.adaptation import Adaptable
from keras_transformer.layers.common import Tensor
from keras_transformer.layers.dropout import Dropout

NORMS = {"layer": keras.layers.LayerNormalization, "rms": keras.layers.RMSNormalization}


class Residual(Adaptable):
    """Dropout, the sum and the norm around a sublayer.

    It is used as `residual(x, sublayer(residual.branch(x)))`. That is the paper's
    LayerNorm(x + Dropout(Sublayer(x))) or, with `normalize_first`,
    x + Dropout(Sublayer(LayerNorm(x))).
    """

    def __init__(
        self,
        width: int,
        *,
        dropout: float,
        normalization: str,
        epsilon: float,
        normalize_first: bool,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        self.normalize_first = normalize_first
        self.width = width
        self.norm = NORMS[normalization](epsilon=epsilon, **self.part_options("norm"))
        self.norm.supports_masking = True
        self.update_dropout = Dropout(dropout, dtype=self.dtype_policy, name="dropout")
        self.build()

    def build(self, inputs_shape: object = None) -> None:
        """Make the norm's weights."""
        self.norm.build((None, None, self.width))

    def parts(self) -> list[keras.Layer]:
        """The norm."""
        return [self.norm]

    def branch(self, inputs: Tensor) -> Tensor:
        """The sublayer's input."""
        return self.norm(inputs) if self.normalize_first else inputs

    def call(self, inputs: Tensor, update: Tensor, training: bool | None = None) -> Tensor:
        """Add the sublayer's output, `update`, to `inputs`."""
        total = inputs + self.update_dropout(update, training=training)
        return total if self.normalize_first else self.norm(total)
