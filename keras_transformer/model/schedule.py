"""The learning rate (section 5.3)."""

from typing import Any

import keras
from keras import ops

from keras_transformer.core.errors import check_at_least
from keras_transformer.layers.common import Tensor, saved_options, serializable


@serializable
class TransformerSchedule(keras.optimizers.schedules.LearningRateSchedule):
    """hidden_dim^-0.5 * min(step^-0.5, step * warmup_steps^-1.5), with steps counted from 1.

    Args:
        hidden_dim: The model's width.
        warmup_steps: Updates over which the rate rises.
        peak_rate: The rate at the end of the warm-up. By default it follows from `hidden_dim` and
            `warmup_steps` by the formula above.

    Example:
        >>> round(float(TransformerSchedule(512)(3999)), 7)
        0.0006988
    """

    def __init__(
        self, hidden_dim: int, *, warmup_steps: int = 4000, peak_rate: float | None = None
    ) -> None:
        check_at_least(1, hidden_dim=hidden_dim, warmup_steps=warmup_steps)
        check_at_least(0, peak_rate=peak_rate)
        self.hidden_dim = hidden_dim
        self.warmup_steps = warmup_steps
        self.peak_rate = peak_rate

    def __call__(self, step: Tensor) -> Tensor:
        """The rate after `step` updates."""
        peak = self.peak_rate
        if peak is None:
            peak = (self.hidden_dim * self.warmup_steps) ** -0.5
        # Keras passes the number of updates already made.
        progress = (ops.cast(step, "float32") + 1) / self.warmup_steps
        return peak * ops.minimum(progress, ops.rsqrt(progress))

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments, for saving."""
        return saved_options(self, TransformerSchedule.__init__)
