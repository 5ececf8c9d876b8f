"""The keys and values that attention keeps from one decoding step to the next.

The hypotheses of a beam lie along the sequence axis of one row, so they share one copy of the
source. They also share one cache, which is never reordered: a small mask says which entries are
the ancestors of which hypothesis. An entry that no hypothesis continues is overwritten, so a whole
beam fills barely more entries than one hypothesis does.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from keras import ops

from keras_transformer.layers.common import Tensor, resize
from keras_transformer.layers.kernels import select, top_k
from keras_transformer.layers.masks import Mask

# Projected keys and values, each of shape (batch, heads, length, dim).
KeysValues = tuple[Tensor, Tensor]
# Computes an attention layer's keys and values. Its argument is their positions, or None.
Project = Callable[[Tensor | None], KeysValues]


class History(NamedTuple):
    """All that is kept of the tokens so far. Rows may be dropped or replaced between two steps."""

    ancestors: Tensor  # (batch, beam, entries): the entries that each hypothesis continues
    positions: Tensor  # (batch, entries): the position of each entry's token
    tensors: tuple[Tensor, ...] = ()  # (batch, heads, entries, dim), in the order of writing

    def entries_needed(self) -> Tensor:
        """`(batch,)`: the cache size that each row needs for its tokens and one more step."""
        numbers = ops.arange(1, ops.shape(self.ancestors)[2] + 1, dtype="int32")
        last = ops.max(ops.where(self.ancestors, numbers, 0), axis=(1, 2))
        return last + self.ancestors.shape[1]

    def resized(self, entries: Tensor | int) -> "History":
        """Pad or cut the cache to `entries` entries."""
        tensors = tuple(resize(tensor, 2, entries) for tensor in self.tensors)
        return History(
            resize(self.ancestors, 2, entries), resize(self.positions, 1, entries), tensors
        )


class Cache:
    """What one pass over new tokens reads and writes. Layers get it as their `cache` argument.

    The layers are told apart by the order in which they use the cache, so every pass must call
    the same layers in the same order. This class is no tuple, because Keras would look inside a
    tuple and cast its tensors.

    Attributes:
        positions: `(batch, new tokens or 1)`: the positions of the tokens of this pass.
        key_positions: `(batch, entries)`: the positions of all tokens in the cache.
        sources: The keys and values of each cross-attention, which only the first pass computes.
    """

    def __init__(
        self,
        positions: Tensor,
        history: History,
        sources: Sequence[KeysValues] = (),
        new_entries: Tensor | None = None,
    ) -> None:
        self.positions, self.key_positions = positions, history.positions
        self.sources = list(sources)
        self._history, self._new_entries = history, new_entries
        self._written: list[Tensor] = []
        self._unread_sources = iter(sources)

    @classmethod
    def for_prompts(cls, is_real: Tensor) -> "Cache":
        """The cache of the first pass. `is_real`, `(batch, length)`, is false at padding."""
        positions = ops.cast(ops.cumsum(ops.cast(is_real, "int32"), axis=1), "int32") - 1
        positions = ops.maximum(positions, 0)
        return cls(positions, History(is_real[:, None], positions))

    @classmethod
    def for_step(
        cls, history: History, sources: Sequence[KeysValues], parents: Tensor, position: Tensor
    ) -> "Cache":
        """The cache of a pass over one new token for each hypothesis.

        `parents`, `(batch, beam)`, are the hypotheses that the tokens continue, and `position`
        has shape `(batch, 1)`. The history must have a free entry for each token.
        """
        ancestors = select(history.ancestors, parents)
        entries = ops.arange(ops.shape(ancestors)[2], dtype="int32")
        # The lowest free entries are taken, so that the end of the cache can be cut off again.
        ranks = ops.where(ops.any(ancestors, axis=1), float("-inf"), -ops.cast(entries, "float32"))
        _, chosen = top_k(ranks, ancestors.shape[1])
        is_new = ops.equal(chosen[:, :, None], entries)
        positions = ops.where(ops.any(is_new, axis=1), position, history.positions)
        history = History(ops.logical_or(ancestors, is_new), positions, history.tensors)
        return cls(position, history, sources, chosen)

    @property
    def history(self) -> History:
        """The history with all that this pass has written."""
        return self._history._replace(tensors=tuple(self._written))

    def append(self, new: Tensor) -> Tensor:
        """Write `new`, `(batch, heads, new tokens, dim)`, to the cache, and return all entries."""
        if self._new_entries is not None:
            old = self._history.tensors[len(self._written)]
            places = _places(self._new_entries, old.shape[1])
            new = ops.scatter_update(old, places, ops.reshape(new, (-1, old.shape[-1])))
        self._written.append(new)
        return new

    def append_numbers(self, new: Tensor) -> Tensor:
        """Like `append`, but for one number per token. `new` has shape `(batch, new tokens)`."""
        return self.append(new[:, None, :, None])[:, 0, :, 0]

    def append_and_gather(self, ids: Tensor, longest: Tensor | int) -> tuple[Tensor, Tensor]:
        """Store the newest ids, `(batch, beam)`, for a decoder that takes no cache.

        Returns each hypothesis's ids so far, padded with zeros to `(batch * beam, length)`, and
        their lengths, `(batch, beam)`. The length is at most `longest`.
        """
        ancestors = self._history.ancestors
        ranks = ops.where(ancestors, self.key_positions[:, None], ops.shape(ancestors)[2])
        in_order = select(self.append_numbers(ids), ops.argsort(ranks, axis=-1)[:, :, :longest])
        length, lengths = ops.shape(in_order)[2], ops.sum(ops.cast(ancestors, "int32"), axis=-1)
        is_real = ops.arange(length, dtype="int32") < lengths[:, :, None]
        return ops.reshape(ops.where(is_real, in_order, 0), (-1, length)), lengths

    def count_earlier(self, segments: Tensor) -> Tensor:
        """For each new token, the number of earlier tokens that have the same segment id."""
        is_same = ops.equal(segments[:, :, None], self.append_numbers(segments)[:, None])
        is_earlier = self.key_positions[:, None] < self.positions[:, :, None]
        is_counted = ops.logical_and(self._history.ancestors, ops.logical_and(is_same, is_earlier))
        return ops.sum(ops.cast(is_counted, "int32"), axis=-1)

    def keys_and_values(self, project: Project, mask: Mask) -> tuple[KeysValues, Mask]:
        """What an attention layer attends to in this pass, and the mask that goes with it.

        Causal attention is self-attention, whose keys grow. Any other attention is taken for
        cross-attention, whose keys never change.
        """
        mask = mask._replace(query_positions=self.positions)
        if not mask.causal:
            if self._new_entries is not None:
                return next(self._unread_sources), mask
            self.sources.append(project(None))
            return self.sources[-1], mask
        keys, values = project(self.positions)
        # A padding mask describes the new tokens alone, so the cache must remember it. It is
        # stored as segment ids, in which 0 marks padding.
        ones = ops.ones_like(keys[:, 0, :, 0], "int32")
        segments = ones if mask.key_segments is None else ops.cast(mask.key_segments, "int32")
        ancestors = self._history.ancestors[:, None]
        mask = mask._replace(
            full=ancestors if mask.full is None else ops.logical_and(mask.full, ancestors),
            keys=None,
            query_segments=segments,
            key_segments=self.append_numbers(
                segments if mask.keys is None else ops.where(mask.keys, segments, 0)
            ),
            key_positions=self.key_positions,
        )
        return (self.append(keys), self.append(values)), mask


class KerasNLPCache:
    """Lets an attention layer use keras-nlp's cache tensor, `(batch, 2, entries, heads, dim)`.

    New keys and values are written from the entry `index` on. Without an index, the tensor is
    only read. `positions` are those of the queries.
    """

    def __init__(self, tensor: Tensor, index: Tensor | None, positions: Tensor | None) -> None:
        self.tensor, self._index, self._positions = tensor, index, positions

    def keys_and_values(self, project: Project, mask: Mask) -> tuple[KeysValues, Mask]:
        """All entries, the empty ones too, and the mask that goes with them."""
        if self._index is not None:
            update = ops.swapaxes(ops.stack(list(project(self._positions)), axis=1), 2, 3)
            start = [0, 0, self._index, 0, 0]
            self.tensor = ops.slice_update(self.tensor, start, ops.cast(update, self.tensor.dtype))
        keys, values = (ops.swapaxes(self.tensor[:, side], 1, 2) for side in (0, 1))
        return (keys, values), mask._replace(query_positions=self._positions)


def _places(entries: Tensor, heads: int) -> Tensor:
    """The row, head and entry of each new vector, given the new entries `(batch, beam)`."""
    rows = ops.arange(ops.shape(entries)[0], dtype="int32")[:, None, None, None]
    row, head, entry = ops.unstack(ops.eye(3, dtype="int32"))
    numbers = ops.arange(heads, dtype="int32")[:, None, None]
    return ops.reshape(rows * row + numbers * head + entries[:, None, :, None] * entry, (-1, 3))
