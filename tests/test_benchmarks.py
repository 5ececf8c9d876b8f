"""The benchmarks count fairly. Nothing here is timed."""

import numpy as np
import pytest

from benchmarks import decoding_engines, harness, training, training_peers
from tests.helpers import (
    MODEL,
    ROOT,
    backend_free,
    expected_of_stored,
    random_sentences,
    training_options,
)

pytestmark = backend_free


def random_pairs(count):
    lengths = np.random.default_rng(0).integers(2, 17, (2, count))
    sides = (random_sentences(side, seed) for seed, side in enumerate(lengths))
    return list(zip(*sides, strict=True))


def test_peers_get_whole_pairs_in_tight_buckets():
    pairs = random_pairs(2_000)
    batches = training_peers.bucketed(pairs, tokens=200, count=50)
    assert np.mean([(labels > 0).sum() for *_, labels in batches]) == pytest.approx(200, rel=0.05)
    for sources, _, labels in batches:
        for source, label in zip(sources, labels, strict=True):
            pair = (source[source > 0].tolist(), label[label > 0].tolist())
            assert pair in pairs
            assert len(source) - max(map(len, pair)) < 4


def test_a_corpus_too_small_for_one_batch_is_named_in_the_row(monkeypatch):
    monkeypatch.chdir(ROOT)
    row = harness.in_own_process(training_peers.bucketed, [([5, 3], [6, 3])], 25_000, 1)
    assert "25,000 target tokens. Pass a larger corpus." in row["failed"]


@pytest.mark.parametrize("contestant", ["ours on torch", "eager torch"])
def test_contestants_train_on_as_many_real_tokens(contestant, tmp_path):
    settings = training_options(tmp_path)
    for name in ("source", "target", "output"):
        del settings[name]
    row = training.measure(contestant, settings, steps=8, repeats=0)
    assert row["device"] == "CPU"
    assert row["tokens a step"] == pytest.approx(settings["tokens_per_step"], rel=0.15)


def test_engines_decode_to_the_forced_length(translator, tmp_path):
    pytest.importorskip("ctranslate2")
    sources = translator.tokenizer.encode(expected_of_stored()["sources"][:3])
    decoding_engines.convert_for_ctranslate2(MODEL, tmp_path / "converted")
    for engine in (
        decoding_engines.ours(MODEL, "float32"),
        decoding_engines.ctranslate2(tmp_path / "converted", "float32"),
    ):
        assert engine(sources, [20, 21, 25]) == 3 * 22
