"""A published model's `.keras` file and an export for transformers, as release 2.0.0 wrote them.

Both have random weights.
"""

import json

import keras

import keras_transformer as kt
from tests.helpers import ROOT, assert_close, backend_free, slow_if_compiled

STORED = ROOT / "tests/fixtures/pretrained-1"
EXPECTED = json.loads((STORED / "expected.json").read_text())


@slow_if_compiled
def test_a_stored_gpt_generates_as_it_did():
    found = keras.saving.load_model(STORED / "gpt2.keras").generate([[5, 0, 7]], max_new_tokens=3)
    assert_close(found.log_probs[0], EXPECTED["log_probs"], 1e-4)


@backend_free
def test_a_stored_export_scores_as_it_did():
    scores = kt.Translator.load(STORED / "export").score(["A dog."], ["Ein Hund."])
    assert_close(scores, EXPECTED["score"], 1e-3)
