"""What is saved and exported is the user's model, or nothing."""

import json

import keras
import numpy as np
import pytest
from keras import ops

import keras_transformer as kt
from keras_transformer.storage.model_folder import StoredModel, average
from tests.helpers import (
    array,
    assert_close,
    backend_free,
    randomize,
    slow_if_compiled,
    small_model,
    synthetic,
)

pytestmark = pytest.mark.filterwarnings("ignore::keras_transformer.InputWarning")
SOURCES, TARGETS = zip(*synthetic().test.pairs[:3], strict=True)
SIZES = {"num_layers": 1, "hidden_dim": 8, "intermediate_dim": 12, "num_heads": 2}


class Block(kt.TransformerDecoder):
    """It changes one attention, and adds two unnamed layers that get their weights when called."""

    def __init__(self, **options):
        super().__init__(**options)
        self.adapters = [keras.layers.Dense(8), keras.layers.Dense(8)]

    def make_attention(self, **options):
        return super().make_attention(**options, use_gate=options["name"] == "cross_attention")

    def call(self, decoder_sequence, encoder_sequence=None, **options):
        first, second = self.adapters
        hidden = ops.cumsum(first(decoder_sequence), axis=1) + second(decoder_sequence)
        return super().call(hidden, encoder_sequence, **options)


@keras.saving.register_keras_serializable("tests")
class Changed(kt.Transformer):
    def __init__(self, *args, factor=1.0, **options):
        self.factor = factor
        super().__init__(*args, **options)

    def make_block(self, stack, index, **options):
        return Block(**options) if stack == "decoder" else kt.TransformerEncoder(**options)

    def encode(self, *args, **options):
        return self.factor * super().encode(*args, **options)

    def get_config(self):
        return super().get_config() | {"factor": self.factor}


@keras.saving.register_keras_serializable("tests")
class Forgetful(Changed):
    get_config = kt.Transformer.get_config


def with_model(translator, kind=Changed, **options):
    model = randomize(kind(translator.tokenizer.vocabulary_size, **SIZES, **options))
    return kt.Translator(model, translator.tokenizer, source="en", target="de")


@slow_if_compiled
def test_a_folder_holds_the_class_its_arguments_and_all_its_weights(translator, tmp_path):
    ours = with_model(translator, factor=3.0)
    ours.save(tmp_path)
    record = json.loads((tmp_path / "config.json").read_text())
    assert (record["format_version"], record["class"]["arguments"]) == (3, {"factor": 3.0})
    loaded = kt.Translator.load(tmp_path)
    assert type(loaded.model) is Changed
    assert "decoder_0/cross_attention/gate/kernel" in StoredModel.read(tmp_path).weights
    assert loaded.score(SOURCES, TARGETS) == ours.score(SOURCES, TARGETS)


@backend_free
def test_the_search_notices_that_a_block_mixes_tokens(translator):
    model = with_model(translator).model
    (ids,), (log_probs,) = model.generate([[9, 8, 3]], max_new_tokens=4, end_ids=[])
    logits = model({"source_ids": np.array([[9, 8, 3]]), "target_ids": np.array([[2, *ids[:-1]]])})
    assert_close(log_probs, array(ops.log_softmax(logits))[0].max(axis=1), 1e-4)


@backend_free
def test_a_model_that_would_not_come_back_is_not_saved(translator, tmp_path):
    with pytest.raises(kt.InputError, match=r"lose factor=3.0.*get_config"):
        with_model(translator, Forgetful, factor=3.0).save(tmp_path)
    patched = with_model(translator)
    patched.model.encode = lambda *args, **options: -Changed.encode(patched.model, *args, **options)
    with pytest.raises(kt.InputError, match="logits differ"):
        patched.save(tmp_path)
    with pytest.raises(kt.InputError, match="register_keras_serializable"):
        with_model(translator, type("Unknown", (Changed,), {})).save(tmp_path)
    with pytest.raises(kt.InputError, match="CTranslate2 cannot express the class tests>Changed"):
        with_model(translator).export(tmp_path, format="ctranslate2")
    assert not list(tmp_path.iterdir())


@backend_free
def test_an_unregistered_subclass_that_computes_the_same_is_saved_as_the_stock_model(
    translator, tmp_path
):
    with_model(translator, type("Plain", (kt.Transformer,), {})).save(tmp_path)
    assert "class" not in json.loads((tmp_path / "config.json").read_text())


@backend_free
def test_models_with_other_arguments_are_not_averaged(translator, tmp_path):
    for factor in (1, 2):
        with_model(translator, factor=factor).save(tmp_path / str(factor))
    with pytest.raises(kt.InputError, match="differ in architecture"):
        average([tmp_path / "1", tmp_path / "2"], StoredModel.read)


@pytest.mark.slow
@backend_free
def test_a_local_class_is_exported_from_another_backend(translator, tmp_path):
    tf = pytest.importorskip("tensorflow")
    pytest.importorskip("tensorflow_text")

    @keras.saving.register_keras_serializable("tests")
    class Damped(kt.Transformer):
        def encode(self, *args, **options):
            return 0.7 * super().encode(*args, **options)

    model = Damped.from_config(translator.model.config)
    model.set_weights(translator.model.get_weights())
    ours = kt.Translator(model, translator.tokenizer)
    served = tf.saved_model.load(ours.export(tmp_path)).signatures["score"]
    scores = served(source=tf.constant(SOURCES), target=tf.constant(TARGETS))["score"].numpy()
    assert scores == pytest.approx(ours.score(SOURCES, TARGETS), abs=1e-3)
    assert scores != pytest.approx(translator.score(SOURCES, TARGETS), abs=1e-2)


@slow_if_compiled
def test_rotary_positions_and_grouped_queries_hold_in_packed_rows_and_in_the_search():
    model = small_model(rotary=100, num_key_value_heads=1)
    assert tuple(model.get_layer("decoder_0").self_attention.key_dense.kernel.shape) == (8, 1, 4)
    (ids,), (log_probs,) = model.generate([[9, 8, 3]], max_new_tokens=3, banned_ids=[0], end_ids=[])
    packed = {"source_ids": [5, 3, 9, 8, 3], "source_segments": [1, 1, 2, 2, 2]}
    packed |= {"target_ids": [2, 2, *ids[:-1]], "target_segments": [1, 2, 2, 2]}
    logits = model({name: np.array([row]) for name, row in packed.items()})
    assert_close(log_probs, array(ops.log_softmax(logits))[0, [1, 2, 3], ids], 1e-4)
    # Without positions, the encoder would give a token the same output in any order.
    forwards, backwards = array(model.encode(np.array([[9, 8, 3], [3, 8, 9]])))
    assert np.abs(forwards[0] - backwards[2]).max() > 1e-4


@backend_free
def test_a_block_that_the_user_freezes_stays_frozen():
    class Frozen(kt.Transformer):
        def make_block(self, stack, index, **options):
            return super().make_block(stack, index, trainable=stack == "decoder", **options)

    model = Frozen(20, **SIZES)
    assert len(model.non_trainable_weights) == len(model.get_layer("encoder_0").weights)
