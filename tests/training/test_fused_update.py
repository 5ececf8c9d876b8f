"""The fused updates equal Keras's own, and a step asks little of a GPU's host."""

import collections
import contextlib

import keras
import numpy as np
import pytest

import keras_transformer as kt
from tests.helpers import assert_close, flat_weights, slow_on_tensorflow, small_model
from tests.training.replicas import INPUTS, LABELS, two_replicas

ADAM = {"learning_rate": 0.01, "epsilon": 1e-3}  # A small epsilon would magnify rounding errors.


def everything():
    schedule = kt.TransformerSchedule(16, warmup_steps=2, peak_rate=0.01)
    options = {"global_clipnorm": 0.1, "use_ema": True, "ema_momentum": 0.7, "weight_decay": 0.5}
    adam = keras.optimizers.AdamW(**ADAM | {"learning_rate": schedule}, **options)
    adam.exclude_from_weight_decay(var_names=["bias", "gamma"])
    return keras.optimizers.LossScaleOptimizer(adam, 64.0, dynamic_growth_steps=2)


OPTIMIZERS = {
    "everything": everything,
    "plain": lambda: keras.optimizers.Adam(**ADAM),
    "each norm": lambda: keras.optimizers.Adam(**ADAM, clipnorm=0.01, loss_scale_factor=8),
    "each value": lambda: keras.optimizers.AdamW(**ADAM, clipvalue=0.001, weight_decay=0.5),
    "not fused": lambda: keras.optimizers.Adam(**ADAM, amsgrad=True, use_ema=True),
}


class Overflowing(kt.TranslationLoss):
    def call(self, y_true, y_pred):
        return super().call(y_true, y_pred) * keras.ops.where(y_true == 1, np.inf, 1.0)


def tiny_model():
    ids = keras.Input((None,), dtype="int32")
    keras.utils.set_random_seed(0)
    # An `Embedding` would give Keras's own step sparse gradients, which it treats differently.
    hidden = keras.layers.LayerNormalization()(keras.layers.Dense(8)(keras.ops.one_hot(ids, 20)))
    return ids, keras.layers.Dense(20)(hidden)


def variables_after_five_steps(kind, name, **options):
    model, optimizer = kind(*tiny_model()), OPTIMIZERS[name]()
    model.compile(optimizer, Overflowing(), **options)
    poisoned = LABELS.copy()
    poisoned[3, 0] = 1 if name == "everything" else LABELS[3, 0]
    labels = np.concatenate([LABELS, poisoned, LABELS, LABELS, LABELS])
    found = []
    # After its last epoch, `fit` replaces the weights with their moving average.
    keep = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: found.append(flat_weights(model)))
    ids = np.tile(INPUTS["target_ids"], (5, 1))
    model.fit(ids, labels, batch_size=4, shuffle=False, verbose=0, callbacks=[keep])
    return [*found, *(variable.numpy() for variable in optimizer.variables)]


@pytest.mark.only_on("tensorflow", "torch")
@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[slow_on_tensorflow] * (x != "everything")) for x in OPTIMIZERS]
)
def test_the_update_equals_that_of_keras(name):
    expected = variables_after_five_steps(keras.Model, name, jit_compile=False)
    scopes = [contextlib.nullcontext, two_replicas]
    for scope in scopes[: 2 if keras.backend.backend() == "tensorflow" else 1]:
        with scope():
            found = variables_after_five_steps(kt.TokenModel, name)
        for ours, theirs in zip(found, expected, strict=True):
            assert_close(ours, theirs, 2e-6)


