"""Metrics in which every real token counts once, whatever batch or replica it is in."""

from typing import Any

import keras
from keras import ops

from keras_transformer.core.tokens import PAD_ID
from keras_transformer.layers.common import Tensor, serializable
from keras_transformer.model.loss import cross_entropy, token_weights, without_padding


class _TokenMean(keras.metrics.Metric):
    """A mean over the tokens that are not padding.

    Each subclass also derives from a Keras metric, from which callbacks learn whether higher or
    lower values are better.
    """

    padding_id: int | None

    def update_state(
        self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None
    ) -> None:
        labels, logits = ops.cast(y_true, "int32"), ops.convert_to_tensor(y_pred)
        weights = token_weights(labels, sample_weight, self.padding_id)
        labels = without_padding(labels, self.padding_id)
        keras.metrics.Mean.update_state(self, self._measure(labels, logits), weights)

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "dtype": self.dtype, "padding_id": self.padding_id}

    def _measure(self, labels: Tensor, logits: Tensor) -> Tensor:
        raise NotImplementedError


@serializable
class Perplexity(_TokenMean, keras.metrics.SparseCategoricalCrossentropy):
    """exp of the mean cross-entropy per token, without label smoothing, from logits.

    `padding_id` is as in `TranslationLoss`.

    Example:
        >>> labels, logits = ops.array([[3, 0]]), ops.zeros((1, 2, 10))
        >>> round(float(Perplexity()(labels, logits)))  # All 10 tokens are equally likely.
        10
    """

    def __init__(
        self, *, padding_id: int | None = PAD_ID, name: str = "perplexity", **kwargs: Any
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.padding_id = padding_id

    def _measure(self, labels: Tensor, logits: Tensor) -> Tensor:
        return cross_entropy(labels, logits)

    def result(self) -> Tensor:
        """The perplexity of all tokens so far."""
        return ops.exp(super().result())


@serializable
class TokenAccuracy(_TokenMean, keras.metrics.SparseCategoricalAccuracy):
    """The share of non-padding tokens for which the correct id has the highest logit.

    `padding_id` is as in `TranslationLoss`.

    Example:
        >>> labels, logits = ops.array([[3, 4, 0]]), ops.one_hot(ops.array([[3, 5, 5]]), 10)
        >>> float(TokenAccuracy()(labels, logits))
        0.5
    """

    def __init__(
        self, *, padding_id: int | None = PAD_ID, name: str = "accuracy", **kwargs: Any
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.padding_id = padding_id

    def _measure(self, labels: Tensor, logits: Tensor) -> Tensor:
        return ops.cast(ops.equal(ops.argmax(logits, axis=-1), labels), "float32")
