"""`Transformer` and `TokenModel` among Keras's own features."""

import keras
import pytest

import keras_transformer as kt
from keras_transformer.text.packing import model_batch, pack
from tests.helpers import (
    array,
    assert_close,
    backend_free,
    flat_weights,
    random_sentences,
    randomize,
    relative_error,
    slow_if_compiled,
    slow_on_tensorflow,
    small_model,
)
from tests.training.replicas import INPUTS, LABELS, two_replicas

IDS = INPUTS["target_ids"]


def test_a_transformer_can_be_cloned():
    model = small_model()
    clone = keras.models.clone_model(model)
    clone.set_weights(model.get_weights())
    assert_close(clone(INPUTS), model(INPUTS), 0)


@backend_free
def test_packed_rows_reach_a_transformer_inside_another_model():
    packed, _ = model_batch(pack(random_sentences([2, 3, 2]), random_sentences([3, 2, 2]), 8))
    inner, inputs = (
        small_model(),
        {name: keras.Input((None,), dtype="int32", name=name) for name in packed},
    )
    assert_close(keras.Model(inputs, inner(inputs))(packed), inner(packed), 0)


@backend_free
@pytest.mark.parametrize(
    ("monitor", "logged", "best"),
    [
        ("perplexity", "perplexity", min),
        ("accuracy", "accuracy", max),
        ("val_accuracy", "val_accuracy", max),
    ],
)
def test_early_stopping_knows_which_way_is_better(monitor, logged, best):
    model, stopper = small_model(), keras.callbacks.EarlyStopping(monitor, patience=9)
    model.compile(
        keras.optimizers.Adam(0.1),
        kt.TranslationLoss(),
        metrics=[kt.Perplexity(), kt.TokenAccuracy()],
    )
    history = model.fit(
        INPUTS, LABELS, epochs=8, verbose=0, callbacks=[stopper], validation_data=(INPUTS, LABELS)
    ).history
    assert stopper.best == best(history[logged]) != history[logged][0]


@pytest.mark.filterwarnings("ignore:.*quantiz")
@slow_if_compiled
@pytest.mark.parametrize("changes", ["lora", "int8", "int8 lora"])
def test_a_translator_follows_lora_and_int8_into_a_model_folder(changes, translator, tmp_path):
    tokenizer, pair = translator.tokenizer, (["A dog."], ["Ein Hund."])
    model = small_model(tokenizer.vocabulary_size, learned_positions=True)
    ours = kt.Translator(model, tokenizer)
    before = ours.score(*pair)
    if "int8" in changes:
        model.quantize("int8")
    if "lora" in changes:
        model.enable_lora(2, lora_alpha=4)
        model.compile(keras.optimizers.Adam(0.1), kt.TranslationLoss())
        model.fit(*tokenizer.encode_pairs(*pair), epochs=3, verbose=0)
        assert ours.score(*pair)[0] > before[0] + 1
    ours.save(tmp_path / "model")
    loaded = kt.Translator.load(tmp_path / "model")
    assert loaded.score(*pair) == pytest.approx(
        ours.score(*pair), abs=0.2 if "int8" in changes else 1e-4
    )


@keras.saving.register_keras_serializable("tests")
class LanguageModel(kt.TokenModel):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.embedding = kt.PositionalEmbedding(20, 8, embeddings_regularizer="l2")
        self.block = kt.TransformerDecoder(12, 2)

    def call(self, ids):
        return self.embedding(self.block(self.embedding(ids)), reverse=True)


def functional(kind=kt.TokenModel, middle=None):
    ids, embedding = (
        keras.Input((None,), dtype="int32"),
        kt.PositionalEmbedding(20, 8, embeddings_regularizer="l2"),
    )
    return kind(
        ids, embedding((middle or kt.TransformerDecoder(12, 2))(embedding(ids)), reverse=True)
    )


def update_of(model, **options):
    model(IDS)
    start = flat_weights(randomize(model))
    model.compile(keras.optimizers.SGD(1.0, global_clipnorm=0.5), kt.TranslationLoss(), **options)
    model.fit(IDS, LABELS, batch_size=4, shuffle=False, verbose=0)
    return flat_weights(model) - start


@pytest.mark.parametrize("make", [functional, pytest.param(LanguageModel, marks=slow_if_compiled)])
def test_a_users_model_gets_the_update_of_keras_on_one_device(make):
    small_model()  # A functional subclass must leave the other kind working.
    expected = update_of(
        functional(keras.Model), run_eagerly=keras.backend.backend() == "tensorflow"
    )
    with two_replicas():
        assert relative_error(update_of(make(), micro_batches=2), expected) < 1e-5


@slow_if_compiled
@pytest.mark.parametrize("make", [functional, LanguageModel])
def test_a_users_model_is_built_by_fit_and_survives_a_file(make, tmp_path):
    with two_replicas():
        model = make()
        model.compile("adam", kt.TranslationLoss(), micro_batches=2)
        model.fit(IDS, LABELS, batch_size=4, verbose=0)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert isinstance(loaded, kt.TokenModel) and loaded.step_options.micro_batches == 2
    assert_close(loaded(IDS), array(model(IDS)), 1e-6)


@keras.saving.register_keras_serializable("tests")
class UsersFunctionalModel(kt.TokenModel):
    pass


def test_a_functional_subclass_keeps_its_bases_and_survives_a_file(tmp_path):
    model = functional(UsersFunctionalModel)
    assert UsersFunctionalModel.__bases__ == (kt.TokenModel,)
    assert kt.TokenModel.__bases__ == (keras.Model,)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert isinstance(model, UsersFunctionalModel) and isinstance(loaded, UsersFunctionalModel)
    assert_close(loaded(IDS), array(model(IDS)), 1e-6)


@slow_on_tensorflow
def test_a_layer_that_changes_its_own_weights_is_refused():
    model = functional(middle=keras.layers.BatchNormalization())
    model.compile("sgd", kt.TranslationLoss())
    with pytest.raises(kt.InputError, match=r"moving_mean changes.*Freeze"):
        model.fit(IDS, LABELS, verbose=0)
