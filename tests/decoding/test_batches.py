"""Dropped rows, growing caches, lanes and traced steps change no result."""

import threading

import numpy as np
import pytest

import keras_transformer as kt
from keras_transformer.engines.keras_search import BatchSearch
from keras_transformer.engines.search_options import SearchOptions, is_loop
from tests.helpers import backend_free, expected_of_stored, weights_of
from tests.paper import PaperModel

SOURCES = expected_of_stored()["sources"]


def plain_search(model, source, bans, count):
    """Beam 4 without any cache, on one sentence, and always up to the length limit."""
    live, finished, limit = [(0.0, [])], [], len(source) + 50
    for length in range(1, limit + 1):
        targets = np.array([[2, *ids] for _, ids in live])
        logits = model({"source_ids": np.array([source] * len(live)), "target_ids": targets})
        rows = logits[:, -1].log_softmax(-1).detach().numpy() + bans
        ranked = [
            (total + row[token], [*ids, token])
            for (total, ids), row in zip(live, rows, strict=True)
            for token in (
                [3]
                if length == limit or is_loop(ids, source)
                else range(4 if length == 1 else 3, len(row))
            )
        ]
        best = sorted(ranked, reverse=True)[:8]
        finished += [(x / ((5 + length) / 6) ** 0.6, ids) for x, ids in best if ids[-1] == 3]
        if not (live := [each for each in best if each[1][-1] != 3][:4]):
            break
    return [(ids, pytest.approx(x, abs=1e-4)) for x, ids in sorted(finished, reverse=True)[:count]]


@backend_free
def test_results_are_those_of_a_search_without_a_cache(translator):
    sources, engine = translator.tokenizer.encode(SOURCES[:3]), translator.engine
    bans = np.zeros(translator.tokenizer.vocabulary_size)
    bans[translator.tokenizer.banned_ids()] = -np.inf
    expected = [plain_search(translator.model, x, bans, 3) for x in sources]
    assert engine.search(sources, SearchOptions(count=3), 2) == expected


def test_batches_that_shrink_and_caches_that_grow_score_as_the_paper(translator, monkeypatch):
    """This is not marked as slow, so that CI runs it through XLA on both compiled backends."""
    monkeypatch.setattr("keras_transformer.engines.keras_search.first_entries", lambda *_: 1)
    monkeypatch.setattr("keras_transformer.engines.keras_search._SHORTEST_TO_SHRINK", 0)
    engine, shapes = kt.Translator(translator.model, translator.tokenizer).engine, []
    regroup = engine.inference.regroup

    def spy(search, rows, entries):
        shapes.append((rows.shape[0], entries))
        return regroup(search, rows, entries=entries)

    engine.inference.regroup = spy
    sources = translator.tokenizer.encode([*SOURCES, " ".join(SOURCES[:3])])
    found = engine.search(sources, SearchOptions(count=2), 32)
    assert all(len(set(axis)) > 1 for axis in zip(*shapes, strict=True))
    oracle = PaperModel(weights_of(translator.model), pre_norm=True)
    for source, hypotheses in zip(sources, found, strict=True):
        for ids, score in hypotheses:
            total = oracle.log_probability(source, ids)
            assert score == pytest.approx(total / ((5 + len(ids)) / 6) ** 0.6, abs=1e-4)
    texts = translator.tokenizer.decode([best for (best, _), _ in found[:-1]])
    assert texts == expected_of_stored()["translations"]


@backend_free
def test_a_traced_step_sees_new_weights_and_a_new_penalty(translator, monkeypatch):
    from tests.helpers import MODEL

    def search(calls_before_tracing):
        monkeypatch.setattr(
            "keras_transformer.generation.compiled.CALLS_BEFORE_TRACING", calls_before_tracing
        )
        own = kt.Translator.load(MODEL)
        before = own.candidates(SOURCES[:1])
        own.model.set_weights([0.9 * each for each in own.model.get_weights()])
        return before, own.candidates(SOURCES[:1], length_penalty=2.0, count=2)

    assert search(1) == search(10**6)


@pytest.mark.only_on("jax", "tensorflow")
def test_a_new_length_penalty_or_count_compiles_nothing(translator, monkeypatch):
    (first,) = translator.candidates(SOURCES[:1])
    monkeypatch.setattr(translator.model, "decode", None)  # A new trace would call it.
    ((other,),) = translator.candidates(SOURCES[:1], length_penalty=0.0, count=1)
    assert other.text == first[0].text and other.score < first[0].score


@pytest.mark.slow
@pytest.mark.only_on("jax", "tensorflow")
def test_lanes_find_what_one_batch_finds(translator, monkeypatch):
    threads, run = set(), BatchSearch.run
    monkeypatch.setattr(
        BatchSearch, "run", lambda *x: threads.add(threading.get_ident()) or run(*x)
    )
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    assert translator.translate(SOURCES, batch_size=1) == expected_of_stored()["translations"]
    assert len(threads - {threading.get_ident()}) == 2
