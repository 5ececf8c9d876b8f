"""Each format with nothing switched off: the checks, repair and a real model's attention."""

import html
import json

import polib
import pytest

import keras_transformer as kt
from tests.documents.engines import Run
from tests.documents.test_docx import package, part, run
from tests.documents.test_subtitles import srt
from tests.documents.test_xliff import version_1
from tests.helpers import MODEL, backend_free

pytestmark = backend_free
BOLD = "<w:r><w:rPr><w:b/></w:rPr><w:t>{}</w:t></w:r>"


def tagged(form):
    return lambda before, bold, after: form.format(before, bold, after)


# For each format, a file of one sentence with a bold word, and how the output spells that sentence.
FORMATS = {
    "a.txt": (tagged("{}<b>{}</b>{}"), "{}<b>{}</b>{}"),
    "a.pot": (tagged('msgid "{}<b>{}</b>{}"\nmsgstr ""\n'), 'msgstr "{}<b>{}</b>{}"'),
    "a.json": (tagged('["{}**{}**{}"]'), '["{}**{}**{}"]'),
    "a.md": (tagged("{}**{}**{}\n"), "{}**{}**{}\n"),
    "a.html": (tagged("<p>{}<strong>{}</strong>{}</p>"), "<p>{}<strong>{}</strong>{}</p>"),
    "a.srt": (tagged(srt("{}<b>{}</b>{}")), "000\n{}<b>{}</b>{}\n"),
    "a.vtt": (tagged("WEBVTT\n\n" + srt("{}<b>{}</b>{}")), "000\n{}<b>{}</b>{}\n"),
    "a.xlf": (
        tagged(version_1("<trans-unit><source>{}<g id='1'>{}</g>{}</source></trans-unit>")),
        ">{}<g id='1'>{}</g>{}</target>",
    ),
    "a.docx": (lambda x, y, z: package(f"<w:p>{run(x)}{BOLD.format(y)}{run(z)}</w:p>"), "{}|{}|{}"),
}


def text_of(name, output):
    if name == "a.docx":
        return "|".join(each.text for each in part(output).iter("{*}t"))
    return output.decode()


@pytest.mark.parametrize("engine", ["keras", "ctranslate2"])
@pytest.mark.parametrize("name", FORMATS)
def test_a_real_models_attention_places_the_bold_type(name, engine, translator, tmp_path):
    make, form = FORMATS[name]
    content, given, output = make("The ", "dog", " sees a cat."), tmp_path / name, tmp_path / "out"
    given.write_bytes(content.encode() if isinstance(content, str) else content)
    model = translator if engine == "keras" else kt.Translator.load(MODEL, engine=engine)
    summary = model.translate_file(given, output)
    assert form.format("Der ", "Hund", " sieht eine Katze.") in text_of(name, output.read_bytes())
    assert (summary.translated, summary.flagged) == (1, [])


@pytest.mark.parametrize("name", FORMATS)
def test_a_lost_number_is_repaired_or_else_flagged(name):
    make, form = FORMATS[name]
    given, lost = make("Wait ", "50", " days."), "Warte viele Tage."
    done = Run(name, given, lambda _: [lost, "Warte 50 Tage."], defaults=True)
    assert form.format("Warte ", "50", " Tage.") in text_of(name, done.output) and not done.warnings
    (flagged,) = Run(name, given, lambda _: lost, defaults=True).summary.flagged
    assert [problem.kind for problem in flagged.problems] == ["number"]


def tmx(source, target):
    sides = (
        f'<tuv xml:lang="{x}"><seg>{y}</seg></tuv>' for x, y in (("en", source), ("de", target))
    )
    return f"<tmx><body><tu>{''.join(sides)}</tu></body></tmx>"


CODES = '<bpt i="1">&lt;b></bpt>{}<ept i="1">&lt;/b></ept>'
MEMORIES = {
    "tags.jsonl": json.dumps({"en": "The <b>dog</b> waits.", "de": "Es wartet der <b>Köter</b>."}),
    "stars.tsv": "en\tde\nThe **dog** waits.\tEs wartet der **Köter**.\n",
    "codes.tmx": tmx(
        f"The {CODES.format('dog')} waits.", f"Es wartet der {CODES.format('Köter')}."
    ),
}


@pytest.mark.parametrize("memory", MEMORIES)
@pytest.mark.parametrize("name", FORMATS)
def test_a_memory_serves_any_format_with_that_formats_markup(name, memory, tmp_path):
    (make, form), path = FORMATS[name], tmp_path / memory
    path.write_text(MEMORIES[memory], "utf-8")
    done = Run(name, make("The ", "dog", " waits."), {}, defaults=True, memory=path)
    assert form.format("Es wartet der ", "Köter", ".") in text_of(name, done.output)
    assert done.summary.reused == 1 and not done.warnings


def test_a_memorys_entry_is_trusted_only_with_its_sources_placeholders():
    memory = {
        "Delete %(name)s?": "%(nom)s löschen?",
        "See <a href='%(url)s'>it</a>": "Siehe <a href='%(ziel)s'>das</a>",
        "Hi {name}": "Hallo",
        "Move %s to %d": "Nach %d mit %s",
        "Hello %s": "Hallo %s",
        "%b %d, %Y": "%d.%m.%Y",
        "The `{name}` is bad": "« {name} » ist falsch",
        "%s of %d": "%2$d: %1$s",
        "Go <a href='/en'>home</a>&nbsp;now": "<a href='/de'>Heim</a>&#160;<b>jetzt</b>",
        "MMMM d, yyyy": "d. MMMM yyyy",
        "{n} dogs": "{n, plural, one {ein Hund} other {# Hunde}}",
    }
    entries = "".join(f'#, c-format\nmsgid "{source}"\nmsgstr ""\n\n' for source in memory)
    found = polib.pofile(Run("a.pot", entries, memory=memory).text)
    assert [x.msgstr == memory[x.msgid] and not x.fuzzy for x in found] == [False] * 4 + [True] * 7


@pytest.mark.parametrize("name", FORMATS)
def test_a_terms_ampersand_is_escaped_only_by_the_format(name):
    given = FORMATS[name][0]("", "research", "")
    done = Run(name, given, {}, defaults=True, glossary={"research": "F & E"})
    text = text_of(name, done.output)
    has_entities = name in (
        "a.txt",
        "a.pot",
        "a.html",
        "a.vtt",
        "a.xlf",
    )  # The first two have tags.
    assert (html.escape("F & E") if has_entities else "F & E") in text


@pytest.mark.parametrize("target", ["Kolleg_innen", "Wa&sch", "2 *3* 4", "das Tag <br> hier"])
def test_a_memorys_signs_are_text_in_a_page(target):
    done = Run("a.html", "<p>A rule</p>", {}, defaults=True, memory={"A rule": target})
    assert done.text == f"<p>{html.escape(target)}</p>"


def test_one_tag_of_a_memory_never_swaps_two_kinds_of_formatting():
    memory = {"Press <b>Alt</b> or <b>Tab</b>": "<b>Tab</b> oder <b>Alt</b> drücken"}
    done = Run("a.md", "Press **Alt** or *Tab*", {}, defaults=True, memory=memory)
    assert done.text == "*Tab* oder **Alt** drücken"
