"""What a Keras user expects of any layer, tried on each of ours. Add a new layer to `LAYERS`."""

import json

import keras
import numpy as np
import pytest
from keras import ops

import keras_transformer as kt
from keras_transformer.layers.adaptation import Matrix, named_layers
from tests.helpers import array, assert_close, randomize, slow_if_compiled

chance = np.random.default_rng(0)
TARGET, SOURCE = (chance.normal(size=(2, n, 8)).astype("float32") for n in (4, 5))
IDS = np.array([[5, 6, 7, 0, 0], [8, 9, 4, 5, 6]], "int32")
LEARNED = {"learned_positions": True, "max_length": 5}
MODERN = {"normalization": "rms", "gated": True, "use_bias": False, "attention_scale": 0.3}
MODERN |= {"num_key_value_heads": 1, "sliding_window": 3, "rotary": [1.0, 0.1]}
SMALL = {"num_layers": 1, "hidden_dim": 8, "intermediate_dim": 16, "num_heads": 2, "dropout": 0}

LAYERS = {
    "attention": (lambda **o: kt.MultiHeadAttention(2, 3, value_dim=5, **o), [TARGET, SOURCE]),
    "encoder": (lambda **o: kt.TransformerEncoder(16, 2, activation="gelu", **o), [SOURCE]),
    "decoder": (lambda **o: kt.TransformerDecoder(16, 2, key_dim=3, **o), [TARGET, SOURCE]),
    "gpt": (lambda **o: kt.TransformerDecoder(16, 2, normalize_first=True, **o), [TARGET]),
    "modern": (lambda **o: kt.TransformerDecoder(16, 2, **MODERN, **o), [TARGET, SOURCE]),
    "sinusoids": (lambda **o: kt.PositionalEmbedding(10, 8, **o), [IDS]),
    "learned": (lambda **o: kt.PositionalEmbedding(10, 8, **LEARNED, **o), [IDS]),
    "encoding": (lambda **o: kt.PositionalEncoding(**LEARNED, **o), [SOURCE]),
    "relative": (
        lambda **o: kt.RelativePositionBias(2, num_buckets=8, max_distance=6, **o),
        [SOURCE],
    ),
    "transformer": (
        lambda **o: kt.Transformer(10, **SMALL, **LEARNED, normalize_first=True, **o),
        [{"source_ids": IDS, "target_ids": IDS[:, :4]}],
    ),
}


def each_of(names, quick):
    return pytest.mark.parametrize(
        "name", [pytest.param(x, marks=[] if x in quick else slow_if_compiled) for x in names]
    )


every_layer = each_of(LAYERS, ("attention", "decoder", "learned", "encoding", "relative"))
with_matrices = each_of([x for x in LAYERS if x not in ("encoding", "relative")], ("attention",))


def in_a_model(name, **options):
    """The layer with random weights, a functional model of it alone, and that model's inputs."""
    make, inputs = LAYERS[name]
    symbols = keras.tree.map_structure(
        lambda x: keras.Input((None, *x.shape[2:]), dtype=x.dtype.name), inputs
    )
    layer = make(name="layer", **options)
    return layer, randomize(keras.Model(symbols, layer(*symbols))), inputs


def through_a_file(model, folder):
    model.save(folder / "model.keras")
    return keras.saving.load_model(folder / "model.keras")


def flags(model):
    return [(weight.name, weight.dtype, weight.trainable) for weight in model.weights]


def size(model):
    return sum(ops.convert_to_numpy(weight).nbytes for weight in model.weights)


@every_layer
def test_survives_saving_and_cloning_in_a_users_model(name, tmp_path):
    layer, model, inputs = in_a_model(name)
    clone = keras.models.clone_model(model)
    clone.set_weights(model.get_weights())
    for copy in (clone, through_a_file(model, tmp_path)):
        assert_close(copy(inputs), model(inputs), 0)
    config = json.loads(json.dumps(layer.get_config()))
    assert type(layer).from_config(config).get_config() == layer.get_config()


@every_layer
def test_shapes_are_known_without_running(name):
    layer, _, inputs = in_a_model(name)
    outputs = layer(*inputs)
    shapes = keras.tree.map_structure(lambda x: x.shape, inputs)
    assert LAYERS[name][0]().compute_output_shape(*shapes) == tuple(outputs.shape)
    symbols = keras.tree.map_structure(lambda x: keras.KerasTensor(x.shape, x.dtype.name), inputs)
    assert layer(*symbols).shape == tuple(outputs.shape)


