"""Choosing a direction, the hub, and one message for each thing that can be wrong."""

import json
import os
import re
import shutil

import pytest

import keras_transformer as kt
from keras_transformer.storage.loading import open_model
from tests.helpers import MODEL, backend_free
from tests.published import checkpoints

pytestmark = backend_free


def edit(name, **changes):
    def change(folder):
        (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | changes))

    return change


def truncate(name):
    return lambda folder: (folder / name).write_bytes((folder / name).read_bytes()[:200])


def remove(name):
    return lambda folder: (folder / name).unlink()


@pytest.mark.parametrize(
    ("family", "damage", "message"),
    [
        ("t5", edit("config.json", model_type="bart"), "kt.from_pretrained"),
        ("t5", edit("config.json", model_type="pegasus"), "type pegasus. Choose a T5"),
        ("t5", edit("config.json", model_type=None), "no model_type"),
        ("t5", edit("config.json", d_model=None), "lacks 'd_model'"),
        ("t5", edit("config.json", d_model=8), "does not describe"),
        ("t5", edit("config.json", num_layers=1), "more than 1 blocks"),
        ("t5", edit("config.json", d_ff=2**40), "does not describe"),
        ("t5", edit("config.json", d_ff=8), "does not describe"),
        ("t5", edit("config.json", num_layers=3), "lacks the weight 'encoder.block.2"),
        ("t5", edit("config.json", vocab_size=20), "more pieces than"),
        ("t5", edit("config.json", tie_word_embeddings=False), "lacks the weight 'lm_head"),
        ("t5", edit("config.json", feed_forward_proj="gated-laplace"), "activation laplace"),
        ("t5", truncate("config.json"), "config.json is damaged"),
        ("t5", truncate("model.safetensors"), "model.safetensors is damaged"),
        ("t5", truncate("spiece.model"), "spiece.model is damaged"),
        ("t5", remove("config.json"), "has no config.json"),
        ("t5", remove("spiece.model"), "has no spiece.model"),
        ("t5", remove("model.safetensors"), "neither model.safetensors nor"),
        ("marian", remove("target.spm"), "has no target.spm"),
        ("marian", truncate("vocab.json"), "vocab.json is damaged"),
        ("marian", edit("config.json", share_encoder_decoder_embeddings=False), "each language"),
        ("marian", edit("config.json", decoder_ffn_dim=8), "decoder_ffn_dim"),
    ],
)
def test_a_bad_folder_gets_one_message(family, damage, message, request, tmp_path, run_cli):
    damage(shutil.copytree(request.getfixturevalue(f"{family}_folder"), tmp_path / "model"))
    status, output, errors = run_cli("translate", tmp_path / "model", "--target", "de", stdin=b"A")
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert message in errors and str(tmp_path) in errors


def test_a_pickle_is_never_run(marian_folder, tmp_path):
    class Writer:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    remove("model.safetensors")(shutil.copytree(marian_folder, tmp_path / "model"))
    checkpoints.torch.save({"weight": Writer()}, tmp_path / "model/pytorch_model.bin")
    with pytest.raises(kt.InputError, match="other than tensors"):
        open_model(tmp_path / "model", "en", "de")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("family", "source", "target", "expected"),
    [
        ("t5", None, "fr", "en fr translate English to French:"),
        ("t5", "EN-us", "deu_Latn", "EN-us deu_Latn translate English to German:"),
        ("t5", "en", None, "Pass --source and --target: .* en to de, en to fr"),
        ("t5", "de", "en", "does not translate de to en, only en to de, en to fr"),
        ("t5", "en", "de fr", "Give a language code"),
        ("madlad", None, "fr-CA", "None fr-CA <2fr_CA>"),
        ("madlad", "de", "fr", "de fr <2fr>"),
        ("madlad", "de", "it", "as --target: de, fr, fr_CA"),
        ("marian", None, "fr", "en fr >>fra<<"),
        ("marian", None, None, "as --target: deu, fra"),
        ("marian", "en", "it", "as --target: deu, fra"),
        ("marian", "es", "de", "does not translate es to de, only en to mul"),
        ("bilingual", None, None, "en de $"),
        ("bilingual", "de", "en", "does not translate de to en, only en to de"),
        ("own", "en-GB", None, "en de $"),
        ("own", None, "fr", "translates only en to de"),
    ],
)
def test_the_languages_choose_the_prefix(family, source, target, expected, request, tmp_path):
    folder = MODEL if family == "own" else tmp_path
    if family == "madlad":
        checkpoints.write_t5(folder, "madlad")
    elif family == "bilingual":
        checkpoints.write_marian(folder)
    elif family != "own":
        folder = request.getfixturevalue(f"{family}_folder")
    try:
        model = open_model(folder, source, target)
        prefix = "".join(model.tokenizer.extension.prefix.split()).replace("▁", " ").strip()
        found = f"{model.source} {model.target} {prefix}"
    except kt.InputError as error:
        found = str(error)
    assert re.search(expected, found), found


def test_a_t5_without_tasks_gets_the_usual_prefix_and_a_warning(tmp_path):
    checkpoints.write_t5(tmp_path, "mt5", task_specific_params=None)
    with pytest.warns(kt.InputWarning, match="'translate French to German:'"):
        open_model(tmp_path, "fr", "de")


def test_float16_gets_a_warning_for_t5(t5_folder):
    with pytest.warns(kt.InputWarning, match="overflow in float16"):
        kt.Translator.load(t5_folder, target="de", precision="mixed_float16")
