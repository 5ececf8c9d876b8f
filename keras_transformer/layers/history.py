"""What a stack of decoder blocks keeps of the tokens so far, and how it takes one more.

The hypotheses of a row lie along the sequence axis, so they share one copy of the source. They
share one cache too, which is never reordered: a small mask says which entries are whose ancestors.
An entry that no hypothesis continues is used again, so a beam needs few more than one sentence.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from keras import ops

from keras_transformer.layers.cache import KeysValues, ScatteredCache
from keras_transformer.layers.common import Tensor, resize, select, top_k
from keras_transformer.layers.decoder import TransformerDecoder
from keras_transformer.layers.masks import Mask


class History(NamedTuple):
    """Each row stands alone, so rows may be dropped or replaced between two steps."""

    ancestors: Tensor  # (batch, beam, entries): the entries that each hypothesis continues
    positions: Tensor  # (batch, entries)
    caches: tuple[ScatteredCache, ...]  # One for each block.

    @classmethod
    def empty(
        cls, blocks: Sequence[TransformerDecoder], batch: Tensor | int, beam_size: int
    ) -> "History":
        """Before the first token. It has no entries until it is `resized`."""

        def cache(block: TransformerDecoder) -> ScatteredCache:
            attention = block.self_attention
            shape = (batch, attention.num_key_value_heads, 0)
            dims = attention.key_dim, attention.value_dim
            return ScatteredCache(*(ops.zeros((*shape, x), block.compute_dtype) for x in dims))

        ancestors = ops.zeros((batch, beam_size, 0), "bool")
        return cls(ancestors, ops.zeros((batch, 0), "int32"), tuple(map(cache, blocks)))

    def entries_needed(self) -> Tensor:
        """`(batch,)`: a size that holds each row's past and one more step."""
        numbers = ops.arange(1, ops.shape(self.ancestors)[2] + 1, dtype="int32")
        last = ops.max(ops.where(self.ancestors, numbers, 0), axis=(1, 2))
        return last + self.ancestors.shape[1]

    def resized(self, entries: Tensor | int) -> "History":
        """With so many entries."""
        caches = (ScatteredCache(*(resize(x, 2, entries) for x in each)) for each in self.caches)
        ancestors, positions = self.ancestors, self.positions
        return History(resize(ancestors, 2, entries), resize(positions, 1, entries), tuple(caches))


class Context(NamedTuple):
    """What the blocks read at every step."""

    blocks: Sequence[TransformerDecoder]
    sources: Sequence[KeysValues | None]  # Each block's `project_source`.
    source_mask: Mask
    relative_bias: Tensor | None = None
    attention_bias: Callable[[Tensor, Tensor], Tensor] | None = None

    def with_positions(self, mask: Mask, queries: Tensor, keys: Tensor) -> Mask:
        """The mask of self-attention, with all that depends on positions."""
        bias = self.attention_bias(queries, keys) if self.attention_bias else None
        return mask._replace(
            query_positions=queries, key_positions=keys, bias=bias, relative_bias=self.relative_bias
        )

    def step(
        self, inputs: Tensor, parents: Tensor, position: Tensor, history: History
    ) -> tuple[Tensor, History]:
        """The outputs for embedded tokens `(batch, beam, width)`. `position` is `(batch, 1)`."""
        ancestors = select(history.ancestors, parents)
        entries = ops.arange(ops.shape(ancestors)[2], dtype="int32")
        # The first free ones, so that a cache can shrink again.
        ranks = ops.where(ops.any(ancestors, axis=1), float("-inf"), -ops.cast(entries, "float32"))
        _, chosen = top_k(ranks, ancestors.shape[1])
        is_own = ops.equal(chosen[:, :, None], entries)
        ancestors = ops.logical_or(ancestors, is_own)
        positions = ops.where(ops.any(is_own, axis=1), position, history.positions)
        mask = Mask(ancestors[:, None], may_be_empty=False)
        mask = self.with_positions(mask, position, positions)

        heads = [cache.keys.shape[1] for cache in history.caches]
        places = {count: _places(chosen, count) for count in set(heads)}
        caches = []
        for index, (block, source) in enumerate(zip(self.blocks, self.sources, strict=True)):
            where = {"cache": history.caches[index], "cache_index": places[heads[index]]}
            inputs, cache, _ = block.transform(inputs, mask, source, self.source_mask, **where)
            assert isinstance(cache, ScatteredCache)
            caches.append(cache)
        return inputs, History(ancestors, positions, tuple(caches))


def _places(entries: Tensor, heads: int) -> Tensor:
    """`(batch * heads * beam, 3)`, from the entries `(batch, beam)`."""
    rows = ops.arange(ops.shape(entries)[0], dtype="int32")[:, None, None, None]
    row, head, entry = ops.unstack(ops.eye(3, dtype="int32"))
    numbers = ops.arange(heads, dtype="int32")[:, None, None]
    return ops.reshape(rows * row + numbers * head + entries[:, None, :, None] * entry, (-1, 3))
