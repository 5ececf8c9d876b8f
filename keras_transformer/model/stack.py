"""The encoder or the decoder: an embedding, then N blocks (section 3.1)."""

from typing import Generic, TypeVar

import keras

from keras_transformer.config import TransformerConfig
from keras_transformer.layers.block import LAYER_NORM_EPSILON, Block
from keras_transformer.layers.common import Shape, Tensor
from keras_transformer.layers.dropout import Dropout
from keras_transformer.layers.embedding import PositionalEmbedding

BlockType = TypeVar("BlockType", bound=Block)
_BLOCK_OPTIONS = """intermediate_dim num_heads key_dim value_dim dropout attention_dropout
    activation normalize_first"""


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
        self.embedding = embedding
        self.dropout = Dropout(config.dropout, dtype=dtype, name=f"{name}_dropout")
        self.blocks: list[BlockType] = []
        options = {option: getattr(config, option) for option in _BLOCK_OPTIONS.split()}
        for index in range(config.num_layers):
            block = block_type(**options, dtype=dtype, name=f"{name}_{index}")
            block.build(*input_shapes)
            self.blocks.append(block)
        self._final_norm = config.normalize_first and keras.layers.LayerNormalization(
            epsilon=LAYER_NORM_EPSILON, dtype=dtype, name=f"{name}_norm"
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
        scores = []
        for block in self.blocks:
            hidden = block(hidden, **context, **mode, return_attention_scores=need_scores)
            if need_scores:
                hidden, *block_scores = hidden
                scores.append(block_scores)
        by_kind = zip(*scores, strict=True)
        return self.normalize(hidden), [keras.ops.stack(list(kind), axis=1) for kind in by_kind]

    def normalize(self, hidden: Tensor) -> Tensor:
        """The norm that ends a pre-norm stack. The paper's stack has none."""
        return self._final_norm(hidden) if self._final_norm else hidden
