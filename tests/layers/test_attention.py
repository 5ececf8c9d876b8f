import keras
import numpy as np
import pytest

import keras_transformer as kt
from keras_transformer.layers import dot_product
from tests.helpers import array, assert_close, backend_free, randomize, slow_if_compiled

chance = np.random.default_rng(0)
QUERY, VALUE, KEY = (
    chance.normal(size=shape).astype("float32") for shape in [(2, 4, 6), (2, 5, 7), (2, 5, 3)]
)
PADDING = np.array([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]], bool)
CUSTOM = (chance.random((2, 4, 5)) < 0.5) | (np.arange(5) == 0)


@pytest.mark.parametrize(
    "sizes",
    [
        {},
        pytest.param(
            {"value_dim": 5, "use_bias": False, "output_shape": 9}, marks=slow_if_compiled
        ),
        pytest.param(
            {"use_gate": True, "sliding_window": 9, "output_shape": (2, 3)}, marks=slow_if_compiled
        ),
    ],
)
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
    expected, _ = dot_product.plain_attention(query, key, value, mask, 0.3)
    assert_close(dot_product.fused_attention(query, key, value, mask, 0.3), expected)


def test_float16_is_scaled_before_it_can_overflow():
    inputs = keras.ops.full((1, 1, 2, 64), 40.0, "float16")  # The unscaled product is 102,400.
    assert_close(dot_product.plain_attention(inputs, inputs, inputs, None, 1 / 8)[0], inputs)


def test_each_projection_is_drawn_anew_with_the_fans_of_its_matrix():
    layer = kt.MultiHeadAttention(8, 16)
    layer.build((None, None, 128), (None, None, 128))
    kernels = layer.get_weights()[::2]
    assert len({kernel.tobytes() for kernel in kernels}) == 4
    assert [kernel.std() for kernel in kernels] == pytest.approx([128**-0.5] * 4, rel=0.05)


def with_the_same_weights(*arguments, shapes, **options):
    theirs, ours = (
        kind(*arguments, **options)
        for kind in (keras.layers.MultiHeadAttention, kt.MultiHeadAttention)
    )
    theirs.build(*shapes), ours.build(*shapes)
    ours.set_weights(randomize(theirs).get_weights())
    return theirs, ours


def test_it_takes_keras_arguments_by_position_and_from_a_config():
    positional = (3, 4, 5, 0.0, True, 6, None, 2, None, "he_normal", "ones", "l2", "l1", "l2")
    shapes = QUERY.shape, VALUE.shape, KEY.shape
    theirs, ours = with_the_same_weights(
        *positional, "non_neg", "max_norm", False, 7, shapes=shapes
    )
    inputs = (
        QUERY,
        VALUE,
        KEY,
        np.ones((2, 4), bool),
        PADDING | True,
        PADDING | True,
        np.ones((2, 4, 5), bool),
    )
    # With scores, as JAX's own attention refuses values of another size than the keys.
    assert_close(ours(*inputs), theirs(*inputs, return_attention_scores=True)[0])
    assert_close(sum(ours.losses), sum(theirs.losses), 1e-3)
    assert [type(x.constraint) for x in ours.weights] == [
        type(x.constraint) for x in theirs.weights
    ]
    copy = kt.MultiHeadAttention.from_config(theirs.get_config())
    assert copy.get_config() | {"name": ours.name, "attention_axes": None} == ours.get_config()
    assert ours.query_dense.kernel is ours.weights[0]


@pytest.mark.parametrize(
    ("axes", "value_axes", "mask_shape"),
    [
        pytest.param(None, (5, 2), (2, 3, 4, 5, 2), marks=slow_if_compiled),
        pytest.param((2, 1), (5, 2), (2, 4, 3, 2, 5), marks=slow_if_compiled),
        pytest.param(1, (5, 4), (2, 4, 3, 5), marks=slow_if_compiled),
        (-2, (3, 5), (2, 4, 5)),
    ],
)
def test_attention_axes_are_those_of_keras(axes, value_axes, mask_shape):
    query, value = (chance.normal(size=(2, *x, 6)).astype("float32") for x in ((3, 4), value_axes))
    theirs, ours = with_the_same_weights(
        2, 3, attention_axes=axes, shapes=(query.shape, value.shape)
    )
    mask = chance.random(mask_shape) < 0.7
    mask[..., 0] = True
    options = {"attention_mask": mask, "return_attention_scores": True}
    symbolic = ours(
        *(keras.KerasTensor(x.shape) for x in (query, value)), return_attention_scores=True
    )
    for actual, expected, symbol in zip(
        ours(query, value, **options), theirs(query, value, **options), symbolic, strict=True
    ):
        assert_close(actual, expected)
        assert symbol.shape == tuple(expected.shape)


@backend_free
def test_inputs_that_do_not_fit_each_other_are_named():
    with pytest.raises(kt.InputError, match="lengths of value and key"):
        kt.MultiHeadAttention(2, 3)(QUERY, VALUE, QUERY)
    with pytest.raises(kt.InputError, match="neither the batch nor the features"):
        kt.MultiHeadAttention(2, 3, attention_axes=-1)(QUERY, VALUE)
