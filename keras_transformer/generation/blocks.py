"""Calling a user's decoder blocks in generation, with the masks that they had in training."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
from keras import ops

from keras_transformer.core.errors import InputError
from keras_transformer.generation.compiled import map_tensors
from keras_transformer.generation.stepper import accepts
from keras_transformer.layers.common import State, Tensor

Blocks = Sequence[Callable[..., Tensor]]


class Encoded(NamedTuple):
    """An encoder's output, with its implicit Keras masks made explicit.

    A tensor loses its implicit mask when it enters a compiled function or a loop.
    """

    sequence: State  # A tensor, tensors nested in any way, or None.
    implicit_masks: State
    padding_mask: Tensor | None  # The mask that the caller passed by name.

    @classmethod
    def of(cls, sequence: State, padding_mask: Tensor | None) -> "Encoded":
        """Collect the masks of an encoder's output."""
        masks = map_tensors(implicit_mask, sequence)
        if padding_mask is not None:
            padding_mask = ops.cast(padding_mask, "bool")
            masks = masks if keras.tree.is_nested(sequence) else padding_mask
        return cls(map_tensors(ops.convert_to_tensor, sequence), masks, padding_mask)


def run_blocks(blocks: Blocks, hidden: Tensor, encoded: Encoded, **options: Any) -> Tensor:
    """Call each block as `block(hidden[, encoder_sequence], **options)`."""
    sequence = map_tensors(_with_mask, encoded.sequence, encoded.implicit_masks)
    memory = [] if sequence is None else [sequence]
    for block in blocks:
        named = {}
        if encoded.padding_mask is not None and accepts(block, "encoder_padding_mask"):
            named["encoder_padding_mask"] = encoded.padding_mask
        hidden = block(hidden, *memory, **named, **options)
    return hidden


def layers_of(part: object) -> list[keras.Layer]:
    """The part if it is a layer, the layer whose method it is, or the layers that it names."""
    found = [part, getattr(part, "__self__", None)]
    if inspect.isfunction(part):
        names = inspect.getclosurevars(part)
        found += [*names.nonlocals.values(), *names.globals.values()]
    return [each for each in found if isinstance(each, keras.Layer)]


def check_built(blocks: Blocks) -> None:
    """Refuse a block whose weights would have to be created within a compiled function."""
    for block in blocks:
        if isinstance(block, keras.Layer) and not block.built:
            raise InputError(f"The block {block.name} has no weights yet. Call or build it first.")


# Keras offers no public function to read or attach an implicit mask, but a layer can do both.


def implicit_mask(tensor: Tensor) -> Tensor | None:
    """The implicit Keras mask of a tensor, if it has one."""
    masks = []

    def record(inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        masks.append(mask)
        return inputs

    _layer(record)(tensor)
    return masks[-1]


def _with_mask(tensor: Tensor, mask: Tensor | None) -> Tensor:
    return tensor if mask is None else _layer(ops.copy, mask=lambda *_: mask)(tensor)


def _layer(function: Callable[..., Tensor], **options: Any) -> keras.Layer:
    layer = keras.layers.Lambda(function, autocast=False, name="implicit_mask", **options)
    layer.supports_masking = True
    return layer
