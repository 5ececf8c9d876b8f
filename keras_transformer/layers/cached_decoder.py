"""Running decoder blocks one token at a time, with their keys and values kept."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import keras
from keras import ops

from keras_transformer.errors import InputError
from keras_transformer.layers.cache import Cache, FixedCache, KeysValues
from keras_transformer.layers.common import State, Tensor, select
from keras_transformer.layers.decoder import TransformerDecoder
from keras_transformer.layers.masks import Mask


class _State(NamedTuple):
    prompt_positions: Tensor  # (batch, prompt length), -1 at padding
    ancestors: Tensor  # (batch, beam, entries): the entries that each hypothesis continues
    caches: tuple[Cache, ...]


class CachedDecoder:
    """A stack of built `TransformerDecoder` blocks, in the form that `beam_search` steps through.

    The hypotheses of a row lie along the sequence axis, so they share one copy of the source.
    They share one cache too, which is never reordered: each step adds an entry for each
    hypothesis, and a small mask says which entries are whose ancestors.

    Args:
        blocks: The stack, in order.
        batch_size, beam_size, max_length: As in the search. A prompt does not count in the length.
        encoder_sequence, encoder_padding_mask: For blocks with cross-attention.
        relative_bias: What `RelativePositionBias` returns, if the blocks take that.
        attention_bias: A function from the positions of queries and keys, each `(batch, count)`,
            to their bias, `(batch, heads, queries, keys)`.

    Attributes:
        initial_state: The `state` to start the search with, if there is no prompt. Its layout
            is private.

    Example:
        >>> block, prompts = TransformerDecoder(32, num_heads=2), keras.ops.ones((2, 5, 16))
        >>> block.build(prompts.shape)
        >>> decoder = CachedDecoder([block], batch_size=2, beam_size=1, max_length=8)
        >>> outputs, state = decoder.prefill(prompts)
        >>> parents = keras.ops.zeros((2, 1), "int32")
        >>> tuple(decoder(prompts[:, :1], parents, 0, state)[0].shape)
        (2, 1, 16)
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
        relative_bias: Tensor | None = None,
        attention_bias: Callable[[Tensor, Tensor], Tensor] | None = None,
    ) -> None:
        for block in blocks:
            if not block.built:
                raise InputError(
                    f"The block {block.name} has no weights yet. Call or build it first."
                )
        self._blocks = blocks
        self._beam_size = beam_size
        self._sources = [block.project_source(encoder_sequence) for block in blocks]
        self._source_mask = Mask(Mask(keys=encoder_padding_mask).visible())
        self._relative_bias, self._attention_bias = relative_bias, attention_bias
        by_position = [x for block in blocks for x in (block.rotary, block.sliding_window)]
        self._needs_positions = any(
            x is not None for x in (*by_position, relative_bias, attention_bias)
        )
        # XLA needs fixed shapes. Without it, a cache that grows does less work, and a
        # SavedModel is free of the XLA-only op behind `slice_update`.
        self._grows = keras.backend.backend() == "torch" or not isinstance(max_length, int)
        entries = max_length * (0 if self._grows else beam_size)

        def empty(block: TransformerDecoder) -> KeysValues:
            attention = block.self_attention
            shape = (batch_size, attention.num_key_value_heads, entries)
            dims = attention.key_dim, attention.value_dim
            return KeysValues(*(ops.zeros((*shape, dim), block.compute_dtype) for dim in dims))

        self._empty = [empty(block) for block in blocks]
        ancestors = ops.zeros((batch_size, beam_size, entries), "bool")
        caches = tuple(map(self._as_cache, self._empty))
        self.initial_state = _State(ops.zeros((batch_size, 0), "int32"), ancestors, caches)

    def prefill(self, inputs: Tensor, padding_mask: Tensor | None = None) -> tuple[Tensor, State]:
        """Outputs for whole embedded prompts, and the state to start the search with.

        `inputs` are `(batch, length, width)`. `padding_mask`, `(batch, length)`, is false where a
        shorter prompt is padded, on either side. The search's `index` then counts from 0 again.
        """
        inputs = ops.convert_to_tensor(inputs)
        batch, length, _ = ops.shape(inputs)
        is_real = (
            ops.ones((batch, length), "bool")
            if padding_mask is None
            else ops.cast(padding_mask, "bool")
        )
        positions = ops.where(is_real, ops.cumsum(ops.cast(is_real, "int32"), axis=1) - 1, -1)
        mask = self._with_positions(Mask(keys=is_real, causal=True), positions, positions)
        caches = []
        for block, empty, source in zip(self._blocks, self._empty, self._sources, strict=True):
            nothing = KeysValues(*(each[:, :, :0] for each in empty))
            inputs, prompt, _ = block.transform(
                inputs, mask, source, self._source_mask, cache=nothing
            )
            assert isinstance(prompt, KeysValues)
            caches.append(self._as_cache(prompt.write(empty, length)))
        seen = ops.broadcast_to(is_real[:, None], (batch, self._beam_size, length))
        ancestors = ops.concatenate([seen, self.initial_state.ancestors], axis=2)
        return inputs, _State(ops.cast(positions, "int32"), ancestors, tuple(caches))

    def __call__(
        self, inputs: Tensor, parents: Tensor, index: Tensor, state: State
    ) -> tuple[Tensor, State]:
        """Outputs and new state for the embedded tokens `(batch, beam, width)` of step `index`."""
        beam = self._beam_size
        if inputs.shape[1] not in (None, beam):
            raise InputError(
                f"A step takes one token for each of the {beam} hypotheses of a row, but got "
                f"{inputs.shape[1]}. Give a whole prompt to `prefill`."
            )
        prompt_positions, ancestors, caches = state
        start = ops.shape(prompt_positions)[1] + index * beam
        itself = ops.broadcast_to(ops.eye(beam) > 0, (ops.shape(inputs)[0], beam, beam))
        if self._grows:
            ancestors = ops.concatenate([select(ancestors, parents), itself], axis=2)
        else:
            ancestors = ops.slice_update(select(ancestors, parents), [0, 0, start], itself)
        mask = Mask(ancestors[:, None])
        if self._needs_positions:
            lengths = ops.sum(ops.cast(prompt_positions >= 0, "int32"), axis=1, keepdims=True)
            count = ops.shape(ancestors)[2] - ops.shape(prompt_positions)[1]
            written = lengths + ops.arange(count, dtype="int32") // beam
            keys = ops.concatenate([prompt_positions, written], axis=1)
            mask = self._with_positions(mask, lengths + ops.cast(index, "int32"), keys)
        updated: list[State] = []
        for block, cache, source in zip(self._blocks, caches, self._sources, strict=True):
            inputs, cache, _ = block.transform(
                inputs, mask, source, self._source_mask, cache=cache, cache_index=start
            )
            updated.append(cache)
        return inputs, _State(prompt_positions, ancestors, tuple(updated))

    def _with_positions(self, mask: Mask, queries: Tensor, keys: Tensor) -> Mask:
        bias = self._attention_bias(queries, keys) if self._attention_bias else None
        return mask._replace(
            query_positions=queries,
            key_positions=keys,
            bias=bias,
            relative_bias=self._relative_bias,
        )

    def _as_cache(self, entries: KeysValues) -> Cache:
        if self._grows:
            return entries
        return FixedCache(ops.swapaxes(entries.keys, 2, 3), entries.values)
