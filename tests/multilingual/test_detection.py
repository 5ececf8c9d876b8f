"""Language detection, and the check and the cleaning that use it."""

import json

import pytest

import keras_transformer as kt
from keras_transformer.formats.lines import read_lines
from keras_transformer.text.detection import CERTAIN, detect, other_language
from keras_transformer.training.plan import Plan
from tests.documents.engines import tokenizer
from tests.helpers import backend_free, shared_data, train, training_options
from tests.multilingual.texts import records, write_records
from tests.scripted import scripted

pytestmark = backend_free
SOURCE = "The children play in the garden every afternoon."
GERMAN = "Die Kinder spielen jeden Nachmittag im Garten."
FRENCH = "Les enfants jouent au jardin tous les après-midi."


@pytest.mark.parametrize("text", ["", "OK", "test", "12345 678", "Hallo Welt", "你好", "😀" * 40])
def test_a_text_that_is_too_short_gets_no_confidence_and_no_flag(text):
    assert detect(text).confidence == detect(text, ["en", "de"]).confidence == 0
    assert other_language(text, "fi") is None


def test_varieties_relatives_and_unknown_languages_raise_no_alarm():
    chinese = "今天的天气非常好，我们一起去公园散步吧。"
    assert detect(chinese, ["yue", "en", "zh-Hans"]).language == "zh-Hans"
    assert (
        other_language(chinese, "cmn_Hant") is None and other_language(chinese, "ja") == "Chinese"
    )
    assert other_language("Barna leker i hagen hver eneste ettermiddag.", "nb-NO") is None
    assert other_language(GERMAN, "gsw") is None  # The detector does not know Swiss German.
    title = "The Lord of the Rings and the Return of the King"
    assert other_language(f"Lies {title}.", "de", beside=f"Read {title}.") is None


def test_on_real_text_other_languages_are_found_and_the_right_one_passes():
    english, french = (
        list(read_lines(shared_data(f"wmt-en-fr/test.{x}.gz"))) for x in ("en", "fr")
    )
    flags = [
        [bool(other_language(y, code, x)) for x, y in zip(english, french, strict=True)]
        for code in ("fr", "de")
    ]
    assert sum(flags[0]) <= 3 and sum(flags[1]) > 0.9 * len(french)
    found = (detect(x, ["en", "de"]) for x in french)
    assert sum(x == "fr" and y >= CERTAIN for x, y in found) > 0.9 * len(french)


def test_output_in_the_wrong_language_is_reported_and_repaired():
    (result,) = scripted(tokenizer(), lambda _: FRENCH).review([SOURCE], repair=False)
    assert [x.message for x in result.problems] == ["the translation is in French, not in German."]
    (result,) = scripted(tokenizer(), lambda _: [FRENCH, GERMAN]).review([SOURCE])
    assert (result.text, result.problems) == (GERMAN, ())


def test_clean_drops_pairs_in_other_languages(run_cli, tmp_path):
    pairs = [(SOURCE, GERMAN), (SOURCE, FRENCH), (FRENCH, GERMAN), ("Yes.", "Oui.")]
    path = write_records(tmp_path / "a.jsonl", [{"en": x, "de": y} for x, y in pairs])
    facts = json.loads(
        run_cli("corpus", path, "--source=en", "--target=de", "--clean", "--summary")[1]
    )
    assert (facts["pairs"], facts["dropped"]) == (2, {"in another language": 2})


def test_a_run_that_began_without_that_filter_keeps_its_pairs(tmp_path):
    pairs = [*((x["en"], x["de"]) for x in records()[:50]), (SOURCE, FRENCH)]
    given = {"train": pairs, "clean": True, "steps": 1}
    train(tmp_path, **given)

    def has_french():
        corpus = Plan(kt.TrainingSettings(**training_options(tmp_path, **given))).data.train
        return (SOURCE, FRENCH) in list(corpus)

    assert not has_french()
    record = json.loads((path := tmp_path / "run/settings.json").read_text())
    del record["cleans_languages"]
    path.write_text(json.dumps(record))
    assert has_french()
