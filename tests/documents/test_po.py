import gettext
import io
import shutil
import subprocess

import pytest
from babel.messages import pofile

import keras_transformer as kt
from tests.documents.engines import SIGNS, Run, chances, random_text, same_message
from tests.helpers import backend_free

pytestmark = backend_free
HEADER = r"""# A title
#, fuzzy
msgid ""
msgstr ""
"Project-Id-Version: demo\n"
"Language: \n"
"Content-Type: text/plain; charset=CHARSET\n"
"Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;\n"

"""
GERMAN = 'msgid ""\nmsgstr "Language: de\\nContent-Type: text/plain; charset=UTF-8\\n"\n'
GERMAN += '"Plural-Forms: nplurals=2; plural=n != 1;\\n"\n\n'
PLURAL = '#, c-format\nmsgid "{}"\nmsgid_plural "%d files"\nmsgstr[0] ""\nmsgstr[1] ""\n'


def by_babel(data):
    return pofile.read_po(io.BytesIO(data), abort_invalid=True)


def by_msgfmt(data):
    if not shutil.which("msgfmt"):
        pytest.skip("msgfmt is not installed")
    done = subprocess.run(["msgfmt", "-c", "-f", "-o-", "-"], input=data, capture_output=True)
    assert done.returncode == 0, done.stderr
    return gettext.GNUTranslations(io.BytesIO(done.stdout))


def test_only_empty_entries_change():
    kept = (
        '#no space\n#: a.c:1\nmsgid   "Open"\nmsgstr ""\n   "Öff"\n"nen"\n\n'
        '#, fuzzy\n#| msgid "Shut"\nmsgid "Close"\nmsgstr "Zu"\n\n'
        '#, fuzzy\n#~| msgid "a"\n#~ msgid "Old"\n#~ msgstr ""\n\n'
    )
    entry = '# Mine\n#. Hint\n#: b.c:2\n{}msgctxt "menu"\nmsgid "Save %s"\nmsgstr "{}"\n'
    given = GERMAN + kept + entry.format("#, c-format\n", "")
    expected = GERMAN + kept + entry.format("#, fuzzy, c-format\n", "SAVE %s")
    for saved in (lambda x: x.encode(), lambda x: x.replace("\n", "\r\n").encode("utf-8-sig")):
        run = Run("de.po", saved(given))
        assert run.output == saved(expected)
    assert (run.summary.translated, run.summary.left_alone) == (1, 2)


@pytest.mark.parametrize(
    ("target", "singular", "read", "forms"),
    [
        ("de", "One file", ["One file", "23 files"], {1: "ONE FILE", 2: "%d FILES"}),
        ("ro", "%d file", ["1 file", "13 files", "23 files"], {1: "%d FILE", 20: "%d FILES"}),
        ("ru", "One file", ["21 files", "23 files", "25 files"], {21: "%d FILES"}),
        ("ja", "One file", ["23 files"], {1: "%d FILES"}),
    ],
)
def test_each_plural_form_is_translated_with_a_number_that_takes_it(target, singular, read, forms):
    run = Run("app.pot", HEADER + PLURAL.format(singular), target=target)
    assert run.read == read
    compiled = by_msgfmt(run.output)
    assert compiled.info()["language"] == target and not run.text.startswith("# A title\n#, fuzzy")
    assert {n: compiled.ngettext(singular, "", n) for n in forms} == forms


def test_a_file_without_a_header_gets_one_and_an_older_encoding_becomes_utf8():
    assert by_msgfmt(Run("a.pot", 'msgid "für"\nmsgstr ""').output).gettext("für") == "FÜR"
    old = GERMAN.replace("UTF-8", "ISO-8859-1") + 'msgid "a"\nmsgstr "ä"\nmsgid "é"\nmsgstr ""\n'
    compiled = by_msgfmt(Run("a.po", old.encode("latin-1")).output)
    assert [compiled.gettext(x) for x in "aé"] == ["ä", "É"]


def test_only_an_exact_match_is_not_fuzzy(tmp_path):
    memory = tmp_path / "old.po"
    memory.write_text(
        GERMAN + 'msgid "Open"\nmsgstr "Auf"\nmsgid "a\\nb"\nmsgstr "x\\ny"\n'
        'msgid "May"\nmsgstr "Mai"\nmsgctxt "verb"\nmsgid "May"\nmsgstr "Darf"\n'
    )
    sources = ["Open", "a\\nb", "Close", "Open. Shut.", "May"]
    given = GERMAN + "".join(f'msgid "{x}"\nmsgstr ""\n\n' for x in sources)
    given += "".join(f'msgctxt "{x}"\nmsgid "May"\nmsgstr ""\n\n' for x in ("verb", "other"))
    run = Run("de.po", given, memory=memory)
    found = [(x.string, x.fuzzy) for x in by_babel(run.output) if x.id]
    assert found[:3] == [("Auf", False), ("x\ny", False), ("CLOSE", True)]
    assert found[3][1] and found[4] == ("Mai", False)
    assert found[5:] == [("Darf", False), ("Darf", True)]
    assert run.summary.reused == 5 and "several translations" in run.warnings[0]


