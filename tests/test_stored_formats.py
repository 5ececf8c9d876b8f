"""What a release stored must open for ever. Never make these fixtures again: add others."""

import csv
import json
import shutil

import keras
import numpy as np
import pytest

import keras_transformer as kt
from keras_transformer.training.data.prepared import PreparedCorpus
from keras_transformer.training.plan import Plan
from tests.helpers import STORED, assert_close, backend_free, expected_of_stored, train, weights_of

MORE = json.loads((STORED / "expected-more.json").read_text())
LATER = STORED.with_name("b614d56")
LATER_RESULTS = json.loads((LATER / "expected.json").read_text("utf-8"))
RELEASED = STORED.with_name("481e91d")
IDS = np.array([[5, 6, 3]])


def test_a_keras_file_from_another_backend():
    model = keras.saving.load_model(STORED / "transformer.keras")
    ids = np.array([[5, 6, 3]])
    assert_close(model({"source_ids": ids, "target_ids": ids}), expected_of_stored()["logits"])
    assert model.optimizer.iterations.numpy() == 1 and isinstance(model.loss, kt.TranslationLoss)


def test_a_pre_norm_keras_file_keeps_its_logits_and_the_order_of_its_weights():
    model = keras.saving.load_model(STORED / "pre-norm.keras")
    assert_close(
        model.predict_on_batch({"source_ids": IDS, "target_ids": IDS})[0, -1],
        MORE["pre_norm_logits"],
    )
    assert list(weights_of(model)) == MORE["pre_norm_weights"]


def test_a_users_model_of_the_layers():
    model = keras.saving.load_model(STORED / "layers.keras")
    assert_close(model.predict_on_batch(IDS)[0], MORE["layers_outputs"])


def test_a_model_folder_gives_the_same_scores(translator):
    sources, translations = (expected_of_stored()[key] for key in ("sources", "translations"))
    assert translator.score(sources, translations[::-1]) == pytest.approx(MORE["scores"], rel=1e-5)


@backend_free
def test_a_prepared_corpus():
    corpus = PreparedCorpus(STORED / "corpus")
    assert corpus.pairs == (corpus.rows[:, 0] == 3).sum() == 20


@pytest.mark.slow_on("jax")
@pytest.mark.only_on("jax", "torch")
def test_a_run_folder_resumes(tmp_path, capsys):
    shutil.copytree(STORED / "run", tmp_path / "run")
    for path in (STORED / "text").iterdir():
        shutil.copy(path, tmp_path)
    with pytest.raises(kt.InputError, match="--gated was False"):  # That release had no such flag.
        train(tmp_path, steps=4, dropout=0.0, moving_average=0.5, gated=True)
    translator = train(tmp_path, steps=4, dropout=0.0, moving_average=0.5)
    assert "Resuming from step 2" in capsys.readouterr().err
    assert translator.score(["A dog."], ["Ein Hund."]) == pytest.approx(
        expected_of_stored()["score_after_4_steps"], abs=1e-3
    )


@pytest.mark.only_on("jax", "torch")
def test_a_run_paused_by_a_signal_goes_on_with_the_same_dropout_masks(tmp_path):
    shutil.copytree(STORED / "paused-run", tmp_path / "run")
    shutil.copytree(STORED / "text", tmp_path, dirs_exist_ok=True)
    shape = {"num_layers": 2, "normalize_first": False, "learned_positions": True}
    train(tmp_path, **shape, dropout=0.3, attention_dropout=0.1, steps=4, checkpoint_every=4)
    (row,) = csv.DictReader((tmp_path / "run/log.csv").read_text().splitlines())
    expected = MORE["resumed_losses"][keras.backend.backend()]
    assert [float(row["loss"]), float(row["valid_loss"])] == pytest.approx(expected, rel=1e-5)


