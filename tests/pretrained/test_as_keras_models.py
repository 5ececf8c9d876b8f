"""A published model is a Keras model like any other: it trains, takes LoRA, and is saved."""

import json
import os
import subprocess
import sys

import keras
import numpy as np
import pytest

import keras_transformer as kt
from tests.helpers import array, assert_close, slow_if_compiled
from tests.pretrained.checkpoints import write_checkpoint

pytestmark = slow_if_compiled
IDS = np.array([[5, 0, 7, 9, 0], [8, 6, 1, 1, 1]])
MASK = np.array([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0]])
BATCH = {"token_ids": IDS, "padding_mask": MASK}


@pytest.fixture
def load(oracle, tmp_path):
    def load(case):
        write_checkpoint(case, tmp_path / case, oracle)
        return kt.from_pretrained(tmp_path / case)

    return load


def reloaded(model, tmp_path):
    model.save(tmp_path / "model.keras")
    return keras.saving.load_model(tmp_path / "model.keras")


def trainable_shapes(model):
    return sorted(tuple(weight.shape) for weight in model.trainable_weights)


@pytest.mark.parametrize("case", ["bert", "gpt2", "mistral", "vit", "bart untied", "whisper"])
def test_each_family_is_saved_with_its_head_and_its_lora(case, load, oracle, tmp_path):
    model, family = load(case), case.split()[0]
    inputs = oracle.padded_batch(
        family, oracle.transformers.AutoConfig.from_pretrained(tmp_path / case)
    )[0]
    before = array(model.logits(model(inputs)))
    model.enable_lora(2)
    assert all("lora" in weight.name for weight in model.trainable_weights)
    for weight in model.trainable_weights:
        weight.assign(keras.random.normal(weight.shape, stddev=0.2, seed=0))
    copy = reloaded(model, tmp_path)
    after = array(model.logits(model(inputs)))
    assert np.abs(after - before).max() > 0.01
    assert_close(copy.logits(copy(inputs)), after, 1e-4)
    assert trainable_shapes(copy) == trainable_shapes(model)


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_gpt_is_tuned_with_fit_and_keeps_its_tied_head_in_a_file(is_nested, load, tmp_path):
    gpt = load("gpt2")
    gpt.enable_lora(2)
    hidden = gpt(gpt.input) if is_nested else gpt.output
    model = kt.TokenModel(gpt.input, gpt.logits(hidden))
    model.compile(
        keras.optimizers.Adam(0.05), kt.TranslationLoss(label_smoothing=0, padding_id=None)
    )
    labels = np.where(MASK, 0, -100)  # The model must learn to write the id 0.
    assert gpt.generate([[5]], max_new_tokens=2).ids != [[0, 0]]
    model.fit(BATCH, labels, epochs=30, verbose=0)
    assert gpt.generate([[5]], max_new_tokens=2).ids == [[0, 0]]
    copy = reloaded(model, tmp_path)
    assert_close(copy(BATCH), model(BATCH), 1e-4)
    assert trainable_shapes(copy) == trainable_shapes(model)


def test_a_nested_bert_keeps_its_head_for_words_in_a_file(load, tmp_path):
    bert = load("bert")
    inputs = {
        name: keras.Input((None,), dtype="int32", name=name) for name in (*BATCH, "segment_ids")
    }
    model = keras.Model(inputs, bert.logits(bert(inputs)))
    batch, copy = BATCH | {"segment_ids": 1 - MASK[::-1]}, reloaded(model, tmp_path)
    assert_close(copy(batch), bert.logits(bert(batch)), 1e-4)
    assert len(copy.weights) == len(bert.weights)


def classifier_of(bert):
    pooled = keras.layers.GlobalAveragePooling1D()(bert.output)
    return keras.Model(bert.input, keras.layers.Dense(2)(pooled))


@pytest.mark.parametrize("case", ["bert", "gpt2", "llama"])
def test_padding_on_either_side_changes_nothing_even_after_pooling(case, load):
    model = load(case)
    nested = keras.Model(model.input, keras.layers.GlobalAveragePooling1D()(model(model.input)))
    ids, mask = np.array([[8, 0, 4, 4], [4, 4, 8, 0]]), np.array([[1, 1, 0, 0], [0, 0, 1, 1]])
    for each in (classifier_of(model), nested):
        alone = array(each({"token_ids": ids[:1, :2], "padding_mask": mask[:1, :2]}))
        assert_close(each({"token_ids": ids, "padding_mask": mask}), np.tile(alone, (2, 1)), 1e-4)


@pytest.mark.parametrize("case", ["bert", "gpt2", "whisper"])
def test_the_checkpoints_dropout_applies_in_training_alone(case, load, oracle, tmp_path):
    model = load(case)  # This Whisper has dropout only within its feed-forward networks.
    inputs = oracle.padded_batch(
        case, oracle.transformers.AutoConfig.from_pretrained(tmp_path / case)
    )[0]
    assert_close(model(inputs), model(inputs), 0)
    assert np.abs(array(model(inputs, training=True)) - array(model(inputs))).max() > 0.01


