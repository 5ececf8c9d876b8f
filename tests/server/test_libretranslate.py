import urllib.parse

import pytest

from keras_transformer.server.directions import ServedDirections
from tests.helpers import backend_free
from tests.server.running import multipart, scripted_directions, serving

pytestmark = backend_free
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
DIRECTION = {"source": "en", "target": "de"}


def script(sentence):
    special = {"you and me": "du & ich", "wait 50 days": "warte Tage lang"}
    return special.get(sentence) or [sentence.title(), sentence.upper(), sentence.title(), "Nein"]


@pytest.fixture(scope="module")
def client():
    with serving(scripted_directions(script, [("en", "de"), ("en", "zh")])) as client:
        yield client


def test_fields_come_as_json_as_a_form_or_in_the_query(client):
    fields = {"q": "für a + b\n", **DIRECTION}
    encoded, expected = urllib.parse.urlencode(fields), "Für A + B\n"
    for request in (
        ("/translate", fields),
        ("/translate", encoded, FORM),
        ("/translate", *multipart("a", b"", **fields)),
        (f"/translate?{encoded}",),
        (f"/translate?{encoded}", b""),
    ):
        assert client.call(*request) == (200, {"translatedText": expected, "problems": []})


def test_a_list_gives_lists_with_alternatives_and_problems(client):
    _, reply = client.translate(["dog", "", "wait 50 days"], alternatives=1, source="auto")
    assert reply["translatedText"] == ["Dog", "", "warte Tage lang"]
    assert reply["alternatives"] == [["DOG"], [], []]
    assert [[x["kind"] for x in own] for own in reply["problems"]] == [[], [], ["number"]]
    assert reply["detectedLanguage"] == [{"confidence": 0, "language": "en"}] * 3
    assert client.translate("dog", alternatives="9")[1]["alternatives"] == ["DOG", "Nein"]


def test_text_keeps_placeholders_and_only_html_gets_entities(client):
    texts = ["see {name} and [X4X] or %(n)s", "you and me"]
    expected = ["See {name} And [X4X] Or %(n)s", "du & ich"]
    assert client.translate(texts)[1] == {"translatedText": expected, "problems": [[], []]}
    _, reply = client.translate(
        '<p title="dog">you and me</p><p><code>ls</code></p>', format="html"
    )
    assert reply["translatedText"] == '<p title="Dog">du &amp; ich</p><p><code>ls</code></p>'


def test_html_that_is_cut_anywhere_is_translated_up_to_the_cut(client):
    page = '<p>a dog <a href="/x?a=1&amp;b">runs</a></p><!-- a <b>note</b> --><script>a<b</script>'
    for length in range(len("<p>a dog"), len(page) + 1):
        status, reply = client.translate(page[:length], format="html")
        assert status == 200 and reply["translatedText"].startswith("<p>A Dog"), length
        assert reply["translatedText"].lower().replace("&lt;", "<") == page[:length]


def test_each_sentence_comes_with_its_translation_on_request(client):
    _, reply = client.translate("A <b>dog</b> runs.\nSee {name}. It is.", sentences=True)
    assert [tuple(x.values()) for x in reply["sentences"]] == [
        ("A dog runs.", "A Dog Runs."),
        ("See {name}.", "See {name}."),
        ("It is.", "It Is."),
    ]


def test_weblates_probe_succeeds_without_english_to_german_and_nothing_else_does():
    with serving(scripted_directions(str.upper, [("en", "fr")]), keys=["key"]) as client:
        assert client.translate(["test"])[0] == 403
        assert client.translate(["test"], api_key="key")[1]["translatedText"] == ["Test"]
        assert [client.translate(q, api_key="key")[0] for q in ("test", ["dog"])] == [400, 400]
        assert "de" not in [each["code"] for each in client.call("/languages")[1]]
    with serving(scripted_directions(str.upper)) as client:
        assert client.translate(["test"])[1]["translatedText"] == ["TEST"]


def test_languages_and_their_varieties(client):
    assert client.call("/languages")[1] == [
        {"code": "en", "name": "English", "targets": ["de", "zh"]},
        {"code": "de", "name": "German", "targets": []},
        {"code": "zh", "name": "Chinese", "targets": []},
    ]
    for target, status in {"DE": 200, "de-AT": 200, "zh-Hans": 200, "zh-Hant": 400}.items():
        assert client.translate("dog", source="en-US", target=target)[0] == status


ENGLISH, FRENCH = "the weather is very nice today", "il fait très beau aujourd'hui"
GERMAN, SPANISH = "das Wetter ist heute sehr schön", "hoy hace muy buen tiempo en la ciudad"


def test_detect_names_any_language_and_is_not_sure_of_a_short_text(client):
    for text, language in {ENGLISH: "en", f"<p class='the text'>{FRENCH}</p>": "fr"}.items():
        (found,) = client.call("/detect", {"q": text})[1]
        assert found["language"] == language and found["confidence"] > 80
    assert client.call("/detect", {"q": "OK"})[1] == [{"confidence": 0, "language": "en"}]


