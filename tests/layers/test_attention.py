import keras
import numpy as np
import pytest

import keras_transformer as kt
from keras_transformer.layers import dot_product
from tests.helpers import array, assert_close, randomize

chance = np.random.default_rng(0)
QUERY, VALUE, KEY = (
    chance.normal(size=shape).astype("float32") for shape in [(2, 4, 6), (2, 5, 7), (2, 5, 3)]
)
PADDING = np.array([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]], bool)
CUSTOM = (chance.random((2, 4, 5)) < 0.5) | (np.arange(5) == 0)


@pytest.mark.parametrize("sizes", [{}, {"value_dim": 5, "use_bias": False, "output_shape": 9}])
@pytest.mark.parametrize(
    "masks",
    [
        {},
        {"value_mask": PADDING},
        {"key_mask": PADDING, "query_mask": PADDING[:, 1:]},
        {"use_causal_mask": True},
        {"attention_mask": CUSTOM, "value_mask": PADDING, "use_causal_mask": True},
    ],
)
def test_equals_keras_with_its_weights(sizes, masks):
    theirs, ours = (
        keras.layers.MultiHeadAttention(3, 4, **sizes),
        kt.MultiHeadAttention(3, 4, **sizes),
    )
    for layer in (theirs, ours):
        layer.build(QUERY.shape, VALUE.shape, KEY.shape)
    ours.set_weights(randomize(theirs).get_weights())
    expected, expected_scores = theirs(QUERY, VALUE, KEY, return_attention_scores=True, **masks)
    outputs, scores = ours(QUERY, VALUE, KEY, return_attention_scores=True, **masks)
    real = masks.get("query_mask", np.ones((2, 4), bool))  # Nobody reads a padded query's output.
    assert_close(array(outputs)[real], array(expected)[real])
    assert_close(*(array(each).swapaxes(1, 2)[real] for each in (scores, expected_scores)))
    assert_close(array(ours(QUERY, VALUE, KEY, **masks))[real], array(expected)[real])


@pytest.mark.parametrize("mask", [CUSTOM[0], CUSTOM[[0, 0]], np.tile(CUSTOM[0], (2, 3, 1, 1))])
def test_a_custom_mask_may_have_two_to_four_axes(mask):
    _, scores = kt.MultiHeadAttention(3, 4)(
        QUERY, VALUE, attention_mask=mask, return_attention_scores=True
    )
    assert ((array(scores) > 0) == CUSTOM[0]).all()


@pytest.mark.parametrize("with_scores", [False, True])
def test_dropout_keeps_the_causal_mask(with_scores):
    def attend(inputs):
        layer = kt.MultiHeadAttention(2, 4, dropout=0.5, seed=1)
        layer.build(inputs.shape, inputs.shape)
        results = randomize(layer)(
            inputs, inputs, use_causal_mask=True, training=True, return_attention_scores=with_scores
        )
        undropped = layer(inputs, inputs, use_causal_mask=True)
        return array(results[0] if with_scores else results), array(undropped)

    changed = QUERY.copy()
    changed[:, -1] += 5
    (before, undropped), (after, _) = attend(QUERY), attend(changed)
    assert_close(after[:, :-1], before[:, :-1])
    assert not np.allclose(before, undropped)


@pytest.mark.parametrize(
    "mask", [None, CUSTOM[:, None], PADDING[:, None, None], CUSTOM[:, None] & False]
)
def test_the_fused_kernel_equals_the_plain_one(mask):
    query, key, value = (keras.random.normal((2, 3, n, 8), seed=s) for s, n in enumerate((4, 5, 5)))
    mask = None if mask is None else keras.ops.convert_to_tensor(mask)
    expected, _ = dot_product.plain_attention(query, key, value, mask)
    assert_close(dot_product.fused_attention(query, key, value, mask), expected)


def test_float16_is_scaled_before_it_can_overflow():
    inputs = keras.ops.full((1, 1, 2, 64), 40.0, "float16")  # The unscaled product is 102,400.
    assert_close(dot_product.plain_attention(inputs, inputs, inputs, None)[0], inputs)


def test_each_projection_is_drawn_anew_with_the_fans_of_its_matrix():
    layer = kt.MultiHeadAttention(8, 16)
    layer.build((None, None, 128), (None, None, 128))
    kernels = layer.get_weights()[::2]
    assert len({kernel.tobytes() for kernel in kernels}) == 4
    assert [kernel.std() for kernel in kernels] == pytest.approx([128**-0.5] * 4, rel=0.05)
