"""The encoder or the decoder: an embedding, then N blocks (section 3.1)."""

from collections.abc import Callable

import keras

from keras_transformer.core.config import TransformerConfig
from keras_transformer.core.errors import InputError
from keras_transformer.layers.cache import Cache
from keras_transformer.layers.common import Shape, Tensor, serializable
from keras_transformer.layers.decoder import TransformerDecoder
from keras_transformer.layers.dropout import Dropout
from keras_transformer.layers.embedding import PositionalEmbedding
from keras_transformer.layers.encoder import TransformerEncoder
from keras_transformer.layers.relative_bias import RelativePositionBias
from keras_transformer.layers.residual import NORMS

_BLOCK_OPTIONS = """intermediate_dim num_heads key_dim value_dim dropout attention_dropout
    activation normalize_first normalization layer_norm_epsilon gated use_bias rotary
    num_key_value_heads"""


@serializable
def gelu_tanh(inputs: Tensor) -> Tensor:
    """GELU's approximation, for which Keras has no name."""
    return keras.ops.gelu(inputs, approximate=True)


class Stack:
    """The layers of an encoder or a decoder, and the order in which they run.

    A stack is not itself a Keras layer, because stored files expect its layers directly in the
    model. Each layer draws its seeds when it is created and built, and a resumed run gets its
    dropout seeds in that way. So the order of creation is part of the checkpoint format.
    """

    def __init__(
        self,
        name: str,
        make_block: Callable[..., keras.Layer],
        input_shapes: list[Shape],
        embedding: PositionalEmbedding,
        config: TransformerConfig,
    ) -> None:
        dtype = embedding.dtype_policy
        self.embedding = self.output_embedding = embedding
        self.dropout = Dropout(config.dropout, dtype=dtype, name=f"{name}_dropout")
        self.blocks: list[keras.Layer] = []
        options = {option: getattr(config, option) for option in _BLOCK_OPTIONS.split()}
        if config.activation == "gelu_tanh":
            options["activation"] = gelu_tanh
        try:
            keras.activations.get(options["activation"])
        except ValueError as error:
            raise InputError(
                f"activation is {config.activation!r}. Pass a name from keras.activations."
            ) from error
        for index in range(config.depths[name]):
            block = make_block(name, index, **options, dtype=dtype, name=f"{name}_{index}")
            block.build(*input_shapes)
            if type(block) not in (TransformerEncoder, TransformerDecoder):
                # Layers that a subclass has added may get their weights only in a real call.
                zeros = keras.ops.zeros((1, 2, config.hidden_dim))
                block(zeros, **({"encoder_sequence": zeros} if name == "decoder" else {}))
            self.blocks.append(block)
        self._final_norm = config.normalize_first and NORMS[config.normalization](
            epsilon=config.layer_norm_epsilon, dtype=dtype, name=f"{name}_norm"
        )
        self._relative_bias = config.relative_buckets and RelativePositionBias(
            config.num_heads,
            num_buckets=config.relative_buckets,
            max_distance=config.relative_max_distance,
            bidirectional=name == "encoder",
            dtype=dtype,
            name=f"{name}_relative_bias",
        )

    def __call__(
        self,
        ids: Tensor,
        segments: Tensor,
        training: bool | None,
        need_scores: bool,
        cache: Cache | None = None,
        **context: Tensor,
    ) -> tuple[Tensor, list[Tensor]]:
        """The outputs and, if needed, each attention's `(batch, layers, heads, queries, keys)`."""
        # Pass `training` only if it is set. A functional graph would record `training=None`, and
        # use that instead of the value that `fit` passes.
        mode = {} if training is None else {"training": training}
        if cache is None:
            hidden = self.embedding(ids, segment_ids=segments)
        else:
            hidden = self.embedding(ids, positions=cache.count_earlier(segments))
            context["cache"] = cache
        hidden = self.dropout(hidden, **mode)
        if self._relative_bias:
            context["relative_bias"] = self._relative_bias(hidden)
        scores = []
        for block in self.blocks:
            hidden = block(hidden, **context, **mode, return_attention_scores=need_scores)
            if need_scores:
                hidden, *block_scores = hidden
                scores.append(block_scores)
        if self._final_norm:  # Only a pre-norm stack ends with a norm.
            hidden = self._final_norm(hidden)
        by_kind = zip(*scores, strict=True)
        return hidden, [keras.ops.stack(list(kind), axis=1) for kind in by_kind]
