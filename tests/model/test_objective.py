import keras
import numpy as np
import pytest

import keras_transformer as kt
from tests.helpers import assert_close, gradients_of
from tests.paper import log_softmax

LOGITS = np.random.default_rng(0).normal(0, 3, (2, 4, 6)).astype("float32")
LABELS = np.array([[1, 2, 3, 4], [5, 0, 0, 0]])
REAL = LABELS > 0


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_the_loss_is_keras_one_hot_loss_on_real_tokens(smoothing):
    theirs = keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=smoothing)
    expected = float(theirs(np.eye(6)[LABELS[REAL]], LOGITS[REAL]))
    ours = kt.TranslationLoss(label_smoothing=smoothing)
    assert float(ours(LABELS, LOGITS)) == pytest.approx(expected, rel=1e-6)
    assert float(ours(0 * LABELS, LOGITS)) == 0
    assert float(ours(LABELS, LOGITS, np.array([1.0, 0.0]))) == pytest.approx(
        float(ours(LABELS[:1], LOGITS[:1]))
    )


def test_metrics_weigh_tokens_and_not_batches():
    perplexity, accuracy = kt.Perplexity(), kt.TokenAccuracy()
    for metric in (perplexity, accuracy):
        metric.update_state(LABELS[:1], LOGITS[:1])
        metric.update_state(LABELS[1:], LOGITS[1:])
    log_probs = log_softmax(LOGITS[REAL])[np.arange(5), LABELS[REAL]]
    assert float(perplexity.result()) == pytest.approx(np.exp(-log_probs.mean()), rel=1e-5)
    assert float(accuracy.result()) == pytest.approx((LOGITS.argmax(-1) == LABELS)[REAL].mean())


@pytest.mark.parametrize("update", [1, 2, 3999, 4000, 4001, 100_000])
def test_the_schedule_is_equation_3(update):
    expected = 512**-0.5 * min(update**-0.5, update * 4000**-1.5)
    assert float(kt.TransformerSchedule(512)(update - 1)) == pytest.approx(expected, rel=1e-5)


def gradient_of(function, values):
    return gradients_of(function, [values], np.float32(1))[1]


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_the_gradient_is_that_of_keras_one_hot_loss(smoothing):
    theirs = keras.losses.CategoricalCrossentropy(
        from_logits=True, label_smoothing=smoothing, reduction="mean_with_sample_weight"
    )
    ours = kt.TranslationLoss(label_smoothing=smoothing)
    weights = np.random.default_rng(1).uniform(size=LABELS.shape).astype("float32")
    assert_close(
        gradient_of(lambda logits: ours(LABELS, logits, weights), LOGITS),
        gradient_of(lambda logits: theirs(np.eye(6)[LABELS], logits, weights * REAL), LOGITS),
        1e-6,
    )
