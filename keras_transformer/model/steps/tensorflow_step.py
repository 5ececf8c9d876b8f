"""The step on TensorFlow, alone or as one replica of a `tf.distribute` strategy."""

import weakref
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from keras_transformer.layers.common import Tensor
from keras_transformer.model.steps import passes, tensorflow_adam, tensorflow_packs
from keras_transformer.model.steps.passes import Batch, Outcome
from keras_transformer.model.token_model import TokenModel

Values = list[Tensor]
# For each graph that is being traced, the functions that its replicas share.
_SHARED: weakref.WeakKeyDictionary[Any, dict[str, Any]] = weakref.WeakKeyDictionary()


def train_step(model: TokenModel, data: Any) -> dict[str, Tensor]:
    """One update from the gradients of all micro-batches and replicas."""
    batch, count = Batch.unpack(data), model.step_options.micro_batches
    context = tf.distribute.get_replica_context()
    replicas = context.num_replicas_in_sync
    weights = model.trainable_weights
    scalars = [each for each in model.optimizer.variables if each.ndim == 0]
    variables = [*weights, *model.non_trainable_variables, *scalars]

    def local_gradients(
        values: Values, metrics: Values, batch: Batch, step_tokens: Tensor, replica: Tensor
    ) -> tuple[Values, Values]:
        known, watched = list(zip(variables, values, strict=True)), values[: len(weights)]

        def one_pass(index: Tensor | int, metrics: Values) -> tuple[Values, Values]:
            part = batch.micro_batch(index, model)
            with keras.StatelessScope(known):
                number = passes.pass_number(model, index, replica, replicas)
                seeds = passes.dropout_seeds(model, number)
            with tf.GradientTape() as tape, passes.training_scope(model, known + seeds):
                tape.watch(watched)
                outcome = _forward(model, part, training=True)
                share = outcome.loss * passes.token_share(model, part, step_tokens)
                scaled = model.optimizer.scale_loss(share)
            gradients = map(tf.convert_to_tensor, tape.gradient(scaled, watched, None, "zero"))
            return list(gradients), _metrics_after(
                model, metrics, passes.update_metrics, part, outcome
            )

        def accumulate(index: Tensor, sums: tuple[Values, Values]) -> tuple[Values, Values]:
            gradients, metrics = one_pass(index, sums[1])
            return tf.nest.map_structure(tf.add, sums[0], gradients), metrics

        if count == 1:
            gradients, metrics = one_pass(0, metrics)
        else:
            zeros = [tf.zeros_like(each) for each in watched]
            gradients, metrics = _repeat(count, accumulate, (zeros, metrics))
        return [tf.reshape(gradient, [-1]) for gradient in gradients], metrics

    replica = tf.cast(context.replica_id_in_sync_group, "int32")
    step_tokens = context.all_reduce("SUM", batch.tokens(model))
    state = _read(variables), _read_metrics(model)
    gradients, metrics = _run_shared(model, local_gradients, *state, batch, step_tokens, replica)
    norm = _update(model, tensorflow_packs.sum_over_replicas(gradients), replica)
    return _logs(model, _metrics_after(model, metrics, passes.record_gradient_norm, norm))


def _update(model: TokenModel, summed: Values, replica: Tensor) -> Tensor:
    """Apply the flattened gradients of all replicas, and return their norm."""
    optimizer, weights = model.optimizer, model.trainable_weights
    loss_scale = tf.convert_to_tensor(optimizer.scale_loss(1.0), "float32")

    def shaped(vectors: Values) -> Values:
        return list(map(tf.reshape, vectors, (weight.shape for weight in weights)))

    def fused_update(handles: Any, summed: Values, *scalars: Tensor) -> Tensor:
        return tensorflow_adam.update(optimizer, weights, handles, shaped(summed), *scalars)

    if tensorflow_adam.supports(optimizer, weights) and not tf.executing_eagerly():
        handles = tensorflow_adam.Handles.of(optimizer, weights)
        rate = tf.cast(optimizer.learning_rate, "float32")
        return _run_shared(model, fused_update, handles, summed, rate, loss_scale)

    norm = tf.linalg.global_norm([tf.cast(each, "float32") for each in summed]) / loss_scale
    if tf.distribute.get_strategy().num_replicas_in_sync > 1:
        # Keras clips and looks for an overflow on each replica, and then sums the gradients again.
        # So replica 0 gives it the total, and the others give zeros, or NaN after an overflow.
        summed = [each * tf.cast(tf.equal(replica, 0), each.dtype) for each in summed]
    optimizer.apply(shaped(summed), weights)
    return norm


