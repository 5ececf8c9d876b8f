"""Generation with a `Transformer`. It runs the model's `encode` and `decode`, overridden or not."""

from typing import TYPE_CHECKING, Any

import numpy as np
from keras import ops

from keras_transformer.core.errors import InputError
from keras_transformer.core.tokens import END_ID, PAD_ID, START_ID
from keras_transformer.generation.compiled import eagerly, is_traced
from keras_transformer.generation.generator import Generated, Generator
from keras_transformer.generation.options import GenerationOptions
from keras_transformer.generation.prompts import padded_ids
from keras_transformer.generation.search import NO_TOKEN
from keras_transformer.generation.stepper import Stepper
from keras_transformer.layers.common import State, Tensor

if TYPE_CHECKING:
    from keras_transformer.model.transformer import Transformer


def learned_length(model: "Transformer") -> int | None:
    """The number of learned positions, or None if the model's positions have no limit."""
    return model.config.max_length if model.config.learned_positions else None


def encoded(model: "Transformer", source_ids: Tensor) -> tuple[Tensor, Tensor]:
    """The `memory` and the `source_mask` that `decode` takes."""
    return model.encode(source_ids), ops.not_equal(source_ids, PAD_ID)


def stepper_of(model: "Transformer") -> Stepper:
    """A stepper whose outputs are logits, and whose context is the result of `encoded`."""

    def decode(ids: Tensor, positions: Tensor, context: State, **cache: Any) -> Tensor:
        return model.decode(ids if cache else ids[:, : learned_length(model)], *context, **cache)

    methods = model.decode, model.make_block
    if {getattr(x, "__module__", None) for x in methods} == {"keras_transformer.model.transformer"}:
        return Stepper(decode, uses_cache=True)
    with eagerly():
        context = encoded(model, ops.array([[START_ID, END_ID]], "int32"))
    return Stepper.checked(decode, [model.decode], context)


class TargetGenerator(Generator):
    """The generator behind `Transformer.generate`."""

    def __init__(self, model: "Transformer") -> None:
        super().__init__(model, [], lambda logits: logits)
        self._model = model

    def translate(
        self, source_ids: Any, prompts: Any, *, max_new_tokens: int, **options: Any
    ) -> Generated:
        """Generate after the start token and any prompts."""
        sources = padded_ids(source_ids, name="source_ids")
        if not is_traced(sources) and sources.size:
            longest = int((sources > NO_TOKEN).sum(axis=1).max())
            self._check_range(int(sources.max()), longest - 1)
            sources = sources[:, : learned_length(self._model)]
        # NumPy keeps concrete ids on the host, where they can still be checked.
        library: Any = ops if is_traced(sources) or is_traced(prompts) else np
        ids = library.full_like(sources[:, :1], START_ID)
        if prompts is not None:
            forced = padded_ids(prompts)
            start = library.where(forced[:, :1] == START_ID, NO_TOKEN, START_ID)
            ids = library.concatenate([library.zeros_like(forced[:, :1]) + start, forced], axis=1)
        checked = GenerationOptions.checked(**options)
        return self._generate(ids, library.maximum(sources, PAD_ID), max_new_tokens, checked)

    def _make_stepper(self, context: State) -> Stepper:
        return stepper_of(self._model)

    def _encode(self, context: State) -> State:
        return encoded(self._model, context)

    def _check_range(self, token: int, position: int) -> None:
        size, length = self._model.config.vocabulary_size, learned_length(self._model)
        if token >= size:
            raise InputError(
                f"The id {token} is outside the {size} ids. Use the model's tokenizer."
            )
        if length and position >= length:
            raise InputError(
                f"This needs {position + 1} positions, but the model has learned only {length}. "
                "Shorten the sources and prompts, or lower max_new_tokens."
            )
