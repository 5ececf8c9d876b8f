import json
import shutil
import subprocess
from pathlib import Path
from xml.sax.saxutils import escape

import pytest
import yaml

import keras_transformer as kt
from keras_transformer.formats import document_formats
from keras_transformer.formats.document import Direction
from keras_transformer.formats.units import COMMENT
from tests.documents.engines import SIGNS, Run, chances, random_text, same_message
from tests.helpers import backend_free

javaproperties = pytest.importorskip("javaproperties")
Format = pytest.importorskip("moz.l10n.formats").Format
parse_resource = pytest.importorskip("moz.l10n.resource").parse_resource
pytestmark = backend_free
HARD = [*SIGNS, "\n", "\t", "?", ": ", " #", "*/", "😀"]
XLIFF = 'xmlns:xliff="urn:oasis:names:tc:xliff:document:1.2"'


def resources(content):
    return f"<resources {XLIFF}>{content}</resources>"


def document(name, text, is_translation=False, target="de"):
    found = document_formats.by_suffix(Path(name)).parse(text.encode(), name)
    found.is_translation = is_translation
    found.segments(Direction(target if is_translation else "en", target))
    return found


def values(found):
    return {unit.key: unit.source for unit in found.units if unit.key}


@pytest.mark.parametrize(
    ("name", "form"),
    [
        (
            "a.xml",
            resources("\r\n\t<!-- a --><string  name='a'>«it\\'s \\\"on\\\"» &amp;</string>"),
        ),
        ("a.xml", resources('<string name="a">«a» <b>«dog»</b> <xliff:g>Rex</xliff:g></string>')),
        ("a.xml", resources('<string name="a"><![CDATA[«a» <b>«dog»</b>]]></string>')),
        ("a.xml", resources('<string name="a">\\@ «dog»\\n«cat» %1$s\\u0020</string>')),
        ("a.xml", resources('<array name="a"><item>«Dog»</item><item>@string/b</item></array>')),
        ("a.strings", '/* "a" = "b"; */\nkey /* c */= "«a \\"dog\\"»\\n«of» %1$@"; // d\n'),
        ("a.strings", '"a" = "«a dog» %#@cats@ «and» ^[%lld «cat»](inflect: true)";'),
        ("messages.properties", "# a\\\n! b\r\na\\ b : «A dog»\r\nc «It''s» {0}\r\nd=«It's»"),
        ("messages.properties", "a=«A» {0,choice,0#«no dog»|1#«one dog»|1<{0} «dogs»} {1,date}"),
        ("en.yml", "a: «A dog» # b\nc: ['«It''s»', \"«Go» %name%\", «Cat», 3, true, ~]\n"),
        ("en.yml", "é: &x «A dog»\nb: *x\nc: !!str «Go»\nd:\n- «A cat»\n-\ne:\n"),
        ("en.yml", "a: |- # b\r\n  «A dog.»\r\n\r\n  «A cat.»\r\n\r\nc: >+\r\n   «Go on»\r\n\r\n"),
    ],
)
def test_only_values_change(name, form):
    pieces = form.replace("»", "«").split("«")
    expected = "".join(x.upper() if index % 2 else x for index, x in enumerate(pieces))
    assert Run(name, "".join(pieces)).text == expected


def android_text(text):
    return escape(json.dumps(text, ensure_ascii=False)[1:-1].replace("'", "\\'"))


def random_texts(chance):
    return {f"k{index}": random_text(chance, HARD) for index in range(25)}


def assert_translated(given, found):
    assert list(found) == list(given)
    assert not [(given[x], found[x]) for x in given if not same_message(given[x], found[x])]
    assert 2 * sum(given[key] != found[key] for key in given) > len(given)


def test_random_android_strings_come_back(tmp_path):
    def read(text):
        entries = parse_resource(Format.android, text).all_entries()
        return {x.id[0]: "".join(map(spelling, x.value.pattern)) for x in entries}

    def spelling(part):
        return part if isinstance(part, str) else part.attributes.get("source") or part.arg

    for chance in chances(3):
        strings = (
            f'<string name="{key}" formatted="false">{android_text(text)}</string>'
            for key, text in random_texts(chance).items()
        )
        given = resources("\n".join(strings))
        found = Run("strings.xml", given).text
        assert_translated(read(given), read(found))
    if shutil.which("aapt2"):
        (tmp_path / "values").mkdir()
        (tmp_path / "values" / "strings.xml").write_text(found, encoding="utf-8")
        subprocess.run(["aapt2", "compile", "--dir", ".", "-o", "a.zip"], cwd=tmp_path, check=True)


def test_random_properties_come_back():
    for chance in chances(3):
        given = random_texts(chance)
        found = Run("a.properties", javaproperties.dumps(given), format="properties").output
        assert_translated(given, javaproperties.loads(found.decode("ascii")))


