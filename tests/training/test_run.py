import csv
import json

import numpy as np
import pytest

import keras_transformer as kt
from tests.helpers import (
    MODEL,
    backend_free,
    stored_weights,
    train,
    train_arguments,
    training_options,
    weights_of,
)
from tests.paper import PaperModel


def log_of(run):
    with (run / "log.csv").open() as file:
        return list(csv.DictReader(file))


def checkpoint(run, step):
    return run / "checkpoints" / f"step-{step:09d}"


def test_from_text_to_a_scored_translation(tmp_path, run_cli):
    test = training_options(tmp_path)["valid"]
    arguments = train_arguments(tmp_path, test=test, steps=30, checkpoint_every=10, average_last=2)
    status, output, errors = run_cli(*arguments)
    assert status == 0 and "sacreBLEU" in output and "1 x CPU" in errors and "tokens/s" in errors

    run = tmp_path / "run"
    results = json.loads((run / "results.json").read_text())
    assert results["steps"] == 30 and {"bleu", "chrf", "signature"} <= set(results)
    losses = [float(row["valid_loss"]) for row in log_of(run)]
    assert losses == sorted(losses, reverse=True) and len(losses) == 3
    assert (run / "test.translation.txt").read_bytes().count(b"\n") == 20
    # The loss still falls so fast that the average is clearly worse than the last checkpoint.
    assert (stored_weights(run / "model") == stored_weights(checkpoint(run, 30))).all()

    translator = kt.Translator.load(run)
    lines = (path.read_text().splitlines() for path in training_options(tmp_path)["train"])
    ratio = np.median([len(target) / len(source) for source, target in zip(*lines, strict=True)])
    assert translator.length_ratio == pytest.approx(ratio, abs=0.01)
    translator.save(tmp_path / "copy")
    assert kt.Translator.load(tmp_path / "copy").length_ratio == translator.length_ratio
    oracle = PaperModel(weights_of(translator.model), pre_norm=True)
    sources, targets = (translator.tokenizer.encode(p.read_text().splitlines()) for p in test)
    total = sum(map(oracle.log_probability, sources, targets))
    assert results["valid_loss"] == pytest.approx(-total / sum(map(len, targets)), rel=1e-5)


@backend_free
def test_the_moving_average_follows_the_weights_and_leaves_training_alone(tmp_path):
    each_step = {"steps": 3, "checkpoint_every": 1, "average_last": 3}
    train(tmp_path, **each_step)
    train(tmp_path, **each_step, moving_average=0.9, output=tmp_path / "averaged")
    first, second, third = (stored_weights(checkpoint(tmp_path / "run", n)) for n in (1, 2, 3))
    expected = 0.9 * (0.9 * first + 0.1 * second) + 0.1 * third
    np.testing.assert_allclose(
        stored_weights(checkpoint(tmp_path / "averaged", 3)), expected, atol=1e-6
    )


@backend_free
@pytest.mark.parametrize(
    ("changes", "files", "message"),
    [
        ({}, {"train.de": b"one line\n"}, "has 300 lines but"),
        ({}, {"valid.de": b"\xff\n" * 20}, "valid.de, line 1: not valid UTF-8"),
        ({}, {"train.en": b"", "train.de": b""}, "is empty"),
        ({}, {"valid.en": b"", "valid.de": b""}, "is empty"),
        ({"vocabulary_size": 30_000}, {}, "too large for this text"),
        ({"test": ["a.en", "a.de"]}, {}, "a.en does not exist"),
        ({"dropout": 1.5}, {}, "--dropout must be"),
        ({"steps": 0}, {}, "--steps must be at least 1"),
        ({"num_heads": 3}, {}, "multiple of --num-heads"),
        ({"preset": "huge"}, {}, "no preset 'huge'"),
        ({"precision": "half"}, {}, "--precision is 'half'"),
        ({"devices": 2}, {}, "torchrun --nproc-per-node 2"),
        ({}, {"run/thesis.txt": b"mine"}, "is not a run folder"),
    ],
)
def test_bad_input_gets_one_message_before_training(changes, files, message, tmp_path, run_cli):
    arguments = train_arguments(tmp_path, **changes)
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    status, output, errors = run_cli(*arguments)
    assert (status, output, errors.count("error:")) == (2, "", 1)
    assert message in errors.splitlines()[-1]
    assert not (tmp_path / "run/checkpoints").exists()


@backend_free
def test_a_mended_command_may_use_the_same_folder(tmp_path, run_cli):
    assert run_cli(*train_arguments(tmp_path, vocabulary_size=30_000))[0] == 2
    status, _, errors = run_cli(*train_arguments(tmp_path, vocabulary_size=None, steps=1))
    assert status == 0 and "pieces, of the 4,000 allowed" in errors


@backend_free
def test_logs_can_be_read_by_their_tools(tmp_path):
    from matplotlib.image import imread
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    train(tmp_path, steps=4, valid_bleu_sentences=2, micro_batch_tokens=48)
    run = tmp_path / "run"
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    for name in ("loss", "perplexity", "learning_rate", "valid_bleu", "tokens_per_second"):
        logged = {int(row["step"]): float(row[name]) for row in log_of(run)}
        assert {event.step: event.value for event in events.Scalars(name)} == pytest.approx(logged)
    rates = [float(row["learning_rate"]) for row in log_of(run)]
    assert rates == pytest.approx([0.01 * 2 / 3, 0.01 * (3 / 4) ** 0.5])  # It counts updates.
    assert b"translation: " in events.Tensors("samples/text_summary")[0].tensor_proto.string_val[0]
    assert imread(run / "learning_curve.png").std() > 0


@backend_free
def test_fine_tuning_starts_from_the_model(tmp_path):
    keep = dict.fromkeys(["num_layers", "hidden_dim", "intermediate_dim", "num_heads"])
    options = keep | {"initial_model": str(MODEL), "vocabulary_size": None, "peak_rate": 1e-6}
    with pytest.raises(kt.InputError, match="--hidden-dim is 8, but --initial-model has 32"):
        train(tmp_path, **(options | {"hidden_dim": 8}))
    train(tmp_path, **options, dropout=0.3)
    assert 0 < np.abs(stored_weights(tmp_path / "run/model") - stored_weights(MODEL)).max() < 1e-4
