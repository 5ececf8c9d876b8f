"""One decoder block (section 3.1)."""

import inspect
from typing import Any

import keras
from keras import ops

from keras_transformer.core.errors import InputError
from keras_transformer.layers import masks
from keras_transformer.layers.block import Block
from keras_transformer.layers.cache import Cache, KerasNLPCache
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
        self_attention_cache, cross_attention_cache: keras-nlp's caches, each
            `(batch, 2, entries, heads, dim)`. They are returned, updated, after the output.
            `Generator` is the faster way to generate.
        self_attention_cache_update_index, cross_attention_cache_update_index: The entry at which
            new keys and values are written. Without one, that cache is only read.
        use_causal_mask: Hide later positions from earlier ones.
        return_attention_scores: Return the output, the self-attention weights and, given an
            encoder sequence, the cross-attention weights.
        decoder_segment_ids, encoder_segment_ids: As the encoder's `segment_ids`. A target attends
            to the source with the same number.
        attention_bias, relative_bias: As in `MultiHeadAttention`, for self-attention.
        cache: What `Generator` passes in. A subclass must pass it on to keep generation fast.

    Example:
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
        # The order of creation gives `get_weights()` the same order as in keras-nlp.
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
        decoder_padding_mask: Tensor | None = None,
        decoder_attention_mask: Tensor | None = None,
        encoder_padding_mask: Tensor | None = None,
        encoder_attention_mask: Tensor | None = None,
        self_attention_cache: Tensor | None = None,
        self_attention_cache_update_index: Tensor | None = None,
        cross_attention_cache: Tensor | None = None,
        cross_attention_cache_update_index: Tensor | None = None,
        use_causal_mask: bool = True,
        training: bool | None = None,
        *,
        return_attention_scores: bool = False,
        decoder_segment_ids: Tensor | None = None,
        encoder_segment_ids: Tensor | None = None,
        attention_bias: Tensor | None = None,
        relative_bias: Tensor | None = None,
        cache: Cache | None = None,
        # Keras hands over the implicit masks by these names.
        mask: Tensor | None = None,
        decoder_sequence_mask: Tensor | None = None,
        encoder_sequence_mask: Tensor | None = None,
    ) -> Tensor:
        """Run the block on whole sequences or, with a cache, on their newest tokens."""
        if self.has_cross_attention != (encoder_sequence is not None):
            built = "with" if self.has_cross_attention else "without"
            raise ValueError(
                f"The block {self.name!r} was built {built} an `encoder_sequence`, so it must "
                f"always be called {built} one. Make a second block for the other use."
            )
        if encoder_sequence is not None:
            _check_both(
                decoder_segment_ids=decoder_segment_ids, encoder_segment_ids=encoder_segment_ids
            )
            _check_both(
                self_attention_cache=self_attention_cache,
                cross_attention_cache=cross_attention_cache,
            )
        target_cache = source_cache = None
        if self_attention_cache is not None:
            index = self_attention_cache_update_index
            positions = ops.arange(ops.shape(decoder_sequence)[1], dtype="int32")[None]
            positions += 0 if index is None else index
            target_cache = KerasNLPCache(self_attention_cache, index, positions)
        if cross_attention_cache is not None and encoder_sequence is not None:
            index = cross_attention_cache_update_index
            source_cache = KerasNLPCache(cross_attention_cache, index, None)
        shared = {
            "query_segment_ids": decoder_segment_ids,
            "training": training,
            "return_attention_scores": return_attention_scores,
        }

        hidden, *scores = self._attend(
            "self_attention",
            decoder_sequence,
            None,
            value_mask=masks.first_given(decoder_padding_mask, mask, decoder_sequence_mask),
            attention_mask=masks.with_four_axes(decoder_attention_mask, "decoder_attention_mask"),
            value_segment_ids=decoder_segment_ids,
            use_causal_mask=use_causal_mask,
            attention_bias=attention_bias,
            relative_bias=relative_bias,
            cache=target_cache or cache,
            **shared,
        )
        if encoder_sequence is not None:
            hidden, cross_scores = self._attend(
                "cross_attention",
                hidden,
                encoder_sequence,
                value_mask=masks.first_given(encoder_padding_mask, encoder_sequence_mask),
                attention_mask=masks.with_four_axes(
                    encoder_attention_mask, "encoder_attention_mask"
                ),
                value_segment_ids=encoder_segment_ids,
                cache=source_cache or cache,
                **shared,
            )
            scores.append(cross_scores)
        outputs = self._feed_forward(hidden, training)

        more = [each.tensor for each in (target_cache, source_cache) if each]
        more += scores if return_attention_scores else []
        return (outputs, *more) if more else outputs

    def compute_output_shape(
        self, decoder_sequence_shape: Shape, encoder_sequence_shape: Shape | None = None
    ) -> Shape:
        """The outputs have the shape of the decoder sequence."""
        return tuple(decoder_sequence_shape)

    def compute_output_spec(
        self,
        decoder_sequence: Tensor,
        encoder_sequence: Tensor | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        """The shapes and types of the results of `call`."""
        inputs, source = decoder_sequence, encoder_sequence
        later_names = list(inspect.signature(self.call).parameters)[2:]
        given = dict(zip(later_names, args, strict=False)) | kwargs
        passed = [given.get(f"{kind}_attention_cache") for kind in ("self", "cross")]
        caches = [keras.KerasTensor(x.shape, self.compute_dtype) for x in passed if x is not None]
        keys = [each for each in (inputs, source) if each is not None]
        lengths = [cache.shape[2] for cache in caches] or [each.shape[1] for each in keys]
        return self._output_spec(
            inputs, caches, lengths if given.get("return_attention_scores") else []
        )

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "TransformerDecoder":
        """A new block from our config or from keras-nlp's, which also holds the input shapes."""
        return cls(
            **{name: x for name, x in config.items() if not name.endswith("_sequence_shape")}
        )


def _check_both(**pair: Tensor | None) -> None:
    if sum(each is None for each in pair.values()) == 1:
        raise InputError(
            f"With an `encoder_sequence`, pass both `{'` and `'.join(pair)}`, or neither."
        )
