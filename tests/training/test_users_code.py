"""`train` with a user's model, optimizer and callbacks."""

import csv
import json
import shutil
import sys

import keras
import numpy as np
import pytest

import keras_transformer as kt
from keras_transformer.storage.model_folder import StoredModel
from recipes.mixture_of_experts import ExpertsTransformer
from tests.helpers import (
    ROOT,
    backend_free,
    relative_error,
    stored_weights,
    train_arguments,
    training_options,
)


def lion(schedule):
    return keras.optimizers.Lion(schedule, weight_decay=0.1)


CODE = {"build_model": ExpertsTransformer.from_config, "build_optimizer": lion}


def train(folder, code=CODE, callbacks=(), **changes):
    folder.mkdir(exist_ok=True)
    settings = kt.TrainingSettings(**training_options(folder, **changes))
    return kt.train(settings, **code, callbacks=callbacks)


class Crash(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        if self.model.optimizer.iterations.numpy() == 3:
            raise RuntimeError("crash")


@pytest.mark.slow_on("tensorflow", "jax")
def test_a_crashed_run_resumes_to_the_weights_of_an_unbroken_one(tmp_path):
    options = {"moving_average": 0.5, "average_last": 2, "clip_norm": 1.0}
    unbroken = train(tmp_path / "unbroken", **options)
    with pytest.raises(RuntimeError, match="crash"):
        train(tmp_path / "broken", callbacks=[Crash()], **options)
    history = keras.callbacks.History()
    train(tmp_path / "broken", callbacks=[history], **options)
    weights = [stored_weights(tmp_path / name / "run/model") for name in ("unbroken", "broken")]
    np.testing.assert_array_equal(*weights)
    assert (history.epoch, history.history["step"]) == ([1, 2], [4, 6])
    assert isinstance(unbroken.model, ExpertsTransformer)
    assert len(weights[0]) == unbroken.model.count_params()


@pytest.mark.slow
@pytest.mark.only_on("tensorflow", "jax")
def test_two_replicas_equal_one(tmp_path):
    code = CODE | {"build_optimizer": lambda schedule: keras.optimizers.SGD(schedule, 0.9)}
    for devices in (1, 2):
        options = {"devices": devices, "dropout": 0.0, "peak_rate": 0.3, "steps": 2}
        train(tmp_path / str(devices), code, [keras.callbacks.History()], **options)
    assert relative_error(*(stored_weights(tmp_path / x / "run/model") for x in "12")) < 1e-5


@backend_free
def test_callbacks_see_what_the_log_holds_and_can_stop_the_run(tmp_path):
    events = []

    def epoch_end(epoch, logs):
        events.append(f"end {epoch}")
        spy.model.stop_training = epoch == 1

    spy = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda epoch, _: events.append(f"begin {epoch}"),
        on_train_batch_end=lambda batch, logs: events.append((batch, logs["loss"] > 0)),
        on_epoch_end=epoch_end,
        on_train_end=lambda logs: events.append(logs["step"]),
    )
    callbacks = [keras.callbacks.CSVLogger(tmp_path / "mine.csv"), spy]
    train(tmp_path, {}, callbacks, valid_bleu_sentences=2)
    steps = [(0, True), (1, True)]
    assert events == ["begin 0", *steps, "end 0", "begin 1", *steps, "end 1", 4]
    mine, logged = (
        list(csv.DictReader((tmp_path / name).read_text().splitlines()))
        for name in ("mine.csv", "run/log.csv")
    )
    for name in ("step", "loss", "learning_rate", "valid_loss", "valid_bleu"):
        seen = [float(row[name.replace("valid_", "val_")]) for row in mine]
        assert seen == [float(row[name]) for row in logged]
    assert json.loads((tmp_path / "run/results.json").read_text())["steps"] == 4