@pytest.mark.only_on("tensorflow")
def test_gradients_are_summed_in_several_packs(monkeypatch):
    import tensorflow as tf

    from keras_transformer.model.steps import tensorflow_packs

    monkeypatch.setattr(tensorflow_packs, "_MOST_VALUES", 10)
    kinds = {6: "float32", 4: "float32", 1: "float32", 25: "float32", 2: "float16"}
    vectors = [tf.random.normal([size], dtype=dtype) for size, dtype in kinds.items()]
    assert list(map(len, tensorflow_packs._groups(vectors))) == [2, 1, 1, 1]
    with two_replicas():
        strategy = tf.distribute.get_strategy()
        sums = tf.function(strategy.run)(tensorflow_packs.sum_over_replicas, (vectors,))
    for total, vector in zip(strategy.experimental_local_results(sums)[1], vectors, strict=True):
        np.testing.assert_array_equal(total, 2 * vector)


def compiled_model(layers, optimizer):
    model = small_model(num_layers=layers, dropout=0.1)
    model.compile(optimizer, kt.TranslationLoss(), metrics=[kt.Perplexity()])
    model.step_options.gradient_norm = keras.metrics.Mean(name="gradient_norm")
    model.optimizer.build(model.trainable_weights)
    return model


@slow_on_tensorflow
@pytest.mark.only_on("tensorflow")
def test_a_mirrored_step_launches_no_more_operations_for_more_weights():
    import tensorflow as tf

    def launched(layers):
        with two_replicas():
            model = compiled_model(layers, everything())
            model.compute_metrics(None, LABELS, tf.zeros((*LABELS.shape, 20)))
            step = tf.function(lambda x: model.distribute_strategy.run(model.train_step, (x,)))
            batch = tf.nest.map_structure(tf.constant, (INPUTS, LABELS))
            graph = step.get_concrete_function(batch).graph
        idle = ("Const", "Placeholder", "Identity", "NoOp", "ReadVariableOp")
        return collections.Counter(x.type for x in graph.get_operations() if x.type not in idle)

    shallow, deep = launched(1), launched(2)
    assert shallow == deep and deep.total() < 200
    assert not {"If", "StatelessIf", "While"} & set(deep)  # Each would wait for the GPU.


@pytest.mark.only_on("torch")
def test_torchs_update_launches_no_more_operations_for_more_weights():
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode

    from keras_transformer.model.steps import torch_update

    class Counting(TorchDispatchMode):
        count = 0

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            self.count += not function.is_view
            return function(*args, **kwargs or {})

    def launched(layers):
        model = compiled_model(layers, everything())
        model.train_on_batch(INPUTS, LABELS)
        with torch.no_grad(), Counting() as counting:
            torch_update.update(model.optimizer, model.trainable_weights)
        return counting.count

    assert launched(1) == launched(2) < 200


@pytest.mark.only_on("torch")
@pytest.mark.parametrize(("scales_the_loss", "reads"), [(False, 0), (True, 1)])
def test_torchs_step_reads_from_the_device_only_whether_it_overflowed(scales_the_loss, reads):
    import torch

    readers = "item tolist numpy cpu nonzero __bool__ __int__ __float__ __index__ __array__".split()
    found = []

    class Watching(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function.__name__ in readers:
                found.append(function.__name__)
            return function(*args, **kwargs or {})

    model = compiled_model(1, everything() if scales_the_loss else everything().inner_optimizer)
    model.train_on_batch(INPUTS, LABELS)
    batch = keras.tree.map_structure(keras.ops.convert_to_tensor, (INPUTS, LABELS))
    with Watching():
        model.train_step(batch)
    assert len(found) == reads, found


@pytest.mark.only_on("jax")
def test_jaxs_step_reuses_its_buffers_and_calls_no_host():
    import jax

    model = compiled_model(1, everything().inner_optimizer)
    model.train_on_batch(INPUTS, LABELS)
    before = [each.value for each in (*model.trainable_variables, *model.optimizer.variables)]
    model.train_on_batch(INPUTS, LABELS)
    assert all(buffer.is_deleted() for buffer in before)

    groups = model.trainable_variables, model.non_trainable_variables, model.optimizer.variables
    state = tuple([each.value for each in group] for group in (*groups, model.metrics_variables))
    program = jax.jit(model.train_step).lower(state, (INPUTS, LABELS)).as_text()
    assert not any(word in program for word in ("callback", "outfeed", "stablehlo.case"))
