import errno
import itertools
import json
import random
import shutil
import signal
import time

import keras
import numpy as np
import pytest

import keras_transformer as kt
from keras_transformer.core import files
from keras_transformer.storage.run_folder import RunFolder
from keras_transformer.training import callbacks, checkpoints, fitting
from tests.helpers import (
    backend_free,
    relative_error,
    slow_if_compiled,
    stored_weights,
    train,
    train_arguments,
)
from tests.training.processes import statuses, wait_until, workers

EVERYTHING = {"dropout": 0.2, "moving_average": 0.5, "average_last": 3, "clip_norm": 1.0}


def final_weights(folder, name="run"):
    return stored_weights(folder / name / "model")


def checkpoint_folders(run):
    return RunFolder(run).checkpoints()


def newest_step(run):
    return max((int(path.name[5:]) for path in checkpoint_folders(run)), default=0)


def command(folder, **changes):
    return ["-m", "keras_transformer", *train_arguments(folder, **changes)]


@slow_if_compiled
def test_an_extended_run_equals_an_unbroken_one(tmp_path):
    devices = None if keras.backend.backend() == "torch" else 2
    options = EVERYTHING | {
        "precision": "mixed_float16",
        "devices": devices,
        "micro_batch_tokens": 48,
    }
    train(tmp_path, **options, output=tmp_path / "unbroken")
    train(tmp_path, **options, steps=3)
    train(tmp_path, **options)
    assert (final_weights(tmp_path) == final_weights(tmp_path, "unbroken")).all()
    ours, theirs = (
        checkpoints.Checkpoint.read(checkpoint_folders(tmp_path / name)[-1]).state
        for name in ("run", "unbroken")
    )
    assert {"dynamic_scale", "iteration", "momentum/embedding/embeddings"} <= set(ours)
    assert ours["iteration"] > 0 and all(
        np.array_equal(ours[name], theirs[name]) for name in theirs
    )


@pytest.mark.slow
@pytest.mark.only_on("jax")
def test_devices_micro_batches_and_the_interval_may_change(tmp_path):
    train(tmp_path, dropout=0.0, output=tmp_path / "unbroken", clip_norm=1.0)
    shutil.copytree(tmp_path / "unbroken", tmp_path / "run")
    for folder in (checkpoint_folders(tmp_path / "run")[-1], tmp_path / "run/model"):
        shutil.rmtree(folder)
    train(
        tmp_path, dropout=0.0, devices=2, micro_batch_tokens=48, checkpoint_every=5, clip_norm=1.0
    )
    # Adam turns rounding noise into full steps where the true gradient is 0: the keys' biases.
    ours, theirs = (kt.Translator.load(tmp_path / name) for name in ("run", "unbroken"))
    ours, theirs = (
        np.concatenate([w.numpy().ravel() for w in each.model.weights if "key/bias" not in w.path])
        for each in (ours, theirs)
    )
    assert relative_error(ours, theirs) < 1e-5


@pytest.mark.slow
@pytest.mark.parametrize(
    "kills", [pytest.param(2, marks=backend_free), pytest.param(10, marks=pytest.mark.soak)]
)
def test_a_run_killed_at_random_moments_ends_with_the_same_weights(kills, tmp_path):
    options, run = EVERYTHING | {"steps": 16 * kills}, tmp_path / "run"
    train(tmp_path, **options, output=tmp_path / "unbroken")
    chance, caught_writing = random.Random(0), 0
    for kill in range(kills):
        goal = newest_step(run) + 1
        with workers(1, command(tmp_path, **options)) as processes:
            wait_until(lambda goal=goal: newest_step(run) >= goal, processes)
            if kill % 2:
                time.sleep(chance.uniform(0, 0.6))
            else:
                wait_until(lambda: files.unfinished(run / "checkpoints"), processes)
        caught_writing += bool(files.unfinished(run / "checkpoints"))
    train(tmp_path, **options)
    print(f"{caught_writing} of {kills} kills came while a checkpoint was being written")
    assert caught_writing or kills < 10
    assert (final_weights(tmp_path) == final_weights(tmp_path, "unbroken")).all()
    assert not files.unfinished(run / "checkpoints")
    assert (run / "log.csv").read_text().count("\n") == 1 + options["steps"] // 2


@pytest.mark.soak
@pytest.mark.slow
@pytest.mark.only_on("tensorflow", "torch")
def test_two_workers_survive_a_lost_worker_and_a_signal_to_one(tmp_path):
    options, run = EVERYTHING | {"steps": 60, "checkpoint_every": 15}, tmp_path / "run"
    with workers(2, command(tmp_path, **options, output=tmp_path / "unbroken")) as processes:
        assert statuses(processes) == [0, 0]
    with workers(2, command(tmp_path, **options)) as processes:
        wait_until(lambda: newest_step(run) >= 15, processes)
        processes[1].kill()
        assert all(statuses(processes))
    with workers(2, command(tmp_path, **options)) as processes:
        wait_until(lambda: newest_step(run) >= 30, processes)
        processes[1].terminate()
        assert statuses(processes) == [143, 143]
    with workers(2, command(tmp_path, **options)) as processes:
        assert statuses(processes) == [0, 0]
    assert (final_weights(tmp_path) == final_weights(tmp_path, "unbroken")).all()


