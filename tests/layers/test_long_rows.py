"""Attention in chunks equals plain attention. The chunks are made small, to keep this quick."""

import keras
import numpy as np
import pytest
from keras import ops

import keras_transformer as kt
from keras_transformer.layers import chunks, dot_product
from keras_transformer.layers.dropout import Dropout
from keras_transformer.layers.masks import Mask
from tests.helpers import (
    array,
    assert_close,
    flat_weights,
    gradients_of,
    randomize,
    relative_error,
    slow_if_compiled,
    small_model,
)

chance = np.random.default_rng(0)
LENGTH = 11
STATES = chance.normal(size=(2, LENGTH, 8)).astype("float32")
PADDING = np.arange(LENGTH) < [[7], [LENGTH]]
SEGMENTS = np.array([[1] * 5 + [2] * 4 + [0] * 2, [1] * 2 + [2] * 9], "int32")
MASKS = {
    "nothing": {},
    "causal": {"causal": True},
    "padding": {"keys": PADDING, "queries": PADDING},
    "full": {"full": chance.random((2, 1, LENGTH, LENGTH)) < 0.3},
    "packed window": {"query_segments": SEGMENTS, "key_segments": SEGMENTS, "window": 3},
    "biases": {
        "causal": True,
        "keys": PADDING,
        "bias": chance.normal(size=(1, 4, LENGTH, LENGTH)).astype("float32"),
        "relative_bias": chance.normal(size=(4, 7)).astype("float32"),
    },
}


@pytest.fixture
def small_chunks(monkeypatch):
    """Calling it switches chunks on, and gives the list of the lengths that were cut up."""

    def switch_on():
        lengths, original = [], chunks.map_queries
        monkeypatch.setattr(chunks, "LONGEST_WHOLE_ROW", 6)
        monkeypatch.setattr(chunks, "QUERIES_PER_CHUNK", 4)
        monkeypatch.setattr(chunks, "map_queries", lambda *x: lengths.append(x[1]) or original(*x))
        return lengths

    return switch_on


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[] if x == "biases" else slow_if_compiled) for x in MASKS]
)
def test_outputs_and_gradients_equal_the_plain_ones(name, small_chunks):
    parts = {key: ops.array(x) if np.ndim(x) else x for key, x in MASKS[name].items()}
    biases = [key for key in parts if "bias" in key]
    query, key, value, upstream = (
        np.random.default_rng(seed).normal(size=(2, heads, LENGTH, dim)).astype("float32")
        for seed, (heads, dim) in enumerate([(4, 3), (2, 3), (2, 5), (4, 5)])
    )

    def results():
        def attend(query, key, value, *more):
            mask = Mask(**(parts | dict(zip(biases, more, strict=True))))
            return dot_product.attention(query, key, value, mask, 0.5)[0]

        return gradients_of(attend, [query, key, value, *map(parts.get, biases)], upstream)

    expected, lengths = results(), small_chunks()
    for actual, plain in zip(results(), expected, strict=True):
        assert_close(actual, plain)
    assert lengths


def test_the_backward_pass_sees_the_forward_passs_dropout_masks(small_chunks):
    lengths, layer = small_chunks(), Dropout(0.5, seed=1)
    query = np.zeros((1, 1, 12, 1), "float32")
    upstream = chance.normal(size=(1, 1, 12, 12)).astype("float32")
    drop = layer.draw()

    def attend(value):  # With the identity as values, the outputs are the dropped weights.
        return dot_product.attention(ops.array(query), ops.array(query), value, Mask(), 1.0, drop)[
            0
        ]

    weights, gradient = gradients_of(attend, [np.eye(12, dtype="float32")[None, None]], upstream)
    assert_close(gradient[0, 0], weights[0, 0].T @ upstream[0, 0])
    assert lengths and len({chunk.tobytes() for chunk in weights.reshape(3, -1)}) == 3
    assert np.unique(weights) == pytest.approx([0, 2 / 12])


@pytest.mark.parametrize("known", [pytest.param(True, marks=slow_if_compiled), False])
def test_fit_gives_the_plain_update_whether_or_not_the_length_is_known(known, small_chunks):
    def update():
        inputs = keras.Input((None, 8))
        model = randomize(
            keras.Model(inputs, kt.TransformerDecoder(12, 2, sliding_window=5)(inputs))
        )
        batches = [(STATES[:, :n], STATES[::-1, :n]) for n in ([LENGTH] if known else [LENGTH, 5])]
        start = flat_weights(model)
        model.compile(
            keras.optimizers.SGD(1.0), "mse", jit_compile=keras.backend.backend() != "torch"
        )
        model.fit((x for x in batches), steps_per_epoch=len(batches), shuffle=False, verbose=0)
        return flat_weights(model) - start

    expected, lengths = update(), small_chunks()
    assert relative_error(update(), expected) < 1e-4 and lengths


@slow_if_compiled
def test_a_transformer_on_long_packed_rows(small_chunks):
    model, ids = small_model(), chance.integers(4, 20, SEGMENTS.shape) * (SEGMENTS > 0)
    inputs = {
        "source_ids": ids,
        "target_ids": ids,
        "source_segments": SEGMENTS,
        "target_segments": SEGMENTS,
    }
    expected, lengths = array(model(inputs)), small_chunks()
    assert_close(model(inputs), expected)
    assert len(lengths) == 3


@pytest.mark.only_on("tensorflow")
@pytest.mark.slow
def test_a_saved_model_of_any_length_has_no_xla_op(small_chunks, tmp_path):
    import tensorflow as tf

    inputs = keras.Input((None, 8))
    model = randomize(keras.Model(inputs, kt.TransformerDecoder(12, 2)(inputs)))
    expected = model(STATES)
    small_chunks()
    model.export(tmp_path, verbose=False)
    served = tf.saved_model.load(tmp_path)
    for length in (1, 5, LENGTH):
        assert_close(served.serve(STATES[:, :length]), expected[:, :length])
    assert b"XlaDynamic" not in (tmp_path / "saved_model.pb").read_bytes()
