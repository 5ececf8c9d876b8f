"""The encoder or the decoder: an embedding, then N blocks (section 3.1)."""

from typing import Generic, TypeVar

import keras

from keras_transformer.config import TransformerConfig
from keras_transformer.layers.block import Block
from keras_transformer.layers.common import Shape, Tensor, serializable
from keras_transformer.layers.dropout import Dropout
from keras_transformer.layers.embedding import PositionalEmbedding
from keras_transformer.layers.relative_bias import RelativePositionBias
from keras_transformer.layers.residual import NORMS, normalize

BlockType = TypeVar("BlockType", bound=Block)
_BLOCK_OPTIONS = """intermediate_dim num_heads key_dim value_dim dropout attention_dropout
    activation normalize_first normalization layer_norm_epsilon gated use_bias"""


@serializable
def gelu_tanh(inputs: Tensor) -> Tensor:
    """GELU's approximation, for which Keras has no name."""
    return keras.ops.gelu(inputs, approximate=True)


class Stack(Generic[BlockType]):
    """Not a Keras layer: its layers stand directly in the model, where stored files look for them.

    Each layer draws its seeds as it is made and built. A resumed run gets its dropout seeds in
    that way, so the order here is part of the checkpoint format.
    """

    def __init__(
        self,
        name: str,
        block_type: type[BlockType],
        input_shapes: list[Shape],
        embedding: PositionalEmbedding,
        config: TransformerConfig,
    ) -> None:
        dtype = embedding.dtype_policy
        self.embedding = self.output_embedding = embedding
        self.dropout = Dropout(config.dropout, dtype=dtype, name=f"{name}_dropout")
        self.blocks: list[BlockType] = []
        options = {option: getattr(config, option) for option in _BLOCK_OPTIONS.split()}
        if config.activation == "gelu_tanh":
            options["activation"] = gelu_tanh
        for index in range(config.depths[name]):
            block = block_type(**options, dtype=dtype, name=f"{name}_{index}")
            block.build(*input_shapes)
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
        **context: Tensor,
    ) -> tuple[Tensor, list[Tensor]]:
        """The outputs and, if needed, each attention's `(batch, layers, heads, queries, keys)`."""
        # In a functional graph, even `training=None` would override `fit`'s.
        mode = {} if training is None else {"training": training}
        hidden = self.dropout(self.embedding(ids, segment_ids=segments), **mode)
        if self._relative_bias:
            context["relative_bias"] = self.relative_bias(hidden)
        scores = []
        for block in self.blocks:
            hidden = block(hidden, **context, **mode, return_attention_scores=need_scores)
            if need_scores:
                hidden, *block_scores = hidden
                scores.append(block_scores)
        by_kind = zip(*scores, strict=True)
        return self.normalize(hidden), [keras.ops.stack(list(kind), axis=1) for kind in by_kind]

    def relative_bias(self, inputs: Tensor) -> Tensor | None:
        """What the blocks share, if positions are relative."""
        return self._relative_bias(inputs) if self._relative_bias else None

    def normalize(self, hidden: Tensor) -> Tensor:
        """The norm that ends a pre-norm stack. The paper's stack has none."""
        return normalize(self._final_norm, hidden) if self._final_norm else hidden