@backend_free
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_exits(number, tmp_path, monkeypatch, run_cli):
    options = EVERYTHING | {"checkpoint_every": 4, "steps": 8}
    train(tmp_path, **options, output=tmp_path / "unbroken")

    def signal_at_the_second_step(_, batch, logs=None):
        if batch == 0:
            signal.raise_signal(number)

    with monkeypatch.context() as patch:
        patch.setattr(callbacks.Progress, "on_train_batch_begin", signal_at_the_second_step)
        status, _, errors = run_cli(*train_arguments(tmp_path, **options))
    assert (status, newest_step(tmp_path / "run")) == (128 + number, 2)
    assert "saved at step 2" in errors
    with pytest.warns(kt.InputWarning, match="has not finished"):
        kt.Translator.load(tmp_path / "run")
    train(tmp_path, **options)
    assert (final_weights(tmp_path) == final_weights(tmp_path, "unbroken")).all()


@backend_free
@pytest.mark.parametrize("name", ["state.safetensors", "weights.safetensors", "progress.json"])
def test_a_damaged_newest_checkpoint_falls_back(name, tmp_path):
    train(tmp_path, **EVERYTHING)
    expected = final_weights(tmp_path)
    path = checkpoint_folders(tmp_path / "run")[-1] / name
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.warns(kt.InputWarning, match="step-000000006 is damaged.*Using step-000000004"):
        train(tmp_path, **EVERYTHING)
    assert (final_weights(tmp_path) == expected).all()


@backend_free
def test_a_run_without_a_whole_checkpoint_is_left_alone(tmp_path):
    train(tmp_path)
    shutil.rmtree(tmp_path / "run/checkpoints")
    with pytest.raises(kt.InputError, match="no whole checkpoint"):
        train(tmp_path)


@backend_free
def test_a_full_disk_leaves_the_last_checkpoint_whole(tmp_path, monkeypatch):
    def write_half(path, arrays):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    train(tmp_path, steps=2)
    monkeypatch.setattr(checkpoints, "write_arrays", write_half)
    with pytest.raises(kt.InputError, match="The disk is full"):
        train(tmp_path)
    (only,) = (tmp_path / "run/checkpoints").iterdir()
    assert checkpoints.Checkpoint.read(only).step == 2


@backend_free
def test_a_loss_that_is_not_finite_stops_the_run(tmp_path, monkeypatch):
    train(tmp_path, steps=2)
    monkeypatch.setattr(kt.TransformerSchedule, "__call__", lambda *_: 1e30)
    with pytest.raises(kt.InputError, match=r"not finite by step \d\d?\..*--peak-rate"):
        train(tmp_path, steps=500, checkpoint_every=500)
    assert newest_step(tmp_path / "run") == 2


@backend_free
def test_out_of_memory_names_the_option(tmp_path, monkeypatch):
    import torch

    monkeypatch.setattr(
        kt.TranslationLoss,
        "__call__",
        lambda *_, **__: torch.empty(2**60, dtype=torch.int8, device="cpu"),
    )
    with pytest.raises(kt.InputError, match=r"Out of memory.*--micro-batch-tokens \d+"):
        train(tmp_path)


@backend_free
def test_changes_and_second_processes_are_refused_by_name(tmp_path):
    train(tmp_path)
    with pytest.raises(kt.InputError, match=r"--dropout was 0.1, now 0.3; --seed was 1, now 2"):
        train(tmp_path, dropout=0.3, seed=2)
    with pytest.raises(kt.InputError, match="already at step 6"):
        train(tmp_path, steps=4)
    with RunFolder(tmp_path / "run").claim(), pytest.raises(kt.InputError, match="Another process"):
        train(tmp_path)
    (tmp_path / "train.de").write_text("Anders.\n" * 300)
    with pytest.raises(kt.InputError, match="--train has other content"):
        train(tmp_path)


@backend_free
def test_early_stopping_ends_with_the_best_model(tmp_path, monkeypatch):
    losses = itertools.chain([5.0, 3.0, 4.0, 3.5], itertools.repeat(3.0))
    monkeypatch.setattr(fitting.Fitter, "validation_loss", lambda *_: next(losses))
    train(tmp_path, steps=100, patience=2, average_last=9)
    run = tmp_path / "run"
    assert json.loads((run / "results.json").read_text())["steps"] == 8
    best = stored_weights(RunFolder(run).checkpoint(4))
    assert (stored_weights(run / "best") == best).all() and (final_weights(tmp_path) == best).all()
