"""The precision, XLA and the row length that a run chooses."""

import json

import numpy as np
import pytest

import keras_transformer as kt
from keras_transformer.core import cpus
from keras_transformer.storage.run_folder import RunFolder
from keras_transformer.training import computation
from keras_transformer.training.distribution.cluster import Cluster
from keras_transformer.training.plan import Plan
from tests.helpers import (
    backend_free,
    stored_weights,
    synthetic,
    train,
    training_options,
    write_corpus,
)

HALF, BFLOAT = "mixed_float16", "mixed_bfloat16"
T5 = {"normalization": "rms", "relative_buckets": 32}


@pytest.fixture
def processor(tmp_path, monkeypatch):
    monkeypatch.delenv("TF_ENABLE_ONEDNN_OPTS", raising=False)
    monkeypatch.setattr(cpus, "_CPU_INFO", path := tmp_path / "cpuinfo")
    return lambda flags: path.write_text(f"flags\t: fpu avx2 {flags}\n")


@backend_free
@pytest.mark.parametrize(
    ("flags", "gpu", "backend", "settings", "expected"),
    [
        ("amx_bf16", None, "tensorflow", {}, (BFLOAT, False)),
        ("avx512_bf16", None, "torch", {}, (BFLOAT, None)),
        ("amx_bf16", None, "jax", {}, ("float32", None)),
        ("avx512f", None, "tensorflow", {}, ("float32", True)),
        ("avx512f", None, "tensorflow", {"precision": BFLOAT}, (BFLOAT, True)),
        ("amx_bf16", None, "tensorflow", {"hidden_dim": 128}, ("float32", True)),
        ("amx_bf16", None, "tensorflow", {"precision": "float32"}, ("float32", True)),
        ("amx_bf16", None, "tensorflow", {"xla": True}, (BFLOAT, True)),
        ("amx_bf16", 8, "tensorflow", T5, (BFLOAT, True)),
        ("amx_bf16", 7, "tensorflow", {}, (HALF, True)),
        ("amx_bf16", 7, "torch", T5, ("float32", None)),
    ],
)
def test_the_choice(flags, gpu, backend, settings, expected, processor, tmp_path):
    processor(flags)
    plan = Plan(kt.TrainingSettings(**training_options(tmp_path, hidden_dim=512) | settings))
    assert computation.choose(plan, Cluster(["device"], gpu), backend)[:2] == expected


def recorded(folder):
    return json.loads(RunFolder(folder / "run").settings.read_bytes())


@pytest.mark.slow_on("tensorflow")
@pytest.mark.only_on("tensorflow", "torch")
def test_a_paused_run_keeps_its_precision_on_another_processor(
    processor, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(computation, "_LEAST_WIDTH_FOR_BFLOAT16", 8)
    processor("amx_bf16")
    train(tmp_path, steps=4, xla=None, output=tmp_path / "unbroken")
    assert "mixed_bfloat16 (the processor has AMX)" in capsys.readouterr().err.splitlines()[0]
    train(tmp_path, steps=2)
    processor("")
    train(tmp_path, steps=4)
    assert "mixed_bfloat16 (kept from before the pause)" in capsys.readouterr().err
    weights = [stored_weights(tmp_path / name / "model") for name in ("run", "unbroken")]
    np.testing.assert_array_equal(*weights)


@backend_free
def test_an_older_run_keeps_float32_and_its_rows_unless_a_flag_overrides(
    processor, tmp_path, monkeypatch
):
    train(tmp_path, steps=2, max_length=128)
    older = {k: v for k, v in recorded(tmp_path).items() if k not in ("precision", "row_length")}
    RunFolder(tmp_path / "run").settings.write_text(json.dumps(older))
    monkeypatch.setattr(computation, "_LEAST_WIDTH_FOR_BFLOAT16", 8)
    processor("amx_bf16")
    train(tmp_path, steps=3, max_length=128)
    assert (recorded(tmp_path)["precision"], recorded(tmp_path)["row_length"]) == ("float32", 128)
    train(tmp_path, steps=4, max_length=128, precision=BFLOAT)
    assert recorded(tmp_path)["precision"] == BFLOAT


@backend_free
@pytest.mark.parametrize(("words", "row_length"), [(63, 64), (64, 80), (199, 200)])
def test_rows_are_as_short_as_the_longest_pair_allows(
    words, row_length, translator, tmp_path, capsys
):
    options = training_options(tmp_path, steps=1, max_length=200, vocabulary_size=None)
    translator.tokenizer.save(tmp_path / "pieces")
    long = "A" + "\x01" * (words - 1)  # Each of these characters is one token.
    assert len(translator.tokenizer.encode([long])[0]) == words + 1
    write_corpus(tmp_path, "train", [*synthetic().train.pairs[:50], (long, "Hund")])
    kt.train(kt.TrainingSettings(**options, tokenizer=tmp_path / "pieces"))
    assert recorded(tmp_path)["row_length"] == row_length
    assert ": 51 pairs" in capsys.readouterr().err
