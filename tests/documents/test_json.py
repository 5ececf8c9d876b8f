import json

import pytest

import keras_transformer as kt
from tests.documents.engines import SIGNS, Run, chances, random_text, same_message
from tests.helpers import backend_free

pytestmark = backend_free


@pytest.mark.parametrize(
    "form",
    [
        '\ufeff{\r\n\t"a" : "«hi» {{name}}",\r\n\t"b": {"c": ["«go»", 1.50, null, ""]}}',
        '{"a": "«first»", "a": "«\\"x\\"»"}',
        '{"a": "«see» $t(menu.open) «and» <1>«this»</1>", "url": "https://example.org/a"}',
        '{"n": "{n, plural, one{«a file»} other{# «files»}}", "@n": {"description": "keep me"}}',
        '{"hi": {"message": "«hello» $USER$", "description": "keep", "placeholders": {"a": "b"}}}',
        '[{"id": "a.b", "defaultMessage": "«hi»", "file": "src/app.js"}]',
        '{"a": "«no dogs» | «one dog» @:a.b", "b": "\\u001b[1m«dog»\\u001b[0m «cat»"}',
        '{// a "note"\n"a": /* "b": "c" */ "«see // this»"}',
        '{"error": {"message": "«oh»", "description": "«no»"}, "title": "«page»"}',
    ],
)
def test_only_values_change(form):
    pieces = form.replace("»", "«").split("«")
    expected = "".join(x.upper() if index % 2 else x for index, x in enumerate(pieces))
    assert Run("en.json", "".join(pieces)).text == expected


def test_an_arb_file_gets_its_locale():
    assert Run("a.arb", '{"@@locale": "en"}', target="pt-BR").text == '{"@@locale": "pt_BR"}'


def test_a_translation_that_differs_only_in_its_spaces_is_written():
    model = {"Web site": "Website", "Same words": "Same words"}
    memory = {"Date:": "Date\xa0:", "Page 1": "Page\xa01"}
    given = json.dumps([*model, *memory])
    run = Run("a.json", given, model.get, target="fr", memory=memory)
    assert json.loads(run.output) == [*model.values(), *memory.values()]


def test_random_values_come_back():
    for chance in chances(15):
        texts = [random_text(chance, [*SIGNS, "\n", "\t"]) for _ in range(20)]
        given = {
            f'k"{index}': [{text: text}] for index, text in enumerate(texts) if text[0] not in "@$"
        }
        content = json.dumps(
            given, indent=chance.choice([None, 2]), ensure_ascii=chance.random() < 0.5
        )
        found = json.loads(Run("a.json", content).output)
        assert list(found) == list(given)
        assert all(same_message(*each) for (value,) in found.values() for each in value.items()), (
            found
        )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{\n"a": "b",\n}', "line [23]: not valid JSON"),
        ("[" * 100_000, "nested over 64"),
        ("[" * 70 + "]" * 70, "nested over 64"),
        ('{\n"a": "b\\ud800"}', "line 2.* not valid Unicode"),
        ('{\n"a": "' + "a {b} " * 2_001 + '"}', "line 2, has over 2,000 tags"),
    ],
    ids=range(5),
)
def test_a_faulty_file_is_refused(content, message):
    with pytest.raises(kt.InputError, match=message):
        Run("a.json", content)
