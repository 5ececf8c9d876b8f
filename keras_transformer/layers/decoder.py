"""One decoder block (section 3.1)."""

import inspect
from typing import Any

import keras
from keras import ops

from keras_transformer.errors import InputError
from keras_transformer.layers import masks
from keras_transformer.layers.block import Block
from keras_transformer.layers.cache import Cache, KeysValues, StackedCache
from keras_transformer.layers.common import Shape, Tensor, serializable, width_of
from keras_transformer.layers.masks import Mask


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
            `CachedDecoder` is the faster way.
        self_attention_cache_update_index, cross_attention_cache_update_index: The entry at which
            new keys and values are written. Without one, that cache is only read.
        use_causal_mask: Hide later positions from earlier ones.
        return_attention_scores: Return the output, the self-attention weights and, given an
            encoder sequence, the cross-attention weights.
        decoder_segment_ids, encoder_segment_ids: As the encoder's `segment_ids`. A target attends
            to the source with the same number.
        attention_bias, relative_bias: As in `MultiHeadAttention`, for self-attention.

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
        # Keras hands over the implicit masks by these names.
        mask: Tensor | None = None,
        decoder_sequence_mask: Tensor | None = None,
        encoder_sequence_mask: Tensor | None = None,
    ) -> Tensor:
        """Run the block on whole sequences or, with keras-nlp's caches, on their next part."""
        if encoder_sequence is not None:
            _check_both(
                decoder_segment_ids=decoder_segment_ids, encoder_segment_ids=encoder_segment_ids
            )
            _check_both(
                self_attention_cache=self_attention_cache,
                cross_attention_cache=cross_attention_cache,
            )
        self_mask = Mask(
            masks.with_four_axes(decoder_attention_mask, "decoder_attention_mask"),
            keys=masks.first_given(decoder_padding_mask, mask, decoder_sequence_mask),
            query_segments=decoder_segment_ids,
            key_segments=decoder_segment_ids,
            causal=bool(use_causal_mask),
            bias=masks.with_four_axes(attention_bias, "attention_bias"),
            relative_bias=relative_bias,
        )
        source_mask = Mask(
            masks.with_four_axes(encoder_attention_mask, "encoder_attention_mask"),
            keys=masks.first_given(encoder_padding_mask, encoder_sequence_mask),
            query_segments=decoder_segment_ids,
            key_segments=encoder_segment_ids,
        )
        source = self.project_source(encoder_sequence)
        cache, index, source_caches = None, self_attention_cache_update_index, []
        if self_attention_cache is not None:
            cache = StackedCache(self_attention_cache)
            offsets = ops.arange(ops.shape(decoder_sequence)[1], dtype="int32")
            positions = offsets[None] + (0 if index is None else index)
            self_mask = self_mask._replace(query_positions=positions)
        if source is not None and cross_attention_cache is not None:
            kept = StackedCache(cross_attention_cache).write(
                source, cross_attention_cache_update_index
            )
            source, source_caches = kept.read(), [kept.tensor]

        outputs, updated, scores = self.transform(
            decoder_sequence,
            self_mask,
            source,
            source_mask,
            training,
            return_attention_scores,
            cache=cache,
            cache_index=index,
        )
        more = [*(updated or ()), *source_caches, *(scores if return_attention_scores else ())]
        return (outputs, *more) if more else outputs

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
        self_mask: Mask,
        source: KeysValues | None,
        source_mask: Mask,
        training: bool | None = False,
        need_scores: bool = False,
        *,
        cache: Cache | None = None,
        cache_index: Tensor | None = None,
    ) -> tuple[Tensor, Cache | None, list[Tensor]]:
        """The one body of training and decoding. Returns outputs, cache and attention weights.

        With a `cache`, the inputs are the newest tokens alone. Their keys and values are written
        at `cache_index`, and `self_mask` gives their positions and the entries that each may see.
        """
        branch = self.self_attention_residual.branch(inputs)
        queries, keys_values = self.self_attention.project_for_self_attention(
            branch, self_mask.query_positions
        )
        if cache is not None:
            cache = cache.write(keys_values, cache_index)
            keys_values = cache.read()
        update, *scores = self.self_attention.attend(
            branch, keys_values, self_mask, training, need_scores, queries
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

    def compute_output_shape(
        self, decoder_sequence_shape: Shape, encoder_sequence_shape: Shape | None = None
    ) -> Shape:
        """That of the decoder sequence."""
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
        given = inspect.signature(self.call).bind(inputs, source, *args, **kwargs).arguments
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
