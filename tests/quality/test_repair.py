"""Reviewing and repairing, with a model whose output each test writes out."""

import json
import warnings

import pytest

import keras_transformer as kt
from tests.helpers import MODEL, backend_free, write_corpus
from tests.scripted import scripted

pytestmark = backend_free
WALK = "The walk takes approx. 20 minutes and ends at the lake."
WHOLE, CUT = "Der Weg dauert ca. 20 Minuten und endet am großen See.", "Der Weg dauert ca."


def test_the_first_sound_hypothesis_is_taken_unless_repair_is_off(translator):
    model = scripted(
        translator.tokenizer, {WALK: [CUT, WHOLE.replace("20", "30"), WHOLE, WHOLE + "!"]}
    )
    (result,) = model.review([WALK])
    assert (result.text, result.score, result.problems) == (WHOLE, -3.0, ())
    with warnings.catch_warnings(action="error"):
        (own,) = model.review([WALK], repair=False)
    assert own.text == CUT and {x.kind for x in own.problems} == {"omission", "number"}
    with pytest.warns(kt.InputWarning) as caught:
        assert model.translate(["", WALK], repair=False, first_line=7) == ["", CUT]
    assert [str(x.message) for x in caught] == [f"Line 8: {x}" for x in own.problems]


def test_a_sentence_that_loses_a_clause_is_translated_in_clauses(translator):
    first, second = "Check the plug and the fuse,", "but never open the 2 lids yourself."
    script = {
        f"{first} {second}": "Prüfe Stecker und Sicherung.",
        first: "Prüfe Stecker und Sicherung.",
    }
    script[second] = [
        "aber öffne die Deckel niemals selbst.",
        "aber öffne die 2 Deckel niemals selbst.",
    ]
    (result,) = scripted(translator.tokenizer, script).review([f"{first} {second}"])
    assert result.text == "Prüfe Stecker und Sicherung, aber öffne die 2 Deckel niemals selbst."
    assert not result.problems


def test_what_cannot_be_repaired_stays_the_models_best_and_is_reported(translator):
    model = scripted(
        translator.tokenizer, lambda x: [WHOLE.replace("20", "30"), CUT] if x == WALK else "Ja."
    )
    (result,) = model.review([WALK])
    assert "30" in result.text and [x.kind for x in result.problems] == ["number"]


def test_a_term_is_written_into_the_source_and_then_hidden(translator):
    script = {
        "Close the account.": "Schließe die Rechnung.",
        "Close the Konto.": "Schließe das Konto.",
        "Open the drawer.": "Öffne die Schublade.",
        "Open the Lade.": "Öffne die Schachtel.",
        "Open the X.": "Öffne die X.",
        "Start Word now.": "Starte jetzt Wort.",
        "Start X now.": "Starte jetzt X.",
        "My account is empty.": "Meine Bankkonten sind leer.",
    }
    lines = ["Close the account.", "Open the drawer.", "Start Word now.", "My account is empty."]
    model = scripted(translator.tokenizer, script)
    glossary = {"account": "Konto", "drawer": "Schubfach", "Word": "Word"}
    script["Open the Schubfach."] = script.pop("Open the Lade.")
    assert model.translate([*lines, "Account"], glossary=glossary) == [
        "Schließe das Konto.",
        "Öffne die Schubfach.",
        "Starte jetzt Word.",
        "Meine Bankkonten sind leer.",
        "Konto",
    ]
    found = model.review(lines, glossary=glossary, repair=False)
    assert [[x.kind for x in each.problems] for each in found] == [["term"]] * 3 + [[]]


def test_a_memory_is_reused_for_a_line_or_a_sentence_and_marked(translator, tmp_path):
    pairs = [("It rains.", "Alt."), ("It rains.", "Es gießt."), ("Hi. Bye.", "Hallo und tschüs.")]
    pairs.append(("Hello, %s!", "Servus, %s!"))
    model = scripted(translator.tokenizer, {"It snows.": "Es schneit."})
    lines = [" It  rains.", "Hi. Bye.", "It snows. It rains.", "it rains.", "Hello, %s! It snows."]
    for memory in (dict(pairs), pairs, write_corpus(tmp_path, "memory", pairs)):
        found = model.review(lines, memory=memory, keep_markup=True)
        assert [(each.text, each.origin) for each in found] == [
            (" Es gießt.", "memory"),
            ("Hallo und tschüs.", "memory"),
            ("Es schneit. Es gießt.", "memory and model"),
            ("Es gießt.", "memory"),  # Only its capitals differ.
            ("Servus, %s! Es schneit.", "memory and model"),
        ]


