"""Label-smoothed cross-entropy per real token (section 5.4)."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_transformer.core.errors import check_fraction
from keras_transformer.core.tokens import PAD_ID
from keras_transformer.layers.common import Tensor, serializable


def is_token(labels: Tensor, padding_id: int | None = PAD_ID) -> Tensor:
    """False at padding: at `padding_id`, and at negative labels such as transformers's -100."""
    if padding_id == 0:
        return ops.greater(labels, 0)
    is_id = ops.greater_equal(labels, 0)
    return (
        is_id if padding_id is None else ops.logical_and(is_id, ops.not_equal(labels, padding_id))
    )


def without_padding(labels: Tensor, padding_id: int | None) -> Tensor:
    """The labels with 0 at padding, whose own id may be outside the vocabulary."""
    return ops.where(is_token(labels, padding_id), ops.cast(labels, "int32"), 0)


def token_weights(
    labels: Tensor, sample_weight: Tensor | None = None, padding_id: int | None = PAD_ID
) -> Tensor:
    """`(batch, length)`: 0 at padding, elsewhere 1 or the weight of the token or of its row."""
    weights = ops.cast(is_token(labels, padding_id), "float32")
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
        padding_id: The label that is padding. Pass None if every id is a token, as in GPT-2, and
            then mark the padding with negative labels, or with zeros in `sample_weight`.

    Example:
        >>> loss = TranslationLoss()(keras.ops.array([[3, 0]]), keras.ops.zeros((1, 2, 10)))
        >>> round(float(loss), 4)  # log(10)
        2.3026
    """

    def __init__(
        self,
        *,
        label_smoothing: float = 0.1,
        padding_id: int | None = PAD_ID,
        name: str = "translation_loss",
    ) -> None:
        super().__init__(name=name, reduction="mean_with_sample_weight", dtype="float32")
        check_fraction(label_smoothing=label_smoothing)
        self.label_smoothing, self.padding_id = label_smoothing, padding_id

    def __call__(
        self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None
    ) -> Tensor:
        """The mean over real tokens, each with its `sample_weight`."""
        return super().__call__(
            y_true, y_pred, token_weights(y_true, sample_weight, self.padding_id)
        )

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        """The loss of each token."""
        return fused_cross_entropy(
            without_padding(y_true, self.padding_id), y_pred, self.label_smoothing
        )

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments, for saving."""
        return {name: getattr(self, name) for name in ("label_smoothing", "padding_id", "name")}
