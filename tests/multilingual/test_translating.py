"""A multilingual model in every command, engine and export."""

import json

import pytest

import keras_transformer as kt
from keras_transformer.core.languages import Languages
from keras_transformer.text.directions import Directions, with_target_tags
from tests.helpers import MODEL, backend_free, slow_if_compiled
from tests.multilingual.texts import LANGUAGES, MANY, PARAGRAPH, records, write_records
from tests.server.running import load_directions, serving

pytestmark = pytest.mark.filterwarnings("ignore:This model was trained on the demo")
SEEN = [("en", "de"), ("en", "fr"), ("de", "en"), ("fr", "en")]


@slow_if_compiled
@pytest.mark.parametrize("engine", ["keras", "ctranslate2"])
def test_a_paragraph_comes_out_wholly_in_the_language_asked_for(engine):
    translator = kt.Translator.load(MANY, target="fr", engine=engine)
    assert translator.source == "en"  # No other source goes to French.
    for translator.source, translator.target in SEEN:
        (result,) = translator.review([PARAGRAPH[translator.source]])
        assert (result.text, result.problems) == (PARAGRAPH[translator.target], ())


@backend_free
def test_a_direction_is_needed_and_an_unseen_one_is_refused_unless_asked_for_by_name(run_cli):
    for flags, message in (
        ((), "translates en to de, en to fr, de to en, fr to en. Pass --source and --target."),
        (("--source", "en"), "Pass --target."),
        (("--source", "de", "--target", "fr"), "has never seen de to fr"),
        (("--source", "de", "--target", "es", "--zero-shot"), "does not translate de to es"),
    ):
        status, _, errors = run_cli("translate", MANY, *flags, stdin=b"Der Hund.")
        assert status == 2 and message in errors
    flags = "--source", "de", "--target", "fr", "--zero-shot"
    assert run_cli("translate", MANY, *flags, stdin=b"Der Hund sieht eine Katze.")[0] == 0
    translator = kt.Translator.load(MANY, source="en", target="fr")
    translator.source = "de"
    with pytest.raises(kt.InputError, match="never seen"):
        translator.translate(["Der Hund."])


@backend_free
def test_a_source_may_be_left_out_only_if_it_makes_no_difference():
    def table(*pairs):
        return with_target_tags(Languages(*pair.split("-")) for pair in pairs)

    assert table("de-en", "fr-en").route(None, None) == (None, "en", "<2en>", "")
    with pytest.raises(kt.InputError, match=r"Pass --source\."):  # The text could be Italian.
        table("de-en", "fr-en", "it-de").route(None, "en")
    assert Directions({}, {"de": "<2de>"}).route("sw", "de-AT").prefix == "<2de>"


@backend_free
def test_the_other_commands_take_a_direction(run_cli, tmp_path):
    for language, text in PARAGRAPH.items():
        (tmp_path / language).write_text(text.replace(". ", ".\n") + "\n", encoding="utf-8")
    (tmp_path / "a.md").write_text(f"# {PARAGRAPH['fr']}\n", encoding="utf-8")
    model, pair = (
        (MANY, "--source", "fr", "--target", "en"),
        ("--sources", tmp_path / "fr", "--targets"),
    )
    assert run_cli("translate", *model, "--input", tmp_path / "a.md")[1] == f"# {PARAGRAPH['en']}\n"
    assert all(float(x) > -2 for x in run_cli("score", *model, *pair, tmp_path / "en")[1].split())
    assert [run_cli("check", *model, *pair, tmp_path / x)[0] for x in ("en", "de")] == [0, 1]
    detecting = run_cli("check", MANY, "--source=auto", "--target=en", *pair, tmp_path / "en")
    assert detecting[0] == 2 and "works only for translating" in detecting[2]
    test = write_records(tmp_path / "test.jsonl", records()[:8])
    assert json.loads(run_cli("evaluate", *model, "--test", test, "--json")[1])["bleu"] > 80
    shown = run_cli("attention", *model, "Le chien voit un chat.", "--output", tmp_path / "a.html")
    assert shown[1] == "The dog sees a cat.\n"
    assert run_cli("average", MANY, MANY, "--output", tmp_path / "mean")[0] == 0
    assert kt.Translator.load(tmp_path / "mean", target="de").translate(["A dog sees the cat."])


@backend_free
@pytest.mark.parametrize("format", ["ctranslate2", "transformers"])
def test_an_export_has_all_directions(format, run_cli, tmp_path):
    pytest.importorskip(format)
    assert run_cli("export", MANY, tmp_path / "export", "--format", format)[0] == 0
    for source, target in SEEN:
        exported = kt.Translator.load(tmp_path / "export", source=source, target=target)
        assert exported.translate([PARAGRAPH[source]]) == [PARAGRAPH[target]]
    with pytest.raises(kt.InputError, match="never seen"):
        kt.Translator.load(tmp_path / "export", source="de", target="fr")
    if format == "transformers":
        from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

        model, tokenizer = (
            x.from_pretrained(tmp_path / "export") for x in (AutoModelForSeq2SeqLM, AutoTokenizer)
        )
        batch = tokenizer(
            [f"<2{x}> The dog sees a cat." for x in ("de", "fr")], return_tensors="pt"
        )
        texts = tokenizer.batch_decode(model.generate(**batch), skip_special_tokens=True)
        assert texts == ["Der Hund sieht eine Katze.", "Le chien voit un chat."]
        assert "`<2fr>` for French" in (tmp_path / "export/README.md").read_text("utf-8")


