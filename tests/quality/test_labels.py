"""Short strings: labels that come back unchanged, labels that collide, codes and widths."""

import json

import pytest

from keras_transformer.cli import line_job
from keras_transformer.text.capitals import ordinary_spelling
from tests.documents.engines import Run
from tests.helpers import backend_free
from tests.scripted import scripted

pytestmark = backend_free
SIGNING = {"Sign in": "Anmelden", "Sign out": "Anmelden"}


def reviewed(translator, script, lines, **options):
    """Each text with the kinds of its problems. The model copies what the script lacks."""
    model = scripted(translator.tokenizer, lambda source: script.get(source, source))
    return [(x.text, *(y.kind for y in x.problems)) for x in model.review(lines, **options)]


def test_a_copied_label_is_reported_unless_the_target_language_has_the_word(translator):
    script = {"the undo": "die Rücknahme", "the status": "den Status", "the save as": "das Sichern"}
    lines = ["Undo", "Status", "Save as", "OK", "GitHub", "SKU AB-1200-XL"]
    found = reviewed(translator, script, lines)
    assert [each[0] for each in found] == lines
    assert [each[0] for each in found if each[1:] == ("untranslated",)] == ["Undo", "Save as"]
    assert reviewed(translator, script, ["Undo"], glossary={"Undo": "Undo"}) == [("Undo",)]


def test_a_label_is_replaced_only_where_two_forms_agree(translator):
    script = {"the undo": "die Rücknahme", "Undo": ["Undo", "Und nicht"], "undo": "rückgängig"}
    assert reviewed(translator, script, ["Undo"]) == [("Undo", "untranslated")]
    script["Undo."] = ["Undo.", "Rückgängig."]
    assert reviewed(translator, script, ["Undo"]) == [("Rückgängig",)]


def test_two_labels_with_one_translation_are_reported_or_told_apart(translator):
    assert reviewed(translator, SIGNING, SIGNING) == [("Anmelden", "duplicate")] * 2
    script = SIGNING | {"Sign out": ["Anmelden", "Abmelden"], "- Sign out": "- Abmelden"}
    assert reviewed(translator, script, SIGNING) == [("Anmelden",), ("Abmelden",)]
    assert reviewed(translator, script, SIGNING, repair=False) == [("Anmelden", "duplicate")] * 2


def test_a_label_that_a_person_has_translated_keeps_its_translation(translator):
    found = reviewed(translator, SIGNING, SIGNING, memory={"Sign out": "Anmelden"})
    assert found == [("Anmelden", "duplicate"), ("Anmelden",)]


@pytest.mark.parametrize(
    "lines", [("User", "Users"), ("Log in", "login:"), ("User", "User"), ("It rains.", "It pours.")]
)
def test_forms_of_one_label_and_whole_sentences_may_share_a_translation(lines, translator):
    assert (
        reviewed(translator, dict.fromkeys(lines, "Das Gleiche"), lines) == [("Das Gleiche",)] * 2
    )


def test_the_labels_of_a_catalogue_are_compared():
    content = json.dumps({"in": "Sign in", "out": "Sign out"})
    run = Run("en.json", content, lambda source: SIGNING.get(source, source), defaults=True)
    problems = [problem for each in run.summary.flagged for problem in each.problems]
    assert [(x.kind, x.source) for x in problems] == [("duplicate", x) for x in SIGNING]


def test_the_labels_of_a_line_job_are_compared_across_its_chunks(translator, run_cli, monkeypatch):
    model = scripted(translator.tokenizer, lambda source: SIGNING.get(source, source))
    monkeypatch.setattr("keras_transformer.cli.opening.load_translator", lambda *_, **__: model)
    text = "Sign in\n" + "\n" * line_job._FIRST_CHUNK + "Sign out\n"
    errors = run_cli("translate", "any", stdin=text.encode())[2]
    assert f"Line {line_job._FIRST_CHUNK + 2}: 'Sign in' has the same translation." in errors


def test_a_code_keeps_its_letters(translator):
    assert ordinary_spelling("SKU AB-1200-XL", translator.tokenizer) == "SKU AB-1200-XL"
    line = "Order AB-1200-XL now."
    script = {line: "Bestelle jetzt AB-1200-XS.", "Order X now.": "Bestelle jetzt X."}
    assert reviewed(translator, script, [line]) == [("Bestelle jetzt AB-1200-XL.",)]
    assert reviewed(translator, script, [line], repair=False) == [(script[line], "number")]


@pytest.mark.parametrize(
    ("group", "unit", "is_too_wide"),
    [
        ("", 'maxwidth="9" size-unit="char"', False),
        ("", 'maxwidth="8" size-unit="char"', True),
        ("", 'maxwidth="8"', True),
        ("", 'maxwidth="9" size-unit="byte"', True),
        ("", 'maxwidth="2" size-unit="cm"', False),
        ('maxwidth="8" size-unit="char"', "", True),
    ],
)
def test_a_target_above_its_maxwidth_is_reported(group, unit, is_too_wide):
    body = f'<group {group}><trans-unit id="1" {unit}><source>Close</source></trans-unit></group>'
    content = f'<xliff version="1.2"><file><body>{body}</body></file></xliff>'
    run = Run("app.xlf", content, lambda _: "Schließen", defaults=True, fuzzy=False)
    assert [x.kind for y in run.summary.flagged for x in y.problems] == ["width"] * is_too_wide
    assert ("needs-review" in run.text) == ("its maxwidth is" in run.text) == is_too_wide