@pytest.mark.parametrize("style", [None, "'", '"', "|", ">", "flow"])
def test_random_yaml_comes_back(style):
    for chance in chances(2):
        given = random_texts(chance)
        options = {"default_flow_style": True} if style == "flow" else {"default_style": style}
        text = yaml.safe_dump({"en": given}, sort_keys=False, width=40, **options)
        assert_translated(given, yaml.safe_load(Run("en.yml", text).output)["de"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be"])
def test_random_apple_strings_come_back(encoding):
    given = random_texts(next(chances(1)))
    lines = (f"{key} = {json.dumps(text)};\n" for key, text in given.items())
    found = Run("a.strings", "".join(lines).encode(encoding)).output.decode(encoding)
    pairs = (line[:-1].split(" = ", 1) for line in found.splitlines())
    assert_translated(given, {key: json.loads(text) for key, text in pairs})


def test_android_leaves_out_what_is_not_translated():
    kept = '  <string name="a">"  it\'s " a\n    dog</string>\n'
    others = """  <string name="b" translatable="false">dog</string>\n  <color name="c">#fff</color>
  <string-array name="theme_values"><item>dark</item></string-array>
  <string-array name="pages"><item>HomePage</item><item>@string/a</item></string-array>\n"""
    run = Run("strings.xml", resources(f"\n{others}{kept}"))
    expected = '\n  <string name="a">\\u0020\\u0020IT\\\'S A DOG</string>\n'
    assert run.text == resources(expected) and run.summary.left_alone == 4


def test_android_arguments_in_elements_keep_their_order():
    given = resources('<string name="a"><xliff:g>%s</xliff:g> sees <xliff:g>%d</xliff:g></string>')
    run = Run("a.xml", given, lambda text: " ".join(text.split()[::-1]))
    assert run.text == given and "Number them" in str(run.summary.flagged[0])


def test_properties_keep_their_encoding():
    name, model = "messages.properties", lambda _: "Tür 字"
    assert Run(name, "a=A \\\n   door", model).output == b"a=T\\u00FCr \\u5B57"
    assert Run(name, "#é\na=A door", model).text == "#é\na=Tür 字"
    assert Run(name, b"#\xe9\na=A door", model).output == b"#\xe9\na=T\\u00FCr \\u5B57"


def test_an_apostrophe_is_doubled_only_for_message_format():
    run = Run("messages.properties", "a=The door\nb=The door {0}", lambda x: f"L'{x}")
    assert run.text == "a=L'The door\nb=L''The door {0}"


def test_rails_keeps_symbols_and_formats_and_quotes_what_ruby_would_misread():
    rest = "  b: :dog\n  c: '%B %d at %H'\n  date:\n    order: [day]\n  d: yes\n"
    run = Run("en.yml", f"en:\n  a: Dog\n{rest}", lambda _: "No", target="no")
    assert run.text == f'"no":\n  a: "No"\n{rest}' and "c, date.order.0" in run.warnings[0]


PLURALS = {
    "a.xml": resources(
        '<plurals name="a">\n <item quantity="one">One dog</item>\n'
        ' <item quantity="other">%d dogs</item>\n</plurals>'
    ),
    "en.yml": "en:\n  a:\n    one: One dog\n    other: &x '%{count} dogs'\n  b: {one: A, other: B}",
    "a.json": '{\n "a_other": "{{count}} dogs", // b\n "a_one": "One dog"\n}',
}


@pytest.mark.parametrize(
    ("name", "target", "forms"),
    [
        ("a.xml", "ja", "other"),
        ("a.xml", "fr", "one many other"),
        ("a.xml", "ar", "zero one two few many other"),
        ("a.json", "ja", "other"),
        ("a.json", "cs", "one few many other"),
        ("en.yml", "ja", "one other"),
        ("en.yml", "pl", "one few many other"),
        ("en.yml", "tlh", "one other"),
    ],
)
def test_a_plural_gets_the_forms_of_its_language(name, target, forms):
    found = document(name, Run(name, PLURALS[name], target=target).text, True, target)
    assert {key[-1] for key in values(found)} == set(forms.split())
    if name == "en.yml":
        assert list(yaml.safe_load(found.source.text)[target]["b"]) == forms.split()


@pytest.mark.parametrize("name", ["a.xml", "a.json"])
def test_each_form_is_read_with_a_number_that_selects_it(name):
    assert set(Run(name, PLURALS[name], target="ru").read) == {"21 dogs", "23 dogs", "25 dogs"}
    assert set(Run(name, PLURALS[name], target="ro").read) == {"One dog", "13 dogs", "23 dogs"}


def test_symfony_gets_the_forms_that_it_counts():
    given = "a: One dog|%count% dogs"
    run = Run("messages.en.yaml", given, target="pl")
    assert run.text == "a: ONE DOG|%count% DOGS|%count% DOGS"
    assert set(run.read) == {"One dog", "23 dogs", "25 dogs"}
    assert Run("messages.en.yaml", given, target="ja").text == 'a: "%count% DOGS"'


def test_keys_that_only_look_like_a_plural_stay():
    given = json.dumps(dict.fromkeys(["step_one", "step_two", "step_other", "kind_other"], "GO"))
    assert Run("a.json", given, target="ru").text == given


@pytest.mark.parametrize(
    ("target", "given", "expected"),
    [
        ("ja", "plural, one {# a} other {# b}", "plural, other {# B}"),
        ("de", "plural, =1{a} other{# b}", "plural, =1{A} other{# B}"),
        ("de", "plural,other{# b}  one{a} ", "plural,other{# B}  one{A} "),
        ("ru", "plural,=1{a} other{# b}", "plural,=1{A} one{# B} few{# B} many{# B} other{# B}"),
        ("cs", "plural, offset:1 one{a} other{b}", "plural, offset:1 one{A} few{B} other{B}"),
        ("de", "selectordinal, one{# a} two{# b} other{# c}", "selectordinal, other{# C}"),
        ("ja", "select, one{a} other{b}", "select, one{A} other{B}"),
    ],
)
def test_icu_gets_the_branches_of_its_language(target, given, expected):
    for name, form in (("a.arb", '{"a": "{n, %s}"}'), ("a.strings", 'a = "{n, %s}";')):
        assert Run(name, form % given, target=target).text == form % expected


@pytest.mark.parametrize(
    ("name", "text", "outer"),
    [
        ("a.xml", resources('<!--c--><string name="a">A</string><string name="b"/>'), None),
        ("a.strings", '/* c */ a = "A";\nb = "";', 'a = "A";'),
        ("a.properties", "#c\n  a = A\nb", "a = A"),
        ("a.yml", "en:\n  #c\n  a: A\n  b:\n", "a: A"),
    ],
)
def test_units_suit_an_update(name, text, outer):
    found, read = document(name, text), document(name, text.replace("en:", "de:"), True)
    comment, first, empty = found.units
    assert values(found) == values(read) and list(values(read).values()) == ["A", ""]
    assert comment.kind == COMMENT and not empty.segments
    text = found.source.text
    assert text[slice(*first.outer)] == (outer or '<string name="a">A</string>')
    filled = text[: empty.start] + empty.finish(empty.finish(found.content(first)))
    assert list(values(document(name, filled + text[empty.stop :], True)).values()) == ["A", "A"]
    for chance in chances(10):
        note = found.comment(random_text(chance, [*HARD, "--", "\0", "\x85", "\u2028"]))
        noted = document(name, text[: comment.start] + note + text[comment.stop :], True)
        assert len(noted.units) == 3 and values(noted) == values(read)


def test_a_reviewers_yaml_value_is_fitted_to_its_place():
    found = document("en.yml", "en:\n    a: A # c\n    b: [B]\n    c: C\n")
    first, _, second, third = found.units
    assert first.finish("|-\n      x") == '"x"' and second.finish("x, y") == '"x, y"'
    assert third.finish("|\n  x") == '"x\\n"' and third.finish("|\n      x") == "|\n      x"


def test_places_are_lines_of_the_input():
    found = document("en.yml", PLURALS["en.yml"], target="ar")
    assert found.units[-1].segments[0].place == "line 5"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("main.xml", '<LinearLayout text="A dog"/>'),
        ("colors.xml", resources('<color name="a">#fff</color>')),
        ("broken.xml", "<a>&nbsp;"),
        ("mkdocs.en.yml", "site_name: A dog"),
        ("test.yml", "name: Run the tests\non: push"),
        ("ci.yml", "os:\n  name: The dog"),
        ("chart.yaml", "a: {{ b }}: c\n---\nd: e"),
        ("gradle.properties", "a=A dog"),
        ("application-de.properties", "a=A dog"),
        ("db.properties", "url=jdbc:h2:mem\nuser=sa"),
        ("a.strings", "bplist00\0\0\0\0"),
    ],
)
def test_a_file_that_is_no_catalogue_is_refused_or_copied(name, text):
    kind = document_formats.by_suffix(Path(name))
    assert not kind.parse(text.encode(), name).is_for_readers(is_named_by_user=False)
    with pytest.raises(kt.InputError):
        Run(name, text)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.strings", 'a = "b";\nc = "d"', "line 2: not of the form"),
        ("a.properties", "a=b\nc=C:\\users", "line 2: .*four digits"),
        ("en.yml", "en:\n  a: b: c", "line 2: not valid YAML"),
        ("en.yml", "en:\n  a: \x01", "line 2: not valid YAML"),
        ("en.yml", "en: " + "[" * 100, "nested over 64"),
        ("fr.yml", "fr:\n  a: Un chien", "translating from fr"),
    ],
)
def test_a_faulty_file_is_refused(name, text, message):
    with pytest.raises(kt.InputError, match=message):
        Run(name, text)


def test_a_translation_is_named_after_its_language():
    names = """en.yml/pt-BR.yml messages.en.yaml/messages.pt_BR.yaml app_en.arb/app_pt_BR.arb
    a_en_US.properties/a_pt_BR.properties a.properties/a_pt_BR.properties en.json/pt-BR.json
    a.json/a.json garden.yml/garden.yml strings.xml/strings.xml en.md/en.md a.pot/a.po"""
    for given, expected in (pair.split("/") for pair in names.split()):
        assert document_formats.translated_name(given, Direction("en", "pt-BR")) == expected
