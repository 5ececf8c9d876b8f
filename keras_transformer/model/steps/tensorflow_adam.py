"""The update of Keras's Adam and AdamW as one TensorFlow function, which XLA can compile.

Under a strategy, Keras's own update talks to the other replicas between its operations, so it
cannot be compiled. This one takes gradients that are already summed. It changes the optimizer's own
variables, so saving, loading and callbacks work as usual.
"""

import contextlib
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from keras_transformer.layers.common import Tensor
from keras_transformer.model.steps import updates
from keras_transformer.model.steps.updates import Variables, inner_of


class Handles(NamedTuple):
    """References to one replica's copies of the variables that an update changes."""

    weights: list[Tensor]
    momentums: list[Tensor]
    velocities: list[Tensor]
    averages: list[Tensor]  # Empty without a moving average.
    iterations: Tensor
    loss_scale: list[Tensor]  # The scale and its counter, or empty without loss scaling.

    @classmethod
    def of(cls, optimizer: keras.Optimizer, weights: Variables) -> "Handles":
        """The handles of the replica that makes this call."""

        def handles(variables: Variables) -> list[Tensor]:
            return [variable.value.handle for variable in variables]

        kinds = "momentum", "velocity", "average"
        momentums, velocities, averages = (
            handles(updates.slots(optimizer, weights, x)) for x in kinds
        )
        is_scaled = inner_of(optimizer) is not optimizer
        scaling = [optimizer.dynamic_scale, optimizer.step_counter] if is_scaled else []
        iterations = optimizer.iterations.value.handle
        return cls(handles(weights), momentums, velocities, averages, iterations, handles(scaling))


def supports(optimizer: keras.Optimizer, weights: Variables) -> bool:
    """Whether `update` computes what this optimizer would."""
    inner = inner_of(optimizer)
    return (
        type(inner) in (keras.optimizers.Adam, keras.optimizers.AdamW)
        and not inner.amsgrad
        and updates.can_fuse(optimizer, weights)
        and bool(updates.slots(inner, weights, "momentum"))
    )


def update(
    optimizer: keras.Optimizer,
    weights: Variables,
    handles: Handles,
    gradients: list[Tensor],
    rate: Tensor,
    loss_scale: Tensor,
) -> Tensor:
    """Apply the gradients of a loss that was multiplied by `loss_scale`. Return their true norm."""
    adam = inner_of(optimizer)
    if adam is not optimizer or adam.loss_scale_factor:
        gradients = [gradient / loss_scale for gradient in gradients]
    norm = tf.linalg.global_norm(gradients)
    gradients = _clipped(adam, gradients, norm)
    count = _read(handles.iterations, adam.iterations.dtype)
    step = tf.cast(count + 1, "float32")
    betas = tf.constant([adam.beta_1, adam.beta_2], "float32")
    powers, averaging_rate = betas**step, updates.averaging_rate(adam, count)

    is_applied = tf.constant(True)
    if handles.loss_scale:
        is_applied = tf.math.is_finite(norm)
        _adjust_loss_scale(optimizer, handles, is_applied)
        # After an overflow, these values leave every variable as it is. A branch would do the same,
        # but the host would have to wait for the GPU to learn which way to go.
        gradients = [tf.where(is_applied, gradient, 0.0) for gradient in gradients]
        rate, averaging_rate = (tf.where(is_applied, x, 0.0) for x in (rate, averaging_rate))
        betas = tf.where(is_applied, betas, 1.0)
    _assign(handles.iterations, count + tf.cast(is_applied, count.dtype))

    for index in _decayed(adam, weights) if adam.weight_decay else ():
        weight = handles.weights[index]
        _assign(weight, (value := _read(weight)) - value * (adam.weight_decay * rate))
    scalars = {"lr": rate, "epsilon": adam.epsilon, "beta1": betas[0], "beta2": betas[1]}
    scalars |= {"beta1_power": powers[0], "beta2_power": powers[1]}
    for weight, momentum, velocity, gradient in zip(*handles[:3], gradients, strict=True):
        tf.raw_ops.ResourceApplyAdam(var=weight, m=momentum, v=velocity, grad=gradient, **scalars)
    for weight, average in zip(handles.weights, handles.averages, strict=False):
        _assign(average, (1 - averaging_rate) * _read(average) + averaging_rate * _read(weight))
    return norm


def _clipped(adam: keras.Optimizer, gradients: list[Tensor], norm: Tensor) -> list[Tensor]:
    if adam.clipnorm:
        return [tf.clip_by_norm(gradient, adam.clipnorm) for gradient in gradients]
    if adam.global_clipnorm:
        factor = updates.clipping_factor(norm, adam.global_clipnorm)
        return [gradient * factor for gradient in gradients]
    if adam.clipvalue:
        return [tf.clip_by_value(each, -adam.clipvalue, adam.clipvalue) for each in gradients]
    return gradients


def _adjust_loss_scale(optimizer: keras.Optimizer, handles: Handles, is_finite: Tensor) -> None:
    scale, counter = handles.loss_scale
    now = _read(scale), _read(counter, optimizer.step_counter.dtype)
    new_scale, new_count = updates.next_loss_scale(optimizer, is_finite, *now)
    _assign(scale, new_scale)
    _assign(counter, new_count)


def _read(handle: Tensor, dtype: str = "float32") -> Tensor:
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype)


def _assign(handle: Tensor, value: Tensor) -> None:
    tf.raw_ops.AssignVariableOp(resource=handle, value=value)


def _decayed(adam: keras.Optimizer, weights: Variables) -> list[int]:
    """The indices of the weights that `exclude_from_weight_decay` has not excluded.

    Keras has no public way to ask for them. So the start of its own update is traced, but never
    run, and the trace shows from which weights it subtracts.
    """
    strategy = tf.distribute.get_strategy()
    if not tf.distribute.has_strategy():  # Keras calls `merge_call` only under a strategy.
        strategy = tf.distribute.OneDeviceStrategy("CPU")
    copies = [strategy.experimental_local_results(weight.value)[0] for weight in weights]

    def start_of_update() -> None:
        with contextlib.suppress(_ReachedAllReduceError), _FirstReplica(strategy, 0):
            adam.apply([tf.zeros(())] * len(weights), weights)

    with tf.init_scope():
        graph = tf.function(start_of_update, autograph=False).get_concrete_function().graph
    changed = {op.inputs[0].name for op in graph.get_operations() if "Assign" in op.type}
    handles = {id(outer) for outer, inner in graph.captures if inner.name in changed}
    return [index for index, copy in enumerate(copies) if id(copy.handle) in handles]


class _ReachedAllReduceError(Exception):
    """Ends the trace of `_decayed`. Keras decays the weights before it sums the gradients."""


class _FirstReplica(tf.distribute.ReplicaContext):
    """A context in which an optimizer updates only the first replica's copy of each weight."""

    def merge_call(self, merge: Callable[..., Any], args: Sequence[Any] = (), **_: Any) -> Any:
        def update(variable: Any, change: Callable[[Any], Any], **_: Any) -> None:
            change(self.strategy.experimental_local_results(variable)[0])

        return merge(SimpleNamespace(extended=SimpleNamespace(update=update)), *args)

    def all_reduce(self, *args: Any, **kwargs: Any) -> None:
        raise _ReachedAllReduceError
