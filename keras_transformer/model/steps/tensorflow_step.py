"""The step on TensorFlow, alone or as one replica of a `tf.distribute` strategy."""

import weakref
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from keras_transformer.layers.common import Tensor
from keras_transformer.model.steps import passes
from keras_transformer.model.steps.passes import Batch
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
            part = batch.micro_batch(index, count)
            with keras.StatelessScope(known):
                number = passes.pass_number(model, index, replica, replicas)
                seeds = passes.dropout_seeds(model, number)
            with tf.GradientTape() as tape, passes.training_scope(model, known + seeds):
                tape.watch(watched)
                logits, loss = _forward(model, part, training=True)
                scaled = model.optimizer.scale_loss(loss * passes.token_share(part, step_tokens))
            gradients = map(tf.convert_to_tensor, tape.gradient(scaled, watched, None, "zero"))
            return list(gradients), _updated_metrics(model, metrics, part, logits, loss)

        def accumulate(index: Tensor, sums: tuple[Values, Values]) -> tuple[Values, Values]:
            gradients, metrics = one_pass(index, sums[1])
            return tf.nest.map_structure(tf.add, sums[0], gradients), metrics

        if count == 1:
            return one_pass(0, metrics)
        return _repeat(count, accumulate, ([tf.zeros_like(each) for each in watched], metrics))

    replica = tf.cast(context.replica_id_in_sync_group, "int32")
    step_tokens = context.all_reduce("SUM", batch.tokens())
    state = _read(variables), _read_metrics(model)
    gradients, metrics = _run_shared(model, local_gradients, *state, batch, step_tokens, replica)
    if replicas > 1:
        gradients = _clip_and_check_globally(model.optimizer, gradients, replica)
    model.optimizer.apply(gradients, weights)
    return _logs(model, metrics)


def test_step(model: TokenModel, data: Any) -> dict[str, Tensor]:
    """Update the metrics, one micro-batch at a time."""
    count = model.step_options.micro_batches
    variables = [*model.trainable_weights, *model.non_trainable_variables]

    def evaluate(values: Values, metrics: Values, batch: Batch) -> Values:
        def one_pass(index: Tensor | int, metrics: Values) -> Values:
            part = batch.micro_batch(index, count)
            with keras.StatelessScope(list(zip(variables, values, strict=True)), True):
                logits, loss = _forward(model, part, training=False)
            return _updated_metrics(model, metrics, part, logits, loss)

        return one_pass(0, metrics) if count == 1 else _repeat(count, one_pass, metrics)

    state = _read(variables), _read_metrics(model)
    return _logs(model, _run_shared(model, evaluate, *state, Batch.unpack(data)))


def is_distributed(model: TokenModel) -> bool:
    """Whether the model was made within a strategy's scope."""
    with model.distribute_strategy.scope():
        return tf.distribute.has_strategy()


def _forward(model: TokenModel, batch: Batch, training: bool) -> tuple[Tensor, Tensor]:
    replicas = tf.distribute.get_strategy().num_replicas_in_sync
    return passes.forward(model, batch, training, replicas=replicas)


def _repeat(count: int, body: Callable[[Tensor, Any], Any], state: Any) -> Any:
    return tf.while_loop(
        lambda index, _: index < count,
        lambda index, state: (index + 1, body(index, state)),
        (tf.constant(0), state),
        parallel_iterations=1,  # Passes side by side would need the memory that they are to save.
    )[1]


def _read(variables: list[keras.Variable]) -> Values:
    """This replica's copy of each."""
    return [tf.convert_to_tensor(variable.value) for variable in variables]


def _read_metrics(model: TokenModel) -> Values:
    """Without a strategy they are updated in place, as Keras builds them only within the step."""
    return _read(model.metrics_variables) if tf.distribute.has_strategy() else []


def _updated_metrics(model: TokenModel, values: Values, *results: Any) -> Values:
    if values:
        return passes.updated_metrics(model, values, *results)
    passes.update_metrics(model.metrics, *results)
    return []


def _run_shared(model: TokenModel, function: Callable[..., Any], *arguments: Any) -> Any:
    """Run a replica's own work. It takes every variable as an argument, so one trace serves all.

    XLA cannot span an all-reduce, so under a strategy it gets just this function.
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


def _logs(model: TokenModel, local: Values) -> dict[str, Tensor]:
    """Keep this replica's metrics, and give those of all together, not a mean of their means."""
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
