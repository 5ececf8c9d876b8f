"""Updating PO and XLIFF, which keep their sources; and memories that nearly match."""

import shutil
import subprocess

import polib
import pytest
from lxml import etree

import keras_transformer as kt
from keras_transformer.formats.file_corpus import FileCorpus
from tests.documents.engines import Run
from tests.documents.releases import Project
from tests.helpers import backend_free

pytestmark = backend_free


def template(*entries):
    return "\n".join(x if "msgid" in x else f'msgid "{x}"\nmsgstr ""\n' for x in entries)


def plural(text):
    return f'msgid "one dog"\nmsgid_plural "{text}"\nmsgstr[0] ""\nmsgstr[1] ""\n'


def assert_compiles(path):
    if shutil.which("msgfmt"):
        subprocess.run(["msgfmt", "--use-fuzzy", "-o", path.with_suffix(".mo"), path], check=True)


def test_a_catalogue_follows_its_template(tmp_path):
    project = Project(tmp_path, "a.pot", "de.po")
    project.update(template("open", "close", "help", plural("dogs")))
    project.correct(
        '#, fuzzy\nmsgid "open"\nmsgstr "OPEN"', '# Agreed.\nmsgid "open"\nmsgstr "Auf"'
    )
    project.correct('#, fuzzy\nmsgid "close"\nmsgstr "CLOSE"', 'msgid "close"\nmsgstr "Zu"')
    project.correct('#, fuzzy\nmsgid "one dog"', 'msgid "one dog"')
    project.update(template("new", '#: b.c:2\nmsgid "open"\nmsgstr ""\n', plural("many dogs")))
    assert_compiles(tmp_path / "de.po")
    assert '# Agreed.\n#: b.c:2\nmsgid "open"\nmsgstr "Auf"' in project.text()
    assert project.dropped == ["ONE DOG", "DOGS", "Zu", "HELP"] and "open" not in project.read
    obsolete = polib.pofile(project.text()).obsolete_entries()
    assert [(x.msgid, x.msgstr) for x in obsolete] == [("close", "Zu"), ("help", "HELP")]
    before = project.files()
    project.update()
    assert project.files() == before and not project.read

    project.update(template("close"))
    assert not project.read and polib.pofile(project.text()).translated_entries()[0].msgstr == "Zu"
    assert_compiles(tmp_path / "de.po")


def test_a_catalogue_in_an_older_encoding_is_updated_whole(tmp_path):
    project = Project(tmp_path, "a.pot", "de.po")
    header = 'msgid ""\nmsgstr "Language: de\\nContent-Type: text/plain; charset=ISO-8859-1\\n"\n'
    project.write("de.po", template(header, 'msgid "open"\nmsgstr "öffnen"\n').encode("latin-1"))
    entries = polib.pofile(project.update(template("open", "wait…")))
    assert [entry.msgstr for entry in entries] == ["öffnen", "WAIT…"]


def xliff(version, *sources):
    if version == 2:
        unit = '<unit id="{}"><segment><source>{}</source></segment></unit>'
        frame = '<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en"><file id="f">{}</file></xliff>'  # noqa: E501
    else:
        unit = '<trans-unit id="{}"><source>{}</source></trans-unit>'
        frame = '<xliff version="1.2"><file source-language="en"><body>{}</body></file></xliff>'
    return frame.format("\n".join(unit.format(*each) for each in sources))


@pytest.mark.parametrize("version", [1, 2])
def test_xliff_keeps_units_by_their_name_or_their_source(version, tmp_path):
    project = Project(tmp_path, "en.xlf", "de.xlf")
    project.update(xliff(version, ("a", "open"), ("b", "open"), (3, "close"), ("d", "help")))
    for old, new in (("OPEN", "Auf"), ("OPEN", "Offen"), ("CLOSE", "Zu"), ("HELP", "Hilfe")):
        project.correct(old, new)
    sources = ("b", "open"), ("a", "open"), (3, "new"), (4, "close"), ("d", "more help")
    root = etree.fromstring(project.update(xliff(version, *sources)))
    assert [x.text for x in root.iter("{*}target")] == ["Offen", "Auf", "NEW", "Zu", "MORE HELP"]
    assert [x.get("id") for x in root.iter("{*}unit", "trans-unit")] == list("ba34d")
    assert project.dropped == ["Hilfe"] and "Hilfe" in next(root.iter("{*}note")).text
    before = project.files()
    project.update()
    assert project.files() == before