def test_a_problem_becomes_a_comment_and_stays_fuzzy():
    given = GERMAN + '#: a.c:1\nmsgid "Wait 50 days"\nmsgstr ""\n\nmsgid "Go"\nmsgstr ""\n'
    script = {"Wait 50 days": "Warte Tage", "Go": "Los"}
    run = Run("de.po", given, script, fuzzy=False, defaults=True)
    flagged, sound = (x for x in by_babel(run.output) if x.id)
    assert flagged.fuzzy and "the number 50" in flagged.user_comments[0] and not sound.fuzzy
    assert "de.po, line 6: the number 50" in run.warnings[0]


def test_arguments_that_python_cannot_reorder_are_left_to_the_reviewer():
    entry = 'msgid "%s sees %d"\nmsgstr ""\n'
    for flag, expected in (("c-format", "%2$d sieht %1$s"), ("python-format", "%s sees %d")):
        run = Run("de.po", f"{GERMAN}#, {flag}\n{entry}", {"X sees 23": "23 sieht X"})
        assert by_msgfmt(run.output).gettext("%s sees %d") == expected
        assert "%2$d sieht %1$s" in run.text and run.warnings


def test_a_wrapped_sentence_is_translated_whole_and_wrapped_again():
    source = "\\nThe small dog sees a house near the\\n  green trees.\\nIt waits.\\n"
    run = Run("de.po", f'{GERMAN}msgid "{source}"\nmsgstr ""\n')
    assert run.read == ["The small dog sees a house near the green trees.", "It waits."]
    (message,) = (x for x in by_babel(run.output) if x.id)
    assert message.string == message.id.upper()


def test_random_messages_come_back():
    for chance in chances(15):
        signs = [*SIGNS, "\n", "\t", "\u2028", "\f"]
        sources = sorted(
            {random_text(chance, signs) + chance.choice(["", "\n"]) for _ in range(20)}
        )
        quoted = (pofile.escape(x) for x in sources)
        run = Run("a.pot", HEADER + "".join(f'msgid {x}\nmsgstr ""\n\n' for x in quoted))
        compiled = by_msgfmt(run.output)
        for source in sources:
            text = compiled.gettext(source)
            assert same_message(text, source) and compiled._catalog[source] == text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GERMAN + 'msgid "a"\nmsgstr "b\n', "line 6: not valid PO"),
        (GERMAN + 'msgid "a"\n', "line 5: not valid PO"),
        (GERMAN + 'msgid "a"\nmsgid "b"\nmsgstr ""\n', "line 6: not valid PO"),
        (GERMAN.replace(": de", ": fr"), "for translating into fr, but the model"),
        (b'msgid "\xff"\nmsgstr ""\n', "line 1: not valid UTF-8"),
    ],
)
def test_a_faulty_catalogue_is_refused(content, message):
    with pytest.raises(kt.InputError, match=message):
        Run("de.po", content)


def test_keys_and_rare_escapes_are_warned_of():
    assert "look like keys" in Run("de.po", GERMAN + 'msgid "cart.pay"\nmsgstr ""\n').warnings[0]
    given = GERMAN + 'msgid "\\033[1mBold"\nmsgstr ""\n'
    run = Run("de.po", given)
    assert run.text == given and "line 5: left empty" in run.warnings[0]


def test_unusual_but_valid_syntax_is_kept():
    header = HEADER.replace("demo", "J\\303\\266rg")
    given = 'msgid\n"a " "\\"dog\\""\nmsgstr "" # why\n\nmsgctxt "x"\nmsgid ""\nmsgstr "keep"\n'
    compiled = by_msgfmt(Run("a.pot", header + given).output)
    assert compiled.info()["project-id-version"] == "Jörg"
    assert compiled.gettext('a "dog"') == 'A "DOG"' and '"keep"' in Run("a.pot", given).text


def test_a_list_of_lines_is_not_taken_for_a_wrapped_sentence():
    lines = ["add file contents to the index area", "move or rename a file or a folder"]
    assert Run("a.pot", 'msgid "{}\\n{}"\nmsgstr ""'.format(*lines)).read == lines
