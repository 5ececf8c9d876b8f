"""What `make test-gpu` runs. `make test-slow` runs the same on the CPU, so that it stays sound."""

import keras
import numpy as np
import pytest

import keras_transformer as kt
from keras_transformer.text.packing import model_batch, pack
from keras_transformer.training.distribution import start_cluster
from tests.helpers import (
    MODEL,
    expected_of_stored,
    flat_weights,
    random_sentences,
    relative_error,
    stored_weights,
    train,
)

pytestmark = pytest.mark.slow
# Heads of 64 and rows of 64 take cuDNN's kernel, and are where it has given NaN.
SHAPE = {"num_layers": 1, "hidden_dim": 128, "intermediate_dim": 128, "num_heads": 2, "dropout": 0}


def packed_batch(rows):
    """Each row ends in padding, and the last one is nothing else."""
    lengths = np.random.default_rng(0).integers(5, 28, (2, 8 * rows))
    packed = pack(*(random_sentences(each, seed) for seed, each in enumerate(lengths)), 60)
    return model_batch(np.pad(packed[: rows - 1], [(0, 1), (0, 0), (0, 4)]))


def update(batch, precision="float32"):
    keras.utils.set_random_seed(0)
    model = kt.Transformer(20, **SHAPE, dtype=precision)
    model.set_weights(
        [np.random.default_rng(w.size).normal(0, 0.1, w.shape) for w in model.get_weights()]
    )
    optimizer = keras.optimizers.SGD(1.0)
    if precision == "mixed_float16":
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer, 256.0)
    model.compile(optimizer, kt.TranslationLoss())
    start = flat_weights(model)
    model.fit(*batch, batch_size=len(batch[1]), shuffle=False, verbose=0)
    return flat_weights(model) - start


@pytest.mark.parametrize("precision", ["mixed_float16", "mixed_bfloat16"])
def test_gradients_on_packed_rows_are_finite_and_near_those_in_float32(precision):
    batch = packed_batch(4)
    assert relative_error(update(batch, precision), update(batch)) < 0.15


@pytest.mark.only_on("tensorflow", "jax")
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-2), ("mixed_bfloat16", 0.1)])
def test_several_devices_give_the_update_of_one(precision, tolerance):
    cluster = start_cluster(None)
    if cluster.gpu_generation is None:
        cluster = start_cluster(2)
    if cluster.replicas == 1:
        pytest.skip("there is only one GPU")
    batch = packed_batch(2 * cluster.replicas)
    with cluster.scope():
        shared = update(batch, precision)
    assert relative_error(shared, update(batch, precision)) < tolerance


def test_a_resumed_run_follows_an_unbroken_one(tmp_path):
    options = {"hidden_dim": 128, "max_length": 64, "steps": 4}
    train(tmp_path, **options, output=tmp_path / "unbroken")
    train(tmp_path, **options | {"steps": 3})
    paused = stored_weights(tmp_path / "run/model")
    train(tmp_path, **options)
    resumed, unbroken = (stored_weights(tmp_path / x / "model") for x in ("run", "unbroken"))
    # A GPU may add in any order, so this is not to the bit.
    assert relative_error(resumed - paused, unbroken - paused) < 0.2


@pytest.mark.parametrize("precision", ["float32", "mixed_float16", "mixed_bfloat16"])
def test_search_finds_the_stored_translations(precision):
    expected = expected_of_stored()
    translator = kt.Translator.load(MODEL, precision=precision)
    assert translator.translate(expected["sources"]) == expected["translations"]
