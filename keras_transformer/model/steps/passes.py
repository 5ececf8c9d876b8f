"""The part of a step that is the same on every backend: one pass over one micro-batch."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import keras
from keras import ops

from keras_transformer.core.errors import InputError
from keras_transformer.layers.common import Tensor
from keras_transformer.model.loss import symmetric_divergence, token_weights
from keras_transformer.model.token_model import TokenModel


class Batch(NamedTuple):
    """What `fit` hands to a step."""

    inputs: Tensor  # Or several, nested in any way.
    labels: Tensor
    sample_weight: Tensor | None

    @classmethod
    def unpack(cls, data: Any) -> "Batch":
        """From Keras's `(x, y)` or `(x, y, sample_weight)`."""
        inputs, labels, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
        if labels is None:
            raise ValueError("The batch has no labels. Pass `(inputs, labels)` to `fit`.")
        return cls(inputs, labels, sample_weight)

    def tokens(self) -> Tensor:
        """The number of real labels, or the sum of their weights."""
        return ops.sum(token_weights(self.labels, self.sample_weight))

    def doubled(self) -> "Batch":
        """Repeat each row, with the two copies adjacent so that they stay on the same device."""
        return keras.tree.map_structure(
            lambda rows: None if rows is None else ops.repeat(rows, 2, axis=0), self
        )

    def micro_batch(self, index: Tensor | int, count: int) -> "Batch":
        """Micro-batch `index` of `count`, which takes every `count`th row.

        Striding keeps a batch that is sharded over devices evenly spread among them.
        """
        if count == 1:
            return self

        def rows(tensor: Tensor | None) -> Tensor | None:
            if tensor is None:
                return None
            size, *rest = ops.shape(tensor)
            padded = ops.pad(tensor, [(0, -size % count), *[(0, 0) for _ in rest]])
            grouped = ops.reshape(padded, ((size + count - 1) // count, count, *rest))
            return ops.take(grouped, index, axis=1)

        return keras.tree.map_structure(rows, self)


def dropout_seeds(model: TokenModel, pass_number: Tensor) -> list[tuple[keras.Variable, Tensor]]:
    """Seed states for one pass, as a mapping for `keras.StatelessScope`.

    The seed variables themselves never change. Dropout masks are a function of the update, the
    micro-batch and the replica, so replicas get different masks and a resumed run gets the same
    masks as an uninterrupted one.
    """
    weights = {id(weight) for weight in model.weights}
    seeds = [each for each in model.non_trainable_variables if id(each) not in weights]
    offset = ops.stack([ops.zeros_like(pass_number), pass_number])
    return [(seed, ops.add(seed, ops.cast(offset, seed.dtype))) for seed in seeds]


@contextlib.contextmanager
def training_scope(
    model: TokenModel, values: list[tuple[keras.Variable, Tensor]]
) -> Iterator[None]:
    """A stateless scope in which one training pass sees the given variable values.

    A pass that changes a non-trainable weight is an error: passes run in parallel on several
    devices, so the result would depend on their number.
    """
    given = {id(variable) for variable, _ in values}
    # Inside a scope, Keras's regularisers see only the values that were passed to the scope.
    regularized = [(x, x) for x in model.trainable_weights if x.regularizer and id(x) not in given]
    with keras.StatelessScope(values + regularized, collect_losses=True) as scope:
        before = [(x, scope.get_current_value(x)) for x in model.non_trainable_weights]
        yield
    for weight, value in before:
        if scope.get_current_value(weight) is not value:
            raise InputError(
                f"{weight.path} changes in the forward pass, which makes the update depend on "
                "the number of devices. Freeze that layer, or use keras.Model."
            )


def pass_number(
    model: TokenModel, index: Tensor | int, replica: Tensor | int = 0, replicas: int = 1
) -> Tensor:
    """A number that no other pass of the run has, on any replica."""
    update = ops.cast(model.optimizer.iterations, "int32")
    return (update * model.step_options.micro_batches + index) * replicas + replica


def forward(
    model: TokenModel, batch: Batch, training: bool, wrapper: keras.Model = None, replicas: int = 1
) -> tuple[Tensor, Tensor]:
    """Return the logits, and the mean loss over the tokens of this batch alone."""
    r_drop = model.step_options.r_drop if training else 0
    inputs, labels, sample_weight = batch.doubled() if r_drop else batch
    logits = (model if wrapper is None else wrapper)(inputs, training=training)
    # Under a `tf.distribute` strategy, Keras divides the loss by the number of replicas, as if all
    # held equally many tokens. Multiplying undoes that.
    loss = model.compute_loss(inputs, labels, logits, sample_weight, training) * replicas
    if not r_drop:
        return logits, loss
    first, second = ops.unstack(ops.reshape(logits, (-1, 2, *ops.shape(logits)[1:])), 2, axis=1)
    weights = token_weights(batch.labels, batch.sample_weight)
    divergence = ops.sum(symmetric_divergence(first, second) * weights)
    # The R-Drop paper adds alpha / 2 times the divergence to the sum of both losses. `loss` is
    # their mean, so the factor here is alpha / 4.
    return first, loss + r_drop / 4 * ops.divide_no_nan(divergence, batch.tokens())


def update_metrics(
    metrics: Sequence[keras.Metric], batch: Batch, logits: Tensor, loss: Tensor
) -> None:
    """Add one pass to the metrics, weighted by its tokens."""
    for metric in metrics:
        if metric.name == "loss":
            metric.update_state(loss, sample_weight=batch.tokens())
        elif metric.name == "compile_metrics":
            metric.update_state(batch.labels, logits, sample_weight=batch.sample_weight)


def updated_metrics(
    model: TokenModel, state: list[Tensor], batch: Batch, logits: Tensor, loss: Tensor
) -> list[Tensor]:
    """The values of the metrics' variables after one more pass."""
    with keras.StatelessScope(list(zip(model.metrics_variables, state, strict=True))) as scope:
        update_metrics(model.metrics, batch, logits, loss)
    return [scope.get_current_value(variable) for variable in model.metrics_variables]


def token_share(batch: Batch, step_tokens: Tensor) -> Tensor:
    """The weight of this pass in the step's mean."""
    return ops.divide_no_nan(batch.tokens(), step_tokens)
