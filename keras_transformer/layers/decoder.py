"""One decoder block (section 3.1)."""

from typing import Any

from keras_transformer.layers import masks
from keras_transformer.layers.block import Block
from keras_transformer.layers.cache import Cache, KeysValues
from keras_transformer.layers.common import Shape, Tensor, serializable, width_of


@serializable
class TransformerDecoder(Block):
    """Causal self-attention, cross-attention and a feed-forward network, like keras-nlp's block.

    First called without an encoder sequence, it has no cross-attention: a GPT block.
    The arguments are those of `TransformerEncoder`.

    Call arguments:
        decoder_sequence: `(batch, length, width)`.
        encoder_sequence: `(batch, source length, any width)`, or none.
        decoder_padding_mask, encoder_padding_mask: `(batch, that length)`, false at padding.
            They default to the implicit Keras masks.
        decoder_attention_mask: `(batch, length, length)`. True means attend.
        encoder_attention_mask: `(batch, length, source length)`.
        use_causal_mask: Hide later positions from earlier ones.
        return_attention_scores: Return the output, the self-attention weights and, given an
            encoder sequence, the cross-attention weights.

    Example:
        >>> import keras
        >>> block = TransformerDecoder(intermediate_dim=2048, num_heads=8)
        >>> tuple(block(keras.ops.ones((2, 7, 512)), keras.ops.ones((2, 10, 512))).shape)
        (2, 7, 512)
    """

    def build(
        self, decoder_sequence_shape: Shape, encoder_sequence_shape: Shape | None = None
    ) -> None:
        """Make the sublayers, with cross-attention only if there is an encoder sequence."""
        width = width_of(decoder_sequence_shape, "decoder_sequence")
        self.has_cross_attention = encoder_sequence_shape is not None
        # This order is that of keras-nlp's weights.
        self.self_attention = self._make_attention("self_attention", width, decoder_sequence_shape)
        self.self_attention_residual = self._make_residual("self_attention", width)
        if encoder_sequence_shape is not None:
            width_of(encoder_sequence_shape, "encoder_sequence")
            self.cross_attention = self._make_attention(
                "cross_attention", width, encoder_sequence_shape
            )
            self.cross_attention_residual = self._make_residual("cross_attention", width)
        self.feed_forward = self._make_feed_forward(width)
        self.feed_forward_residual = self._make_residual("feed_forward", width)

    def call(
        self,
        decoder_sequence: Tensor,
        encoder_sequence: Tensor | None = None,
        *,
        decoder_padding_mask: Tensor | None = None,
        decoder_attention_mask: Tensor | None = None,
        encoder_padding_mask: Tensor | None = None,
        encoder_attention_mask: Tensor | None = None,
        use_causal_mask: bool = True,
        training: bool | None = None,
        return_attention_scores: bool = False,
        # Keras hands over the implicit masks by these names.
        mask: Tensor | None = None,
        decoder_sequence_mask: Tensor | None = None,
        encoder_sequence_mask: Tensor | None = None,
    ) -> Tensor:
        """Run the block on whole sequences."""
        causal = masks.causal_mask(decoder_sequence, decoder_sequence) if use_causal_mask else None
        self_mask = masks.combine(
            attention=decoder_attention_mask,
            keys=masks.first_given(decoder_padding_mask, mask, decoder_sequence_mask),
            causal=causal,
        )
        source_mask = masks.combine(
            attention=encoder_attention_mask,
            keys=masks.first_given(encoder_padding_mask, encoder_sequence_mask),
        )
        source = self.project_source(encoder_sequence)
        outputs, _, scores = self.transform(
            decoder_sequence, self_mask, source, source_mask, training, return_attention_scores
        )
        return (outputs, *scores) if return_attention_scores else outputs

    def project_source(self, encoder_sequence: Tensor | None) -> KeysValues | None:
        """The keys and values of cross-attention, which all steps of decoding share."""
        if self.has_cross_attention != (encoder_sequence is not None):
            built = "with" if self.has_cross_attention else "without"
            raise ValueError(
                f"The block {self.name!r} was built {built} an `encoder_sequence`, so it must "
                f"always be called {built} one. Make a second block for the other use."
            )
        if encoder_sequence is None:
            return None
        return self.cross_attention.project_keys_values(encoder_sequence)

    def transform(
        self,
        inputs: Tensor,
        self_mask: Tensor | None,
        source: KeysValues | None,
        source_mask: Tensor | None,
        training: bool | None = False,
        need_scores: bool = False,
        *,
        cache: Cache | None = None,
        cache_index: Tensor | int = 0,
    ) -> tuple[Tensor, Cache | None, list[Tensor]]:
        """The one body of training and decoding. Returns outputs, cache and attention weights.

        With a `cache`, the inputs are the newest tokens alone. Their keys and values are written
        at `cache_index`, and `self_mask` says which of the cache's entries each may see.
        """
        branch = self.self_attention_residual.branch(inputs)
        keys_values = self.self_attention.project_keys_values(branch)
        if cache is not None:
            cache = cache.write(keys_values, cache_index)
            keys_values = cache.read()
        update, *scores = self.self_attention.attend(
            branch, keys_values, self_mask, training, need_scores
        )
        hidden = self.self_attention_residual(inputs, update, training=training)

        if source is not None:
            branch = self.cross_attention_residual.branch(hidden)
            update, cross_scores = self.cross_attention.attend(
                branch, source, source_mask, training, need_scores
            )
            hidden = self.cross_attention_residual(hidden, update, training=training)
            scores.append(cross_scores)

        update = self.feed_forward(self.feed_forward_residual.branch(hidden))
        return self.feed_forward_residual(hidden, update, training=training), cache, scores

    def compute_output_spec(
        self, decoder_sequence: Tensor, encoder_sequence: Tensor | None = None, **kwargs: Any
    ) -> Any:
        """The shapes and types of the results of `call`."""
        memories = [each for each in (decoder_sequence, encoder_sequence) if each is not None]
        with_scores = kwargs.get("return_attention_scores", False)
        return self._output_spec(decoder_sequence, memories, with_scores)
