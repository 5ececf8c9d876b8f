"""Multi-head attention (section 3.2.2)."""

from typing import Any

import keras
from keras import ops

from keras_transformer.errors import check_at_least, check_fraction
from keras_transformer.layers import common, dot_product, masks
from keras_transformer.layers.cache import KeysValues
from keras_transformer.layers.common import Initializer, Shape, Tensor, serializable, width_of
from keras_transformer.layers.dropout import Dropout
from keras_transformer.layers.projection import Projection


@serializable
class MultiHeadAttention(keras.layers.Layer):
    """Attention in several heads, called like `keras.layers.MultiHeadAttention`.

    Args:
        num_heads: Number of heads.
        key_dim: Size of each head's queries and keys.
        value_dim: Size of each head's values. Defaults to `key_dim`.
        dropout: Dropout on the attention weights.
        use_bias: Whether the four projections have biases.
        output_shape: Width of the output. Defaults to the query's.
        kernel_initializer: Initializer of the projections.
        bias_initializer: Initializer of their biases.
        seed: Seed of the dropout.

    Call arguments:
        query: `(batch, queries, width)`.
        value: `(batch, keys, any width)`. Pass `query` again for self-attention.
        key: `(batch, keys, any width)`. Defaults to `value`.
        query_mask, value_mask, key_mask: `(batch, length)`, false at padding. Keras fills
            these in from implicit masks.
        attention_mask: `(queries, keys)`, `(batch, queries, keys)` or
            `(batch, heads, queries, keys)`. True means attend.
        use_causal_mask: Hide later keys from earlier queries.
        return_attention_scores: Also return the weights, `(batch, heads, queries, keys)`.

    Example:
        >>> attention = MultiHeadAttention(num_heads=8, key_dim=64)
        >>> words = keras.ops.ones((2, 10, 512))
        >>> tuple(attention(words, words, use_causal_mask=True).shape)
        (2, 10, 512)
    """

    def __init__(
        self,
        num_heads: int,
        key_dim: int,
        *,
        value_dim: int | None = None,
        dropout: float = 0.0,
        use_bias: bool = True,
        output_shape: int | None = None,
        kernel_initializer: Initializer = "glorot_uniform",
        bias_initializer: Initializer = "zeros",
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_at_least(
            1, num_heads=num_heads, key_dim=key_dim, value_dim=value_dim, output_shape=output_shape
        )
        check_fraction(dropout=dropout)
        self.supports_masking = True
        self.num_heads = num_heads
        self.key_dim = key_dim
        self.value_dim = value_dim or key_dim
        self.dropout = dropout
        self.use_bias = use_bias
        self.output_dim = output_shape
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.bias_initializer = keras.initializers.get(bias_initializer)
        self.seed = seed

    def build(self, query_shape: Shape, value_shape: Shape, key_shape: Shape | None = None) -> None:
        """Make the four projections."""

        def projection(name: str, inputs: tuple[int, ...], outputs: tuple[int, ...]) -> Projection:
            return Projection(
                inputs,
                outputs,
                kernel_initializer=self.kernel_initializer,
                bias_initializer=self.bias_initializer if self.use_bias else None,
                dtype=self.dtype_policy,
                name=name,
            )

        width = width_of(query_shape, "query")
        value_width = width_of(value_shape, "value")
        key_width = width_of(key_shape or value_shape, "key")
        keys, values = (self.num_heads, self.key_dim), (self.num_heads, self.value_dim)
        self.query_projection = projection("query", (width,), keys)
        self.key_projection = projection("key", (key_width,), keys)
        self.value_projection = projection("value", (value_width,), values)
        self.output_projection = projection("output", values, (self.output_dim or width,))
        self.weights_dropout = Dropout(
            self.dropout, seed=self.seed, dtype=self.dtype_policy, name="dropout"
        )

    def call(
        self,
        query: Tensor,
        value: Tensor,
        key: Tensor | None = None,
        *,
        query_mask: Tensor | None = None,
        value_mask: Tensor | None = None,
        key_mask: Tensor | None = None,
        attention_mask: Tensor | None = None,
        return_attention_scores: bool = False,
        training: bool | None = None,
        use_causal_mask: bool = False,
    ) -> Tensor:
        """Attend from each query to the keys that the masks leave visible."""
        mask = masks.combine(
            attention=masks.combine(attention=attention_mask, keys=key_mask),
            queries=query_mask,
            keys=value_mask,
            causal=masks.causal_mask(query, value) if use_causal_mask else None,
        )
        keys_values = self.project_keys_values(value, key)
        outputs, scores = self.attend(query, keys_values, mask, training, return_attention_scores)
        return (outputs, scores) if return_attention_scores else outputs

    def project_keys_values(self, value: Tensor, key: Tensor | None = None) -> KeysValues:
        """The first half of `call`, whose result decoding can keep."""
        keys = self.key_projection(value if key is None else key)
        return KeysValues(
            ops.swapaxes(keys, 1, 2), ops.swapaxes(self.value_projection(value), 1, 2)
        )

    def attend(
        self,
        query: Tensor,
        keys_values: KeysValues,
        mask: Tensor | None,
        training: bool | None,
        need_scores: bool,
    ) -> tuple[Tensor, Tensor | None]:
        """The second half of `call`: the outputs and, if needed, the attention weights."""
        keys, values = keys_values
        queries = ops.swapaxes(self.query_projection(query), 1, 2)
        dropout = self._drop_weights if training and self.dropout else None
        if not dropout and not need_scores and dot_product.has_fused_kernel(queries, values):
            attended, scores = dot_product.fused_attention(queries, keys, values, mask), None
        else:
            attended, scores = dot_product.plain_attention(queries, keys, values, mask, dropout)
        return self.output_projection(ops.swapaxes(attended, 1, 2)), scores

    def _drop_weights(self, weights: Tensor) -> Tensor:
        return self.weights_dropout(weights, training=True)

    def compute_output_spec(
        self, query: Tensor, value: Tensor, key: Tensor | None = None, **kwargs: Any
    ) -> Any:
        """The shapes and types of the results of `call`."""
        batch, length, width = query.shape
        outputs = keras.KerasTensor((batch, length, self.output_dim or width), self.compute_dtype)
        if not kwargs.get("return_attention_scores"):
            return outputs
        shape = (batch, self.num_heads, length, value.shape[1])
        return outputs, keras.KerasTensor(shape, self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments, for saving."""
        names = """num_heads key_dim value_dim dropout use_bias kernel_initializer
            bias_initializer seed"""
        options = common.saved_options(self, names) | {"output_shape": self.output_dim}
        return super().get_config() | options
