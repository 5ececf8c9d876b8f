"""An optimizer's update on torch, in operations that each handle all weights at once.

Keras's Adam, SGD and Lion already work in that way. Its loss scaling, clipping and moving average
do not, so they are done here and switched off while Keras updates the weights.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras
import torch

from keras_transformer.layers.common import Tensor
from keras_transformer.model.steps import updates
from keras_transformer.model.steps.updates import Variables


def update(optimizer: keras.Optimizer, weights: Variables) -> tuple[Tensor, bool]:
    """Apply the gradients, unless they overflowed. Return their norm, and True if applied."""
    inner = updates.inner_of(optimizer)
    gradients = [weight.value.grad for weight in weights]
    present = [gradient for gradient in gradients if gradient is not None]
    loss_scale = optimizer.scale_loss(1.0)
    norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(present))) / loss_scale
    # With loss scaling the host must wait for this one value, as it does in torch's `GradScaler`.
    is_applied = inner is optimizer or bool(norm.isfinite())
    if not updates.can_fuse(optimizer, weights):
        optimizer.apply(gradients, weights)
        return norm, is_applied

    if inner is not optimizer:
        scaling = optimizer.dynamic_scale, optimizer.step_counter
        values = updates.next_loss_scale(optimizer, norm.isfinite(), *(x.value for x in scaling))
        for variable, value in zip(scaling, values, strict=True):
            variable.assign(value)
    if not is_applied:
        return norm, False
    if inner is not optimizer or inner.loss_scale_factor:
        torch._foreach_div_(present, loss_scale)
    if inner.global_clipnorm:
        torch._foreach_mul_(present, updates.clipping_factor(norm, inner.global_clipnorm))
    averaging_rate = updates.averaging_rate(inner, inner.iterations) if inner.use_ema else None
    with _set_to_none(inner, "loss_scale_factor", "global_clipnorm", "use_ema"):
        inner.apply(gradients, weights)
    if averaging_rate is not None:
        averages = [each.value for each in updates.slots(inner, weights, "average")]
        torch._foreach_mul_(averages, 1 - averaging_rate)
        updated = [weight.value for weight in weights]
        torch._foreach_add_(averages, torch._foreach_mul(updated, averaging_rate))
    return norm, True


@contextlib.contextmanager
def _set_to_none(optimizer: keras.Optimizer, *options: str) -> Iterator[None]:
    before: dict[str, Any] = {name: getattr(optimizer, name) for name in options}
    vars(optimizer).update(dict.fromkeys(options))
    try:
        yield
    finally:
        vars(optimizer).update(before)
