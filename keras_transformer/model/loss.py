"""Label-smoothed cross-entropy per real token (section 5.4)."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_transformer.core.errors import check_fraction
from keras_transformer.core.tokens import PAD_ID
from keras_transformer.layers.common import Tensor, serializable


def token_weights(labels: Tensor, sample_weight: Tensor | None = None) -> Tensor:
    """`(batch, length)`: 0 at padding, elsewhere 1 or the weight of the token or of its row."""
    weights = ops.cast(ops.not_equal(labels, PAD_ID), "float32")
    if sample_weight is None:
        return weights
    sample_weight = ops.cast(sample_weight, "float32")
    return weights * (sample_weight[:, None] if ops.ndim(sample_weight) == 1 else sample_weight)


def cross_entropy(labels: Tensor, logits: Tensor, label_smoothing: float = 0.0) -> Tensor:
    """Each token's loss, of shape `(batch, length)`."""
    logits = ops.cast(logits, "float32")
    if keras.backend.backend() == "torch":  # On torch, `log_softmax` is the faster kernel.
        return -_target_logit(labels, ops.log_softmax(logits), label_smoothing)
    return ops.logsumexp(logits, axis=-1) - _target_logit(labels, logits, label_smoothing)


def fused_cross_entropy(labels: Tensor, logits: Tensor, label_smoothing: float) -> Tensor:
    """`cross_entropy` with a written-out gradient: the probabilities minus the smoothed target.

    XLA computes that in one pass, whereas autodiff scatters into zeros as large as the logits.
    """
    size = logits.shape[-1]
    if size is None or keras.backend.backend() == "torch":  # torch's own gradient is as fast.
        return cross_entropy(labels, logits, label_smoothing)

    @ops.custom_gradient
    def losses(logits: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        normalizer = ops.logsumexp(logits, axis=-1)

        def gradient(upstream: Tensor) -> Tensor:
            is_label = ops.equal(ops.arange(size), ops.cast(labels, "int32")[..., None])
            target = ops.cast(is_label, "float32") * (1 - label_smoothing) + label_smoothing / size
            return (ops.exp(logits - normalizer[..., None]) - target) * upstream[..., None]

        return normalizer - _target_logit(labels, logits, label_smoothing), gradient

    return losses(ops.cast(logits, "float32"))


def _target_logit(labels: Tensor, logits: Tensor, label_smoothing: float) -> Tensor:
    """The logits' product with the smoothed one-hot target, which is never built."""
    target = ops.take_along_axis(logits, ops.cast(labels, "int32")[..., None], axis=-1)[..., 0]
    if not label_smoothing:
        return target
    return (1 - label_smoothing) * target + label_smoothing * ops.mean(logits, axis=-1)


def symmetric_divergence(first_logits: Tensor, second_logits: Tensor) -> Tensor:
    """`(batch, length)`: KL(p || q) + KL(q || p). The logits stand in for log p and log q."""
    difference = ops.softmax(first_logits) - ops.softmax(second_logits)
    return ops.sum(difference * (first_logits - second_logits), axis=-1)


@serializable
class TranslationLoss(keras.losses.Loss):
    """The mean cross-entropy of all labels that are not padding, from logits.

    Args:
        label_smoothing: The share of probability spread evenly over the whole vocabulary.

    Example:
        >>> loss = TranslationLoss()(keras.ops.array([[3, 0]]), keras.ops.zeros((1, 2, 10)))
        >>> round(float(loss), 4)  # log(10)
        2.3026
    """

    def __init__(self, *, label_smoothing: float = 0.1, name: str = "translation_loss") -> None:
        super().__init__(name=name, reduction="mean_with_sample_weight", dtype="float32")
        check_fraction(label_smoothing=label_smoothing)
        self.label_smoothing = label_smoothing

    def __call__(
        self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None
    ) -> Tensor:
        """The mean over real tokens, each with its `sample_weight`."""
        return super().__call__(y_true, y_pred, token_weights(y_true, sample_weight))

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        """The loss of each token."""
        return fused_cross_entropy(y_true, y_pred, self.label_smoothing)

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments, for saving."""
        return {"label_smoothing": self.label_smoothing, "name": self.name}
