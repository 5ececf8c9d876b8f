"""A linear map between widths that may be split into heads."""

import math
from typing import Any

import keras
from keras import ops

from keras_transformer.layers.common import Tensor, fresh_copy


class Projection(keras.layers.Layer):
    """Maps `(batch, length, *input_dims)` to `(batch, length, *output_dims)`.

    The weights have the shapes of Keras's `EinsumDense`, but are drawn and multiplied as one
    matrix: the initializer sees the true fans, and every backend runs a plain matrix product.
    """

    def __init__(
        self,
        input_dims: tuple[int, ...],
        output_dims: tuple[int, ...],
        *,
        kernel_initializer: keras.Initializer,
        bias_initializer: keras.Initializer | None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        self.output_dims = output_dims
        self.fan_in, self.fan_out = math.prod(input_dims), math.prod(output_dims)
        self.kernel_shape = (*input_dims, *output_dims)
        self.kernel_initializer = fresh_copy(kernel_initializer)
        self.bias_initializer = bias_initializer and fresh_copy(bias_initializer)
        self.build()

    def build(self, input_shape: object = None) -> None:
        """Make the kernel, and the bias if there is one."""

        def draw_as_matrix(shape: tuple[int, ...], dtype: str) -> Tensor:
            return ops.reshape(self.kernel_initializer((self.fan_in, self.fan_out), dtype), shape)

        self.kernel = self.add_weight(self.kernel_shape, draw_as_matrix, name="kernel")
        if self.bias_initializer:
            self.bias = self.add_weight(self.output_dims, self.bias_initializer, name="bias")

    def call(self, inputs: Tensor) -> Tensor:
        """Multiply by the kernel and add the bias."""
        batch, length = ops.shape(inputs)[:2]
        kernel = ops.reshape(self.kernel, (self.fan_in, self.fan_out))
        outputs = ops.matmul(ops.reshape(inputs, (-1, self.fan_in)), kernel)
        if self.bias_initializer:
            outputs = outputs + ops.reshape(self.bias, (self.fan_out,))
        return ops.reshape(outputs, (batch, length, *self.output_dims))
