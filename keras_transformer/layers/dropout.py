"""Dropout with a mask that XLA fuses into its neighbours, and never stores."""

from collections.abc import Callable

import keras
import numpy as np
from keras import ops

from keras_transformer.layers.common import Tensor

# TensorFlow keeps an int32 range on the host, from where each mask would have to cross the bus.
_INDEX_TYPE = "int64" if keras.backend.backend() == "tensorflow" else "int32"


class Dropout(keras.layers.Dropout):
    """The mask is a hash of the seed and each element's index. torch uses its own fused kernel."""

    def call(self, inputs: Tensor, training: bool | None = False) -> Tensor:
        """In training, zero a share of the inputs and scale up the rest."""
        if not training or not self.rate or keras.backend.backend() == "torch":
            return super().call(inputs, training=training)
        return self.draw()(inputs)

    def draw(self) -> Callable[..., Tensor]:
        """One pass's dropout, as `drop(inputs, chunk=None)`. Each call repeats the mask."""
        if keras.backend.backend() == "torch":
            return self._draw_on_torch()
        seed = ops.cast(self.seed_generator.next(), "uint32")
        pass_key = _hash(_hash(seed[0]) ^ seed[1])

        def drop(inputs: Tensor, chunk: Tensor | None = None) -> Tensor:
            key = pass_key if chunk is None else _hash(pass_key ^ _hash(ops.cast(chunk, "uint32")))
            indices = ops.cast(ops.arange(ops.size(inputs), dtype=_INDEX_TYPE), "uint32")
            noise = _hash(_hash(indices + key) ^ key)
            is_kept = ops.reshape(noise >= np.uint32(self.rate * 2**32), ops.shape(inputs))
            return ops.where(is_kept, inputs * (1 / (1 - self.rate)), ops.zeros_like(inputs))

        return drop

    def _draw_on_torch(self) -> Callable[..., Tensor]:
        seeds: list[int] = []

        def drop(inputs: Tensor, chunk: Tensor | None = None) -> Tensor:
            if chunk is None:
                return self(inputs, training=True)
            if not seeds:  # Only now, as reading the seed waits for the device.
                seeds.extend(self.seed_generator.next().tolist())
            return keras.random.dropout(inputs, self.rate, seed=hash((*seeds, int(chunk))) % 2**31)

        return drop


def _hash(bits: Tensor) -> Tensor:
    """MurmurHash3's finaliser: each input bit flips each output bit half of the time."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits = (bits ^ ops.right_shift(bits, shift)) * np.uint32(factor)
    return bits ^ ops.right_shift(bits, 16)
