"""What release 1.0.0 stored must open for ever. Never make these fixtures again: add others."""

import shutil

import keras
import numpy as np
import pytest

import keras_transformer as kt
from keras_transformer.data.prepared import PreparedCorpus
from tests.helpers import STORED, assert_close, expected_of_stored, train


def test_a_keras_file_from_another_backend():
    model = keras.saving.load_model(STORED / "transformer.keras")
    ids = np.array([[5, 6, 3]])
    assert_close(model({"source_ids": ids, "target_ids": ids}), expected_of_stored()["logits"])
    assert model.optimizer.iterations.numpy() == 1 and isinstance(model.loss, kt.TranslationLoss)


def test_a_prepared_corpus():
    corpus = PreparedCorpus(STORED / "corpus")
    assert corpus.pairs == (corpus.rows[:, 0] == 3).sum() == 20


@pytest.mark.only_on("jax", "torch")
def test_a_run_folder_resumes(tmp_path, capsys):
    shutil.copytree(STORED / "run", tmp_path / "run")
    for path in (STORED / "text").iterdir():
        shutil.copy(path, tmp_path)
    translator = train(tmp_path, steps=4, dropout=0.0, moving_average=0.5)
    assert "Resuming from step 2" in capsys.readouterr().err
    assert translator.score(["A dog."], ["Ein Hund."]) == pytest.approx(
        expected_of_stored()["score_after_4_steps"], abs=1e-3
    )