@pytest.mark.slow_on("tensorflow", "jax")
def test_a_model_folder_of_version_2():
    folder = STORED.with_name("model-folder-2")
    expected = json.loads((folder / "expected.json").read_text("utf-8"))
    for name in ("t5", "marian"):
        translator = kt.Translator.load(folder / name)
        assert translator.beam_size == expected[name]["beam_size"]
        scores = translator.score(expected["sources"], expected["targets"])
        assert scores == pytest.approx(expected[name]["scores"], abs=1e-3)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("model", marks=pytest.mark.slow_on("tensorflow", "jax")),
        pytest.param("ctranslate2", marks=backend_free),
        pytest.param("ctranslate2-marian", marks=backend_free),
    ],
)
@pytest.mark.filterwarnings("ignore::keras_transformer.InputWarning")
def test_a_folder_of_b614d56_gives_the_same_candidates_and_scores(name):
    if name.startswith("ctranslate2"):
        pytest.importorskip("ctranslate2")
    translator, expected = kt.Translator.load(LATER / name), LATER_RESULTS[name]
    sources, targets = LATER_RESULTS["sources"], LATER_RESULTS["targets"]
    assert translator.score(sources, targets) == pytest.approx(expected["scores"], abs=1e-3)
    for found, stored in zip(
        translator.candidates(sources, count=2), expected["candidates"], strict=True
    ):
        assert found == [(text, pytest.approx(score, abs=1e-3)) for text, score in stored]


def test_a_keras_file_of_b614d56_with_later_options_and_lora():
    model = keras.saving.load_model(LATER / "layers.keras")
    assert_close(model.predict_on_batch(IDS)[0], LATER_RESULTS["layers_outputs"], 1e-4)


@backend_free
def test_a_model_folder_of_version_3():
    @keras.saving.register_keras_serializable("fixtures")
    class Scaled(kt.Transformer):
        def __init__(self, *args, factor=1.0, **options):
            self.factor = factor
            super().__init__(*args, **options)

        def decode(self, target_ids, memory, *args, **options):
            return super().decode(target_ids, memory * self.factor, *args, **options)

    expected = json.loads((RELEASED / "expected.json").read_text())
    translator = kt.Translator.load(RELEASED / "model")
    scores = translator.score(expected["sources"], expected["targets"])
    assert scores == pytest.approx(expected["scores"], abs=1e-3) and translator.beam_size == 2


@backend_free
def test_a_stopped_translation_of_version_1_resumes(run_cli, tmp_path):
    shutil.copytree(RELEASED / "stopped", tmp_path, dirs_exist_ok=True)
    command = "translate", STORED / "model", "--input", tmp_path / "in.txt", "--beam-size"
    assert "other options" in run_cli(*command, 3, "--output", tmp_path / "out.txt")[2]
    assert "Resuming after the 64" in run_cli(*command, 2, "--output", tmp_path / "out.txt")[2]
    assert (tmp_path / "out.txt").read_text("utf-8") == run_cli(*command, 2)[1]


@backend_free
def test_a_model_of_one_direction_is_saved_in_version_3_with_its_whole_shape(translator, tmp_path):
    translator.save(tmp_path)
    record = json.loads((tmp_path / "config.json").read_text())
    assert record["format_version"] == 3 and "fairseq" not in record["architecture"]
    assert record["architecture"] | {"fairseq": False} == vars(translator.model.config)


@backend_free
def test_fine_tuning_that_release_1_0_began_keeps_its_regime(tmp_path):
    options = {"source": "en", "target": "de", "train": sorted((STORED / "text").glob("train.*"))}
    options |= {"initial_model": STORED / "model", "output": tmp_path / "run"}
    record = STORED / "fine-tuning-settings.json"  # Of a run with `--steps 1` alone.
    (tmp_path / "run/model").mkdir(parents=True)
    shutil.copy(record, tmp_path / "run/settings.json")
    plan = Plan(kt.TrainingSettings(**options))
    now = {"test": None} | plan.options() | plan.fixed_options()
    assert now.items() >= json.loads(record.read_text())["fixed"].items()