@pytest.fixture(scope="module")
def paused(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paused")
    train(folder, steps=2)
    return folder


@backend_free
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"build_model": None}, "another model: its class was .*ExpertsTransformer, now Trans"),
        ({"build_optimizer": None}, "another optimizer: its class was Lion, now the paper's Adam"),
        ({"build_optimizer": keras.optimizers.Lion}, "its weight_decay was 0.1, now None"),
    ],
)
def test_resuming_with_other_code_is_refused_by_name(change, message, paused):
    with pytest.raises(kt.InputError, match=message):
        train(paused, CODE | change)


class Unregistered(kt.Transformer):
    def encode(self, *args, **options):
        return 2 * super().encode(*args, **options)


@backend_free
@pytest.mark.parametrize(
    ("code", "message"),
    [
        ({"build_model": Unregistered.from_config}, "register_keras_serializable"),
        ({"build_model": ExpertsTransformer}, "from_config"),
        ({"build_model": lambda config: keras.Sequential()}, "returned a Sequential"),
        ({"build_model": lambda config: kt.Transformer(9)}, "changed vocabulary_size"),
        ({"build_optimizer": "adam"}, "must be a function"),
    ],
)
def test_code_that_cannot_work_is_refused_before_the_first_step(code, message, tmp_path):
    with pytest.raises(kt.InputError, match=message):
        train(tmp_path, code)
    assert not (tmp_path / "run/checkpoints").exists()


@backend_free
def test_fine_tuning_keeps_the_class_of_the_initial_model(paused, tmp_path):
    initial = {"initial_model": paused / "run", "vocabulary_size": None, "lora_rank": 2}
    assert isinstance(train(tmp_path, {}, **initial, steps=2).model, ExpertsTransformer)


@backend_free
def test_a_command_opens_the_model_only_with_import(paused, tmp_path, run_cli, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    name = StoredModel.read(paused / "run/model").user_class.name
    monkeypatch.delitem(keras.saving.get_custom_objects(), name)
    status, _, errors = run_cli("translate", paused / "run", stdin=b"A dog.")
    assert status == 2 and "recipes.mixture_of_experts" in errors and "--import" in errors
    assert run_cli("translate", paused / "run", "--import", tmp_path / "missing.py")[0] == 2
    copy = shutil.copy(ROOT / "recipes/mixture_of_experts.py", tmp_path / "my_experts.py")
    status, output, _ = run_cli("translate", paused / "run", "--import", copy, stdin=b"A dog.")
    assert status == 0 and output.count("\n") == 1


@backend_free
def test_every_field_of_the_config_is_a_flag(tmp_path, run_cli):
    shape = {"rotary": 100.0, "num_key_value_heads": 1, "normalization": "rms", "key_dim": 6}
    shape |= {"value_dim": 2, "activation": "silu", "layer_norm_epsilon": 1e-3}
    switches = "--gated", "--no-use-bias", "--no-tie-embeddings", "--logit-bias"
    arguments = train_arguments(tmp_path, steps=1, **shape)
    assert run_cli(*arguments, *switches)[0] == 0
    shape |= {"gated": True, "use_bias": False, "tie_embeddings": False, "logit_bias": True}
    assert vars(StoredModel.read(tmp_path / "run/model").config).items() >= shape.items()
    flags = run_cli("train", "--help")[1].replace("-", "_").split()
    assert {f"__{name}" for name in vars(kt.TransformerConfig(9))} <= {x.strip(",") for x in flags}
    status, _, errors = run_cli(*arguments)
    assert status == 2 and "--gated was True, now False" in errors


@backend_free
def test_a_run_resumes_with_the_rate_that_a_callback_has_set(tmp_path):
    code = {"build_optimizer": lambda _: keras.optimizers.Adam(0.5)}
    halving = keras.callbacks.LearningRateScheduler(lambda _, rate: rate / 2)
    for steps in (2, 4):
        train(tmp_path, code, [halving], steps=steps)
    rows = csv.DictReader((tmp_path / "run/log.csv").read_text().splitlines())
    assert [float(row["learning_rate"]) for row in rows] == [0.25, 0.125]
