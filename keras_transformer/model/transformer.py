"""The encoder-decoder model (section 3, figure 1)."""

from typing import Any

import keras
from keras import ops

from keras_transformer.errors import InputError, check_at_least, check_fraction
from keras_transformer.layers import masks
from keras_transformer.layers.block import LAYER_NORM_EPSILON
from keras_transformer.layers.common import Tensor, serializable
from keras_transformer.layers.decoder import TransformerDecoder
from keras_transformer.layers.dropout import Dropout
from keras_transformer.layers.embedding import PositionalEmbedding
from keras_transformer.layers.encoder import TransformerEncoder
from keras_transformer.model.token_model import TokenModel
from keras_transformer.presets import find_preset
from keras_transformer.tokens import PAD_ID

_IDS = ("source_ids", "target_ids")
_SEGMENTS = ("source_segments", "target_segments")


@serializable
class Transformer(TokenModel):
    """The paper's translation model, as a functional Keras model. The defaults are `base`.

    Args:
        vocabulary_size: Size of the joint source and target vocabulary.
        num_layers: Blocks in the encoder, and in the decoder (N).
        hidden_dim: Width (d_model).
        intermediate_dim: Inner width of the feed-forward networks (d_ff).
        num_heads: Attention heads (h).
        key_dim, value_dim: Sizes within a head. Each defaults to `hidden_dim / num_heads`.
        dropout: Dropout on the embeddings and on each sublayer's output.
        attention_dropout: Dropout on the attention weights.
        activation: Name of the feed-forward activation.
        normalize_first: Pre-norm blocks, with one more norm after each stack.
        learned_positions: Learn positions in place of the sinusoids.
        max_length: The longest sentence in tokens: the size of the table of learned positions,
            and the length above which `Translator` splits a line.

    Inputs, a dictionary of integer arrays in which 0 is padding:
        source_ids: `(batch, source length)`.
        target_ids: `(batch, target length)`: the start token, then the labels but the last.
        source_segments, target_segments: Optional, for rows that hold several sentences: the
            number, from 1, of the sentence to which each token belongs.

    Returns:
        float32 logits, `(batch, target length, vocabulary_size)`.

    Example:
        >>> model = Transformer.from_preset("tiny", vocabulary_size=100)
        >>> ids = {"source_ids": ops.array([[7, 8, 3]]), "target_ids": ops.array([[2, 9]])}
        >>> tuple(model(ids).shape)
        (1, 2, 100)
    """

    def __init__(
        self,
        vocabulary_size: int,
        *,
        num_layers: int = 6,
        hidden_dim: int = 512,
        intermediate_dim: int = 2048,
        num_heads: int = 8,
        key_dim: int | None = None,
        value_dim: int | None = None,
        dropout: float = 0.1,
        attention_dropout: float = 0.0,
        activation: str = "relu",
        normalize_first: bool = False,
        learned_positions: bool = False,
        max_length: int = 256,
        dtype: Any = None,
        name: str = "transformer",
        trainable: bool = True,
    ) -> None:
        check_at_least(1, num_layers=num_layers, hidden_dim=hidden_dim, num_heads=num_heads)
        check_at_least(2, max_length=max_length)
        check_fraction(dropout=dropout)
        if hidden_dim % num_heads and not (key_dim and value_dim):
            raise InputError(
                f"hidden_dim ({hidden_dim}) must be a multiple of num_heads ({num_heads}), "
                "unless key_dim and value_dim are given."
            )
        block_options: dict[str, Any] = {
            "intermediate_dim": intermediate_dim,
            "num_heads": num_heads,
            "key_dim": key_dim,
            "value_dim": value_dim,
            "dropout": dropout,
            "attention_dropout": attention_dropout,
            "activation": activation,
            "normalize_first": normalize_first,
        }
        embedding = PositionalEmbedding(
            vocabulary_size,
            hidden_dim,
            learned_positions=learned_positions,
            max_length=max_length,
            mask_zero=False,  # The segments say where the padding is.
            dtype=dtype,
            name="embedding",
        )

        def stack(side: str, block: type, ids: Tensor, segments: Tensor, **context: Any) -> Tensor:
            hidden = embedding(ids, segment_ids=segments)
            hidden = Dropout(dropout, dtype=dtype, name=f"{side}_dropout")(hidden)
            for index in range(num_layers):
                layer = block(**block_options, dtype=dtype, name=f"{side}_{index}")
                hidden = layer(hidden, **context)
            if normalize_first:
                hidden = keras.layers.LayerNormalization(
                    epsilon=LAYER_NORM_EPSILON, dtype=dtype, name=f"{side}_norm"
                )(hidden)
            return hidden

        inputs = {
            key: keras.Input((None,), dtype="int32", name=key, optional=key in _SEGMENTS)
            for key in _IDS + _SEGMENTS
        }
        source = _Segments(name="source_sentences")(inputs["source_ids"], inputs["source_segments"])
        target = _Segments(name="target_sentences")(inputs["target_ids"], inputs["target_segments"])
        encoded = stack(
            "encoder",
            TransformerEncoder,
            inputs["source_ids"],
            source,
            attention_mask=_SameSegment(name="source_mask")(source, source),
        )
        decoded = stack(
            "decoder",
            TransformerDecoder,
            inputs["target_ids"],
            target,
            encoder_sequence=encoded,
            decoder_attention_mask=_SameSegment(name="target_mask")(target, target),
            encoder_attention_mask=_SameSegment(name="cross_mask")(target, source),
        )
        logits = embedding(decoded, reverse=True)

        super().__init__(inputs=inputs, outputs=logits, name=name, trainable=trainable)
        # `compile` adds loss scaling by the model's own policy.
        self.dtype_policy = embedding.dtype_policy
        self._architecture = {
            "vocabulary_size": vocabulary_size,
            "num_layers": num_layers,
            "hidden_dim": hidden_dim,
            **block_options,
            "learned_positions": learned_positions,
            "max_length": max_length,
        }

    @classmethod
    def from_preset(cls, preset: str, *, vocabulary_size: int, **overrides: Any) -> "Transformer":
        """A new, untrained model: `base`, `big`, `small`, `tiny` or a row of Table 3."""
        return cls(vocabulary_size, **(find_preset(preset).model | overrides))

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Tensor:
        return super().__call__(_with_optional_inputs(inputs), *args, **kwargs)

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Tensor:
        return super().call(_with_optional_inputs(inputs), training=training)

    def get_config(self) -> dict[str, Any]:
        return dict(self._architecture) | {
            "dtype": self.dtype_policy.name,
            "name": self.name,
            "trainable": self.trainable,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "Transformer":
        return cls(**config)


def _with_optional_inputs(inputs: Any) -> dict[str, Tensor | None]:
    """Keras wants even an optional input to be present, as None."""
    given = sorted(inputs) if isinstance(inputs, dict) else None
    if given is None or not set(_IDS) <= set(given) <= set(_IDS + _SEGMENTS):
        raise InputError(
            f"A Transformer takes a dictionary with the keys {_IDS} and, for packed rows, "
            f"{_SEGMENTS}, but received {type(inputs).__name__ if given is None else given}."
        )
    if sum(inputs.get(key) is None for key in _SEGMENTS) == 1:
        raise InputError(f"Packed rows need both of {_SEGMENTS}, but only one was given.")
    return dict.fromkeys(_SEGMENTS) | inputs


class _Segments(keras.layers.Layer):
    """The sentence of each token: 0 at padding, and 1 throughout a row that is not packed."""

    def call(self, ids: Tensor, segments: Tensor | None = None) -> Tensor:
        is_real = ops.cast(ops.not_equal(ids, PAD_ID), "int32")
        return is_real if segments is None else is_real * segments

    def compute_output_spec(self, ids: Tensor, segments: Tensor | None = None) -> Tensor:
        return keras.KerasTensor(ids.shape, "int32")


class _SameSegment(keras.layers.Layer):
    def call(self, queries: Tensor, keys: Tensor) -> Tensor:
        return ops.logical_and(masks.same_segment(queries, keys), keys[:, None, :] > 0)

    def compute_output_spec(self, queries: Tensor, keys: Tensor) -> Tensor:
        return keras.KerasTensor((*queries.shape, keys.shape[1]), "bool")
