"""Finding and repairing invented translations."""

import json

import pytest

import keras_transformer as kt
from keras_transformer.translation import invention
from keras_transformer.translation.assembly import pipeline_of
from keras_transformer.translation.checks import Pair
from keras_transformer.translation.inspection import inspected
from keras_transformer.translation.options import TranslationOptions
from tests.helpers import MODEL, backend_free, weights_of
from tests.paper import PaperModel
from tests.scripted import scripted

pytestmark = backend_free
SOURCE, RIGHT = "The lift was slow.", "Der Aufzug war langsam."
HOTEL, STAFF = "Das Hotel liegt zentral.", "Sehr nettes Personal."


def inventing(translator, script):
    """A model that invents a text for each source that the script lacks."""
    model = scripted(translator.tokenizer, lambda source: script.get(source, [HOTEL, STAFF]))
    model.engine.inventions = {HOTEL, f"- {HOTEL}", f'"{HOTEL}"'}
    return model


@pytest.mark.parametrize(
    ("form", "output"),
    [
        ("- The lift was slow", "- Der Aufzug war langsam"),
        ("- The lift was slow.", "– der Aufzug war langsam."),
        ('"The lift was slow."', "„Der Aufzug war langsam“."),
        ('"The lift was slow."', "« Der Aufzug war langsam. »"),
        ("The lift was slow", "Der Aufzug war langsam"),
    ],
)
def test_another_form_of_the_source_mends_it_and_leaves_no_trace(form, output, translator):
    (result,) = inventing(translator, {form: output}).review([SOURCE])
    assert (result.text, result.problems) == (RIGHT, ())


def test_a_repaired_sentence_keeps_its_markup(translator):
    model = inventing(translator, {"- The lift was slow": "- Der Lift war langsam"})
    assert model.translate(["The <b>lift</b> was slow."]) == ["Der <b>Lift</b> war langsam."]


def test_the_rest_of_an_invented_beam_is_not_trusted(translator):
    for repair in (True, False):
        (result,) = inventing(translator, {}).review([SOURCE], repair=repair)
        (problem,) = result.problems
        assert problem == ("invented", invention.INVENTED.message, SOURCE, HOTEL)


@pytest.mark.parametrize(
    "output",
    ["- The lift was slow", "- Ja", "- The staff were very kind", "- Der Lift der Lift der Lift"],
)
def test_a_repair_with_another_problem_stays_flagged(output, translator):
    (result,) = inventing(translator, {"- The lift was slow": output}).review([SOURCE])
    assert result.problems


def test_an_invented_hypothesis_does_not_mend_a_lost_number(translator):
    source, lossy = "The 2 lifts were slow.", "Die Aufzüge waren langsam."
    model = scripted(translator.tokenizer, lambda _: [lossy, "Das Hotel hat 2 Sterne."])
    model.engine.inventions = {"Das Hotel hat 2 Sterne."}
    (result,) = model.review([source])
    assert (result.text, [each.kind for each in result.problems]) == (lossy, ["number"])


def test_a_sure_translation_is_spared_the_second_pass(translator, monkeypatch):
    model = scripted(translator.tokenizer, {SOURCE: RIGHT})
    monkeypatch.setattr(model.engine, "_score", lambda _: pytest.fail("It was scored."))
    assert model.translate([SOURCE]) == [RIGHT]


@pytest.mark.parametrize("engine", ["keras", "ctranslate2"])
def test_the_gain_is_that_of_the_papers_equations(engine, translator, monkeypatch):
    monkeypatch.setattr(invention, "_SURE", 1.0)
    pipeline = pipeline_of(kt.Translator.load(MODEL, engine=engine), TranslationOptions())
    model, sources = pipeline.model, ["A cat finds the key.", '"The dog sees a cat."']
    found = [own[0] for own in model.translate(sources, pipeline.search)]
    config = translator.model.config
    oracle = PaperModel(weights_of(translator.model), pre_norm=config.normalize_first)
    checked = inspected(model, [Pair(source, "") for source in sources], found)
    for source, blank, each in zip(sources, ("...", '"..."'), checked, strict=True):
        own, without = (oracle.log_probability(x, each.ids) for x in model.encode([source, blank]))
        assert each.gain == pytest.approx((own - without) / len(each.ids), abs=0.02)


def test_a_problem_names_its_sentence_with_its_placeholders(translator):
    script = {"It rains.": "Es regnet.", "Give X 7 coins.": "Gib X viele Münzen."}
    model, line = scripted(translator.tokenizer, script), "It rains. Give {name} 7 coins."
    ((problem,),) = (each.problems for each in model.review([line], repair=False))
    assert (problem.source, problem.translation) == (line[10:], "Gib {name} viele Münzen.")
    with pytest.warns(kt.InputWarning, match="Line 1: the number 7 .*'Give {name} 7 coins.' →"):
        model.translate([line], repair=False)


def test_the_command_names_the_sentence_in_json(run_cli, tmp_path):
    (terms := tmp_path / "terms.txt").write_text("dog\tKöter\n", encoding="utf-8")
    text = b"A cat finds the key. The dog sees a cat.\n"
    flags = "--json", "--no-repair", "--glossary", terms
    record = json.loads(run_cli("translate", MODEL, *flags, stdin=text)[1])
    (problem,) = record["problems"]
    assert problem["source"] == "The dog sees a cat."
    assert record["text"].endswith(f". {problem['translation']}")


@pytest.mark.slow
@pytest.mark.parametrize("target", ["de", "fr"])
def test_t5_small_no_longer_answers_a_complaint_with_praise(target):
    # What int8 invents differs between processors, so this runs in float32.
    how = {"source": "en", "target": target, "engine": "ctranslate2"}
    model = kt.Translator.load("hf://google-t5/t5-small", **how)
    lines = ["The internet connection was poor.", "No internet connection."]
    raw, repaired = (model.review(lines, repair=repair) for repair in (False, True))
    assert "invented" in {problem.kind for each in raw for problem in each.problems}
    assert all("internet" in each.text.lower() and not each.problems for each in repaired)
    checked = model.check(lines, [each.text for each in raw])
    assert [bool(x.problems) for x in checked] == [bool(x.problems) for x in raw]
