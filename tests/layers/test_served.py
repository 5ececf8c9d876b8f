import contextlib

import numpy as np
import pytest

import keras_transformer as kt
from keras_transformer.layers import served

pytestmark = pytest.mark.only_on("tensorflow")
OPTIONS = {
    "paper": {},
    "llama": {
        "normalize_first": True,
        "normalization": "rms",
        "gated": True,
        "use_bias": False,
        "num_key_value_heads": 2,
        "rotary": 10_000,
    },
    "other value size": {"key_dim": 3, "value_dim": 5},
}


def block_and_inputs(**options):
    chance = np.random.default_rng(0)
    block = kt.TransformerDecoder(24, num_heads=4, **options)
    inputs = [chance.normal(size=(2, length, 16)).astype("float32") for length in (3, 5)]
    block(*inputs)
    block.set_weights([chance.normal(0, 0.4, each.shape) for each in block.get_weights()])
    return block, inputs


def traced(block, inputs):
    import tensorflow as tf

    specs = [tf.TensorSpec((None, *each.shape[1:])) for each in inputs]
    return tf.function(lambda *x: block(*x), autograph=False).get_concrete_function(*specs)


@pytest.mark.parametrize("form", ["small", "large", "xla"])
@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
def test_a_served_block_equals_the_plain_one(options, form, monkeypatch):
    if form == "large":
        monkeypatch.setattr(served, "LARGEST_CONSTANT", 0)
        monkeypatch.setattr(served, "WIDEST_SMALL_MODEL", 0)
    block, inputs = block_and_inputs(**options)
    expected = block(*inputs)
    with served.tracing(), served.for_xla() if form == "xla" else contextlib.nullcontext():
        function = traced(block, inputs)
        np.testing.assert_allclose(function(*inputs), expected, atol=2e-5)


def test_a_served_block_has_constant_weights_and_one_product_for_q_k_and_v():
    def count(function, kind):
        return sum(op.type == kind for op in function.graph.get_operations())

    block, inputs = block_and_inputs()
    with served.tracing():
        function = traced(block, inputs)
    assert not function.captured_inputs
    # Q, K and V, and their output; cross-attention's four; the feed-forward network's two.
    assert count(function, "MatMul") == 2 + 4 + 2
    assert count(function, "Transpose") == 0
    assert count(traced(block, inputs), "ReadVariableOp") >= len(block.weights)
