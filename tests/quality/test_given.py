"""`check`, on translations that somebody else has made."""

import json

import pytest

import keras_transformer as kt
from tests.helpers import MODEL, backend_free, synthetic, write_corpus
from tests.scripted import scripted

pytestmark = backend_free
HEADER = 'msgid ""\nmsgstr "Language: de\\nPlural-Forms: nplurals=2; plural=n != 1;\\n"\n\n'


@pytest.fixture
def checker(translator, monkeypatch):
    """A model that finds every translation likely, so that only the form is checked."""
    model = scripted(translator.tokenizer, str)
    monkeypatch.setattr("keras_transformer.cli.opening.load_translator", lambda *_, **__: model)
    return model


@pytest.mark.parametrize(
    ("source", "translation", "kinds"),
    [
        ("Hello, {name}!", "Hallo, {name}!", []),
        ("Hello, {name}!", "Hallo, {Name}!", ["placeholder"] * 2),
        ("Copy %s to %d.", "Kopiere %2$d von %1$s.", []),
        ("Copy %s to %d.", "Kopiere %d von %s.", ["placeholder"] * 2),
        ("It is done.", "Es ist %s fertig.", ["placeholder"]),
        ("It is <b>done</b>.", "Es ist <b>fertig.", ["placeholder"]),
        ("It costs 20 euros.", "Es kostet 30 Euro.", ["number"]),
        ("It is done.", " ", ["omission"]),
        ("", "", []),
        ("42", "42", []),
    ],
)
def test_each_kind_of_mistake(source, translation, kinds, checker):
    (result,) = checker.check([source], [translation])
    assert result.text == translation and [each.kind for each in result.problems] == kinds


def test_a_problem_names_its_sentence_and_a_glossary_counts(checker):
    (result,) = checker.check(
        ["It rains. The dog has %d legs."],
        ["Es regnet. Das Tier hat %d Beine."],
        glossary={"dog": "Hund"},
    )
    assert [x[2:] for x in result.problems] == [("The dog has %d legs.", "Das Tier hat %d Beine.")]
    with pytest.raises(kt.InputError, match="1 sources but 0 translations"):
        checker.check(["It rains."], [])


@pytest.mark.parametrize("engine", ["keras", "ctranslate2"])
def test_a_real_model_tells_its_own_pairs_from_shifted_ones(engine):
    model = kt.Translator.load(MODEL, engine=engine)
    sources, targets = zip(*synthetic().test.pairs[:24], strict=True)
    results = model.check(sources, targets)
    assert not any(each.problems for each in results)
    scores = model.score(sources, targets, length_penalty=model.length_penalty)
    assert [each.score for each in results] == pytest.approx(scores, abs=1e-4)
    shifted = model.check(sources, [*targets[1:], targets[0]])
    assert sum(any(x.kind == "invented" for x in each.problems) for each in shifted) >= 18


def test_a_catalogue_with_plurals_drafts_and_gaps(checker, run_cli, tmp_path):
    entries = [
        'msgid "One file"\nmsgid_plural "%d files"\nmsgstr[0] "%d Datei"\nmsgstr[1] "%d Dateien"',
        'msgid "%d dog"\nmsgid_plural "%d dogs"\nmsgstr[0] "Ein Hund"\nmsgstr[1] "Viele Hunde"',
        '#, fuzzy, python-format\nmsgid "Hello, %(name)s"\nmsgstr "Hallo, %(nom)s"',
        'msgid "Later"\nmsgstr ""',
    ]
    (path := tmp_path / "de.po").write_text(content := HEADER + "\n\n".join(entries) + "\n")
    status, output, errors = run_cli("check", "any", "--input", path)
    assert [line.partition(": the")[0] for line in output.splitlines()] == [
        f"{path}, line 9",
        f"{path}, line 15",
    ]
    assert "lacks the placeholder %(name)s" in output and "'%d dogs' → 'Viele Hunde'" in output
    assert status == 1 and "5 checked, 2 flagged" in errors and "not checked: 1" in errors
    assert path.read_text() == content


def test_xliff_with_inline_codes_and_a_width(checker, run_cli, tmp_path):
    source = '<source>Press <g id="1">the key</g></source>'
    targets = ['Drücke <g id="1">die Taste</g>', "Drücke die Taste"]
    units = [f"<trans-unit>{source}<target>{x}</target></trans-unit>" for x in targets]
    units.append(units[0].replace("<trans-unit", '<trans-unit maxwidth="12"'))
    path = tmp_path / "de.xlf"
    path.write_text(f'<xliff version="1.2"><file>{"".join(units)}</file></xliff>', encoding="utf-8")
    records = map(json.loads, run_cli("check", "any", "--input", path, "--json")[1].splitlines())
    assert [[x["kind"] for x in each["problems"]] for each in records] == [
        [],
        ["placeholder"],
        ["width"],
    ]


def test_two_files_and_a_table_give_the_same_and_the_status_suits_ci(checker, run_cli, tmp_path):
    pairs = [("It rains.", "Es regnet."), ("Take 20 eggs.", "Nimm 30 Eier.")]
    for own, expected in ((pairs, 1), (pairs[:1], 0)):
        sources, targets = write_corpus(tmp_path, "text", own)
        (table := tmp_path / "pairs.csv").write_text("\n".join(map(",".join, [("en", "de"), *own])))
        for flags in (("--sources", sources, "--targets", targets), ("--input", table)):
            status, output, _ = run_cli("check", "any", *flags)
            assert status == output.count(" 2: the number 20 is missing") == expected


@pytest.mark.parametrize("flags", [(), ("--input", "absent.po"), ("--sources", __file__)])
def test_a_mistake_has_status_2(flags, run_cli):
    status, _, errors = run_cli("check", MODEL, *flags)
    assert (status, errors.count("\n")) == (2, 1)


@pytest.mark.parametrize(
    "target", ["Hallo %d <b>Welt</b>", "Hallo <b>Welt</b>", "Hallo %s <b>Welt"]
)
def test_a_memorys_entry_with_broken_markup_is_not_copied(target, translator):
    source = "Hello %s <b>world</b>"
    model = scripted(translator.tokenizer, {"Hello X world": "Hallo X Welt"})
    assert model.translate([source], memory={source: target}) == ["Hallo %s <b>Welt</b>"]


def test_a_person_may_give_synonyms_one_translation_but_not_opposites(checker):
    pairs = {"Delete": "Löschen", "Remove": "Löschen", "Zoom in": "Zoomen", "Zoom out": "Zoomen"}
    found = [[x.kind for x in each.problems] for each in checker.check(pairs, pairs.values())]
    assert found == [[], [], ["duplicate"], ["duplicate"]]


def test_a_kind_of_problem_can_be_ignored(checker, run_cli, tmp_path):
    files = write_corpus(tmp_path, "text", [("Take 20 eggs.", "Nimm 30 Eier.")])
    statuses = [
        run_cli("check", "any", "--input", *files, "--ignore", x)[0]
        for x in ("number", "loop", "typo")
    ]
    assert statuses == [0, 1, 2]
