import csv
import json

import numpy as np
import pytest
import sentencepiece

import keras_transformer as kt
from keras_transformer.formats.corpus import ListCorpus
from keras_transformer.storage.loading import open_model
from keras_transformer.storage.model_folder import StoredModel
from keras_transformer.training import fine_tuning
from keras_transformer.training.data.batches import Mixture
from keras_transformer.training.data.prepared import prepare_corpus
from keras_transformer.training.history import Measure
from keras_transformer.training.validation import Validator
from tests.helpers import (
    MODEL,
    backend_free,
    slow_if_compiled,
    stored_weights,
    synthetic,
    train,
    train_arguments,
    write_corpus,
)

pytestmark = pytest.mark.filterwarnings("ignore:.* the vocabulary lacks")
# A house style that the stored model does not know.
MEMORY = [(source, target.replace(".", "!")) for source, target in synthetic().train.pairs[:400]]


def fine_tune(folder, model=MODEL, output="run", **options):
    settings = {"source": "en", "target": "de", "train": write_corpus(folder, "memory", MEMORY)}
    settings |= {"initial_model": model, "output": folder / output}
    kt.train(kt.TrainingSettings(**settings | options))
    return json.loads((folder / output / "results.json").read_text())


@pytest.fixture(scope="module")
def t5(tmp_path_factory):
    from tests.published.checkpoints import write_t5

    write_t5(folder := tmp_path_factory.mktemp("t5"), "1.1")
    return folder


