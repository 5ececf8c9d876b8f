"""Finding the directions of a run's text, sharing the steps among them, and holding pairs out."""

import itertools
import random

import numpy as np
import pytest

import keras_transformer as kt
from keras_transformer.training.data.cleaning import sentence_key
from keras_transformer.training.data.prepared import sample_by_shares
from keras_transformer.training.data.synthetic import synthetic_splits
from keras_transformer.training.plan import Plan
from tests.helpers import backend_free
from tests.multilingual.texts import LANGUAGES, records, write_records

pytestmark = backend_free
ROWS = records()[:40]
SIX = list(itertools.permutations(LANGUAGES, 2))


def corpora(train, tmp_path, **settings):
    given = {"source": LANGUAGES, "target": LANGUAGES, "valid": train} | settings
    return Plan(kt.TrainingSettings(train=train, output=tmp_path / "run", **given)).corpora


def written(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return [folder / name for name in files]


def lines(language):
    return "".join(row[language] + "\n" for row in ROWS)


def tmx():
    units = (
        "".join(f'<tuv xml:lang="{x}"><seg>{y}</seg></tuv>' for x, y in row.items()) for row in ROWS
    )
    return f"<tmx><body>{''.join(f'<tu>{unit}</tu>' for unit in units)}</body></tmx>"


def table(header, languages):
    return "\n".join([header, *("\t".join(map(row.get, languages)) for row in ROWS)])


def po(language):
    messages = (f'msgid "{row["en"]}"\nmsgstr "{row[language]}"\n\n' for row in ROWS)
    return f'msgid ""\nmsgstr "Language: {language}\\n"\n\n' + "".join(messages)


WITH_ENGLISH = [pair for pair in SIX if "en" in pair]
FORMS = {
    "aligned": ({f"a.{x}": lines(x) for x in ("fr", "en", "de")}, SIX),
    "folders": ({f"{x}/a.txt": lines(x) for x in LANGUAGES}, SIX),
    "two sets": (
        {f"a.{y}-en.{x}": lines(x) for y in ("de", "fr") for x in ("en", y)},
        WITH_ENGLISH,
    ),
    "tmx": ({"a.tmx": tmx()}, SIX),
    "table": ({"a.tsv": table("French\tEnglish\tGerman", ["fr", "en", "de"])}, SIX),
    "tables": ({f"{x}.tsv": table(f"en\t{x}", ["en", x]) for x in ("de", "fr")}, WITH_ENGLISH),
    "po": ({f"{x}.po": po(x) for x in ("de", "fr")}, WITH_ENGLISH),
}


@pytest.mark.parametrize("form", [*FORMS, "jsonl", "records", "datasets"])
def test_each_form_gives_every_direction_that_it_has(form, tmp_path):
    directions, train = SIX, ROWS
    if form in FORMS:
        train, directions = written(tmp_path, FORMS[form][0]), FORMS[form][1]
    elif form == "jsonl":
        train = write_records(tmp_path / "a.jsonl", [{"translation": row} for row in ROWS])
    elif form == "datasets":
        train, directions = [synthetic_splits(x).train for x in ("de", "fr")], WITH_ENGLISH
    found = {x.languages: list(x.corpus)[:40] for x in corpora(train, tmp_path).parts}
    assert found == {(x, y): [(row[x], row[y]) for row in ROWS] for x, y in directions}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.tsv": table("", ["en", "de"])}, "does not say whether it is en to de or en to fr"),
        ({"a.tsv": table("source\ttarget", ["en", "de"])}, "does not say whether"),
        ({"a.tsv": table("it\tes", ["en", "de"])}, "has no pair from --source en de fr"),
        ({"a.en": lines("en"), "a.de": lines("de")}, "no pair with fr. Add some"),
        ({"a.en": lines("en"), "b.de": lines("de")}, "no file holds its translation"),
        ({"a.en": lines("en"), "a.txt": lines("de")}, "its name gives none of en, de, fr"),
    ],
    ids=range(6),
)
def test_text_whose_languages_are_not_clear_is_refused(files, message, tmp_path):
    with pytest.raises(kt.InputError, match=message):
        corpora(written(tmp_path, files), tmp_path)


def test_settings_that_need_one_direction_are_refused(tmp_path):
    with pytest.raises(kt.InputError, match="does not say whether"):
        corpora([(row["en"], row["de"]) for row in ROWS], tmp_path)
    for settings in ({"prefix": "a"}, {"columns": ["1", "2"]}):
        with pytest.raises(kt.InputError, match="is for one direction"):
            corpora(ROWS, tmp_path, **settings)
    one = kt.TrainingSettings(source=["en"], target=("de",), train=ROWS, output="run")
    assert (one.source, one.target) == ("en", "de")


@pytest.mark.parametrize("seed", range(5))
def test_a_validation_sentence_is_in_no_directions_training_text(seed, tmp_path):
    chance = random.Random(seed)
    # A record has two or three languages, and sentences recur in other records.
    rows = [
        {x: row[x] for x in chance.sample(LANGUAGES, chance.choice([2, 3]))}
        for row in chance.choices(records()[:200], k=300)
    ]
    given = (
        [{x: row[x].upper() for x in ("de", "fr")} for row in records()[:9]] if seed % 2 else None
    )
    found = corpora(rows, tmp_path, valid=given)
    assert list(found.valid) == SIX and all(map(list, found.valid.values()))
    held = {sentence_key(x) for each in found.valid.values() for pair in each for x in pair}
    for (source, target), corpus, _ in found.parts:
        every = [(x[source], x[target]) for x in rows if source in x and target in x]
        kept = [pair for pair in every if held.isdisjoint(map(sentence_key, pair))]
        assert list(filter(all, corpus)) == kept and len(kept) > 0.6 * len(every)


@pytest.mark.parametrize("temperature", [1, 5])
def test_directions_and_the_vocabularys_text_are_sampled_with_a_temperature(temperature, tmp_path):
    rows = [{"en": x["en"], "de": x["de"]} for x in records()[:320]]
    rows += [{"en": x["en"], "fr": x["fr"]} for x in records()[320:330]]
    found = corpora(rows, tmp_path, source="en", direction_temperature=temperature)
    expected = np.array([320, 10]) ** (1 / temperature)
    assert found.sizes == [320, 10]
    np.testing.assert_allclose(shares := found.shares(found.sizes), expected / expected.sum(), 1e-5)
    sample = sample_by_shares([part.corpus for part in found.parts], shares, 330)
    french = {row["fr"] for row in rows[320:]}
    assert sum(target in french for _, target in sample) == {1: 10, 5: 110}[temperature]


def test_a_corpuss_weight_is_divided_among_its_directions(tmp_path):
    german = [{"en": x["en"], "de": x["de"]} for x in records()[40:80]]
    found = corpora(
        [ROWS, german], tmp_path, source="en", train_weights=[3, 1], valid=records()[-5:]
    )
    assert found.by_direction(found.shares(found.sizes)) == {("en", "de"): 2.5, ("en", "fr"): 1.5}


def test_a_dry_run_shows_each_directions_size_and_share(run_cli, tmp_path):
    path = write_records(tmp_path / "a.jsonl", records()[:100])
    flags = "--source", "en", "--target", "de", "fr", "--preset", "tiny", "--dry-run"
    status, output, _ = run_cli("train", "--train", path, *flags)
    facts = dict(line.split(None, 1) for line in output.splitlines())
    assert status == 0 and facts["en-de"] == facts["en-fr"] == "95 pairs, 50.0% of a step"
    assert facts["--target"] == "de fr" and facts["output"] == "runs/a-en-de+fr"
