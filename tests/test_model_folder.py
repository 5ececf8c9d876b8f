import json
import shutil

import numpy as np
import pytest

import keras_transformer as kt
from keras_transformer.core import files
from tests.helpers import MODEL, backend_free, small_model, stored_weights


def edit_config(folder, change):
    config = json.loads((folder / "config.json").read_text())
    change(config)
    (folder / "config.json").write_text(json.dumps(config))


def flip_last_byte(path):
    data = path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))


@backend_free
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: flip_last_byte(f / "weights.safetensors"), "weights.safetensors is damaged"),
        (lambda f: (f / "tokenizer.model").unlink(), "tokenizer.model is missing"),
        (lambda f: (f / "config.json").write_text("{"), "config.json is missing or damaged"),
        (lambda f: (f / "config.json").write_text("[]"), "config.json is missing or damaged"),
        (lambda f: edit_config(f, lambda c: c.pop("architecture")), "config.json is damaged"),
        (lambda f: edit_config(f, lambda c: c.update(format_version=99)), "Upgrade"),
        (lambda f: edit_config(f, lambda c: c["architecture"].update(num_layers=5)), "describe"),
        (lambda f: edit_config(f, lambda c: c["architecture"].update(colour=5)), "describe"),
        (shutil.rmtree, "does not exist"),
    ],
)
def test_damage_gets_one_clear_message(damage, message, tmp_path, run_cli):
    damage(shutil.copytree(MODEL, tmp_path / "model"))
    status, output, errors = run_cli("translate", tmp_path / "model", stdin=b"A dog.\n")
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert message in errors


def test_saving_keeps_every_byte_and_overwrites_only_a_model_on_request(translator, tmp_path):
    folder = tmp_path / "model"
    translator.save(folder)
    assert (stored_weights(folder) == stored_weights(MODEL)).all()
    with pytest.raises(kt.InputError, match="already exists"):
        translator.save(folder)
    translator.save(folder, overwrite=True)
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(kt.InputError, match="not just a model folder"):
        translator.save(folder, overwrite=True)


@backend_free
def test_average_is_the_mean_of_like_models(translator, tmp_path, run_cli):
    tokenizer = translator.tokenizer
    for name, factor in (("a", 1), ("b", 3)):
        model = small_model(tokenizer.vocabulary_size)
        model.set_weights([factor * weight for weight in model.get_weights()])
        kt.Translator(model, tokenizer).save(tmp_path / name)
    assert run_cli("average", tmp_path / "a", tmp_path / "b", "--output", tmp_path / "c")[0] == 0
    np.testing.assert_allclose(
        stored_weights(tmp_path / "c"), 2 * stored_weights(tmp_path / "a"), 1e-6
    )
    status, _, errors = run_cli("average", tmp_path / "a", MODEL, "--output", tmp_path / "d")
    assert status == 2 and "differ in architecture" in errors


@backend_free
def test_a_failed_write_leaves_the_old_file(tmp_path):
    def lines():
        yield "new"
        raise OSError

    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError):
        files.write_lines(tmp_path / "file", lines())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]
