"""Running decoder blocks token by token, for users who write a loop or a step function."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
from keras import ops

from keras_transformer.core.errors import InputError
from keras_transformer.generation.blocks import Encoded, check_built, implicit_mask, run_blocks
from keras_transformer.generation.compiled import is_traced
from keras_transformer.generation.stepper import Stepper
from keras_transformer.layers.cache import History
from keras_transformer.layers.common import State, Tensor
from keras_transformer.layers.decoder import TransformerDecoder


class _State(NamedTuple):
    prompt_lengths: Tensor  # (batch, 1)
    history: History


class CachedDecoder:
    """Runs a stack of built decoder blocks one token at a time. `Generator` is simpler to use.

    Args:
        blocks: The stack, in order. They are called as `Generator` calls them.
        batch_size, beam_size, max_length: As in `beam_search`. The length excludes any prompt.
        encoder_sequence: The encoder's output, for blocks with cross-attention.
        encoder_padding_mask: False at that output's padding. Defaults to its implicit mask.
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
        blocks: Sequence[keras.Layer],
        *,
        batch_size: Tensor | int,
        beam_size: int,
        max_length: Tensor | int,
        encoder_sequence: Tensor | None = None,
        encoder_padding_mask: Tensor | None = None,
        relative_bias: Tensor | None = None,
        attention_bias: Callable[[Tensor, Tensor], Tensor] | None = None,
    ) -> None:
        check_built(blocks)

        def decode(inputs: Tensor, positions: Tensor, encoded: Encoded, **options: Any) -> Tensor:
            if relative_bias is not None:
                options["relative_bias"] = relative_bias
            if attention_bias is not None:
                keys = options["cache"].key_positions if "cache" in options else positions
                options["attention_bias"] = attention_bias(positions, keys)
            return run_blocks(blocks, inputs, encoded, **options)

        self._beam_size, self._room = beam_size, beam_size * max_length
        built = blocks[0].get_build_config()
        shape = built.get("input_shape") or next(iter(built["shapes_dict"].values()))
        self._dtype, width = blocks[0].compute_dtype, shape[-1]
        encoded = Encoded.of(encoder_sequence, encoder_padding_mask)
        self._stepper = Stepper(decode, uses_cache=True)
        if any(type(block) is not TransformerDecoder for block in blocks):
            self._stepper = Stepper.checked(decode, [*blocks], encoded, width)
        # A pass over one token of padding gives an empty history, and the encoder's keys.
        padding = ops.zeros((batch_size, 1, width), self._dtype), ops.zeros((batch_size, 1), "bool")
        _, self._sources, history = self._stepper.prefill(*padding, encoded, beam_size)
        self.initial_state = _State(
            ops.zeros((batch_size, 1), "int32"), history.resized(self._room)
        )

    def prefill(self, inputs: Tensor, padding_mask: Tensor | None = None) -> tuple[Tensor, State]:
        """Outputs for whole embedded prompts, and the state to start the search with.

        `inputs` are `(batch, length, width)`. `padding_mask`, `(batch, length)`, is false where a
        shorter prompt is padded, on either side. It defaults to the implicit mask of the inputs.
        The search's `index` then counts from 0 again.
        """
        padding_mask = implicit_mask(inputs) if padding_mask is None else padding_mask
        batch, length, _ = ops.shape(inputs)
        is_real = ops.cast(
            ops.ones((batch, length)) if padding_mask is None else padding_mask, "bool"
        )
        outputs, _, history = self._stepper.prefill(
            ops.cast(inputs, self._dtype), is_real, self._sources.context, self._beam_size
        )
        lengths = ops.sum(ops.cast(is_real, "int32"), axis=1, keepdims=True)
        return outputs, _State(lengths, history.resized(length + self._room))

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
        entries = ops.shape(history.positions)[1]
        is_full = ops.max(history.entries_needed()) > entries
        if not is_traced(is_full) and is_full:
            history, is_full = history.resized(2 * entries + self._beam_size), False
        position = lengths + ops.cast(index, "int32")
        outputs, history = self._stepper.step(
            ops.cast(inputs, self._dtype), parents, position, self._sources, history
        )
        # A compiled loop can neither grow the cache nor raise an error, so its outputs become NaN.
        return outputs * ops.cast(ops.where(is_full, float("nan"), 1.0), outputs.dtype), _State(
            lengths, history
        )
