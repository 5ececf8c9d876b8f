"""The loss, the metrics, the step and `Generator` for a model whose id 0 is a token."""

import keras
import numpy as np
import pytest
from keras import ops

import keras_transformer as kt
from tests.helpers import assert_close, flat_weights, randomize, slow_if_compiled

IDS = np.array([[0, 3, 0, 4], [2, 0, 5, 5], [0, 1, 1, 1]])
IS_REAL = np.array([[1, 1, 1, 1], [1, 1, 0, 0], [1, 0, 0, 0]], bool)
LOGITS = np.random.default_rng(0).normal(size=(3, 4, 6)).astype("float32")


@pytest.mark.parametrize(
    ("padding_id", "padding", "mask"), [(9, 9, None), (None, -100, None), (None, 0, IS_REAL)]
)
def test_the_loss_and_the_metrics_count_just_the_real_tokens(padding_id, padding, mask):
    labels = np.where(IS_REAL, IDS, padding)
    log_probs = LOGITS - np.log(np.exp(LOGITS).sum(axis=-1, keepdims=True))
    entropy = -np.take_along_axis(log_probs, IDS[..., None], -1)[IS_REAL].mean()
    expected = {
        kt.TranslationLoss(label_smoothing=0, padding_id=padding_id): entropy,
        kt.Perplexity(padding_id=padding_id): np.exp(entropy),
        kt.TokenAccuracy(padding_id=padding_id): (LOGITS.argmax(-1) == IDS)[IS_REAL].mean(),
    }
    for measure, value in expected.items():
        copy = type(measure).from_config(measure.get_config())
        assert_close(copy(labels, LOGITS, sample_weight=mask), value)


@slow_if_compiled
def test_uneven_micro_batches_make_the_update_of_one_batch():
    results = []
    for count in (1, 2):
        ids = keras.Input((None,), dtype="int32")
        model = kt.TokenModel(ids, keras.layers.Embedding(6, 6)(ids))
        randomize(model)
        loss, metric = kt.TranslationLoss(padding_id=None), kt.Perplexity(padding_id=None)
        model.compile(keras.optimizers.SGD(1.0), loss, metrics=[metric], micro_batches=count)
        logs = model.fit(IDS, np.where(IS_REAL, IDS, -1), shuffle=False, verbose=0).history
        results.append(np.concatenate([flat_weights(model), logs["loss"], logs["perplexity"]]))
    assert_close(*results)


@slow_if_compiled
@pytest.mark.parametrize(("padding_id", "last"), [(0, [3, 5]), (5, [0, 3]), (None, [0, 5])])
def test_a_generator_takes_only_its_padding_id_for_padding(padding_id, last):
    repeat = kt.Generator(
        lambda ids, positions: 9 * ops.one_hot(ids, 6), [], lambda x: x, padding_id=padding_id
    )
    found = repeat.generate(np.array([[3, 0, 0], [3, 5, 5]]), max_new_tokens=1)
    assert found.ids == [[each] for each in last]
