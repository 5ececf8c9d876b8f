"""With unequal token counts, every way of sharing out a batch gives one device's update."""

import functools

import keras
import numpy as np
import pytest

import keras_transformer as kt
from tests.helpers import (
    flat_weights,
    relative_error,
    slow_if_compiled,
    slow_on_tensorflow,
    small_model,
    weights_of,
)
from tests.paper import PaperModel, log_softmax
from tests.training.processes import statuses, workers
from tests.training.replicas import INPUTS, LABELS, one_update, two_replicas

on_replicas = pytest.mark.only_on("tensorflow", "jax")


@functools.cache
def on_one_device(clipping):
    return one_update(clipping, run_eagerly=keras.backend.backend() == "tensorflow")


def assert_same(results, clipping):
    update, logs = on_one_device(clipping)
    assert relative_error(results[0], update) < 1e-5
    assert results[1] == pytest.approx(logs, rel=1e-5)


def test_one_devices_update_is_the_gradient_of_the_papers_loss():
    def loss(weights):
        oracle, losses = PaperModel(weights), []
        for source, target, labels in zip(*INPUTS.values(), LABELS, strict=True):
            log_probs = log_softmax(oracle.logits(source[source > 0], target[target > 0]))
            smoothed = 0.9 * np.eye(20)[labels[labels > 0]] + 0.1 / 20
            losses.extend(-(smoothed * log_probs).sum(axis=1))
        return np.mean(losses)

    weights = {name: value.astype("float64") for name, value in weights_of(small_model()).items()}
    chance = np.random.default_rng(0)
    direction = {name: chance.normal(size=value.shape) for name, value in weights.items()}
    moved = loss({name: value + 1e-7 * direction[name] for name, value in weights.items()})
    update, logs = on_one_device("none")
    slope = -update @ np.concatenate([each.ravel() for each in direction.values()])
    assert slope == pytest.approx((moved - loss(weights)) / 1e-7, rel=1e-3)
    assert logs[0] == pytest.approx(loss(weights), rel=1e-5)
    assert np.linalg.norm(on_one_device("global")[0]) == pytest.approx(0.05, rel=1e-3)


@pytest.mark.parametrize(
    ("clipping", "micro_batches"), [pytest.param("none", 2, marks=slow_if_compiled), ("global", 3)]
)
def test_accumulation(clipping, micro_batches):
    assert_same(one_update(clipping, micro_batches=micro_batches), clipping)


@on_replicas
@pytest.mark.parametrize(
    ("clipping", "micro_batches"),
    [
        ("none", 1),
        pytest.param("global", 2, marks=slow_on_tensorflow),
        pytest.param("each", 1, marks=slow_if_compiled),
    ],
)
def test_two_replicas(clipping, micro_batches):
    assert_same(one_update(clipping, two_replicas, micro_batches=micro_batches), clipping)


@pytest.mark.slow
@pytest.mark.only_on("tensorflow", "torch")
def test_two_worker_processes(tmp_path):
    with workers(2, ["-m", "tests.training.replicas", tmp_path]) as processes:
        assert statuses(processes) == [0, 0]
    for rank in range(2):
        results = np.load(tmp_path / f"{rank}.npz")
        for clipping in ("none", "global"):
            assert_same((results[f"{clipping} update"], results[f"{clipping} logs"]), clipping)


@pytest.mark.slow
@pytest.mark.only_on("tensorflow")
def test_uneven_batches_and_steps_per_execution_under_a_strategy():
    data = {"x": INPUTS, "y": LABELS, "batch_size": 3}  # Shared out as 2 + 1, then 1 + 0.
    with pytest.warns(kt.InputWarning, match="steps_per_execution"):
        update, _ = one_update("none", two_replicas, data, steps_per_execution=2)
    assert relative_error(update, one_update("none", data=data, run_eagerly=True)[0]) < 1e-5


@slow_on_tensorflow
@on_replicas
def test_replicas_and_steps_draw_their_own_dropout_masks():
    with two_replicas():
        model = small_model(dropout=0.5)
        model.compile(keras.optimizers.SGD(0.0), kt.TranslationLoss())
        twice = {name: ids[[0, 0]] for name, ids in INPUTS.items()}, LABELS[[0, 0]]

        def loss_of_replica(replica):
            model.optimizer.iterations.assign(0)
            history = model.fit(
                *twice, sample_weight=np.eye(2)[replica], shuffle=False, epochs=2, verbose=0
            )
            return history.history["loss"]

        first, second, first_again = map(loss_of_replica, (0, 1, 0))
    assert first == first_again and len({*first, *second}) == 4


@on_replicas
@pytest.mark.parametrize(
    "clipping", [{}, pytest.param({"global_clipnorm": 1.0}, marks=slow_if_compiled)]
)
def test_a_float16_overflow_on_replica_1_skips_the_step_on_all(clipping):
    class Overflowing(kt.TranslationLoss):
        def call(self, y_true, y_pred):
            return super().call(y_true, y_pred) * keras.ops.where(y_true == 1, 1e30, 1.0)

    poisoned = LABELS.copy()
    poisoned[3, 0] = 1
    with two_replicas():
        model = small_model(dtype="mixed_float16")
        optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.1, **clipping), 64.0)
        model.compile(optimizer, Overflowing())
        start = flat_weights(model)
        model.fit(INPUTS, poisoned, batch_size=4, shuffle=False, verbose=0)
        assert (flat_weights(model) == start).all() and optimizer.dynamic_scale.numpy() == 32
        model.fit(INPUTS, LABELS, batch_size=4, shuffle=False, verbose=0)
    assert np.isfinite(flat_weights(model)).all() and (flat_weights(model) != start).any()
    for variable in model.weights + optimizer.variables:
        value = variable.value
        copies = getattr(value, "values", None) or [each.data for each in value.addressable_shards]
        assert all(np.array_equal(copy, copies[0]) for copy in copies)


def test_keras_own_accumulation_is_refused_with_the_remedy():
    optimizer = keras.optimizers.Adam(gradient_accumulation_steps=4)
    with pytest.raises(kt.InputError, match="micro_batches=4"):
        small_model().compile(optimizer, kt.TranslationLoss())