@pytest.mark.only_on("tensorflow")
def test_the_saved_model_takes_the_target_of_each_row(run_cli, tmp_path):
    import tensorflow as tf

    assert run_cli("export", MANY, tmp_path, "--beam-size", 2)[0] == 0
    signatures = tf.saved_model.load(tmp_path / "1").signatures

    def call(name, **columns):
        outputs = signatures[name](**{x: tf.constant(y) for x, y in columns.items()})
        return [[x.decode() for x in outputs[key].numpy()] for key in ("translation", "status")]

    assert call("serving_default", text=[PARAGRAPH["en"]])[0] == [PARAGRAPH["de"]]
    texts = [PARAGRAPH[x] for x in ("en", "en", "fr", "en", "en")]
    found = call("into", text=texts, target=["fr", "DE_at", "en", "es", b"\xff"])
    assert found[0] == [PARAGRAPH["fr"], PARAGRAPH["de"], PARAGRAPH["en"], "", ""]
    assert found[1] == ["ok"] * 3 + ["unknown_direction"] * 2
    found = call("between", text=[PARAGRAPH["de"]] * 2, source=["de"] * 2, target=["en", "fr"])
    assert found == [[PARAGRAPH["en"], ""], ["ok", "unknown_direction"]]


@backend_free
def test_the_server_has_all_directions_from_one_copy(tmp_path):
    directions = load_directions(MANY, "--batch-size=2")
    assert [(x.source, x.target) for x in directions] == SEEN
    assert len({x.pipeline.model.engine for x in directions}) == 1
    with serving(directions) as client:
        for source, target in SEEN:
            for asked in (source, "auto"):
                _, reply = client.translate(PARAGRAPH[source], source=asked, target=target)
                assert reply["translatedText"] == PARAGRAPH[target]
        assert client.translate("Der Hund.", source="de", target="fr")[0] == 400
        rows = {"text": [PARAGRAPH["en"]] * 3, "target": ["fr", "de", "es"]}
        _, reply = client.call(
            "/v1/models/model:predict", {"signature_name": "into", "inputs": rows}
        )
        assert reply["outputs"]["translation"] == [PARAGRAPH["fr"], PARAGRAPH["de"], ""]
    assert len(load_directions(MANY, "--zero-shot", "--batch-size=1")) == 6
    with pytest.raises(kt.InputError, match="never seen de to fr"):
        load_directions(MANY, "--source", "de", "--target", "fr")

    # A glossary without a header is for the direction that the model was saved in.
    kt.Translator.load(MANY, source="en", target="fr").save(tmp_path / "saved")
    (tmp_path / "terms.tsv").write_text("dog\tchien\n")
    own, *others = load_directions(
        tmp_path / "saved", "--glossary", tmp_path / "terms.tsv", "--batch-size=1"
    )
    assert own.target == "fr" and own.pipeline.glossary.find("dog") and len(others) == 3
    assert not any(x.pipeline.glossary.find("dog") for x in others)


@backend_free
def test_a_row_is_translated_by_the_model_in_its_address(tmp_path):
    (tmp_path / "many").symlink_to(MANY)
    rows = {"text": [PARAGRAPH["en"]] * 3, "source": ["en", "en", "auto"]}
    request = {"signature_name": "between", "inputs": rows | {"target": ["de", "fr", "de"]}}
    with serving(load_directions(MODEL, tmp_path / "many", "--batch-size=1")) as client:
        one, many = (client.call(f"/v1/models/{x}:predict", request)[1] for x in ("model", "many"))
    assert one["outputs"]["status"] == ["ok", "unknown_direction", "unknown_direction"]
    assert many["outputs"]["translation"] == [PARAGRAPH["de"], PARAGRAPH["fr"], ""]


@backend_free
def test_auto_translates_each_line_from_its_own_language(run_cli, tmp_path):
    spanish = "Hoy hace muy buen tiempo en toda la ciudad."
    lines = [*map(PARAGRAPH.get, LANGUAGES), spanish, "12"]
    results = kt.Translator.load(MANY, source="auto", target="en").review(lines)
    assert [x.text for x in results] == [PARAGRAPH["en"]] * 3 + [spanish, "12"]
    assert [[x.kind for x in y.problems] for y in results] == [[], [], [], ["language"], []]
    (tmp_path / "a.md").write_text(f"{PARAGRAPH['de']}\n\n- {PARAGRAPH['fr']}\n", encoding="utf-8")
    flags = "--source", "auto", "--target", "en", "--input", tmp_path / "a.md"
    assert run_cli("translate", MANY, *flags)[1] == f"{PARAGRAPH['en']}\n\n- {PARAGRAPH['en']}\n"
    for _ in range(2):
        assert run_cli("translate", MANY, *flags, "--update", "--output", tmp_path / "b.md")[0] == 0
    status, output, errors = run_cli(
        "translate", MODEL, "--source=auto", stdin=PARAGRAPH["fr"].encode()
    )
    assert output.strip() == PARAGRAPH["fr"] and "in French, which the model does not" in errors
    for command in (("export", MANY, tmp_path / "export"), ("attention", MANY, "A dog.")):
        status, _, errors = run_cli(*command, "--source=auto", "--target=de")
        assert status == 2 and "auto works only" in errors
