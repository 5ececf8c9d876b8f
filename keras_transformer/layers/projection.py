"""A linear map between widths that may be split into heads."""

import math
import string
from typing import Any

import keras
from keras import ops

from keras_transformer.layers.adaptation import Matrix
from keras_transformer.layers.common import Tensor, fresh_copy, leading_axes


class Projection(Matrix, keras.layers.EinsumDense):
    """Maps `(batch, length, *input_dims)` to `(batch, length, *output_dims)`.

    The weights are those of `EinsumDense`, but are drawn and multiplied as one matrix: the
    initializer sees the true fans, and every backend runs a plain matrix product.
    """

    matrix_name = "kernel"

    def __init__(
        self,
        input_dims: tuple[int, ...],
        output_dims: tuple[int, ...],
        *,
        use_bias: bool,
        kernel_initializer: keras.Initializer,
        bias_initializer: keras.Initializer,
        **kwargs: Any,
    ) -> None:
        fans, draw = (math.prod(input_dims), math.prod(output_dims)), fresh_copy(kernel_initializer)
        inner, outer = "cd"[: len(input_dims)], string.ascii_lowercase[4:][: len(output_dims)]
        super().__init__(
            f"ab{inner},{inner}{outer}->ab{outer}",
            (None, *output_dims),
            bias_axes=outer if use_bias else None,
            kernel_initializer=lambda shape, dtype: ops.reshape(draw(fans, dtype), shape),
            bias_initializer=fresh_copy(bias_initializer) if use_bias else "zeros",
            **kwargs,
        )
        self.supports_masking = True
        self.input_dims, self.output_dims = input_dims, output_dims
        self.fan_in, self.fan_out = fans
        self.build((None, None, *input_dims))

    def call(self, inputs: Tensor) -> Tensor:
        """Multiply by the kernel and add the bias."""
        kernel = ops.reshape(self.kernel, (self.fan_in, self.fan_out))
        outputs = ops.matmul(ops.reshape(inputs, (-1, self.fan_in)), kernel)
        if self.bias is not None:
            outputs = outputs + ops.reshape(self.bias, (self.fan_out,))
        return ops.reshape(outputs, (*leading_axes(inputs), *self.output_dims))

    def _dequantize(self) -> Tensor:
        identity = ops.reshape(ops.eye(self.fan_in), (1, self.fan_in, *self.input_dims))
        rows = ops.cast(self(identity), "float32") - (0 if self.bias is None else self.bias)
        return ops.reshape(rows, (*self.input_dims, *self.output_dims))
