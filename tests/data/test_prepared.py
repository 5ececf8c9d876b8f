import numpy as np
import pytest

from keras_transformer import InputError, InputWarning, Tokenizer
from keras_transformer.formats.corpus import ListCorpus
from keras_transformer.text.packing import model_batch, pack
from keras_transformer.training.data import prepared
from keras_transformer.training.data.batches import Mixture, StepShape
from keras_transformer.training.data.prepared import prepare_corpus
from keras_transformer.training.data.synthetic import synthetic_splits
from tests.helpers import MODEL, backend_free, random_sentences, synthetic

pytestmark = backend_free

TOKENIZER = Tokenizer.load(MODEL / "tokenizer.model")


def unpack(rows):
    inputs, labels = model_batch(rows)
    for row in range(len(rows)):
        for segment in range(1, inputs["target_segments"][row].max() + 1):
            source, target = (inputs[f"{s}_segments"][row] == segment for s in ("source", "target"))
            ids = labels[row, target].tolist()
            assert inputs["target_ids"][row, target].tolist() == [2, *ids[:-1]]
            yield inputs["source_ids"][row, source].tolist(), ids


@pytest.mark.parametrize("seed", range(10))
def test_packing_keeps_every_pair_once(seed):
    chance = np.random.default_rng(seed)
    length = int(chance.integers(1, 70))
    sources, targets = (
        random_sentences(chance.integers(1, length + 1, 60), seed + side) for side in range(2)
    )
    assert sorted(unpack(pack(sources, targets, length))) == sorted(
        zip(sources, targets, strict=True)
    )


def test_rows_are_nearly_full():
    chance = np.random.default_rng(0)
    lengths = np.clip(chance.gamma(3, 9, 5_000), 2, 128)
    sources = random_sentences((lengths * chance.uniform(0.7, 1.1, 5_000)).clip(1, 128).astype(int))
    assert (pack(sources, random_sentences(lengths.astype(int)), 128)[:, 1] > 0).mean() > 0.98


def test_dropped_pairs_are_counted_by_reason(tmp_path):
    pairs = [("A dog.", "Ein Hund."), ("", "x"), ("x", " "), ("dog " * 40, "Hund")]
    corpus = prepare_corpus(ListCorpus("ours", pairs), TOKENIZER, 16, tmp_path)
    assert corpus.dropped == {"with an empty side": 2, "longer than 16 tokens": 1}
    assert [TOKENIZER.decode(pair) for pair in unpack(corpus.rows)] == [list(pairs[0])]
    with pytest.raises(InputError, match=r"ours is empty or has no usable pair.*2 with an empty"):
        prepare_corpus(ListCorpus("ours", pairs[1:]), TOKENIZER, 16, tmp_path)


def test_a_corpus_is_reused_until_its_text_or_settings_change(tmp_path, monkeypatch):
    writes, write = [], prepared._write
    monkeypatch.setattr(prepared, "_write", lambda *given: writes.append(write(*given)))
    pairs = synthetic().valid.pairs
    for text, length, expected in [
        (pairs, 48, 1),
        (pairs, 48, 1),
        (pairs[1:], 48, 2),
        (pairs, 64, 3),
    ]:
        prepare_corpus(ListCorpus("any name", text), TOKENIZER, length, tmp_path)
        assert len(writes) == expected


def test_a_damaged_corpus_is_made_again(tmp_path):
    rows = np.array(prepare_corpus(synthetic().valid, TOKENIZER, 48, tmp_path).rows)
    next(tmp_path.glob("*/rows.bin")).write_bytes(b"short")
    with pytest.warns(InputWarning, match="preparing it again"):
        assert (prepare_corpus(synthetic().valid, TOKENIZER, 48, tmp_path).rows == rows).all()


def test_the_vocabulary_sample_is_bounded_and_spans_the_corpus():
    sample = prepared._sample(ListCorpus("numbers", [(str(n), "x") for n in range(10_000)]), 400)
    counts, _ = np.histogram([int(source) for source, _ in sample], bins=4, range=(0, 10_000))
    assert counts.sum() == 400 and counts.min() > 70


def test_batches_depend_only_on_seed_and_step_and_cover_each_epoch(tmp_path):
    corpus = prepare_corpus(synthetic().valid, TOKENIZER, 48, tmp_path)
    count = len(corpus.rows)
    tokens = 7 * corpus.target_tokens / len(corpus.rows)
    batches = Mixture([corpus], [1], tokens, seed=1)
    stream = np.concatenate([batches[step] for step in range(count)]).reshape(7, count, -1)
    for epoch in stream:
        assert sorted(epoch.tolist()) == sorted(corpus.rows.reshape(count, -1).tolist())
    assert (stream[0] != stream[1]).any()
    assert (Mixture([corpus], [1], tokens, seed=1)[30] == batches[30]).all()
    assert (Mixture([corpus], [1], tokens, seed=2)[30] != batches[30]).any()


@pytest.mark.parametrize("replicas", [1, 3, 8])
@pytest.mark.parametrize("most", [0, 5, 50, 500])
def test_any_devices_get_the_same_rows_in_equal_shares(replicas, most):
    shape = StepShape.fitting(197, replicas, most)
    filled = shape.fill(np.ones((197, 2, 4), "int32"))
    assert filled.sum() == 197 * 8 and len(filled) % (replicas * shape.micro_batches) == 0
    assert shape.rows_per_pass <= max(1, most)


@pytest.mark.parametrize("target", ["de", "fr"])
def test_synthetic_test_sentences_are_unseen(target):
    train, valid, test = ({source for source, _ in split} for split in synthetic_splits(target))
    assert len(test) == 300 and not test & (train | valid) and not valid & train
