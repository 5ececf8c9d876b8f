"""Dropout with a mask that XLA fuses into its neighbours, and never stores."""

import keras
import numpy as np
from keras import ops

from keras_transformer.layers.common import Tensor


class Dropout(keras.layers.Dropout):
    """The mask is a hash of the seed and each element's index. torch uses its own fused kernel."""

    def call(self, inputs: Tensor, training: bool | None = False) -> Tensor:
        """In training, zero a share of the inputs and scale up the rest."""
        if not training or not self.rate or keras.backend.backend() == "torch":
            return super().call(inputs, training=training)
        seed = ops.cast(self.seed_generator.next(), "uint32")
        key = _hash(_hash(seed[0]) ^ seed[1])
        indices = ops.cast(ops.arange(ops.size(inputs), dtype="int32"), "uint32")
        noise = _hash(_hash(indices + key) ^ key)
        is_kept = ops.reshape(noise >= np.uint32(self.rate * 2**32), ops.shape(inputs))
        return ops.where(is_kept, inputs * (1 / (1 - self.rate)), ops.zeros_like(inputs))


def _hash(bits: Tensor) -> Tensor:
    """MurmurHash3's finaliser: each input bit flips each output bit half of the time."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits = (bits ^ ops.right_shift(bits, shift)) * np.uint32(factor)
    return bits ^ ops.right_shift(bits, 16)