def test_auto_gives_each_text_to_the_model_of_its_language():
    english = scripted_directions(lambda _: "aus dem Englischen übersetzt", [("en", "de")])
    french = scripted_directions(lambda _: "aus dem Französischen übersetzt", [("fr", "de")])
    with serving(ServedDirections([*english, *french])) as client:
        _, reply = client.translate([ENGLISH, FRENCH, GERMAN, SPANISH], source="auto")
        assert [x["language"] for x in reply["detectedLanguage"]] == ["en", "fr", "de", "es"]
        assert [x.split()[2] for x in reply["translatedText"][:2]] == [
            "Englischen",
            "Französischen",
        ]
        assert reply["translatedText"][2:] == [GERMAN, SPANISH]
        assert [[x["kind"] for x in own] for own in reply["problems"][2:]] == [[], ["language"]]
        status, reply = client.translate(SPANISH, source="auto")
        assert status == 400 and "es to de is not supported" in reply["error"]
        _, reply = client.translate(f"<p>{FRENCH}</p>", source="auto", format="html")
        assert reply["translatedText"] == "<p>aus dem Französischen übersetzt</p>"


def test_languages_are_listed_by_libretranslates_codes():
    labels = {"cmn_Hant": "zh-Hant", "pob": "pt-BR", "deu_Latn": "de", "fr_CA": "fr-CA"}
    with serving(scripted_directions(str.title, [("eng", x) for x in labels])) as client:
        english, *_ = client.call("/languages")[1]
        assert (english["code"], english["targets"]) == ("en", list(labels.values()))
        assert [client.translate("dog", target=x)[0] for x in labels.values()] == [200] * 4


@pytest.mark.parametrize(
    ("fields", "status", "message"),
    [
        ({"q": ""}, 400, "missing q parameter"),
        ({"target": None}, 400, "missing target parameter"),
        ({"q": 5}, 400, "q must be a string or a list"),
        ({"q": ["a", None]}, 400, "Item 2 of q"),
        ({"q": "\ud800"}, 400, "not valid Unicode"),
        ({"target": "fr"}, 400, "This server translates en to de, en to zh"),
        ({"target": "../\ud800"}, 400, "Give a language code"),
        ({"format": ["pdf"]}, 400, "text or html"),
        ({"alternatives": "x"}, 400, "not a number"),
        ({"q": "<a href='>dog</a><p>cat</p>", "format": "html"}, 400, "does not end"),
        ({"q": f"&#{'9' * 5_000};", "format": "html"}, 400, "does not end"),
        ({"q": "a {b} " * 2_001}, 400, "over 2,000 tags"),
        ({"q": ["a"] * 1_025}, 413, "over 1,024 texts"),
        ({"q": "a" * 1_000_000}, 413, "over 1,000,000 bytes"),
    ],
    ids=range(14),
)
def test_a_bad_request_gets_its_cause(client, fields, status, message):
    found, reply = client.call("/translate", {"q": "dog", **DIRECTION, **fields})
    assert found == status and message in reply["error"] and list(reply) == ["error"]


def test_a_broken_body_gets_its_cause(client):
    as_json, form = {"Content-Type": "application/json"}, multipart("a", b"")[1]
    for body, headers in (
        (b"{", as_json),
        (b"[" * 99_999, as_json),
        (b"q=%ff", FORM),
        (b"x", form),
    ):
        assert client.call("/translate", body, headers)[0] == 400
    assert client.call("/translate", iter([b"a" * 600_000] * 2), FORM)[0] == 413  # It is chunked.
    assert client.call("/nothing") == (404, {"error": "Not Found"})


def test_a_file_is_translated_and_fetched(client):
    body, headers = multipart("../dir/gü de.md", b"# dog\n\nwait 50 days\n", **DIRECTION)
    status, reply = client.call("/translate_file", body, headers)
    assert status == 200 and reply["segments"]["translated"] == 2
    assert [(x["place"], x["kind"]) for x in reply["problems"]] == [("line 3", "number")]
    path = reply["translatedFileUrl"].removeprefix(client.url)
    assert client.call(path) == (200, b"# Dog\n\nwarte Tage lang\n")
    assert (
        client.headers["Content-Disposition"] == "attachment; filename*=UTF-8''g%C3%BC%20de.de.md"
    )
    assert client.call("/download_file/other/a.md")[0] == 404
    _, page = client.call("/download_file/other/a.md", headers={"Accept": "text/html"})
    assert page.startswith(b"This link has expired")


def test_a_files_warnings_go_to_its_client_and_not_to_the_log(client, recwarn):
    catalogue = b'msgid "cart.pay"\nmsgstr ""\n'
    _, reply = client.call("/translate_file", *multipart("a.pot", catalogue, **DIRECTION))
    assert "look like keys" in reply["problems"][0]["message"] and not recwarn
    assert reply["translatedFileUrl"].endswith("/a.de.po")


@pytest.mark.parametrize(
    ("name", "size", "status", "message"),
    [
        ("a.exe", 1, 400, "not supported"),
        ("a.json", 1, 400, "a.json, line 1"),
        ("a.md", 2_000_001, 413, "2,000,000 bytes"),
        ("a.docx", 10_000_001, 413, "10,000,000 bytes"),
        ("a.docx", 1, 400, "is damaged"),
    ],
)
def test_a_bad_file_gets_its_cause(client, name, size, status, message):
    found, reply = client.call("/translate_file", *multipart(name, b"{" * size, **DIRECTION))
    assert found == status and message in reply["error"]


def test_libretranslatepy_works_unchanged(client, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    api = pytest.importorskip("libretranslatepy").LibreTranslateAPI(client.url, "unneeded key")
    assert api.translate("dog", "en", "de") == "Dog"
    assert [each["code"] for each in api.languages()] == ["en", "de", "zh"]
    assert api.detect("dog")[0]["language"] == "en"