@backend_free
def test_the_defaults_improve_the_model_and_say_by_how_much(tmp_path, run_cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = ["train", "--initial-model", MODEL, "--train", *write_corpus(tmp_path, "tm", MEMORY)]
    status, output, errors = run_cli(*command)
    assert status == 0 and "warning" not in errors
    results = json.loads((tmp_path / "runs/tm-en-de/results.json").read_text())
    assert results["valid_loss"] < 0.8 * results["initial_valid_loss"]
    assert f"loss {results['initial_valid_loss']:.3f} to {results['valid_loss']:.3f}" in output
    assert "Before fine-tuning" in errors and "30 steps, 3 of them warming up" in errors
    # The same command finds the run finished, and more steps keep its warm-up.
    assert run_cli(*command)[1] == output
    assert "32 steps, 3 of them" in run_cli(*command, "--steps", 32)[2]


@backend_free
def test_a_model_that_got_worse_is_not_handed_over_in_silence(tmp_path):
    with pytest.warns(kt.InputWarning, match="validates worse .* loss rose .* BLEU fell"):
        fine_tune(tmp_path, peak_rate=0.5, steps=3)


@backend_free
def test_a_warm_up_longer_than_the_run_gets_a_warning(tmp_path):
    with pytest.warns(kt.InputWarning, match="warm-up of 3 steps is longer than the run of 1"):
        train(tmp_path, steps=1)


@backend_free
def test_the_length_follows_the_corpus_and_the_rate_the_weights():
    small, medium, large = (fine_tuning.regime(tokens, {}) for tokens in (500, 512_000, 10**10))
    assert (small.steps, medium.steps, large.steps) == (30, 1_500, 20_000)
    assert all(each.warmup_steps <= each.steps / 10 for each in (small, medium, large))
    assert fine_tuning.regime(512_000, {"tokens_per_step": 512}).steps == 3_000
    model = StoredModel.read(MODEL)
    rate = fine_tuning.peak_rate(model, False)
    for weight in model.weights.values():
        weight *= 10
    assert fine_tuning.peak_rate(model, False) == pytest.approx(10 * rate)


@slow_if_compiled
@pytest.mark.parametrize("options", [{}, {"lora_rank": 2, "moving_average": 0.5}], ids=str)
def test_a_published_model_resumes_exactly(options, t5, tmp_path):
    options = options | {"tokens_per_step": 200, "max_length": 64, "valid_bleu_sentences": 0}
    options |= {"warmup_steps": 1, "checkpoint_every": 2}
    whole = fine_tune(tmp_path, t5, "whole", steps=4, **options)
    fine_tune(tmp_path, t5, steps=2, **options)
    # The run records the raised number of steps as a change.
    assert fine_tune(tmp_path, t5, steps=4, **options) == whole | {"changes": 1}
    assert (
        stored_weights(tmp_path / "run/model") == stored_weights(tmp_path / "whole/model")
    ).all()
    assert whole["valid_loss"] < whole["initial_valid_loss"]

    before, after = open_model(t5, "en", "de"), StoredModel.read(tmp_path / "run/model")
    assert (after.config.max_length, after.search) == (64, before.search)
    ids = range(before.tokenizer.vocabulary_size)  # Any added pieces come after these.
    assert after.tokenizer.pieces(ids) == before.tokenizer.pieces(ids)
    assert after.tokenizer.prefix_ids == before.tokenizer.prefix_ids
    for name, weight in after.weights.items():  # LoRA is merged, and nothing else has moved.
        change = weight[: len(before.weights[name])] - before.weights[name]
        assert change.any() == (not options.get("lora_rank") or name.endswith(("kernel", "dings")))
        if options.get("lora_rank") and "feed_forward/" in name:
            assert np.linalg.matrix_rank(change, tol=1e-6) == 2


@pytest.mark.slow
@pytest.mark.only_on("tensorflow", "jax")
def test_two_replicas_in_bfloat16_follow_one_in_float32(t5, tmp_path):
    options = {"steps": 4, "dropout": 0.0, "max_length": 64, "valid_bleu_sentences": 0}
    one = fine_tune(tmp_path, t5, "one", devices=1, **options)
    two = fine_tune(tmp_path, t5, devices=2, precision="mixed_bfloat16", lora_rank=None, **options)
    gains = [each["initial_valid_loss"] - each["valid_loss"] for each in (one, two)]
    assert gains[1] == pytest.approx(gains[0], rel=0.1) and gains[0] > 0


@backend_free
def test_a_pair_that_the_model_lacks_can_be_taught(t5, tmp_path):
    with pytest.warns(kt.InputWarning, match="does not translate de to en"):
        fine_tune(tmp_path, t5, source="de", target="en", steps=1, valid_bleu_sentences=0)
    prefix = kt.Translator.load(tmp_path / "run").tokenizer.extension.prefix
    assert prefix.replace(" ", "") == "▁translate▁German▁to▁English:"


@backend_free
def test_best_follows_bleu_on_request(tmp_path, monkeypatch):
    rows = [
        {"loss": 1, "valid_loss": x, "valid_bleu": y} for x, y in ((3, 9), (2, 9), (1, 5), (4, 1))
    ]
    assert [Measure.parse(by).validations_since_best(rows) for by in ("loss", "bleu")] == [1, 2]
    scores = iter([10.0, 20.0, 30.0, 25.0, 15.0])  # Before the first step, then after each.
    monkeypatch.setattr(Validator, "bleu", lambda *_: ({"valid_bleu": next(scores)}, []))
    results = fine_tune(tmp_path, best_by="bleu", steps=9, checkpoint_every=1, patience=2)
    log = list(csv.DictReader((tmp_path / "run/log.csv").read_text().splitlines()))
    losses = [float(row["valid_loss"]) for row in log]
    assert (results["steps"], results["valid_bleu"]) == (4, 30.0)
    assert results["valid_loss"] == losses[1] > min(losses)
    assert (stored_weights(tmp_path / "run/best") == stored_weights(tmp_path / "run/model")).all()


@backend_free
@pytest.mark.parametrize("weights", [(3, 1, 1), (0.01, 1, 0.5), (1, 1, 100)])
def test_corpora_are_mixed_by_weight_and_each_is_gone_through(weights, translator, tmp_path):
    texts = [
        [(f"{word} {n}", word) for n in range(size)]
        for word, size in zip("abc", (40, 400, 9), strict=True)
    ]
    corpora = [prepare_corpus(ListCorpus("", x), translator.tokenizer, 16, tmp_path) for x in texts]
    mixture = Mixture(corpora, weights, 40, seed=1)
    rows = np.concatenate([mixture[step] for step in range(100)])
    assert len(rows) == 100 * mixture.rows_per_step
    for corpus, weight in zip(corpora, weights, strict=True):
        known = {row.tobytes() for row in corpus.rows}
        own = [row.tobytes() for row in rows if row.tobytes() in known]
        assert abs(len(own) - len(rows) * weight / sum(weights)) <= 2
        assert len(set(own[: len(known)])) == min(len(own), len(known))


@backend_free
def test_weights_go_with_the_corpora_in_their_order(tmp_path, capsys):
    general = tmp_path / "general.tsv"
    general.write_text("".join(f"{x}\t{y}\n" for x, y in synthetic().train.pairs[400:450]))
    files = [*write_corpus(tmp_path, "memory", MEMORY), general]
    fine_tune(tmp_path, train=files, train_weights=(3, 1), steps=1)
    errors = capsys.readouterr().err
    assert "memory.de (75%): 3" in errors and "general.tsv (25%): 50 pairs" in errors
    with pytest.raises(kt.InputError, match=r"--train-weights was \[3, 1\]"):
        fine_tune(tmp_path, train=files, train_weights=(1, 1))


@backend_free
def test_training_from_nothing_with_ones_own_pieces_and_depths(tmp_path):
    from tests.published.checkpoints import train_pieces

    (path := tmp_path / "own.model").write_bytes(train_pieces((0, 1)))
    options = {"tokenizer": path, "vocabulary_size": None, "num_decoder_layers": 2}
    train(tmp_path, **options, length_penalty=1.0)
    ours = kt.Translator.load(tmp_path / "run")
    assert ours.model.config.depths == {"encoder": 1, "decoder": 2} and ours.length_penalty == 1.0
    expected = sentencepiece.SentencePieceProcessor(str(path)).encode("Ein Hund.", out_type=str)
    assert ours.tokenizer.pieces(ours.tokenizer.encode(["Ein Hund."])[0]) == [*expected, "</s>"]
    path.write_bytes(train_pieces([0]))
    with pytest.raises(kt.InputError, match="--tokenizer has other content"):
        train(tmp_path, **options, length_penalty=1.0)


@backend_free
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lora_rank": 4}, "Pass that as --initial-model"),
        ({"best_by": "chrf"}, "loss or bleu"),
        ({"best_by": "bleu"}, "Raise --valid-bleu-sentences"),
        ({"train_weights": [1, 1]}, "2 numbers, but --train has 1 corpora"),
        ({"train_weights": [0]}, "above 0"),
        ({"tokenizer": "absent.model"}, "--tokenizer and --vocabulary-size"),
        ({"tokenizer": "absent.model", "vocabulary_size": None}, "tokenizer absent.model"),
        ({"tokenizer": __file__, "vocabulary_size": None}, "not a SentencePiece model"),
        ({"source": None}, "Pass --source and --target"),
    ],
)
def test_mistakes_are_named(options, message, tmp_path, run_cli):
    status, _, errors = run_cli(*train_arguments(tmp_path, **options))
    assert status == 2 and message in errors and not (tmp_path / "run").exists()


@backend_free
def test_a_memory_chooses_among_the_models_pairs(t5, tmp_path, run_cli):
    unit = (
        '<tu><tuv xml:lang="en-US"><seg>A</seg></tuv><tuv xml:lang="fr-FR"><seg>Un</seg></tuv></tu>'
    )
    (path := tmp_path / "memory.tmx").write_text(f"<tmx><body>{unit}</body></tmx>")
    _, output, _ = run_cli("train", "--initial-model", t5, "--train", path, "--dry-run")
    assert "memory-en-fr" in output and "by the size of the corpus" in output
    (path := tmp_path / "memory.tsv").write_text("A dog.\tUn chien.\n")
    status, _, errors = run_cli("train", "--initial-model", t5, "--train", path)
    assert status == 2 and "translates en to de, en to fr" in errors
