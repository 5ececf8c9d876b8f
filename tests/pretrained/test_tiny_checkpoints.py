"""Each family beside transformers on a tiny checkpoint, and the recipes' commands."""

import json
import shutil

import pytest

import keras_transformer as kt
from tests.helpers import MODEL, backend_free, slow_if_compiled
from tests.pretrained.checkpoints import CASES, TEXT, write_checkpoint

pytestmark = slow_if_compiled


@pytest.mark.parametrize("case", CASES)
def test_text_and_logits_are_those_of_transformers(case, oracle, tmp_path):
    family = write_checkpoint(case, tmp_path, oracle)
    model, theirs = kt.from_pretrained(tmp_path), oracle.load(tmp_path)
    assert oracle.padded_difference(family, model, theirs) < 1e-4
    if family != "whisper" and "label" not in case:
        given = oracle.draw_image(tmp_path / "image.png") if family == "vit" else TEXT
        tokens = None if family in ("bert", "vit") else 12
        assert oracle.same_text(family, tmp_path, theirs, given, tokens)[0]


@backend_free
def test_a_translator_and_another_model_each_point_to_the_other_function(oracle, tmp_path):
    from keras_transformer.model.pretrained.families import CLASSES
    from keras_transformer.storage.published.importing import OTHER_TYPES

    assert tuple(CLASSES) == OTHER_TYPES
    write_checkpoint("bert", tmp_path, oracle)
    with pytest.raises(kt.InputError, match=r"kt\.from_pretrained"):
        kt.Translator.load(tmp_path)
    with pytest.raises(kt.InputError, match=r"kt\.Translator\.load"):
        kt.from_pretrained(MODEL)


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@backend_free
@pytest.mark.parametrize(
    ("damage", "arguments", "message"),
    [
        (shutil.rmtree, ["a"], "write hf://"),
        (lambda f: edit_config(f, model_type="t5"), ["a"], "is a translator"),
        (lambda f: edit_config(f, model_type="roberta"), ["a"], "of type roberta"),
        (lambda f: edit_config(f, quantization_config={"bits": 8}), ["a"], "is quantised"),
        (lambda f: edit_config(f, n_layer=1), ["a"], "does not describe h.1"),
        (lambda f: edit_config(f, n_inner=7), ["a"], "does not fit the weights"),
        (lambda f: edit_config(f, n_layer=3), ["a"], "has no tensor h.2"),
        (lambda f: edit_config(f, activation_function="mish"), ["a"], "'mish'"),
        (lambda f: (f / "model.safetensors").unlink(), ["a"], "neither model.safetensors nor"),
        (lambda f: (f / "model.safetensors").write_text("x"), ["a"], "is damaged"),
        (lambda f: (f / "tokenizer.json").write_text("x"), ["a"], "tokenizer.json is damaged"),
        (str, [""], "is empty"),
        (str, ["dog " * 99], "has room for 0"),
        (str, ["a", "--tokens", 65], "has room for 64"),
    ],
)
def test_a_mistake_gives_one_message_and_status_2(
    damage, arguments, message, oracle, tmp_path, capsys
):
    write_checkpoint("gpt2", tmp_path, oracle)
    damage(tmp_path)
    capsys.readouterr()
    with pytest.raises(SystemExit, match="2"):
        oracle.run_recipe("gpt2", tmp_path, *arguments)
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
