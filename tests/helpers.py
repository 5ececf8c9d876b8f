import functools
import json
import os
import shutil
import socket
from pathlib import Path

import keras
import numpy as np
import pytest

import keras_transformer as kt
from keras_transformer.model.weights import named_weights, read_values
from keras_transformer.storage.model_folder import StoredModel
from keras_transformer.training.data.synthetic import synthetic_splits

ROOT = Path(__file__).parents[1]
STORED = ROOT / "tests/fixtures/1.0.0"
MODEL = STORED / "model"
CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)

# Logic that is the same on every backend is tested on the one that compiles nothing.
backend_free = pytest.mark.backend_free
# Each new shape or option costs seconds of compiling, so further cases of one kind wait.
slow_on_tensorflow = pytest.mark.slow_on("tensorflow")
slow_if_compiled = pytest.mark.slow_on("tensorflow", "jax")


def shared_data(name):
    path = Path(os.environ.get("KERAS_TRANSFORMER_DATA", ROOT.parent / "shared/data")) / name
    if not path.exists():
        pytest.skip(f"needs {name}, real text that is not in the repository")
    return path


def expected_of_stored():
    return json.loads((STORED / "expected.json").read_text(encoding="utf-8"))


def array(tensor):
    return keras.ops.convert_to_numpy(keras.ops.cast(tensor, "float32"))


def assert_close(actual, expected, tolerance=1e-5):
    np.testing.assert_allclose(array(actual), array(expected), rtol=0, atol=tolerance)


def gradients_of(function, inputs, upstream):
    """The function's result, then the gradient of its product with `upstream` for each input."""
    inputs = [keras.ops.convert_to_tensor(array(each)) for each in inputs]
    upstream = keras.ops.convert_to_tensor(upstream)
    if keras.backend.backend() == "jax":
        import jax

        def both(*inputs):
            result, backward = jax.vjp(function, *inputs)
            return result, backward(upstream)

        result, gradients = jax.jit(both)(*inputs)
    elif keras.backend.backend() == "torch":
        import torch

        result = function(*(each.requires_grad_() for each in inputs))
        gradients = torch.autograd.grad(result, inputs, upstream)
    else:
        import tensorflow as tf

        with tf.GradientTape() as tape:
            tape.watch(inputs)
            result = function(*inputs)
        gradients = map(tf.convert_to_tensor, tape.gradient(result, inputs, upstream))
    return [array(each) for each in (result, *gradients)]


def randomize(layer, seed=0, scale=0.3):
    """Biases of zero and gains of one would hide mistakes."""
    chance = np.random.default_rng(seed)
    layer.set_weights([chance.normal(0, scale, w.shape).astype("float32") for w in layer.weights])
    return layer


def small_model(vocabulary_size=20, **options):
    sizes = {"num_layers": 1, "hidden_dim": 8, "intermediate_dim": 12, "num_heads": 2, "dropout": 0}
    return randomize(kt.Transformer(vocabulary_size, **(sizes | options)))


def weights_of(model):
    return read_values(named_weights(model))


def flat_weights(model):
    return np.concatenate([weight.ravel() for weight in model.get_weights()]).astype("float64")


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def random_sentences(lengths, seed=0, vocabulary_size=20):
    chance = np.random.default_rng(seed)
    return [[*chance.integers(4, vocabulary_size, length - 1).tolist(), 3] for length in lengths]


def padded_batch(sources, targets):
    def pad(rows):
        return keras.utils.pad_sequences(rows, padding="post")

    inputs = {"source_ids": pad(sources), "target_ids": pad([[2, *ids[:-1]] for ids in targets])}
    return inputs, pad(targets)


@functools.cache
def synthetic():
    return synthetic_splits("de")


def write_corpus(folder, stem, pairs):
    paths = [folder / f"{stem}.en", folder / f"{stem}.de"]
    for side, path in enumerate(paths):
        path.write_text("".join(pair[side] + "\n" for pair in pairs), encoding="utf-8")
    return paths


def training_options(folder, **changes):
    """Settings for a run of a few seconds on synthetic text."""
    if not (folder / "train.en").exists():
        write_corpus(folder, "train", synthetic().train.pairs[:300])
        write_corpus(folder, "valid", synthetic().valid.pairs[:20])
    return {
        "source": "en",
        "target": "de",
        "train": [folder / "train.en", folder / "train.de"],
        "valid": [folder / "valid.en", folder / "valid.de"],
        "output": folder / "run",
        "preset": "tiny",
        "num_layers": 1,
        "hidden_dim": 8,
        "intermediate_dim": 16,
        "num_heads": 2,
        "vocabulary_size": 400,
        "max_length": 48,
        "tokens_per_step": 160,
        "steps": 6,
        "warmup_steps": 3,
        "peak_rate": 0.01,
        "checkpoint_every": 2,
        "valid_bleu_sentences": 0,
    } | changes


def train(folder, **changes):
    return kt.train(kt.TrainingSettings(**training_options(folder, **changes)))


def train_arguments(folder, **changes):
    arguments = ["train"]
    for name, value in training_options(folder, **changes).items():
        if value is not None:
            values = value if isinstance(value, list) else [value]
            arguments += ["--" + name.replace("_", "-"), *map(str, values)]
    return arguments


def stored_weights(folder):
    weights = StoredModel.read(folder).weights
    return np.concatenate([weights[name].ravel() for name in sorted(weights)])


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]