def test_a_checkpoints_classifier_finds_the_first_token_after_padding(load):
    bert = load("bert for a text's label")
    batch = {"token_ids": [[8, 6, 0], [0, 8, 6]], "padding_mask": [[1, 1, 0], [0, 1, 1]]}
    for logits in (
        bert.logits(bert(batch)),
        keras.Model(bert.input, bert.logits(bert.output)).predict_on_batch(
            {n: np.array(x) for n, x in batch.items()}
        ),
    ):
        assert_close(*array(logits), 1e-4)


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_head_or_an_end_token_that_a_config_names_in_vain_is_left_out(load, oracle, tmp_path):
    load("bert")
    oracle.load(tmp_path / "bert").bert.save_pretrained(tmp_path / "bare")
    edit(tmp_path / "bare/config.json", architectures=["BertForMaskedLM"])
    bare = kt.from_pretrained(tmp_path / "bare")
    hidden = bare(BATCH)
    with pytest.raises(kt.InputError, match="no head"):
        bare.logits(hidden)
    load("gpt2")
    edit(tmp_path / "gpt2/generation_config.json", eos_token_id=50256)
    assert len(kt.from_pretrained(tmp_path / "gpt2").generate([[5]]).ids[0]) == 20


@pytest.mark.parametrize(
    ("own", "prompt"),
    [
        ({"language": "french", "task": "translate"}, [11, 21]),
        ({"language": "<|de|>"}, [10, 20]),
        ({"forced_decoder_ids": [[1, 11], [2, 21]]}, [11, 21]),
    ],
)
def test_whisper_takes_the_language_and_the_task_of_its_checkpoint(own, prompt, load, tmp_path):
    load("whisper")
    tokens = {"lang_to_id": {"<|de|>": 10, "<|fr|>": 11}, "no_timestamps_token_id": 30}
    tokens |= {"task_to_id": {"transcribe": 20, "translate": 21}, "is_multilingual": True}
    edit(tmp_path / "whisper/generation_config.json", **tokens, **own)
    whisper, features = kt.from_pretrained(tmp_path / "whisper"), np.ones((1, 12, 8), "float32")
    ids = {"decoder_token_ids": [[3, *prompt, 30]], "decoder_padding_mask": [[1] * 4]}
    logits = whisper.logits(whisper({"encoder_features": features, **ids}))
    best = array(keras.ops.log_softmax(logits))[0, -1].max()
    assert_close(whisper.generate(features, max_new_tokens=1).log_probs[0][0], best, 1e-4)


def test_the_zeros_of_an_array_prompt_are_tokens(load):
    gpt = load("gpt2")
    expected = gpt.generate([[5, 0, 0]], max_new_tokens=4)
    assert gpt.generate(np.array([[5, 0, 0]]), max_new_tokens=4) == expected
    assert gpt.generate([[5]], max_new_tokens=4) != expected
    found = gpt.generate(IDS, padding_mask=MASK, max_new_tokens=4)
    assert found.ids == gpt.generate([IDS[0].tolist(), [8, 6]], max_new_tokens=4).ids


def test_a_padded_source_gives_the_summary_that_it_gives_alone(load):
    bart = load("bart")
    alone = [bart.generate([row], max_new_tokens=10).ids[0] for row in (IDS[0].tolist(), [8, 6])]
    assert bart.generate(IDS, max_new_tokens=10).ids == alone  # BART pads with 1.


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (IDS, "takes a dictionary"),
        ({"input_ids": IDS, "attention_mask": MASK}, "'padding_mask', 'token_ids'"),
        (dict.fromkeys(BATCH, np.ones((1, 65), int)), "at most 64"),
    ],
)
def test_other_inputs_are_refused(inputs, message, load):
    with pytest.raises(ValueError, match=message):
        load("bert")(inputs)


@pytest.mark.slow
@pytest.mark.only_on("torch")
def test_a_trained_classifier_opens_on_another_backend(load, tmp_path):
    classifier = classifier_of(load("bert"))
    classifier.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    classifier.fit(BATCH, np.array([0, 1]), verbose=0)
    classifier.save(tmp_path / "classifier.keras")
    np.savez(tmp_path / "batch.npz", **BATCH, expected=array(classifier(BATCH)))
    code = (
        "import keras, keras_transformer, numpy as np; batch = dict(np.load('batch.npz'))\n"
        "expected, model = batch.pop('expected'), keras.saving.load_model('classifier.keras')\n"
        "np.testing.assert_allclose(model(batch), expected, atol=1e-4)"
    )
    environment = os.environ | {"KERAS_BACKEND": "jax"}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
