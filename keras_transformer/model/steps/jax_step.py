"""The step on JAX. Under `DataParallel` its arrays are global, so sums span all devices."""

from typing import Any

import jax
import keras

from keras_transformer.layers.common import Tensor
from keras_transformer.model.steps import passes
from keras_transformer.model.steps.passes import Batch, Outcome
from keras_transformer.model.token_model import TokenModel

Values = list[Tensor]


def train_step(model: TokenModel, state: Any, data: Any) -> tuple[dict[str, Tensor], Any]:
    """One update from the gradients of all micro-batches and replicas."""
    weights, frozen, optimizer_state, metric_state = state
    batch, count = Batch.unpack(data), model.step_options.micro_batches
    step_tokens = batch.tokens(model)

    def objective(weights: Values, index: Tensor, part: Batch) -> tuple[Tensor, Any]:
        known = _mapping(model, weights, frozen)
        known += zip(model.optimizer.variables, optimizer_state, strict=True)
        with keras.StatelessScope(known):
            seeds = passes.dropout_seeds(model, passes.pass_number(model, index))
        with passes.training_scope(model, known + seeds):
            outcome = passes.forward(model, part, training=True)
            share = outcome.loss * passes.token_share(model, part, step_tokens)
            return model.optimizer.scale_loss(share), outcome

    def one_pass(index: Tensor, metric_state: Values) -> tuple[Values, Values]:
        part = batch.micro_batch(index, model)
        gradients, outcome = jax.grad(objective, has_aux=True)(weights, index, part)
        return gradients, _with_pass(model, metric_state, part, outcome)

    def accumulate(index: Tensor, sums: tuple[Values, Values]) -> tuple[Values, Values]:
        gradients, metric_state = one_pass(index, sums[1])
        return jax.tree.map(jax.numpy.add, sums[0], gradients), metric_state

    if count == 1:
        gradients, metric_state = one_pass(0, metric_state)
    else:
        start = (jax.tree.map(jax.numpy.zeros_like, weights), list(metric_state))
        gradients, metric_state = jax.lax.fori_loop(0, count, accumulate, start)
    norm = jax.numpy.sqrt(sum(jax.numpy.sum(each * each) for each in gradients))
    with keras.StatelessScope(list(zip(model.optimizer.variables, optimizer_state, strict=True))):
        norm /= model.optimizer.scale_loss(1.0)
    metric_state = passes.metrics_after(model, metric_state, passes.record_gradient_norm, norm)
    weights, optimizer_state = model.optimizer.stateless_apply(optimizer_state, gradients, weights)
    return _logs(model, metric_state), (weights, frozen, optimizer_state, metric_state)


def test_step(model: TokenModel, state: Any, data: Any) -> tuple[dict[str, Tensor], Any]:
    """Update the metrics, one micro-batch at a time."""
    weights, frozen, metric_state = state
    batch, count = Batch.unpack(data), model.step_options.micro_batches

    def one_pass(index: Tensor, metric_state: Values) -> Values:
        part = batch.micro_batch(index, model)
        with keras.StatelessScope(_mapping(model, weights, frozen), collect_losses=True):
            outcome = passes.forward(model, part, training=False)
        return _with_pass(model, metric_state, part, outcome)

    metric_state = jax.lax.fori_loop(0, count, one_pass, list(metric_state))
    return _logs(model, metric_state), (weights, frozen, metric_state)


def _with_pass(model: TokenModel, state: Values, batch: Batch, outcome: Outcome) -> Values:
    return passes.metrics_after(model, state, passes.update_metrics, batch, outcome)


def _mapping(model: TokenModel, weights: Values, frozen: Values) -> list[Any]:
    variables = [*model.trainable_variables, *model.non_trainable_variables]
    return list(zip(variables, [*weights, *frozen], strict=True))


def _logs(model: TokenModel, state: Values) -> dict[str, Tensor]:
    with keras.StatelessScope(list(zip(model.metrics_variables, state, strict=True))):
        return model.get_metrics_result()