def test_xliff_keeps_a_comment_between_units_and_reports_a_note_of_the_header(tmp_path):
    project = Project(tmp_path, "en.xlf", "de.xlf")
    project.update(xliff(1, ("a", "open")))
    project.correct("<body>", "<header><note>Sie, nicht du.</note></header><body><!-- Ute -->")
    assert '<!-- Ute -->\n<trans-unit id="a"' in project.update(xliff(1, (1, "new"), ("a", "open")))
    assert project.dropped == ["<note>Sie, nicht du.</note>"]


def test_a_near_match_is_offered_to_the_reviewer():
    memory = {"the dog sees a small house": "der Hund sieht ein Häuschen", "help": "Hilfe"}
    source = "the dog sees a small mouse"
    (entry,) = polib.pofile(Run("a.po", template(source), memory=memory, fuzzy=False).text)
    assert "96% match" in entry.tcomment and "Häuschen" in entry.tcomment and not entry.fuzzy
    root = etree.fromstring(Run("a.xlf", xliff(1, (1, source), (2, "green")), memory=memory).text)
    (offer,) = root.iter("alt-trans")
    assert (offer.get("match-quality"), offer[1].text) == ("96%", "der Hund sieht ein Häuschen")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("Save the file.", "Datei sichern."),
        ("save the File", "Datei sichern"),
        ("SAVE THE FILE", "DATEI SICHERN"),
        ("It is late", "Es ist spät"),
        ("Green", "Grün"),
        ("Save the file...", "SAVE THE FILE..."),
        ("us", "US"),
        ("Be careful", "BE CAREFUL"),
    ],
)
def test_a_memory_matches_despite_the_last_stop_and_the_capitals(source, expected):
    memory = {"Save the file": "Datei sichern", "It is late.": "Es ist spät.", "green": "grün"}
    memory |= {"US": "USA", "BE CAREFUL": "VORSICHT"}
    assert Run("a.txt", source, memory=memory).text == expected


@pytest.mark.parametrize(
    ("suffix", "source", "target"),
    [
        (
            "md",
            "# A dog\n\nIt sees\na **cat**.\n",
            "# Ein Hund\n\n<!-- ok -->\n\nEr sieht eine **Katze**.\n",
        ),
        (
            "html",
            "<h1>A dog</h1><p>It sees a cat.",
            "<h1>Ein Hund</h1>\n<p>Er sieht\neine Katze.</p>",
        ),
        (
            "json",
            '{"a": "A dog", "b": "It sees a cat."}',
            '{"b": "Er sieht eine Katze.", "a": "Ein Hund"}',
        ),
    ],
)
def test_a_document_and_its_translation_are_a_corpus(suffix, source, target, tmp_path):
    paths = tmp_path / f"de.{suffix}", tmp_path / f"en.{suffix}"
    for path, text in zip(paths, (target, source), strict=True):
        path.write_text(text)
    pairs = [("A dog", "Ein Hund"), ("It sees a cat.", "Er sieht eine Katze.")]
    assert list(FileCorpus(paths, "en", "de")) == pairs


@pytest.mark.parametrize("target", ["Eins.\n", "Siehe `close()`.\n\nNeu.\n"])
def test_pages_of_different_releases_are_no_corpus(target, tmp_path):
    (tmp_path / "en.md").write_text("See `open()`.\n\nSee `close()`.\n")
    (tmp_path / "de.md").write_text(target)
    with pytest.raises(kt.InputError, match=r"does not have the structure.*line [13]"):
        list(FileCorpus([tmp_path / "en.md", tmp_path / "de.md"], "en", "de"))
