"""A config is checked against its weights before a model is built."""

import json
import random
import shutil

import pytest

import keras_transformer as kt
from keras_transformer.storage.weight_shapes import expected_shapes
from tests.helpers import MODEL, backend_free, small_model, weights_of

pytestmark = backend_free
CHOICES = {
    "normalize_first": True,
    "normalization": "rms",
    "gated": True,
    "use_bias": False,
    "tie_embeddings": False,
    "logit_bias": True,
    "key_dim": 6,
    "value_dim": 3,
    "num_key_value_heads": 1,
    "num_decoder_layers": 2,
}


@pytest.mark.parametrize("seed", range(12))
def test_the_shapes_are_those_of_the_keras_model(seed):
    options = dict(random.Random(seed).sample(sorted(CHOICES.items()), 5))
    options |= [{}, {"learned_positions": True}, {"relative_buckets": 8}, {"rotary": 99.0}][
        seed % 4
    ]
    model = small_model(**options)
    assert dict(expected_shapes(model.config)) == {x: y.shape for x, y in weights_of(model).items()}


@pytest.mark.parametrize("engine", ["keras", "ctranslate2"])
@pytest.mark.parametrize(
    "change", [{"num_layers": 1}, {"num_layers": 10**9}, {"hidden_dim": 2**30}]
)
def test_a_config_that_contradicts_the_weights_is_refused(change, engine, tmp_path):
    path = shutil.copytree(MODEL, tmp_path / "copy") / "config.json"
    record = json.loads(path.read_bytes())
    path.write_text(json.dumps(record | {"architecture": record["architecture"] | change}))
    with pytest.raises(kt.InputError, match="does not describe the weights"):
        kt.Translator.load(path.parent, engine=engine)
