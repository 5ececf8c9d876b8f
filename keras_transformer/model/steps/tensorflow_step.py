"""The step on TensorFlow, alone or as one replica of a `tf.distribute` strategy."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from keras_transformer.layers.common import Tensor
from keras_transformer.model.steps import passes
from keras_transformer.model.steps.passes import Batch
from keras_transformer.model.token_model import TokenModel

Values = list[Tensor]


def train_step(model: TokenModel, data: Any) -> dict[str, Tensor]:
    """One update from the gradients of all micro-batches and replicas."""
    batch, count = Batch.unpack(data), model.step_options.micro_batches
    context = tf.distribute.get_replica_context()
    replicas = context.num_replicas_in_sync
    weights = model.trainable_weights

    def local_gradients(batch: Batch, step_tokens: Tensor, replica: Tensor) -> Values:
        def one_pass(index: Tensor | int) -> Values:
            part = batch.micro_batch(index, count)
            seeds = passes.dropout_seeds(model, passes.pass_number(model, index, replica, replicas))
            with tf.GradientTape() as tape:
                with passes.training_scope(model, seeds):
                    logits, loss = _forward(model, part, training=True)
                scaled = model.optimizer.scale_loss(loss * passes.token_share(part, step_tokens))
            gradients = tape.gradient(scaled, [weight.value for weight in weights], None, "zero")
            passes.update_metrics(model.metrics, part, logits, loss)
            return [tf.convert_to_tensor(gradient) for gradient in gradients]

        if count == 1:
            return one_pass(0)
        return _repeat(
            count,
            lambda index, sums: tf.nest.map_structure(tf.add, sums, one_pass(index)),
            [tf.zeros(weight.shape, weight.dtype) for weight in weights],
        )

    replica = tf.cast(context.replica_id_in_sync_group, "int32")
    step_tokens = context.all_reduce("SUM", batch.tokens())
    gradients = _within_replica(model, local_gradients)(batch, step_tokens, replica)
    if replicas > 1:
        gradients = _clip_and_check_globally(model.optimizer, gradients, replica)
    model.optimizer.apply(gradients, weights)
    return _logs(model)


def test_step(model: TokenModel, data: Any) -> dict[str, Tensor]:
    """Update the metrics, one micro-batch at a time."""
    count = model.step_options.micro_batches

    def evaluate(batch: Batch) -> None:
        def one_pass(index: Tensor, nothing: Values) -> Values:
            part = batch.micro_batch(index, count)
            passes.update_metrics(model.metrics, part, *_forward(model, part, training=False))
            return nothing

        _repeat(count, one_pass, [])

    _within_replica(model, evaluate)(Batch.unpack(data))
    return _logs(model)


def is_distributed(model: TokenModel) -> bool:
    """Whether the model was made within a strategy's scope."""
    with model.distribute_strategy.scope():
        return tf.distribute.has_strategy()


def _forward(model: TokenModel, batch: Batch, training: bool) -> tuple[Tensor, Tensor]:
    replicas = tf.distribute.get_strategy().num_replicas_in_sync
    return passes.forward(model, batch, training, replicas=replicas)


def _repeat(count: int, body: Callable[[Tensor, Values], Values], state: Values) -> Values:
    return tf.while_loop(
        lambda index, _: index < count,
        lambda index, state: (index + 1, body(index, state)),
        (tf.constant(0), state),
        parallel_iterations=1,  # Passes side by side would need the memory that they are to save.
    )[1]


def _within_replica(model: TokenModel, function: Callable[..., Any]) -> Callable[..., Any]:
    """XLA cannot span an all-reduce, so under a strategy it gets just the replica's own work."""
    if model.step_options.xla_within_replicas:
        return tf.function(function, jit_compile=True, autograph=False)
    return function


def _clip_and_check_globally(
    optimizer: keras.Optimizer, gradients: Values, replica: Tensor
) -> Values:
    """Keras clips, and looks for an overflow, before it sums the replicas. Make both global."""
    context = tf.distribute.get_replica_context()
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    if inner.clipnorm or inner.global_clipnorm or inner.clipvalue:
        # Replica 0 gets the total to clip. The others add zeros, or NaN after an overflow.
        is_first = tf.cast(tf.equal(replica, 0), "float32")
        return [total * is_first for total in context.all_reduce("SUM", gradients)]
    if inner is not optimizer:
        overflows = context.all_reduce(
            "SUM", 1 - tf.cast(optimizer.check_finite(gradients), "float32")
        )
        return [*gradients[:-1], gradients[-1] + tf.where(overflows > 0, float("nan"), 0.0)]
    return gradients


def _logs(model: TokenModel) -> dict[str, Tensor]:
    """The metrics of all replicas together, not a mean of their means."""
    if not tf.distribute.has_strategy():
        return model.get_metrics_result()
    variables = model.metrics_variables
    local = [tf.identity(variable.value) for variable in variables]
    totals = tf.distribute.get_replica_context().all_reduce("SUM", local)
    with keras.StatelessScope(list(zip(variables, totals, strict=True))):
        logs = model.get_metrics_result()
    if isinstance(model.distribute_strategy, tf.distribute.MultiWorkerMirroredStrategy):
        # Keras reduces the logs of several workers along axis 0 (keras issue 20329).
        return {name: value[None] for name, value in logs.items()}
    return logs
