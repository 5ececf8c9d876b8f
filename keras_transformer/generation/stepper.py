"""Running a decoder one token at a time, with the cache if the decoder's code allows that."""

import inspect
import logging
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
from keras import ops

from keras_transformer.generation.compiled import eagerly, is_traced, map_tensors
from keras_transformer.generation.search import NO_TOKEN, Beams
from keras_transformer.layers.cache import Cache, History, KeysValues
from keras_transformer.layers.common import State, Tensor
from keras_transformer.layers.kernels import select

# `decode(ids, positions, context)` runs a decoder on whole sequences. With the further argument
# `cache`, it runs on the newest tokens alone.
Decode = Callable[..., Tensor]
# Two passes agree if their outputs differ by less than this share of their norm.
_TOLERANCES = {"float16": 1e-2, "bfloat16": 5e-2}
_FLOAT32_TOLERANCE = 3e-3  # A GPU may multiply in TF32, whose mantissa has only ten bits.


class Sources(NamedTuple):
    """What every step reads and no step changes. Each tensor has the batch as its first axis."""

    context: State  # The encoder's output and its masks.
    keys_values: list[KeysValues]  # Those of each cross-attention layer.


class Stepper(NamedTuple):
    """Runs `decode` over prompts, and then over one new token of each hypothesis at a time.

    Without `uses_cache`, the history holds the ids, and each step runs on all tokens so far.
    """

    decode: Decode
    uses_cache: bool

    @classmethod
    def checked(cls, decode: Decode, parts: list[Any], context: State) -> "Stepper":
        """A stepper that uses the cache only if that does not change the decoder's outputs.

        Every one of the decoder's `parts` must take a `cache` argument. A part may still drop that
        argument, or mix tokens outside attention, so both ways are also compared in a short trial.
        """
        uses_cache = all(accepts(part, "cache") for part in parts)
        if uses_cache:
            with eagerly():
                uses_cache = _cache_changes_nothing(decode, context, _tolerance(parts))
        if not uses_cache:
            logging.getLogger("keras_transformer").warning(
                "This decoder does not take `cache`, or gives other outputs with it. So each step "
                "of generation runs it on all tokens so far, which is correct but slow."
            )
        return cls(decode, uses_cache)

    def trial_outputs(self, context: State) -> Tensor:
        """The outputs of one step on made-up tokens, with a made-up row in place of `context`."""
        # Two hypotheses continue the prompt [1, 2].
        ids = ops.array([[[1, 2, 1], [1, 2, 2]]], "int32")
        beams = Beams.start(ids[:, 0], ops.ones((1,), "int32"), beam_size=2, room=0)
        beams = beams._replace(live=beams.live._replace(ids=ids))
        sources, history = self.start(ids[:, 0], map_tensors(_made_up_row, context), beam_size=2)
        return self.next_token(beams, sources, history.resized(4))[0]

    def start(self, prompts: Tensor, context: State, beam_size: int) -> tuple[Sources, History]:
        """Fill the history with left-padded prompts, except for the last token of each.

        The first step of the search runs that last token.
        """
        length = ops.shape(prompts)[1]
        is_real = ops.logical_and(
            prompts > NO_TOKEN, ops.arange(length, dtype="int32") < length - 1
        )
        ids, cache = ops.maximum(prompts, 0), Cache.for_prompts(is_real)
        if self.uses_cache:
            self.decode(ids, cache.positions, context, cache=cache)
        else:
            cache.append_numbers(ids)
        history = cache.history
        history = history._replace(ancestors=ops.tile(history.ancestors, (1, beam_size, 1)))
        return Sources(context, cache.sources), history

    def next_token(
        self, beams: Beams, sources: Sources, history: History
    ) -> tuple[Tensor, History]:
        """Run the newest token of each live hypothesis."""
        ids = beams.live.ids
        position = ops.sum(ops.cast(ids[:, 0] > NO_TOKEN, "int32"), axis=1, keepdims=True) - 1
        cache = Cache.for_step(history, sources.keys_values, beams.parents, position)
        return self._run(beams.tokens, sources.context, cache, ops.shape(ids)[2]), cache.history

    def _run(self, ids: Tensor, context: State, cache: Cache, longest: Tensor | int) -> Tensor:
        if self.uses_cache:
            positions = ops.broadcast_to(cache.positions, ops.shape(ids))
            return self.decode(ids, positions, context, cache=cache)
        sequences, lengths = cache.append_and_gather(ids, longest)
        rows = lengths.shape[1]
        # Positions stop at a sequence's last token, as a table of learned ones may end there.
        indices = ops.arange(ops.shape(sequences)[1], dtype="int32")
        positions = ops.minimum(indices, ops.maximum(ops.reshape(lengths, (-1, 1)) - 1, 0))
        context = map_tensors(lambda tensor: ops.repeat(tensor, rows, axis=0), context)
        outputs = self.decode(sequences, positions, context)
        newest = select(outputs, ops.repeat(cache.positions, rows, axis=0))
        return ops.reshape(newest, (*ops.shape(ids), *outputs.shape[2:]))


def accepts(function: Any, argument: str) -> bool:
    """Whether a layer or a function can be called with this keyword argument."""
    function = function.call if isinstance(function, keras.Layer) else function
    parameters = inspect.signature(function).parameters.values()
    return any(each.name == argument or each.kind is each.VAR_KEYWORD for each in parameters)


def _cache_changes_nothing(decode: Decode, context: State, tolerance: float) -> bool:
    def outputs(stepper: Stepper) -> Tensor:
        return ops.cast(stepper.trial_outputs(context), "float32")

    expected = outputs(Stepper(decode, uses_cache=False))
    try:
        errors = outputs(Stepper(decode, uses_cache=True)) - expected
    except Exception:  # The user's code may fail in any way when it is given a cache.
        return False
    error, size = (ops.sqrt(ops.sum(ops.square(each), axis=-1)) for each in (errors, expected))
    agrees = ops.all(error <= tolerance * size)
    # Within a caller's `jax.jit` the outputs have no values to compare. The trial then fails only
    # if the decoder raises an exception.
    return is_traced(agrees) or bool(agrees)


def _made_up_row(tensor: Tensor) -> Tensor:
    """A batch of one like `tensor`, which may be symbolic: random features, or a mask of ones."""
    shape = (1, *(size or 2 for size in tensor.shape[1:]))
    dtype = keras.backend.standardize_dtype(tensor.dtype)
    if "float" in dtype:
        return keras.random.normal(shape, dtype=dtype, seed=0)
    return ops.ones(shape, dtype)


def _tolerance(parts: list[Any]) -> float:
    default = keras.config.dtype_policy().compute_dtype
    dtypes = [getattr(getattr(part, "__self__", part), "compute_dtype", default) for part in parts]
    return max(_TOLERANCES.get(dtype, _FLOAT32_TOLERANCE) for dtype in [default, *dtypes])
