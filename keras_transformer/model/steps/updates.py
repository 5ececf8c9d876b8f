"""What the fused updates of TensorFlow and torch need to know about a Keras optimizer.

Keras scales, clips and averages one weight at a time. Outside a compiled function, the host must
launch each of those operations on the GPU, and that takes longer than the arithmetic does.
"""

from collections.abc import Sequence

import keras
from keras import ops

from keras_transformer.layers.common import Tensor

Variables = Sequence[keras.Variable]


def inner_of(optimizer: keras.Optimizer) -> keras.Optimizer:
    """The optimizer within a `LossScaleOptimizer`, or else the optimizer itself."""
    return getattr(optimizer, "inner_optimizer", optimizer)


def slots(optimizer: keras.Optimizer, weights: Variables, kind: str) -> list[keras.Variable]:
    """The optimizer's "momentum", "velocity" or "average" of each weight.

    The list is empty if the optimizer has no such variables, or has them for other weights.
    """
    found = [each for each in inner_of(optimizer).variables if each.name.endswith(f"_{kind}")]
    names = [f"{weight.path.replace('/', '_')}_{kind}" for weight in weights]
    return found if [each.name for each in found] == names else []


def can_fuse(optimizer: keras.Optimizer, weights: Variables) -> bool:
    """Whether loss scaling, clipping and averaging have none of Keras's rarer options."""
    inner = inner_of(optimizer)
    return (
        optimizer.built
        and (inner is optimizer or type(optimizer) is keras.optimizers.LossScaleOptimizer)
        and (not inner.use_ema or bool(slots(inner, weights, "average")))
        and not inner.ema_overwrite_frequency
        and all(weight.dtype == "float32" and weight.constraint is None for weight in weights)
    )


def clipping_factor(norm: Tensor, limit: float) -> Tensor:
    """The factor that brings a gradient's norm down to `limit`, or 1 if it is already below."""
    return limit / ops.maximum(norm, limit)


def averaging_rate(optimizer: keras.Optimizer, updates: Tensor) -> Tensor:
    """How far the moving average moves towards the weights. The first update copies them."""
    return ops.where(ops.equal(updates, 0), 1.0, 1 - inner_of(optimizer).ema_momentum)


def next_loss_scale(
    optimizer: keras.Optimizer, is_finite: Tensor, scale: Tensor, finite_steps: Tensor
) -> tuple[Tensor, Tensor]:
    """A `LossScaleOptimizer`'s `dynamic_scale` and `step_counter` after one more step.

    An overflow halves the scale, and `dynamic_growth_steps` finite steps in a row double it.
    """
    grows = ops.equal(finite_steps + 1, optimizer.dynamic_growth_steps)
    factor = ops.where(is_finite, ops.where(grows, 2.0, 1.0), 0.5)
    counts_on = ops.logical_and(is_finite, ops.logical_not(grows))
    return scale * factor, (finite_steps + 1) * ops.cast(counts_on, finite_steps.dtype)