def test_step(model: TokenModel, data: Any) -> dict[str, Tensor]:
    """Update the metrics, one micro-batch at a time."""
    count = model.step_options.micro_batches
    variables = [*model.trainable_weights, *model.non_trainable_variables]

    def evaluate(values: Values, metrics: Values, batch: Batch) -> Values:
        def one_pass(index: Tensor | int, metrics: Values) -> Values:
            part = batch.micro_batch(index, model)
            with keras.StatelessScope(list(zip(variables, values, strict=True)), True):
                outcome = _forward(model, part, training=False)
            return _metrics_after(model, metrics, passes.update_metrics, part, outcome)

        return one_pass(0, metrics) if count == 1 else _repeat(count, one_pass, metrics)

    state = _read(variables), _read_metrics(model)
    return _logs(model, _run_shared(model, evaluate, *state, Batch.unpack(data)))


def is_distributed(model: TokenModel) -> bool:
    """Whether the model was made within a strategy's scope."""
    with model.distribute_strategy.scope():
        return tf.distribute.has_strategy()


def _forward(model: TokenModel, batch: Batch, training: bool) -> Outcome:
    replicas = tf.distribute.get_strategy().num_replicas_in_sync
    return passes.forward(model, batch, training, replicas=replicas)


def _repeat(count: int, body: Callable[[Tensor, Any], Any], state: Any) -> Any:
    return tf.while_loop(
        lambda index, _: index < count,
        lambda index, state: (index + 1, body(index, state)),
        (tf.constant(0), state),
        parallel_iterations=1,  # Parallel passes would use the memory that micro-batching saves.
    )[1]


def _read(variables: list[keras.Variable]) -> Values:
    """This replica's value of each variable."""
    return [tf.convert_to_tensor(variable.value) for variable in variables]


def _read_metrics(model: TokenModel) -> Values:
    """The values of the metrics' variables, or an empty list if there is no strategy.

    Without a strategy the metrics are updated in place, because Keras builds them only inside the
    step.
    """
    return _read(model.metrics_variables) if tf.distribute.has_strategy() else []


def _metrics_after(
    model: TokenModel, values: Values, update: Callable[..., None], *arguments: Any
) -> Values:
    if values:
        return passes.metrics_after(model, values, update, *arguments)
    update(model, *arguments)
    return []


def _run_shared(model: TokenModel, function: Callable[..., Any], *arguments: Any) -> Any:
    """Run `function`, a part of a step that needs no communication between replicas.

    `function` takes the variables' values or handles as arguments, so all replicas share one trace.
    XLA cannot compile across an all-reduce, so under a strategy only such functions are compiled.
    """
    if not tf.distribute.has_strategy() or tf.executing_eagerly():
        return function(*arguments)

    def on_any_device(*arguments: Any) -> Any:
        with tf.device(None):
            return function(*arguments)

    shared = _SHARED.setdefault(tf.compat.v1.get_default_graph(), {})
    shapes = [(x.shape, x.dtype) for x in tf.nest.flatten(arguments) if x is not None]
    if (key := f"{id(model)} {function.__name__} {shapes}") not in shared:
        use_xla = model.step_options.xla_within_replicas
        traced = tf.function(on_any_device, jit_compile=use_xla, autograph=False)
        shared[key] = traced.get_concrete_function(*arguments)
    return shared[key](*arguments)


def _logs(model: TokenModel, local: Values) -> dict[str, Tensor]:
    """Store this replica's metric values, and return the metrics of all replicas together.

    The results come from the summed metric variables, because a mean of the replicas' means would
    be wrong.
    """
    if not tf.distribute.has_strategy():
        return model.get_metrics_result()
    variables = model.metrics_variables
    for variable, value in zip(variables, local, strict=True):
        variable.assign(value)
    totals = tf.distribute.get_replica_context().all_reduce("SUM", local)
    with keras.StatelessScope(list(zip(variables, totals, strict=True))):
        logs = model.get_metrics_result()
    if isinstance(model.distribute_strategy, tf.distribute.MultiWorkerMirroredStrategy):
        # Keras reduces the logs of several workers along axis 0 (keras issue 20329).
        return {name: value[None] for name, value in logs.items()}
    return logs
