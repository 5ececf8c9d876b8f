import keras
import numpy as np
import pytest

import keras_transformer as kt
from keras_transformer.formats.corpus import ListCorpus
from keras_transformer.model.steps import passes
from keras_transformer.storage.model_folder import StoredModel
from keras_transformer.training.data.prepared import prepare_corpus
from tests.helpers import (
    MODEL,
    array,
    assert_close,
    backend_free,
    randomize,
    relative_error,
    slow_if_compiled,
    small_model,
    stored_weights,
    synthetic,
    train,
    weights_of,
)
from tests.paper import PaperModel, log_softmax
from tests.training.replicas import INPUTS, LABELS, one_update


@backend_free
def test_r_drop_is_the_loss_of_its_paper():
    model = small_model(dropout=0.3)
    model.compile("sgd", kt.TranslationLoss(label_smoothing=0.0), r_drop=5.0)
    seen = []

    def watched(inputs, training):
        seen.append(model(inputs, training=training))
        return seen[0]

    loss = passes.forward(model, passes.Batch(INPUTS, LABELS, None), True, watched).loss
    p, q = (log_softmax(array(seen[0])[run::2][LABELS > 0]) for run in (0, 1))
    likelihood = -(p + q)[np.arange(len(p)), LABELS[LABELS > 0]]
    divergence = (np.exp(p) * (p - q) + np.exp(q) * (q - p)).sum(axis=1)
    assert divergence.min() > 0
    assert array(loss) == pytest.approx(np.mean(likelihood + 5.0 / 2 * divergence) / 2, rel=1e-5)


@slow_if_compiled
def test_r_drop_without_dropout_changes_nothing():
    plain, _ = one_update(run_eagerly=keras.backend.backend() == "tensorflow")
    assert relative_error(one_update(r_drop=5.0, micro_batches=2)[0], plain) < 1e-5


@backend_free
def test_subword_dropout_varies_the_pieces_and_keeps_the_text(translator, tmp_path):
    corpus, tokenizer = ListCorpus("one", synthetic().train.pairs[:1]), translator.tokenizer
    rows, again = (prepare_corpus(corpus, tokenizer, 64, tmp_path / n, 0.2).rows for n in "ab")
    assert len(np.unique(rows, axis=0)) > 5 and np.array_equal(rows, again)
    assert {tuple(tokenizer.decode(row)) for row in rows} == set(corpus)


@backend_free
def test_both_options_reach_a_run(tmp_path):
    runs = {"plain": {}, "r_drop": {"r_drop": 5.0}, "sampled": {"subword_dropout": 0.1}}
    for name, options in runs.items():
        train(tmp_path, steps=2, output=tmp_path / name, **options)
    assert len({stored_weights(tmp_path / name / "model").tobytes() for name in runs}) == 3


@slow_if_compiled
def test_weight_decay_shrinks_the_matrices_alone(tmp_path):
    first_step = {"steps": 1, "warmup_steps": 1, "peak_rate": 0.01, "initial_model": MODEL}
    sizes = "num_layers hidden_dim intermediate_dim num_heads vocabulary_size".split()
    plain, decayed = (
        weights_of(train(tmp_path, **first_step, **dict.fromkeys(sizes), **options).model)
        for options in ({}, {"weight_decay": 20.0, "output": tmp_path / "decayed"})
    )
    for name, start in StoredModel.read(MODEL).weights.items():
        is_matrix = name.endswith(("kernel", "embeddings"))
        assert_close(plain[name] - decayed[name], 0.01 * 20.0 * start * is_matrix)


@slow_if_compiled
def test_an_ensemble_averages_each_tokens_probability(translator):
    tokenizer = translator.tokenizer
    other = randomize(small_model(tokenizer.vocabulary_size), scale=0.1)
    ensemble = kt.Translator(translator.model, tokenizer, ensemble=[other])
    best = ensemble.candidates(["A dog sees a cat."], length_penalty=0.0)[0][0]
    source, labels = tokenizer.encode(["A dog sees a cat.", best.text])
    oracles = PaperModel(weights_of(translator.model), pre_norm=True), PaperModel(weights_of(other))
    each = [np.exp(log_softmax(oracle.logits(source, [2, *labels[:-1]]))) for oracle in oracles]
    expected = np.log(np.mean(each, axis=0)[np.arange(len(labels)), labels]).sum()
    assert [best.score, *ensemble.score(["A dog sees a cat."], [best.text])] == pytest.approx(
        [expected] * 2, abs=1e-4
    )


@backend_free
def test_an_ensemble_needs_one_vocabulary(run_cli):
    assert (
        run_cli("translate", MODEL, "--ensemble", MODEL, stdin=b"A dog sees a cat.")[1]
        == "Ein Hund sieht eine Katze.\n"
    )
    assert (
        "different vocabularies"
        in run_cli("translate", MODEL, "--ensemble", MODEL.parent / "run")[2]
    )