@each_of(("encoder", "gpt", "learned", "encoding"), ("encoding",))
def test_time_distributed(name):
    layer, _, (inputs,) = in_a_model(name)
    twice = np.stack([inputs, inputs[::-1]], axis=1)
    wrapper = keras.layers.TimeDistributed(layer)
    assert wrapper(keras.Input(twice.shape[1:], dtype=twice.dtype.name)).shape[:3] == (
        None,
        *twice.shape[1:3],
    )
    assert_close(wrapper(twice)[:, 1], layer(inputs[::-1].copy()))


@pytest.mark.parametrize(
    ("policy", "tolerance"),
    [pytest.param("float16", 0.01, marks=slow_if_compiled), ("bfloat16", 0.08)],
)
@every_layer
def test_mixed_precision_stays_near_float32(name, policy, tolerance):
    exact, _, inputs = in_a_model(name)
    mixed, model, _ = in_a_model(name, dtype=f"mixed_{policy}")
    outputs = mixed(*inputs)
    expected = "float32" if name == "transformer" else policy
    assert keras.backend.standardize_dtype(outputs.dtype) == model.output.dtype == expected
    assert {weight.dtype for weight in mixed.weights} == {"float32"}
    assert_close(outputs, exact(*inputs), tolerance)


@every_layer
def test_made_frozen_it_has_nothing_to_train_until_it_is_thawed(name, tmp_path):
    layer, model, _ = in_a_model(name, trainable=False)
    assert not [
        x for x in (*model.weights, *through_a_file(model, tmp_path).weights) if x.trainable
    ]
    layer.trainable = True
    assert len(model.trainable_weights) == len(model.weights) > 0


@with_matrices
def test_a_frozen_part_stays_frozen_through_a_file(name, tmp_path):
    layer, model, _ = in_a_model(name)
    [*named_layers(layer)][-1][1].trainable = False
    layer.weights[0].trainable = False
    loaded = through_a_file(model, tmp_path)
    assert flags(loaded) == flags(model)
    assert len(loaded.trainable_weights) == len(model.trainable_weights) < len(model.weights)


@pytest.mark.filterwarnings("ignore:.*quantiz")
@with_matrices
def test_int8_is_smaller_and_close_and_survives_a_file(name, tmp_path):
    layer, model, inputs = in_a_model(name)
    before, expected = size(model), model(inputs)
    model.quantize("int8")
    matrices = [part for _, part in named_layers(layer) if isinstance(part, Matrix)]
    assert {part.quantization_mode for part in matrices} == {"int8"} and size(model) < 0.8 * before
    assert_close(model(inputs), expected, 0.05)
    loaded = through_a_file(model, tmp_path)
    assert flags(loaded) == flags(model)
    assert_close(loaded(inputs), model(inputs), 0)


@with_matrices
def test_lora_trains_its_factors_alone_and_goes_on_after_a_file(name, tmp_path):
    def moved_by_a_step(model):
        before = model.get_weights()
        model.compile(keras.optimizers.SGD(0.1), "mse")
        model.train_on_batch(inputs, np.ones(expected.shape, "float32"))
        return {w.name for w, x in zip(model.weights, before, strict=True) if (array(w) != x).any()}

    layer, model, inputs = in_a_model(name)
    expected = array(model(inputs))
    layer.enable_lora(2)
    assert_close(model(inputs), expected, 1e-6)
    moved = {x for x in moved_by_a_step(model) if "position" not in x or name != "learned"}
    assert moved and all(x.startswith("lora") for x in moved)
    loaded = through_a_file(model, tmp_path)
    assert flags(loaded) == flags(model)
    assert_close(loaded(inputs), model(inputs))
    assert moved_by_a_step(loaded) >= moved


def test_ids_that_come_as_floats_are_not_rounded_by_mixed_precision():
    layer = kt.PositionalEmbedding(
        2000, 4, learned_positions=True, max_length=2000, dtype="mixed_bfloat16"
    )
    ids = np.array([[257, 1001, 1999]])
    floats = ids.astype("float32")
    assert_close(layer(floats, positions=floats), layer(ids, positions=ids), 0)
    assert_close(layer(floats, segment_ids=floats + 1024), layer(ids, segment_ids=ids), 0)
