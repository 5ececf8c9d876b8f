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


def _updated_metrics(model: TokenModel, values: Values, *results: Any) -> Values:
    if values:
        return passes.updated_metrics(model, values, *results)
    passes.update_metrics(model.metrics, *results)
    return []


def _run_shared(model: TokenModel, function: Callable[..., Any], *arguments: Any) -> Any:
    """Run `function`, the part of a step that needs no communication between replicas.

    `function` takes the value of every variable as an argument, so all replicas share one trace.
    XLA cannot compile across an all-reduce, so under a strategy only this function is compiled.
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
    """Make gradient clipping and the overflow check act on the gradients of all replicas.

    Keras does both on each replica separately, before it sums their gradients.
    """
    context = tf.distribute.get_replica_context()
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    if inner.clipnorm or inner.global_clipnorm or inner.clipvalue:
        # Replica 0 clips the total. The other replicas contribute zeros, or NaN after an overflow.
        is_first = tf.cast(tf.equal(replica, 0), "float32")
        return [total * is_first for total in context.all_reduce("SUM", gradients)]
    if inner is not optimizer:
        overflows = context.all_reduce(
            "SUM", 1 - tf.cast(optimizer.check_finite(gradients), "float32")
        )
        return [*gradients[:-1], gradients[-1] + tf.where(overflows > 0, float("nan"), 0.0)]
    return gradients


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
