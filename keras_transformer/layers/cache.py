"""The keys and values that attention reads, in the forms in which decoding keeps them."""

from typing import NamedTuple

from keras import ops

from keras_transformer.layers.common import Tensor


class KeysValues(NamedTuple):
    """Projected keys and values, each `(batch, heads, entries, dim)`. As a cache, it grows."""

    keys: Tensor
    values: Tensor

    def write(self, new: "KeysValues", start: Tensor) -> "KeysValues":
        """The cache with `new` added. Its end is always at `start`."""
        keys = ops.concatenate([self.keys, new.keys], axis=2)
        return KeysValues(keys, ops.concatenate([self.values, new.values], axis=2))

    def read(self) -> "KeysValues":
        """All entries."""
        return self


class ScatteredCache(NamedTuple):
    """A cache of one size, in which each row's new keys and values go wherever there is room."""

    keys: Tensor  # (batch, heads, entries, dim)
    values: Tensor

    def write(self, new: KeysValues, places: Tensor) -> "ScatteredCache":
        """The cache with `new` in it. `places` has a row, head and entry for each new vector."""
        updates = (ops.reshape(each, (-1, each.shape[-1])) for each in new)
        pairs = zip(self, updates, strict=True)
        return ScatteredCache(*(ops.scatter_update(old, places, each) for old, each in pairs))

    def read(self) -> KeysValues:
        """All entries, the free ones too."""
        return KeysValues(*self)


class StackedCache(NamedTuple):
    """keras-nlp's cache: one tensor, `(batch, 2, entries, heads, dim)`, with the keys first."""

    tensor: Tensor

    def write(self, new: KeysValues, start: Tensor | None) -> "StackedCache":
        """The cache with `new` in its entries from `start` on; without `start`, unchanged."""
        if start is None:
            return self
        update = ops.cast(ops.swapaxes(ops.stack(list(new), axis=1), 2, 3), self.tensor.dtype)
        return StackedCache(ops.slice_update(self.tensor, [0, 0, start, 0, 0], update))

    def read(self) -> KeysValues:
        """All entries, the empty ones too."""
        return KeysValues(*(ops.swapaxes(self.tensor[:, side], 1, 2) for side in (0, 1)))


Cache = KeysValues | ScatteredCache | StackedCache
