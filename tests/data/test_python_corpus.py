import numpy as np
import pytest

import keras_transformer as kt
from keras_transformer.core.languages import Languages
from keras_transformer.formats.python_corpus import as_corpus
from tests.helpers import backend_free, stored_weights, synthetic, train

PAIRS = [("A dog.", "Ein Hund."), ("A bear.", "Ein Bär.")]


def read(data, columns=None):
    return list(as_corpus(data, "train", Languages("en", "de"), columns))


@backend_free
def test_pairs_and_records_in_every_form_give_the_same_pairs():
    records = [{"id": 1, "de": target, "en": source} for source, target in PAIRS]
    forms = [PAIRS, iter(PAIRS), np.array(PAIRS), records, [{"translation": x} for x in records]]
    assert [read(form) for form in forms] == [PAIRS] * len(forms)
    assert read([{"a": x, "b": y} for x, y in PAIRS], ["a", "b"]) == read(PAIRS, "ab") == PAIRS


@pytest.mark.only_on("tensorflow")
def test_a_tensorflow_dataset_gives_its_pairs_and_is_refused_if_endless_or_batched():
    import tensorflow as tf

    sources, targets = map(list, zip(*PAIRS, strict=True))
    dataset = tf.data.Dataset.from_tensor_slices((sources, targets))
    records = tf.data.Dataset.from_tensor_slices({"en": sources, "de": targets})
    assert (
        read(dataset) == read(records) == read(tf.data.Dataset.from_tensor_slices(PAIRS)) == PAIRS
    )
    with pytest.raises(kt.InputError, match="repeat"):
        read(dataset.repeat())
    with pytest.raises(kt.InputError, match="not a string"):
        read(dataset.batch(2))


@backend_free
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (tuple(zip(*PAIRS * 500, strict=True)), r"item 1 has 1,000 values.*zip\(sources"),
        ([*PAIRS * 500, ("A cat.", 7)], "item 1001 is int"),
        ([*PAIRS * 500, (b"\xff", b"")], "item 1001 is not valid UTF-8"),
        (["A dog."] * 1000, "A dog. does not exist"),
        (["A dog. " * 1000], "item 1 is str"),
        ({"train": PAIRS * 500}, "one split"),
        ([{"fr": "Un chien.", "en": "A dog."}] * 1000, "names: fr, en"),
        ([], "is empty"),
        ([(__file__, __file__)], "one flat list"),
    ],
    ids=range(9),
)
def test_a_mistake_is_named_without_quoting_the_corpus(data, message):
    with pytest.raises(kt.InputError, match=message) as caught:
        read(data)
    assert len(str(caught.value)) < 250


@backend_free
def test_files_a_list_and_a_generator_give_the_same_run(tmp_path):
    pairs = synthetic().train.pairs[:300]
    forms = {"files": {}, "list": {"train": pairs}, "generator": {"train": (x for x in pairs)}}
    for name, form in forms.items():
        train(tmp_path, **form, valid=None, steps=2, output=tmp_path / name)
    first, *others = (stored_weights(tmp_path / name / "model") for name in forms)
    assert all(np.array_equal(first, other) for other in others)


@backend_free
def test_packed_pairs_have_the_loss_of_padded_ones(translator):
    sources, targets = zip(*synthetic().train.pairs[:40], strict=True)
    padded, packed = (
        translator.tokenizer.encode_pairs(sources, targets, pack_to=x) for x in (None, 128)
    )
    losses = [float(kt.TranslationLoss()(y, translator.model(x))) for x, y in (padded, packed)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-5) and (packed[1] > 0).mean() > 0.7
    with pytest.raises(kt.InputError, match=r"Pair 1 has .* pack_to is 4"):
        translator.tokenizer.encode_pairs(sources, targets, pack_to=4)
