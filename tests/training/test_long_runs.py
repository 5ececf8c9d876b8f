"""A long run loses nothing, and survives a divergence."""

import csv
import itertools
import json

import keras
import numpy as np
import pytest

import keras_transformer as kt
from keras_transformer.storage.run_folder import RunFolder
from keras_transformer.training import fitting, history, plan
from keras_transformer.training.history import Measure
from tests.helpers import backend_free, stored_weights, synthetic, train_arguments, training_options

pytestmark = backend_free
TEST = synthetic().test.pairs[:2]


def train(folder, *callbacks, code=None, **changes):
    settings = kt.TrainingSettings(**training_options(folder, **changes))
    return kt.train(settings, callbacks=callbacks, **code or {})


def read(path):
    return json.loads(path.read_text())


def steps_of(run):
    return [int(folder.name[5:]) for folder in RunFolder(run).checkpoints()]


def log_of(run):
    with (run / "log.csv").open() as file:
        return list(csv.DictReader(file))


class AfterStep(keras.callbacks.Callback):
    def __init__(self, step, act):
        super().__init__()
        self.step, self.act = step, act

    def on_train_batch_end(self, batch, logs=None):
        if self.model.optimizer.iterations.numpy() == self.step:
            self.act(self.model)


def scaling_the_embedding(factor):
    return lambda model: (weight := model.trainable_weights[0]).assign(weight * factor)


@pytest.mark.filterwarnings("ignore::keras_transformer.InputWarning")
def test_replaced_models_and_results_are_kept(tmp_path):
    run, options = tmp_path / "run", {"test": TEST, "beam_size": 1}
    train(tmp_path, steps=2, **options)
    weights, results = stored_weights(run / "model"), read(run / "results.json")
    train(tmp_path, steps=2, **options)
    assert not (run / "earlier").exists()
    train(tmp_path, steps=4, **options)
    assert (stored_weights(run / "earlier/1/model") == weights).all()
    assert read(run / "earlier/1/results.json") == results != read(run / "results.json")
    train(tmp_path, steps=4, beam_size=1)
    assert read(run / "earlier/2/results.json")["sentences"] == 2
    assert (run / "earlier/2/test.translation.txt").exists() and not list(run.glob("test.*"))
    assert train(tmp_path, steps=4, beam_size=3).beam_size == 3
    assert kt.Translator.load(run).beam_size == 3
    assert [tuple(change.values()) for change in read(run / "settings.json")["changes"]] == [
        (2, "steps", 2, 4),
        (4, "test", "the test pairs", None),
        (4, "beam_size", 1, 3),
    ]


@pytest.mark.parametrize("after_a_step", [False, True])
def test_a_run_that_a_callback_stopped_stays_finished(after_a_step, tmp_path):
    stopper = keras.callbacks.EarlyStopping("val_loss", min_delta=10)
    if after_a_step:
        stopper = AfterStep(3, lambda model: setattr(model, "stop_training", True))
    train(tmp_path, stopper, steps=8)
    results = read(tmp_path / "run/results.json")
    train(tmp_path, steps=8)
    assert read(tmp_path / "run/results.json") == results | {
        "valid_loss": pytest.approx(results["valid_loss"])
    }
    assert results["steps"] == (3 if after_a_step else 4)
    train(tmp_path, steps=9)
    assert read(tmp_path / "run/results.json")["steps"] == 9


def test_more_checkpoints_are_kept_on_request(tmp_path):
    train(tmp_path, checkpoint_every=1, average_last=1, keep_checkpoints=4)
    assert steps_of(tmp_path / "run") == [3, 4, 5, 6]
    assert len(list((tmp_path / "run").rglob("state.safetensors"))) == 4


@pytest.mark.parametrize(("loss", "steps"), [(3.01, [2, 4, 6]), (3.05, [6])])
def test_a_clearly_worse_average_gives_way_to_the_last_checkpoint(
    loss, steps, tmp_path, monkeypatch, capsys
):
    losses = iter([5.0, 4.0, 3.0, loss])
    monkeypatch.setattr(fitting.Fitter, "validation_loss", lambda *_: next(losses))
    train(tmp_path, average_last=3)
    run = RunFolder(tmp_path / "run")
    mean = np.mean([stored_weights(run.checkpoint(step)) for step in steps], axis=0)
    np.testing.assert_allclose(stored_weights(run.final_model), mean, atol=1e-6)
    assert read(run.results)["averaged_steps"] == steps
    assert read(run.results)["valid_loss"] == (3.0 if steps == [6] else loss)
    assert ("is the last checkpoint" in capsys.readouterr().err) == (steps == [6])


