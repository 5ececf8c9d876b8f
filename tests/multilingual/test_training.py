"""Runs in several directions: their figures, their resuming, and what fine-tuning keeps."""

import csv
import json

import numpy as np
import pytest

import keras_transformer as kt
from keras_transformer.storage.model_folder import StoredModel
from keras_transformer.storage.run_folder import RunFolder
from keras_transformer.training.comparison import compare_runs
from tests.helpers import (
    MODEL,
    backend_free,
    relative_error,
    stored_weights,
    train,
    train_arguments,
)
from tests.multilingual.texts import LANGUAGES, MANY, PARAGRAPH, records, write_records
from tests.training.processes import wait_until, workers

pytestmark = pytest.mark.filterwarnings("ignore::keras_transformer.InputWarning")
FROM_THE_MODEL = dict.fromkeys(
    "num_layers hidden_dim intermediate_dim num_heads vocabulary_size max_length".split()
)


def options(folder, **changes):
    path = write_records(folder / "text.jsonl", records()[:200])
    return {"source": "en", "target": ["de", "fr"], "train": [path], "valid": None} | changes


@backend_free
def test_each_direction_is_validated_and_scored(tmp_path, run_cli):
    test = write_records(tmp_path / "test.jsonl", records()[-4:])
    given = options(tmp_path, test=[test], valid_bleu_sentences=3, steps=4)
    status, output, log = run_cli(*train_arguments(tmp_path, **given))
    assert status == 0 and log.count("  en-fr: validation loss") == 2 and "\nen-fr " in output
    *_, row = csv.DictReader((tmp_path / "run/log.csv").read_text().splitlines())
    results = json.loads((tmp_path / "run/results.json").read_text())
    for name in ("valid_loss", "valid_bleu"):
        assert float(row[name]) == pytest.approx(
            np.mean([float(row[f"{name}_en-{x}"]) for x in ("de", "fr")])
        )
    for target in ("de", "fr"):
        own, paths = (
            results["directions"][f"en-{target}"],
            RunFolder(tmp_path / "run").test_files(f"en-{target}"),
        )
        _, references, translations = map(RunFolder.read_test_file, paths)
        assert references == [each[target] for each in records()[-4:]]
        assert own["chrf"] == kt.evaluate(translations, references, target=target)["chrf"]
        assert own["valid_loss"] == float(row[f"valid_loss_en-{target}"])
        assert 180 < own["train_pairs"] <= 190 and own["share"] == pytest.approx(0.5, abs=0.01)
    assert compare_runs([tmp_path / "run"])[0]["chrf"]["mean"] == results["chrf"]

    stored = StoredModel.read(tmp_path / "run/model")
    assert stored.config.vocabulary_size == 400 and stored.target is None
    french = stored.tokenizer.in_direction("en", "fr")
    (plain,), (typed,) = (french.encode_sources([x]) for x in ("A dog.", "<2de> A dog."))
    assert french.pieces(plain[:1]) == ["<2fr>"] and plain[1:] == french.encode(["A dog."])[0]
    assert french.ids_of("<2de>")[0] not in typed  # A user's text cannot choose the language.


@backend_free
def test_a_killed_run_resumes_exactly(tmp_path):
    given = options(tmp_path, source=LANGUAGES, target=LANGUAGES, steps=20, checkpoint_every=4)
    train(tmp_path, **given, output=tmp_path / "unbroken")
    run = RunFolder(tmp_path / "run")
    with workers(1, ["-m", "keras_transformer", *train_arguments(tmp_path, **given)]) as processes:
        wait_until(run.checkpoints, processes)
    assert not run.final_model.exists()
    train(tmp_path, **given)
    assert (stored_weights(run.final_model) == stored_weights(tmp_path / "unbroken/model")).all()
    with pytest.raises(kt.InputError, match=r"--direction-temperature was 5\.0, now 1"):
        train(tmp_path, **given, direction_temperature=1)


@pytest.mark.slow
@pytest.mark.only_on("tensorflow", "jax")
def test_two_replicas_equal_one(tmp_path):
    def weights(devices):
        given = options(tmp_path, dropout=0.0, devices=devices, steps=4, checkpoint_every=4)
        model = train(tmp_path, **given, output=tmp_path / str(devices)).model
        # Adam turns rounding noise into full steps where the true gradient is 0: the keys' biases.
        return np.concatenate(
            [x.numpy().ravel() for x in model.weights if "key/bias" not in x.path]
        )

    assert relative_error(weights(2), weights(1)) < 1e-5


@backend_free
def test_fine_tuning_keeps_the_other_directions_and_adds_new_ones(tmp_path):
    rows = [
        {"de": x["de"], "fr": x["fr"], "it": x["fr"].replace("e ", "o ")} for x in records()[:60]
    ]
    given = {
        "train": rows,
        "valid": None,
        "initial_model": MANY,
        "peak_rate": 1e-4,
        **FROM_THE_MODEL,
    }
    train(tmp_path, **given, source="de", target="it", steps=2)
    tuned = kt.Translator.load(tmp_path / "run")
    assert (tuned.source, tuned.target) == ("de", "it")
    assert tuned.tokenizer.pieces(tuned.tokenizer.prefix_ids) == ["<2it>"]
    other = kt.Translator.load(tmp_path / "run", source="en", target="fr")
    assert other.translate([PARAGRAPH["en"]]) == [PARAGRAPH["fr"]] and other.length_ratio is None
    with pytest.raises(kt.InputError, match="has never seen en to it"):
        kt.Translator.load(tmp_path / "run", source="en", target="it")


@backend_free
def test_a_bilingual_model_becomes_multilingual(tmp_path):
    tuned = train(tmp_path, **options(tmp_path, initial_model=MODEL, steps=2), **FROM_THE_MODEL)
    size = StoredModel.read(MODEL).config.vocabulary_size
    assert tuned.tokenizer.pieces([size, size + 1]) == ["<2de>", "<2fr>"]
    results = json.loads((tmp_path / "run/results.json").read_text())["directions"]
    assert results["en-de"]["initial_valid_loss"] < results["en-fr"]["initial_valid_loss"]


@backend_free
@pytest.mark.parametrize("family", ["t5", "madlad", "marian"])
@pytest.mark.parametrize("target", ["de", ["de", "fr"]], ids=["one", "two"])
def test_a_published_model_keeps_the_way_it_is_asked_for_each_direction(family, target, tmp_path):
    from tests.published.checkpoints import write_marian, write_t5

    initial = tmp_path / "initial"
    if family == "marian":
        write_marian(initial, [">>deu<<", ">>fra<<"], ("en", "mul"))
    else:
        write_t5(initial, "madlad" if family == "madlad" else "1.0")
    train(
        tmp_path,
        **options(tmp_path, initial_model=initial, target=target, steps=1),
        **FROM_THE_MODEL,
    )
    for language in ("de", "fr"):
        before, after = (
            kt.Translator.load(x, source="en", target=language).tokenizer
            for x in (initial, tmp_path / "run")
        )
        assert after.prefix_ids == before.prefix_ids != []
