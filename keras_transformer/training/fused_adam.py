"""Adam as one TensorFlow op for each weight, for the replicas of a `tf.distribute` strategy.

XLA cannot compile their updates. Keras's Adam is some forty ops for each weight on each replica,
all of which must be traced, and then launched in every step.
"""

import functools
from typing import Any

import keras
import tensorflow as tf

from keras_transformer.layers.common import Tensor


class FusedAdam(keras.optimizers.Adam):
    """The same variables and updates, for dense float32 gradients and without `amsgrad`."""

    def build(self, variables: list[keras.Variable]) -> None:
        """Make the moments, and note which belong to each replica's copy of a weight."""
        if self.built:
            return
        super().build(variables)
        momentums, velocities = (
            [each.value for each in self.variables if each.name.endswith(kind)]
            for kind in ("_momentum", "_velocity")
        )
        copies = tf.distribute.get_strategy().experimental_local_results
        moments = {
            id(copy): pair
            for weight, *pair in zip(variables, momentums, velocities, strict=True)
            for copy in copies(weight.value)
        }
        self._moments_of = moments.__getitem__  # Keras would track a dictionary's variables.
        # All weights of a replica get the same tensor as their rate, so they share these too.
        self._scalars = functools.lru_cache(self._make_scalars)

    def update_step(self, gradient: Tensor, variable: tf.Variable, learning_rate: Tensor) -> None:
        """Update one replica's copy of a weight."""
        momentum, velocity = self._moments_of(id(variable))
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=momentum.handle,
            v=velocity.handle,
            grad=gradient,
            **self._scalars(tf.convert_to_tensor(learning_rate).ref()),
        )

    def _make_scalars(self, rate: Any) -> dict[str, Tensor]:
        step = tf.cast(self.iterations + 1, "float32")
        beta_1, beta_2 = tf.constant(self.beta_1), tf.constant(self.beta_2)
        powers = {"beta1_power": beta_1**step, "beta2_power": beta_2**step}
        epsilon = tf.constant(self.epsilon)
        return {"lr": rate.deref(), "beta1": beta_1, "beta2": beta_2, "epsilon": epsilon, **powers}
