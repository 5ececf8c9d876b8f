"""The part of a step that is the same on every backend: one pass over one micro-batch."""

import contextlib
from collections.abc import Callable, Iterator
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

    def tokens(self, model: TokenModel) -> Tensor:
        """The number of labels that the model's loss counts, or the sum of their weights."""
        return ops.sum(self.weights(model))

    def weights(self, model: TokenModel) -> Tensor:
        """The weight of each label in the model's loss."""
        return token_weights(self.labels, self.sample_weight, model.step_options.padding_id)

    def doubled(self) -> "Batch":
        """Repeat each row, with the two copies adjacent so that they stay on the same device."""
        return keras.tree.map_structure(
            lambda rows: None if rows is None else ops.repeat(rows, 2, axis=0), self
        )

    def micro_batch(self, index: Tensor | int, model: TokenModel) -> "Batch":
        """One of the model's n `micro_batches`. It holds every nth row, starting at row `index`.

        Striding keeps a batch that is sharded over devices evenly spread among them.
        """
        if (count := model.step_options.micro_batches) == 1:
            return self

        def rows(tensor: Tensor | None) -> Tensor | None:
            if tensor is None:
                return None
            size, *rest = ops.shape(tensor)
            padded = ops.pad(tensor, [(0, -size % count), *[(0, 0) for _ in rest]])
            grouped = ops.reshape(padded, ((size + count - 1) // count, count, *rest))
            return ops.take(grouped, index, axis=1)

        part = keras.tree.map_structure(rows, self)
        if model.step_options.padding_id == 0:
            return part
        # The filler rows hold zeros, but 0 is a real label here. Adding 1 before the filling and
        # subtracting it afterwards gives them the label -1, which the loss skips.
        return part._replace(labels=ops.subtract(rows(ops.cast(self.labels, "int32") + 1), 1))


class Outcome(NamedTuple):
    """The results of one pass. The losses are means over the tokens of that pass alone."""

    logits: Tensor
    loss: Tensor
    added_loss: Tensor  # The part of `loss` that comes from `add_loss` and from regularisers.


def seed_variables(model: TokenModel) -> list[keras.Variable]:
    """The states of the model's seed generators."""
    weights = {id(weight) for weight in model.weights}
    return [each for each in model.non_trainable_variables if id(each) not in weights]


def dropout_seeds(model: TokenModel, pass_number: Tensor) -> list[tuple[keras.Variable, Tensor]]:
    """Seed states for one pass, as a mapping for `keras.StatelessScope`.

    The seed variables themselves never change. Dropout masks are a function of the update, the
    micro-batch and the replica, so replicas get different masks and a resumed run gets the same
    masks as an uninterrupted one.
    """
    offset = ops.stack([ops.zeros_like(pass_number), pass_number])
    return [(seed, ops.add(seed, ops.cast(offset, seed.dtype))) for seed in seed_variables(model)]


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
    model: TokenModel,
    index: Tensor | int,
    replica: Tensor | int = 0,
    replicas: int = 1,
    updates: int | None = None,
) -> Tensor:
    """A number that is unique to this pass. `updates` defaults to the optimizer's count."""
    update = ops.cast(model.optimizer.iterations, "int32") if updates is None else updates
    return (update * model.step_options.micro_batches + index) * replicas + replica


def forward(
    model: TokenModel, batch: Batch, training: bool, wrapper: keras.Model = None, replicas: int = 1
) -> Outcome:
    """Run the model on a batch, and compute its loss."""
    r_drop = model.step_options.r_drop if training else 0
    inputs, labels, sample_weight = batch.doubled() if r_drop else batch
    logits = (model if wrapper is None else wrapper)(inputs, training=training)
    # Under a `tf.distribute` strategy, Keras divides the loss by the number of replicas, as if all
    # held equally many tokens. Multiplying undoes that.
    loss = model.compute_loss(inputs, labels, logits, sample_weight, training) * replicas
    added = model.losses if model.step_options.added_loss else []
    added_loss = sum(map(ops.sum, added), ops.zeros(()))
    if not r_drop:
        return Outcome(logits, loss, added_loss)
    first, second = ops.unstack(ops.reshape(logits, (-1, 2, *ops.shape(logits)[1:])), 2, axis=1)
    divergence = ops.sum(symmetric_divergence(first, second) * batch.weights(model))
    # The R-Drop paper adds alpha / 2 times the divergence to the sum of both losses. `loss` is
    # their mean, so the factor here is alpha / 4.
    loss = loss + r_drop / 4 * ops.divide_no_nan(divergence, batch.tokens(model))
    return Outcome(first, loss, added_loss)


def update_metrics(model: TokenModel, batch: Batch, outcome: Outcome) -> None:
    """Add one pass to the metrics, weighted by its tokens."""
    if added_loss := model.step_options.added_loss:
        added_loss.update_state(outcome.added_loss, sample_weight=batch.tokens(model))
    for metric in model.metrics:
        if metric.name == "loss":
            metric.update_state(outcome.loss, sample_weight=batch.tokens(model))
        elif metric.name == "compile_metrics":
            metric.update_state(batch.labels, outcome.logits, sample_weight=batch.sample_weight)


def record_gradient_norm(model: TokenModel, norm: Tensor) -> None:
    """Add a step's gradient norm to its metric, if there is one. An overflow does not count."""
    if metric := model.step_options.gradient_norm:
        is_finite = ops.isfinite(norm)
        metric.update_state(ops.where(is_finite, norm, 0.0), ops.cast(is_finite, "float32"))


def metrics_after(
    model: TokenModel, state: list[Tensor], update: Callable[..., None], *arguments: Any
) -> list[Tensor]:
    """Run `update` with the metrics' variables set to `state`, and return their new values."""
    with keras.StatelessScope(list(zip(model.metrics_variables, state, strict=True))) as scope:
        update(model, *arguments)
    return [scope.get_current_value(variable) for variable in model.metrics_variables]


def token_share(model: TokenModel, batch: Batch, step_tokens: Tensor) -> Tensor:
    """The weight of this pass in the step's mean."""
    return ops.divide_no_nan(batch.tokens(model), step_tokens)
