"""What a subclass of the attention may override."""

import keras
import numpy as np
import pytest
from keras import ops

import keras_transformer as kt
from tests.helpers import array, assert_close, randomize

WORDS = np.random.default_rng(0).normal(size=(2, 5, 8)).astype("float32")


class Halved(kt.MultiHeadAttention):
    def call(self, query, value, **options):
        return super().call(query / 2, value, **options)


class ByDistance(kt.MultiHeadAttention):
    def compute_scores(self, query, key):
        return -ops.sum(ops.abs(query[:, :, :, None] - key[:, :, None]), axis=-1)


def test_options_and_implicit_masks_reach_the_base_class():
    ours, stock = Halved(2, 4), kt.MultiHeadAttention(2, 4)
    for layer in (ours, stock):
        layer.build(WORDS.shape, WORDS.shape)
        randomize(layer)
    padded = WORDS * (np.arange(5) < 3)[:, None].astype("float32")
    options = {"attention_mask": ops.ones((5, 5), "bool"), "use_causal_mask": False}
    found = ours(ops.array(WORDS), keras.layers.Masking()(padded), **options)
    assert_close(found, stock(WORDS / 2, WORDS[:, :3]))


@pytest.mark.parametrize("groups", [4, 2])
def test_scores_of_ones_own_are_masked_and_normalised(groups):
    layer = ByDistance(4, 2, num_key_value_heads=groups)
    layer.build(WORDS.shape, WORDS.shape)
    randomize(layer)
    queries, keys, values = (array(part(WORDS)) for part in layer.parts()[:3])
    keys, values = (np.repeat(each, 4 // groups, axis=2) for each in (keys, values))
    scores = -np.abs(queries[:, :, None] - keys[:, None]).sum(axis=-1).transpose(0, 3, 1, 2)
    weights = np.exp(scores) * np.tri(5)
    weights /= weights.sum(axis=-1, keepdims=True)
    heads = np.einsum("bhqk,bkhd->bqhd", weights, values).astype("float32")
    assert_close(layer(WORDS, WORDS, use_causal_mask=True), layer.output_projection(heads))


def test_a_private_method_of_keras_is_refused_with_the_remedy():
    class Ported(kt.MultiHeadAttention):
        def _compute_attention(self, query, key, value, *args, **kwargs):
            return value, None

    with pytest.raises(kt.InputError, match=r"overrides _compute_attention.*compute_scores"):
        Ported(2, 4)
