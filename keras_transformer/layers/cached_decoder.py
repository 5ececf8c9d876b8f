"""Running decoder blocks one token at a time, with their keys and values kept."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import keras
from keras import ops

from keras_transformer.errors import InputError
from keras_transformer.layers.cache import KeysValues, ScatteredCache
from keras_transformer.layers.common import State, Tensor
from keras_transformer.layers.decoder import TransformerDecoder
from keras_transformer.layers.history import Context, History
from keras_transformer.layers.masks import Mask

_STEPS_IN_A_STAGE = 16


class _State(NamedTuple):
    prompt_lengths: Tensor  # (batch, 1)
    history: History


class CachedDecoder:
    """A stack of built `TransformerDecoder` blocks, in the form that `beam_search` steps through.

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
        sources = [block.project_source(encoder_sequence) for block in blocks]
        source_mask = Mask(Mask(keys=encoder_padding_mask).visible())
        self._context = Context(blocks, sources, source_mask, relative_bias, attention_bias)
        self._beam_size = beam_size
        # A compiled loop needs one shape. On torch, a cache that grows does less work.
        self._grows = keras.backend.backend() == "torch"
        self._room = beam_size * (_STEPS_IN_A_STAGE if self._grows else max_length)
        self._empty = History.empty(blocks, batch_size, beam_size)
        no_prompts = ops.zeros((batch_size, 1), "int32")
        self.initial_state = _State(no_prompts, self._empty.resized(self._room))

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
        context, caches = self._context, []
        mask = context.with_positions(Mask(keys=is_real, causal=True), positions, positions)
        parts = zip(context.blocks, context.sources, self._empty.caches, strict=True)
        for block, source, empty in parts:
            inputs, prompt, _ = block.transform(
                inputs, mask, source, context.source_mask, cache=empty.read()
            )
            assert isinstance(prompt, KeysValues)
            caches.append(ScatteredCache(*prompt))
        seen = ops.broadcast_to(is_real[:, None], (batch, self._beam_size, length))
        history = History(seen, ops.cast(positions, "int32"), tuple(caches))
        lengths = ops.sum(ops.cast(is_real, "int32"), axis=1, keepdims=True)
        return inputs, _State(lengths, history.resized(length + self._room))

    def __call__(
        self, inputs: Tensor, parents: Tensor, index: Tensor, state: State
    ) -> tuple[Tensor, State]:
        """Outputs and new state for the embedded tokens `(batch, beam, width)` of step `index`."""
        if inputs.shape[1] not in (None, self._beam_size):
            raise InputError(
                f"A step takes one token for each of the {self._beam_size} hypotheses of a row, "
                f"but got {inputs.shape[1]}. Give a whole prompt to `prefill`."
            )
        lengths, history = state
        entries = history.positions.shape[1]
        if self._grows and ops.max(history.entries_needed()) > entries:
            history = history.resized(entries + self._room)
        position = lengths + ops.cast(index, "int32")
        outputs, history = self._context.step(inputs, parents, position, history)
        return outputs, _State(lengths, history)
