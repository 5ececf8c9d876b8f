"""Summing the replicas' gradients in a few long vectors, instead of one all-reduce for each weight.

TensorFlow can pack them too, but it adds several operations for each gradient.
"""

from collections.abc import Sequence

import tensorflow as tf

from keras_transformer.layers.common import Tensor

_MOST_VALUES = 2**28  # The paper's big model fits in one pack. Many kernels count in int32.


def sum_over_replicas(vectors: Sequence[Tensor]) -> list[Tensor]:
    """The sum of each vector over all replicas.

    Keep this outside XLA. Joining and splitting are one operation each, whereas XLA would take
    minutes to fuse them with the hundreds of computations around them.
    """
    context = tf.distribute.get_replica_context()
    if context.num_replicas_in_sync == 1:
        return list(vectors)
    groups = _groups(vectors)
    packs = [context.all_reduce("SUM", tf.concat(group, 0)) for group in groups]
    sizes = ([vector.shape[0] for vector in group] for group in groups)
    return [vector for parts in map(tf.split, packs, sizes) for vector in parts]


def _groups(vectors: Sequence[Tensor]) -> list[list[Tensor]]:
    """Divide the vectors, in their order, into groups of one dtype and a bounded size."""
    groups: list[list[Tensor]] = []
    size = 0
    for vector in vectors:
        size += vector.shape[0]
        if not groups or size > _MOST_VALUES or vector.dtype != groups[-1][0].dtype:
            groups.append([])
            size = vector.shape[0]
        groups[-1].append(vector)
    return groups
