"""Running decoder blocks one token at a time, with their keys and values kept."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_transformer.decoding.search import select
from keras_transformer.layers import masks
from keras_transformer.layers.common import Tensor
from keras_transformer.layers.decoder import Memory, TransformerDecoder


class CachedDecoder:
    """A stack of built `TransformerDecoder` blocks, in the form that `beam_search` steps through.

    A row's hypotheses take the place of a sequence, so they share one copy of the source. They
    share one cache too, which is never reordered: each step adds an entry for each hypothesis,
    and a small mask says which entries are whose ancestors.

    Args:
        blocks: The stack, in order.
        batch_size, beam_size, max_length: As in the search.
        encoder_sequence, encoder_padding_mask: For blocks with cross-attention.

    Attributes:
        initial_state: The `state` to start the search with. Its layout is private.
    """

    def __init__(
        self,
        blocks: Sequence[TransformerDecoder],
        *,
        batch_size: Tensor | int,
        beam_size: int,
        max_length: Tensor | int,
        encoder_sequence: Tensor | None = None,
        encoder_padding_mask: Tensor | None = None,
    ) -> None:
        self._blocks = blocks
        self._beam_size = beam_size
        self._sources = [block._remember_source(encoder_sequence) for block in blocks]
        self._source_mask = masks.combine(keys=encoder_padding_mask)
        # XLA needs fixed shapes. Without it, a cache that grows does less work, and a
        # SavedModel is free of the XLA-only op behind `slice_update`.
        self._grows = keras.backend.backend() == "torch" or not isinstance(max_length, int)
        entries = max_length * (0 if self._grows else beam_size)

        def empty(block: TransformerDecoder) -> Memory:
            attention = block.self_attention
            shape = (batch_size, attention.num_heads, entries)
            keys = self._turned(ops.zeros((*shape, attention.key_dim), block.compute_dtype))
            return keys, ops.zeros((*shape, attention.value_dim), block.compute_dtype)

        ancestors = ops.zeros((batch_size, beam_size, entries), "bool")
        self.initial_state = (ancestors, tuple(empty(block) for block in blocks))

    def __call__(
        self, inputs: Tensor, parents: Tensor, index: Tensor, state: Any
    ) -> tuple[Tensor, Any]:
        """Outputs and new state for the embedded tokens `(batch, beam, width)` at `index`."""
        ancestors, memories = state
        beam = self._beam_size
        itself = ops.broadcast_to(ops.eye(beam) > 0, (ops.shape(inputs)[0], beam, beam))
        ancestors = self._append(select(ancestors, parents), itself, index)
        extended: list[Memory] = []
        for block, memory, source in zip(self._blocks, memories, self._sources, strict=True):

            def remember(hidden: Tensor, block: Any = block, memory: Memory = memory) -> Memory:
                keys, values = block.self_attention._remember(hidden)
                keys = self._append(memory[0], self._turned(keys), index, fixed_axis=3)
                values = self._append(memory[1], values, index)
                extended.append((keys, values))
                return self._turned(keys), values

            inputs, *_ = block._transform(
                inputs, remember, ancestors[:, None], source, self._source_mask
            )
        return inputs, (ancestors, tuple(extended))

    def _turned(self, keys: Tensor) -> Tensor:
        """A fixed cache holds its keys transposed, or XLA's product would turn them each step."""
        return keys if self._grows else ops.swapaxes(keys, 2, 3)

    def _append(self, entries: Tensor, new: Tensor, index: Tensor, fixed_axis: int = 2) -> Tensor:
        if self._grows:
            return ops.concatenate([entries, new], axis=2)
        corner = [0] * ops.ndim(entries)
        corner[fixed_axis] = index * self._beam_size
        return ops.slice_update(entries, corner, new)
