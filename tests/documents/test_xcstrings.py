import json

import pytest

import keras_transformer as kt
from keras_transformer.formats.catalogues.xcstrings import StringCatalogue
from keras_transformer.formats.document import Direction
from tests.documents.engines import Run
from tests.helpers import backend_free

pytestmark = backend_free
NAME, DRAFT, DIRECTION = "Localizable.xcstrings", "needs_review", Direction("en", "de")


def unit(text, state="translated"):
    return {"stringUnit": {"state": state, "value": text}}


def plural(**forms):
    return {"variations": {"plural": forms}}


def catalogue(**strings):
    """A file as Xcode writes it. Each string is given by its localizations."""
    entries = {key: {"localizations": own} if own else {} for key, own in strings.items()}
    content = {"sourceLanguage": "en", "strings": entries, "version": "1.0"}
    text = json.dumps(content, indent=2, separators=(",", " : "), sort_keys=True)
    return text.replace("{}", "{\n\n    }")


def test_only_what_the_target_lacks_is_added_in_the_layout_of_xcode():
    done = {"de": unit("Maus"), "fr": unit("Souris")}
    given = catalogue(dog={}, cat={"fr": unit("Chat")}, mouse=done, cow={"de": unit("cow", "new")})
    assert Run(NAME, given).text == catalogue(
        dog={"de": unit("DOG", DRAFT)},
        cat={"de": unit("CAT", DRAFT), "fr": unit("Chat")},
        mouse=done,
        cow={"de": unit("COW", DRAFT)},
    )
    found = Run(NAME, catalogue(dog={"fr": unit("Chien")}), target="zh_TW", fuzzy=False)
    assert found.text == catalogue(dog={"fr": unit("Chien"), "zh-Hant": unit("DOG")})


def test_a_string_that_is_stale_or_not_for_translation_stays():
    strings = {"dog": {"shouldTranslate": False}, "cat": {"extractionState": "stale"}, "": {}}
    given = json.dumps({"sourceLanguage": "en", "strings": strings})
    assert Run(NAME, given).text == given


def test_variations_and_substitutions_get_the_forms_of_the_target():
    def substituted(state, **forms):
        own = {"argNum": 1, "formatSpecifier": "lld", **plural(**forms)}
        return {**unit("%#@dogs@", state), "substitutions": {"dogs": own}}

    english = plural(one=unit("%lld cat"), other=unit("%lld cats"))
    inner = substituted("translated", one=unit("%arg dog"), other=unit("%arg dogs"))
    given = {
        "a": {"en": english, "ro": plural(one=unit("o pisica"))},
        "b": {"en": inner},
        "c": {"en": english, "ro": unit("Pisici: %lld")},
    }
    run = Run(NAME, catalogue(**given), target="ro")
    cats, dogs = unit("%lld CATS", DRAFT), unit("%arg DOGS", DRAFT)
    given["a"]["ro"] = plural(one=unit("o pisica"), few=cats, other=cats)
    given["b"]["ro"] = substituted(DRAFT, one=unit("%arg DOG", DRAFT), few=dogs, other=dogs)
    assert run.text == catalogue(**given)
    assert set(run.read) == {"13 cats", "23 cats", "1 dog", "13 dogs", "23 dogs"}


def test_a_release_inherits_the_translations_whose_source_has_stayed():
    old = catalogue(
        dog={"de": unit("Hund"), "fr": unit("Chien")},
        a={"en": unit("cat"), "de": unit("Katze")},
        cow={"de": unit("Kuh")},
        hen={"de": unit("Huhn", DRAFT)},
    )
    earlier = StringCatalogue(old.encode(), NAME)
    new = StringCatalogue(catalogue(dog={}, a={"en": unit("cats")}).encode(), NAME)
    data, dropped = new.inherit(earlier, DIRECTION)
    kept = {"de": unit("Hund"), "fr": unit("Chien")}
    assert data.decode() == catalogue(dog=kept, a={"en": unit("cats")})
    assert [each.text for each in dropped] == ["Katze", "Kuh", "Huhn"]
    compact = json.dumps(json.loads(data)).encode()
    assert new.inherit(StringCatalogue(compact, NAME), DIRECTION) == (compact, [])


def test_translations_are_paired_with_their_sources():
    forms = {
        "en": plural(one=unit("%d cat"), other=unit("%d cats")),
        "de": plural(one=unit("Eine")),
    }
    found = StringCatalogue(catalogue(a=forms, dog={"de": unit("Hund")}, cow={}).encode(), NAME)
    pairs = [(x.source.text, x.target.text, bool(x.optional)) for x in found.bitexts(DIRECTION)]
    assert pairs == [("%d cat", "Eine", True), ("dog", "Hund", False)] and found.left_alone == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[]", "lacks sourceLanguage"),
        (catalogue(dog={"de": "Hund"}), "line 6: not an object"),
        (catalogue(dog={"de": unit(3)}), "line 9: not a string"),
        (catalogue(dog={}).replace('"en"', '"fr"'), "translating from fr"),
    ],
    ids=range(4),
)
def test_a_faulty_file_is_refused(text, message):
    with pytest.raises(kt.InputError, match=message):
        Run(NAME, text)
