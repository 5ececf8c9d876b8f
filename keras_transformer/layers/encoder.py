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
        dropout: Dropout on each sublayer's output.
        activation: Activation of the feed-forward network.
        layer_norm_epsilon: Added to the variance in layer normalisation.
        kernel_initializer, bias_initializer: Initializers of all projections.
        normalize_first: Normalise each sublayer's input (pre-norm), not the sum after it as the
            paper does. End such a stack with a norm.
        key_dim, value_dim: Sizes within a head. Each defaults to `width // num_heads`.
        attention_dropout: Dropout on the attention weights. The paper has none.
        activation_dropout: Dropout within the feed-forward network. The paper has none.
        normalization: "layer", or "rms" for RMS norms.
        gated: Multiply the activation by a second projection. With "silu" that is SwiGLU.
        use_bias: Whether the projections have biases.
        attention_scale, num_key_value_heads, sliding_window, rotary: As in `MultiHeadAttention`.
            The last two apply to self-attention alone.

    Call arguments:
        inputs: `(batch, length, width)`.
        padding_mask: `(batch, length)`, false at padding. Defaults to the implicit Keras mask.
        attention_mask: `(batch, length, length)`. True means attend.
        return_attention_scores: Also return the weights, `(batch, heads, length, length)`.
        segment_ids: `(batch, length)`, for rows that hold several sequences: the number, from 1,
            of each token's sequence, and 0 at padding. A token attends only within its sequence.
        attention_bias, relative_bias: As in `MultiHeadAttention`.

    Example:
        >>> import keras
        >>> block = TransformerEncoder(intermediate_dim=2048, num_heads=8)
        >>> tuple(block(keras.ops.ones((2, 10, 512))).shape)
        (2, 10, 512)
    """

    def build(self, inputs_shape: Shape) -> None:
        """Make the two sublayers and their residual connections."""
        width = width_of(inputs_shape, "inputs")
        # The order of creation gives `get_weights()` the same order as in keras-nlp.
        self.self_attention = self._make_attention("self_attention", width, inputs_shape)
        self.self_attention_residual = self._make_residual("self_attention", width)
        self.feed_forward_residual = self._make_residual("feed_forward", width)
        self.feed_forward = self._make_feed_forward(width)

    def call(
        self,
        inputs: Tensor,
        padding_mask: Tensor | None = None,
        attention_mask: Tensor | None = None,
        training: bool | None = None,
        return_attention_scores: bool = False,
        *,
        segment_ids: Tensor | None = None,
        attention_bias: Tensor | None = None,
        relative_bias: Tensor | None = None,
        # Keras hands over the implicit mask as `mask`, or as `inputs_mask` beside other tensors.
        mask: Tensor | None = None,
        inputs_mask: Tensor | None = None,
    ) -> Tensor:
        """Run the block on whole sequences."""
        hidden, scores = self._attend(
            "self_attention",
            inputs,
            None,
            value_mask=masks.first_given(padding_mask, mask, inputs_mask),
            attention_mask=attention_mask,
            query_segment_ids=segment_ids,
            value_segment_ids=segment_ids,
            attention_bias=attention_bias,
            relative_bias=relative_bias,
            training=training,
            return_attention_scores=return_attention_scores,
        )
        outputs = self._feed_forward(hidden, training)
        return (outputs, scores) if return_attention_scores else outputs

    def compute_output_shape(self, inputs_shape: Shape) -> Shape:
        """The outputs have the shape of the inputs."""
        return tuple(inputs_shape)

    def compute_output_spec(self, inputs: Tensor, *args: Any, **kwargs: Any) -> Any:
        """The shapes and types of the results of `call`."""
        with_scores = kwargs.get("return_attention_scores")
        return self._output_spec(inputs, [], [inputs.shape[1]] if with_scores else [])
