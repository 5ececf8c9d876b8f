"""One encoder block (section 3.1)."""

from typing import Any

from keras_transformer.layers import masks
from keras_transformer.layers.block import Block
from keras_transformer.layers.common import Shape, Tensor, serializable, width_of


@serializable
class TransformerEncoder(Block):
    """Self-attention, then a feed-forward network, called like keras-nlp's block.

    Args:
        intermediate_dim: Inner width of the feed-forward network.
        num_heads: Number of attention heads.
        key_dim, value_dim: Sizes within a head. Each defaults to `width // num_heads`.
        dropout: Dropout on each sublayer's output.
        attention_dropout: Dropout on the attention weights. The paper has none.
        activation: Activation of the feed-forward network.
        layer_norm_epsilon: Added to the variance in layer normalisation.
        kernel_initializer, bias_initializer: Initializers of all projections.
        normalize_first: Normalise each sublayer's input (pre-norm), not the sum after it as the
            paper does. End such a stack with a `LayerNormalization`.

    Call arguments:
        inputs: `(batch, length, width)`.
        padding_mask: `(batch, length)`, false at padding. Defaults to the implicit Keras mask.
        attention_mask: `(batch, length, length)`. True means attend.
        return_attention_scores: Also return the weights, `(batch, heads, length, length)`.

    Example:
        >>> import keras
        >>> block = TransformerEncoder(intermediate_dim=2048, num_heads=8)
        >>> tuple(block(keras.ops.ones((2, 10, 512))).shape)
        (2, 10, 512)
    """

    def build(self, inputs_shape: Shape) -> None:
        """Make the two sublayers and their residual connections."""
        width = width_of(inputs_shape, "inputs")
        # This order is that of keras-nlp's weights.
        self.self_attention = self._make_attention("self_attention", width, inputs_shape)
        self.self_attention_residual = self._make_residual("self_attention", width)
        self.feed_forward_residual = self._make_residual("feed_forward", width)
        self.feed_forward = self._make_feed_forward(width)

    def call(
        self,
        inputs: Tensor,
        *,
        padding_mask: Tensor | None = None,
        attention_mask: Tensor | None = None,
        training: bool | None = None,
        return_attention_scores: bool = False,
        # Keras hands over the implicit mask by one name or the other.
        mask: Tensor | None = None,
        inputs_mask: Tensor | None = None,
    ) -> Tensor:
        """Run the block on whole sequences."""
        visible = masks.combine(
            attention=attention_mask, keys=masks.first_given(padding_mask, mask, inputs_mask)
        )
        branch = self.self_attention_residual.branch(inputs)
        keys_values = self.self_attention.project_keys_values(branch)
        update, scores = self.self_attention.attend(
            branch, keys_values, visible, training, return_attention_scores
        )
        hidden = self.self_attention_residual(inputs, update, training=training)

        update = self.feed_forward(self.feed_forward_residual.branch(hidden))
        outputs = self.feed_forward_residual(hidden, update, training=training)
        return (outputs, scores) if return_attention_scores else outputs

    def compute_output_spec(self, inputs: Tensor, **kwargs: Any) -> Any:
        """The shapes and types of the results of `call`."""
        return self._output_spec(inputs, [inputs], kwargs.get("return_attention_scores", False))