@pytest.mark.parametrize("code", [{}, {"build_optimizer": keras.optimizers.Adam}])
def test_a_run_goes_on_after_weights_that_are_not_finite(code, tmp_path):
    remedies = "sound checkpoint of step 2.*--peak-rate below 0.01.*--clip-norm.*--data-seed"
    with pytest.raises(kt.InputError, match=remedies):
        train(tmp_path, AfterStep(3, scaling_the_embedding(np.nan)), code=code)
    train(tmp_path, code=code, peak_rate=0.001, clip_norm=1.0)
    rates = [float(row["learning_rate"]) for row in log_of(tmp_path / "run")]
    assert rates == pytest.approx([0.01 * 2 / 3, 0.001 * (3 / 4) ** 0.5, 0.001 * (3 / 6) ** 0.5])
    changes = read(tmp_path / "run/settings.json")["changes"]
    assert [(x["step"], x["setting"]) for x in changes] == [(2, "peak_rate"), (2, "clip_norm")]


def test_a_finite_blow_up_stops_the_run_and_a_remedy_goes_back_before_it(tmp_path):
    options = {"steps": 12, "average_last": 1}
    train(tmp_path, output=tmp_path / "unbroken", **options)
    with (
        pytest.raises(kt.InputError, match=r"blown up.* step 8.*sound checkpoint of step 4"),
        pytest.warns(kt.InputWarning, match="blown up since step 4"),
    ):
        train(tmp_path, AfterStep(5, scaling_the_embedding(20.0)), **options)
    train(tmp_path, data_seed=2, **options)
    assert len(list((tmp_path / "run/checkpoints").glob("diverged-step-*"))) == 2
    ours, unbroken = ([float(x["loss"]) for x in log_of(tmp_path / y)] for y in ("run", "unbroken"))
    assert ours[:2] == unbroken[:2] and ours[2:] != unbroken[2:]
    assert ours == pytest.approx(unbroken, abs=0.2)


def test_a_run_that_blows_up_at_its_end_finishes_with_a_sound_model(tmp_path):
    with pytest.warns(kt.InputWarning, match="blown up since step 4"):
        train(tmp_path, AfterStep(5, scaling_the_embedding(20.0)), average_last=2)
    assert read(tmp_path / "run/results.json")["averaged_steps"] == [4]


def test_a_finished_run_is_neither_relabelled_nor_pruned_by_other_settings(tmp_path):
    train(tmp_path, checkpoint_every=1, average_last=5)
    with pytest.raises(kt.InputError, match="has finished, so another --peak-rate"):
        train(tmp_path, checkpoint_every=1, average_last=5, peak_rate=0.001)
    train(tmp_path, checkpoint_every=1, average_last=1)
    assert steps_of(tmp_path / "run") == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("losses", "sound", "has_diverged"),
    [
        ([(5, 5), (3, 3), (1, 4.5), (0.5, 6)], 3, False),  # It overfits.
        ([(5, 5), (3, 3), (6, 6)], 1, False),  # It may still come back,
        ([(5, 5), (3, 3), (6, 6), (3.5, 3.1)], 3, False),  # as it does here.
        ([(5, 5), (3, 3), (2.9, 7), (7, 7)], 1, True),  # It blew up just before a checkpoint.
    ],
)
def test_overfitting_and_a_passing_spike_are_no_divergence(losses, sound, has_diverged):
    rows = [{"step": i, "loss": x, "valid_loss": y} for i, (x, y) in enumerate(losses)]
    assert (history.last_sound(rows)["step"], history.has_diverged(rows)) == (sound, has_diverged)


def test_the_log_has_the_gradients_norm_and_the_loss_scale(tmp_path):
    # With a rate of 1, plain gradient descent moves the weights by exactly the gradient.
    code = {"build_optimizer": lambda _: keras.optimizers.SGD(1.0)}
    train(tmp_path, code=code, steps=2, checkpoint_every=1, precision="mixed_float16")
    first, second = map(stored_weights, RunFolder(tmp_path / "run").checkpoints())
    row = log_of(tmp_path / "run")[1]
    assert float(row["gradient_norm"]) == pytest.approx(np.linalg.norm(second - first), rel=1e-4)
    assert float(row["loss_scale"]) == 2**15


