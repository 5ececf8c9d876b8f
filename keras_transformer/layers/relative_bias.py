"""T5's learned attention bias for buckets of distances (Raffel et al. 2020, arXiv 1910.10683)."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_transformer.core.errors import InputError, check_counts
from keras_transformer.layers.common import (
    Initializer,
    Shape,
    Tensor,
    fresh_copy,
    saved_options,
    serializable,
)


@serializable
class RelativePositionBias(keras.layers.Layer):
    """Each head's bias for each distance between a query and a key, for a stack to share.

    Call it on the stack's input, and give the result to each block as `relative_bias`.

    Args:
        num_heads: Number of attention heads.
        num_buckets: Learned values for each head. Half of a direction's buckets hold one distance
            each, and the rest grow logarithmically.
        max_distance: All distances from this one on share a bucket.
        bidirectional: Tell later keys from earlier ones. Pass False in a decoder.
        initializer: Initializer of the `(num_buckets, num_heads)` table.

    Returns:
        `(num_heads, 2 * max_distance + 1)`, for the distances from `-max_distance` on.

    Example:
        >>> tuple(RelativePositionBias(num_heads=8)(keras.ops.ones((2, 10, 512))).shape)
        (8, 257)
    """

    def __init__(
        self,
        num_heads: int,
        *,
        num_buckets: int = 32,
        max_distance: int = 128,
        bidirectional: bool = True,
        initializer: Initializer = "zeros",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_counts(num_heads=num_heads, num_buckets=num_buckets, max_distance=max_distance)
        if not 0 < num_buckets // (4 if bidirectional else 2) < max_distance:
            raise InputError(
                f"{num_buckets} buckets do not suit a max_distance of {max_distance}. Each "
                "direction needs at least 2, and fewer than twice that distance."
            )
        self.supports_masking = True
        self.num_heads = num_heads
        self.num_buckets = num_buckets
        self.max_distance = max_distance
        self.bidirectional = bidirectional
        self.initializer = keras.initializers.get(initializer)

    def build(self, input_shape: object = None) -> None:
        """Make the table."""
        shape = (self.num_buckets, self.num_heads)
        self.table = self.add_weight(shape, fresh_copy(self.initializer), name="table")

    def call(self, inputs: Tensor) -> Tensor:
        """Look up each distance's bucket. The inputs only tie the layer into a functional model."""
        return ops.transpose(ops.take(self.table, self._buckets(), axis=0))

    def _buckets(self) -> np.ndarray:
        distances = np.arange(-self.max_distance, self.max_distance + 1)
        count = self.num_buckets // 2 if self.bidirectional else self.num_buckets
        far = np.abs(distances) if self.bidirectional else np.maximum(-distances, 0)
        exact = count // 2
        share = np.log(np.maximum(far, 1) / exact) / np.log(self.max_distance / exact)
        # The small term keeps a distance on a bucket's edge from being rounded out of it.
        wide = np.minimum(exact + (share * (count - exact) + 1e-9).astype(int), count - 1)
        buckets = np.where(far < exact, far, wide) + self.bidirectional * count * (distances > 0)
        return buckets.astype("int32")

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None = None) -> None:
        """The result has no tokens to mask."""

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        """The shape does not depend on the input."""
        return self.num_heads, 2 * self.max_distance + 1

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments, for saving."""
        return super().get_config() | saved_options(self, RelativePositionBias.__init__)


def bias_between(by_distance: Tensor, distances: Tensor) -> Tensor:
    """Look up distances `(batch, queries, keys)`, giving `(batch, heads, queries, keys)`."""
    reach = by_distance.shape[1] // 2
    columns = ops.clip(distances, -reach, reach) + reach
    return ops.transpose(ops.take(ops.transpose(by_distance), columns, axis=0), (0, 3, 1, 2))