@pytest.mark.parametrize("engine", ["keras", "ctranslate2"])
def test_the_command_writes_results_as_json(engine, run_cli, tmp_path):
    (tmp_path / "memory.csv").write_text("en,de\nHello.,Hallo.\n")
    (tmp_path / "terms.txt").write_text("dog\tKöter\n", encoding="utf-8")
    flags = (
        "--engine",
        engine,
        "--memory",
        tmp_path / "memory.csv",
        "--glossary",
        tmp_path / "terms.txt",
    )
    text = b"A cat finds the key.\nHello.\nThe dog sees a cat.\n"
    _, output, errors = run_cli("translate", MODEL, *flags, "--json", "--no-repair", stdin=text)
    sound, reused, flagged = map(json.loads, output.splitlines())
    assert sound["score"] < 0 and sound["problems"] == [] and "Line" not in errors
    assert reused == {"text": "Hallo.", "score": 0.0, "problems": [], "origin": "memory"}
    assert [each["kind"] for each in flagged["problems"]] == ["term"]
    errors = run_cli("translate", MODEL, *flags, "--no-repair", stdin=text)[2]
    assert f"warning: Line 3: {flagged['problems'][0]['message']}" in errors
    status, _, errors = run_cli("translate", MODEL, "--glossary", tmp_path / "absent")
    assert (status, errors.count("\n")) == (2, 1)


def test_evaluate_repairs_only_on_request(run_cli, tmp_path, monkeypatch):
    calls, real = [], kt.Translator.review
    monkeypatch.setattr(
        kt.Translator, "review", lambda *x, **y: calls.append(y["repair"]) or real(*x, **y)
    )
    test = write_corpus(tmp_path, "test", [("A dog.", "Ein Hund.")])
    assert all(run_cli("evaluate", MODEL, "--test", *test, *x)[0] == 0 for x in ([], ["--repair"]))
    assert calls == [False, True]


def test_a_quotation_that_is_copied_is_translated_without_its_quotes(translator):
    line = '"The tank was not empty," she said.'
    script = {line: '"The tank was not empty", sagte sie.', "she said.": "sagte sie."}
    script["The tank was not empty,"] = "Der Tank war nicht leer."
    expected = '"Der Tank war nicht leer," sagte sie.'
    assert scripted(translator.tokenizer, script).translate([line]) == [expected]


def test_a_sentence_from_the_memory_gets_the_lines_arguments_and_escapes(translator):
    memory = {"Save %s now.": "Sichere %s.", "Tom &amp; Ann run.": "Tom &amp; Ann laufen."}
    model = scripted(translator.tokenizer, {"Quit Y.": "Beende Y."})
    (result,) = model.review(
        ["Save %s now. Quit %s. Tom &amp; Ann run."], memory=memory, keep_markup=True
    )
    assert result.text == "Sichere %s. Beende %s. Tom &amp; Ann laufen."


def test_a_term_that_maps_to_itself_must_be_there_each_time(translator):
    script = {"Apple sues Apple": "Apple verklagt Apfel", "I like Go": "Ich mag Gott"}
    how = {"glossary": {"Apple": "Apple", "Go": "Go"}, "repair": False}
    assert all(x.problems for x in scripted(translator.tokenizer, script).review(script, **how))


def test_a_verb_of_the_glossary_is_not_forced_where_it_does_not_fit(translator, monkeypatch):
    script = {
        "The shop is open today.": "Der Laden hat heute auf.",
        "The shop is öffnen today.": "Der Laden ist heute öffnen.",
        "Please open it.": "Bitte aufmachen.",
        "Please öffnen it.": "Bitte öffnen.",
    }
    model = scripted(translator.tokenizer, script)
    (unlikely,) = translator.tokenizer.encode(["Der Laden ist heute öffnen."])
    monkeypatch.setattr(
        model.engine, "_score", lambda x: [-20.0 if y == unlikely else -9.0 for _, y in x]
    )
    found = model.review(
        ["The shop is open today.", "Please open it."], glossary={"open": "öffnen"}
    )
    assert [(x.text, [y.kind for y in x.problems]) for x in found] == [
        ("Der Laden hat heute auf.", ["term"]),
        ("Bitte öffnen.", []),
    ]


def test_a_label_keeps_its_capital_and_its_dots(translator):
    glossary = {"open": "öffnen", "phone": "iPhone"}
    lines = ["Open", "open", "Open…", "Phone:"]
    found = scripted(translator.tokenizer, {}).translate(lines, glossary=glossary)
    assert found == ["Öffnen", "öffnen", "Öffnen…", "iPhone:"]


def test_a_terse_translation_passes_if_its_clauses_say_no_more(translator):
    first, second = "At this present point in time it rains,", "but it is going to stop very soon."
    terse = "Zurzeit regnet es zwar, doch das hört sehr bald auf."
    script = {f"{first} {second}": terse, first: "Zum jetzigen Zeitpunkt regnet es,"}
    script[second] = "hoffentlich allerdings vorübergehend."
    model = scripted(translator.tokenizer, script)
    assert model.review([f"{first} {second}"], repair=False)[0].problems
    assert [(x.text, x.problems) for x in model.review([f"{first} {second}"])] == [(terse, ())]