def test_a_callbacks_metric_is_logged_and_can_choose_the_best_model(tmp_path):
    def add(epoch, logs):
        logs.update(fluency=np.float32([1, 3, 2][epoch]), note="not a number")

    run, callback = tmp_path / "run", keras.callbacks.LambdaCallback(on_epoch_end=add)
    with pytest.raises(kt.InputError, match="no callback logs that"):
        train(tmp_path, best_by="max:fluency")
    with pytest.raises(kt.InputError, match=r"follows fluent, but .* added fluency"):
        train(tmp_path, callback, best_by="max:fluent")
    train(tmp_path, callback, best_by="max:fluency")
    assert [row["fluency"] for row in log_of(run)] == ["1.0", "3.0", "2.0"]
    assert (stored_weights(run / "best") == stored_weights(RunFolder(run).checkpoint(4))).all()


def test_the_direction_of_a_metric_is_known_or_asked_for():
    names = ("loss", "bleu", "val_chrf", "val_ter", "min:val_chrf")
    assert [Measure.parse(name).is_gain for name in names] == [False, True, True, False, False]
    with pytest.raises(kt.InputError, match="max:fluency or min:fluency"):
        Measure.parse("fluency")


def test_seeds_share_held_out_pairs_but_an_older_run_keeps_its_own(tmp_path, monkeypatch):
    def held_out(**changes):
        settings = kt.TrainingSettings(**training_options(tmp_path, valid=None, **changes))
        return list(plan.Plan(settings).data.valid)

    usual = held_out(seed=1)
    assert held_out(seed=2) == usual
    with monkeypatch.context() as patch:  # As earlier releases did, for the seed 2.
        patch.setattr(plan, "_HOLDOUT_SEED", 2)
        train(tmp_path, valid=None, seed=2, steps=2)
    record = read(tmp_path / "run/settings.json")
    del record["holdout_seed"]
    (tmp_path / "run/settings.json").write_text(json.dumps(record))
    own = held_out(seed=2)
    train(tmp_path, valid=None, seed=2, steps=4)
    assert held_out(seed=2) == own != usual


def test_another_seed_gets_its_own_folder(tmp_path, monkeypatch, run_cli):
    monkeypatch.chdir(tmp_path)
    for seed in (1, 2):
        assert run_cli(*train_arguments(tmp_path, output=None, steps=1, seed=seed))[0] == 0
    names = sorted(path.name for path in (tmp_path / "runs").iterdir())
    assert names == ["train-en-de", "train-en-de-seed-2"]
    # An earlier release put a run of any seed into the usual folder, where it goes on.
    (tmp_path / "runs/train-en-de").rename(tmp_path / "first")
    (tmp_path / "runs/train-en-de-seed-2").rename(tmp_path / "runs/train-en-de")
    assert run_cli(*train_arguments(tmp_path, output=None, steps=2, seed=2))[0] == 0
    assert steps_of(tmp_path / "runs/train-en-de") == [1, 2]


@pytest.mark.filterwarnings("ignore::keras_transformer.InputWarning")
@pytest.mark.parametrize("has_context", [False, True])
def test_pairs_are_scored_whole_and_a_model_of_context_reads_lines_whole(has_context, tmp_path):
    pairs = synthetic().train.pairs[:100]
    long = [(f"{a} {c}", f"{b} {d}") for (a, b), (c, d) in itertools.pairwise(pairs)]
    line = long[0][0]
    train(tmp_path, train=long if has_context else pairs, test=long[:1], beam_size=1, steps=2)
    translator, raw = kt.Translator.load(tmp_path / "run"), {"repair": False}
    whole, split = (translator.translate([line], split_sentences=x, **raw) for x in (False, True))
    assert (tmp_path / "run/test.translation.txt").read_text().splitlines() == whole != split
    assert translator.translate([line], **raw) == (whole if has_context else split)
    translator.save(tmp_path / "saved")
    translator.export(tmp_path / "converted", format="ctranslate2")
    for name in ("saved", "converted"):
        assert kt.Translator.load(tmp_path / name).reads_lines_whole == has_context
