"""Running decoder blocks one token at a time, with their keys and values kept."""

from collections.abc import Sequence

import keras
from keras import ops

from keras_transformer.layers import masks
from keras_transformer.layers.cache import Cache, FixedCache, KeysValues
from keras_transformer.layers.common import State, Tensor, select
from keras_transformer.layers.decoder import TransformerDecoder


class CachedDecoder:
    """A stack of built `TransformerDecoder` blocks, in the form that `beam_search` steps through.

    The hypotheses of a row lie along the sequence axis, so they share one copy of the source.
    They share one cache too, which is never reordered: each step adds an entry for each
    hypothesis, and a small mask says which entries are whose ancestors.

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
        self._sources = [block.project_source(encoder_sequence) for block in blocks]
        self._source_mask = masks.combine(keys=encoder_padding_mask)
        # XLA needs fixed shapes. Without it, a cache that grows does less work, and a
        # SavedModel is free of the XLA-only op behind `slice_update`.
        self._grows = keras.backend.backend() == "torch" or not isinstance(max_length, int)
        entries = max_length * (0 if self._grows else beam_size)

        def empty(block: TransformerDecoder) -> Cache:
            attention = block.self_attention
            keys, values = (
                ops.zeros((batch_size, attention.num_heads, entries, dim), block.compute_dtype)
                for dim in (attention.key_dim, attention.value_dim)
            )
            if self._grows:
                return KeysValues(keys, values)
            return FixedCache(ops.swapaxes(keys, 2, 3), values)

        ancestors = ops.zeros((batch_size, beam_size, entries), "bool")
        self.initial_state = (ancestors, tuple(empty(block) for block in blocks))

    def __call__(
        self, inputs: Tensor, parents: Tensor, index: Tensor, state: State
    ) -> tuple[Tensor, State]:
        """Outputs and new state for the embedded tokens `(batch, beam, width)` at `index`."""
        beam = self._beam_size
        ancestors, caches, start = select(state[0], parents), [], index * beam
        itself = ops.broadcast_to(ops.eye(beam) > 0, (ops.shape(inputs)[0], beam, beam))
        if self._grows:
            ancestors = ops.concatenate([ancestors, itself], axis=2)
        else:
            ancestors = ops.slice_update(ancestors, [0, 0, start], itself)
        visible = ancestors[:, None]
        for block, cache, source in zip(self._blocks, state[1], self._sources, strict=True):
            inputs, cache, _ = block.transform(
                inputs, visible, source, self._source_mask, cache=cache, cache_index=start
            )
            caches.append(cache)
        return inputs, (ancestors, tuple(caches))
