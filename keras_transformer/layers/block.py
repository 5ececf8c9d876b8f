"""The options and parts that encoder and decoder blocks have in common."""

from collections.abc import Callable
from typing import Any

import keras

from keras_transformer.errors import check_at_least, check_fraction
from keras_transformer.layers.attention import MultiHeadAttention
from keras_transformer.layers.common import Initializer, Shape, Tensor, saved_options
from keras_transformer.layers.feed_forward import FeedForward
from keras_transformer.layers.residual import Residual

LAYER_NORM_EPSILON = 1e-5


class Block(keras.layers.Layer):
    """`TransformerEncoder` documents the arguments."""

    def __init__(
        self,
        intermediate_dim: int,
        num_heads: int,
        *,
        key_dim: int | None = None,
        value_dim: int | None = None,
        dropout: float = 0.0,
        attention_dropout: float = 0.0,
        activation: str | Callable[[Tensor], Tensor] = "relu",
        layer_norm_epsilon: float = LAYER_NORM_EPSILON,
        kernel_initializer: Initializer = "glorot_uniform",
        bias_initializer: Initializer = "zeros",
        normalize_first: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_at_least(1, intermediate_dim=intermediate_dim, num_heads=num_heads)
        check_at_least(1, key_dim=key_dim, value_dim=value_dim)
        check_fraction(dropout=dropout, attention_dropout=attention_dropout)
        self.supports_masking = True
        self.intermediate_dim = intermediate_dim
        self.num_heads = num_heads
        self.key_dim = key_dim
        self.value_dim = value_dim
        self.dropout = dropout
        self.attention_dropout = attention_dropout
        self.activation = keras.activations.get(activation)
        self.layer_norm_epsilon = layer_norm_epsilon
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.bias_initializer = keras.initializers.get(bias_initializer)
        self.normalize_first = normalize_first

    def _make_attention(self, name: str, width: int, memory_shape: Shape) -> MultiHeadAttention:
        head_dim = width // self.num_heads
        if not head_dim and not (self.key_dim and self.value_dim):
            raise ValueError(
                f"A width of {width} cannot be shared among {self.num_heads} heads. "
                "Lower `num_heads`, or pass `key_dim` and `value_dim`."
            )
        attention = MultiHeadAttention(
            self.num_heads,
            self.key_dim or head_dim,
            value_dim=self.value_dim or head_dim,
            dropout=self.attention_dropout,
            dtype=self.dtype_policy,
            name=name,
            **self._initializers(),
        )
        attention.build((None, None, width), memory_shape)
        return attention

    def _make_feed_forward(self, width: int) -> FeedForward:
        return FeedForward(
            width,
            self.intermediate_dim,
            self.activation,
            self._initializers(),
            dtype=self.dtype_policy,
            name="feed_forward",
        )

    def _make_residual(self, sublayer: str, width: int) -> Residual:
        return Residual(
            width,
            dropout=self.dropout,
            epsilon=self.layer_norm_epsilon,
            normalize_first=self.normalize_first,
            dtype=self.dtype_policy,
            name=f"{sublayer}_residual",
        )

    def _initializers(self) -> dict[str, Any]:
        return {
            "kernel_initializer": self.kernel_initializer,
            "bias_initializer": self.bias_initializer,
        }

    def _output_spec(self, inputs: Tensor, memories: list[Tensor], with_scores: bool) -> Any:
        outputs = keras.KerasTensor(inputs.shape, self.compute_dtype)
        if not with_scores:
            return outputs
        batch, length, _ = inputs.shape
        shapes = [(batch, self.num_heads, length, memory.shape[1]) for memory in memories]
        return outputs, *(keras.KerasTensor(shape, self.compute_dtype) for shape in shapes)

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments, for saving."""
        names = """intermediate_dim num_heads key_dim value_dim dropout attention_dropout
            layer_norm_epsilon kernel_initializer bias_initializer normalize_first"""
        activation = {"activation": keras.activations.serialize(self.activation)}
        return super().get_config() | saved_options(self, names) | activation
