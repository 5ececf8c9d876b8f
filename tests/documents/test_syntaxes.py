"""In each format and syntax, text never turns into markup, and markup never into text."""

import html
import json
import random
import re
import string
import zlib

import lxml.html
import polib
import pytest
from markdown_it import MarkdownIt

from tests.documents.engines import WORDS, Run, backwards, chances, shout
from tests.documents.test_docx import package, run
from tests.documents.test_subtitles import srt
from tests.documents.test_xliff import version_1
from tests.helpers import backend_free

pytestmark = backend_free


def in_po(messages, flag="", script=shout):
    entries = (f'#, {flag}\nmsgid "{polib.escape(text)}"\nmsgstr ""\n\n' for text in messages)
    done = Run("a.pot", "".join(entries), script)
    return [entry.msgstr for entry in polib.pofile(done.text)], done


def in_json(messages, name="en.json", script=shout, **more):
    done = Run(name, json.dumps({"messages": messages, **more}), script)
    return json.loads(done.output)["messages"], done


def in_xliff(messages, script=shout):
    units = (f"<trans-unit><source>{html.escape(x)}</source></trans-unit>" for x in messages)
    done = Run("a.xlf", version_1("".join(units)), script)
    return list(map(html.unescape, re.findall("<target.*?>(.*?)</target>", done.text, re.S))), done


def in_lines(messages, script=shout):
    done = Run("a.txt", "\n".join(messages), script)
    return done.text.split("\n"), done


def mischievous(*signs):
    """A model that shuffles the words, and writes some of these signs between and beside them."""

    def script(sentence):
        chance, words = random.Random(zlib.crc32(sentence.encode())), sentence.upper().split()
        for sign in chance.choices(signs, k=2):
            index, space = chance.randrange(len(words)), chance.choice(["", " "])
            words[index] = chance.choice([words[index] + space + sign, sign + space + words[index]])
        chance.shuffle(words)
        return " ".join(words)

    return script


def random_messages(chance, extras, count=25):
    """Distinct messages of words, each with up to three different extras."""

    def message():
        words = chance.choices(WORDS, k=chance.randint(3, 6))
        for extra in chance.sample(extras, min(len(extras), chance.randint(1, 3))):
            words.insert(chance.randint(1, len(words) - 1), extra)
        return " ".join(words)

    return list(dict.fromkeys(message() for _ in range(count)))


def was_kept(done):
    return sum("the source was kept" in warning for warning in done.warnings)


# For each syntax: its codes, in which «» encloses words that are translated.
SYNTAXES = {
    "printf": ["%(a)s", "%(b)-5d", "%<name>s", "%{who}", "%count%", "%Y", "%1"],
    "braces": ["{name}", "{0:.2f}", "{{count}}", "${user}", "{n, number}", "{% now %}"],
    "names": [":days", "$name", "$USER$", "[X3X]", "@:menu.open", '$t(a, {"b": "c (d)"})'],
    "icu": ["{n, plural, one {# «dog»} other {# «dogs»}}", "{g, select, other {«it» {x}}}"],
    "mediawiki": ["{{PLURAL:$1|«dog»|$1 «dogs»}}", "{{GENDER:$2|«he»|«she»}}"],
    "tags": ["<b>«cow»</b>", "<a href='%s'>«cat»</a>", "<br/>", "<code>a b</code>", "&brand;"],
    "markdown": ["**«cow»**", "_«cat»_", "[«owl»](docs/a_b.md)", "`a b`", "__init__"],
    "rst": ["`«cow» <https://a.org/b>`_", ":ref:`«cat» <b>`", ":class:`a b`", "``a b``", "`a b`_"],
    "addresses": ["https://a.org/b?c=d", "ann@a.org", "C:\\new\\a.txt", "\x1b[1m"],
}


@pytest.mark.parametrize("syntax", SYNTAXES)
@pytest.mark.parametrize("through", [in_po, in_json, in_xliff, in_lines])
def test_each_code_comes_back_once_and_the_model_reads_only_words(through, syntax):
    forms = [x for x in SYNTAXES[syntax] if x.isprintable() or through is not in_xliff]
    codes = {re.sub("[«»]", "", x): re.sub("«(.*?)»", lambda y: y[1].upper(), x) for x in forms}
    messages = random_messages(random.Random(0), list(codes))
    for script in (shout, backwards):
        found, done = through(messages, script=script)
        assert not was_kept(done) and all(re.fullmatch(r"[\w ]+", x) for x in done.read), done.read
        for message, text in zip(messages, found, strict=True):
            expected = message.upper()
            for code in (x for x in codes if x in message):
                expected = expected.replace(code.upper(), codes[code])
            if script is shout:
                assert text == expected
            else:  # Within a branch, the number and its word change places too.
                assert sorted(text.replace(" ", "")) == sorted(expected.replace(" ", ""))


@pytest.mark.parametrize("through", [in_po, in_json, in_xliff])
def test_a_translation_that_would_add_a_placeholder_is_not_written(through):
    texts = ["{x}", "%(x)s", "<i>", "{{x}}", "[x](y)"]
    found, done = through(
        [f"dog {index}" for index in range(len(texts))], script=lambda x: texts[int(x[4:])]
    )
    assert found == [f"dog {index}" for index in range(len(texts))] and was_kept(done) == len(texts)


def test_a_doubtful_syntax_binds_a_translation_only_if_the_source_uses_it():
    texts = {"off": "%5 indirim", "price": "en $US", "user": "E_xit", "click X": "auf `X`"}
    found, done = in_json(["off", "price", "user", "click %s"], script=texts)
    assert found == ["%5 indirim", "en $US", "E_xit", "auf `%s`"] and not done.warnings
    assert was_kept(in_json(["pay $sum"], script={"pay X": "X en $US"})[1])


def message_format(pattern, quotes_all):
    """The arguments and the text of a pattern, by the rules of Java or else of ICU."""
    quotation = "'(?:[^']|'')*(?:'|$)" if quotes_all else "'[{}](?:[^']|'')*(?:'|$)"
    tokens = re.findall(rf"''|{quotation}|\{{\w\}}|.", pattern)
    arguments = sorted(x for x in tokens if re.fullmatch(r"\{\w\}", x))
    return arguments, "".join("'" if x == "''" else x for x in tokens if len(x) == 1 or x == "''")


def test_pythons_percent_operator_finds_the_same_arguments():
    for chance in chances(4):
        messages = random_messages(chance, ["%(a)s", "%(b)d", "50%%", "%%s"])
        found, done = in_po(messages, "python-format", mischievous("%", "%s", "%(c)s", "% d"))
        assert not was_kept(done)
        for pair in zip(messages, found, strict=True):
            before, after = (text % {"a": "@", "b": 777} for text in pair)
            assert all(before.count(x) == after.count(x) for x in ("@", "777")), pair


def test_pythons_format_finds_the_same_fields():
    for chance in chances(4):
        messages = random_messages(chance, ["{a}", "{b!r:>4}", "{{", "{{c}}", "{first name}"])
        found, done = in_po(messages, "python-brace-format", mischievous("{", "}", "{d}"))
        fields = (
            [sorted(x[1] for x in string.Formatter().parse(y) if x[1]) for y in side]
            for side in (messages, found)
        )
        assert next(fields) == next(fields) and was_kept(done) < len(messages) / 4


@pytest.mark.parametrize("dialect", ["java", "icu"])
def test_no_apostrophe_quotes_an_argument_or_is_lost(dialect):
    script = mischievous("'", "l'", "'s")
    for chance in chances(4):
        messages = random_messages(chance, ["{0}", "{1}"])
        if dialect == "java":
            found, done = in_po(messages, "java-format", script)
        else:
            found, done = in_json(messages, script=script, more="{n, plural, other {#}}")
        assert not was_kept(done)
        for message, text, read in zip(messages, found, done.read, strict=False):
            arguments, shown = message_format(text, dialect == "java")
            assert arguments == sorted(re.findall(r"\{\w\}", message))
            assert shown.count("'") == script(read).count("'"), text


def test_only_the_dialects_that_need_it_double_an_apostrophe():
    script, plural = {"the X of it": "l'X d'eau"}, "{n, plural, other {#}}"
    message = "the {0} of it"
    assert in_po([message], "java-format", script)[0] == ["l''{0} d''eau"]
    assert in_json([message], script=script, more=plural)[0] == ["l''{0} d'eau"]
    assert in_json([message], "a.arb", script, more=plural)[0] == ["l'{0} d'eau"]
    assert in_json([message], script=script)[0] == ["l'{0} d'eau"]


@pytest.mark.parametrize(
    ("flag", "message", "read", "expected"),
    [
        ("c-format", "got %<PRIu64> of % d", "got 23 of 37", "%2$ d OF %1$<PRIu64> GOT"),
        ("c-format", "%s failed: %m", "X failed: Y", "%m FAILED: %s"),
        ("no-c-format", "a 20%s b", "a 20%s b", "B 20%S A"),
        ("qt-format", "%L1 of 5% pre&ferences", "X of 5% preferences", "PRE&FERENCES 5% OF %L1"),
        ("csharp-format", "use {{ {0}", "use { X", "{0} {{ USE"),
        ("", "  -s, --silent   hide all", "hide all", "  -s, --silent   ALL HIDE"),
        ("", "pass --force now", "pass X now", "NOW --force PASS"),
        ("", "/month", "/month", "/MONTH"),
        ("", "run this::", "run this", "THIS RUN::"),
        ("", "%sRead more%s now", "Read more now", "NOW %sMORE READ%s"),
        ("", "[X0X]I agree[X9X] now", "I agree now", "NOW [X0X]AGREE I[X9X]"),
        ("", "save page%d.txt now", "save 23 now", "NOW page%d.txt SAVE"),
    ],
)
def test_a_po_flag_chooses_the_syntaxes(flag, message, read, expected):
    found, done = in_po([message], flag, backwards)
    assert (done.read, found) == ([read], [expected])


def test_plural_forms_are_read_apart_and_the_singular_with_one():
    messages = ["{0} no dog|{1} :count dog|[2,*] :count dogs", "%count% cat|%count% cats"]
    messages.append("{count, plural, one {{count} cow} other {{count} cows}}")
    found, done = in_json(messages)
    assert done.read == ["no dog", "1 dog", "23 dogs", "1 cat", "23 cats", "1 cow", "23 cows"]
    assert found[:2] == ["{0} NO DOG|{1} :count DOG|[2,*] :count DOGS", "%count% CAT|%count% CATS"]
    assert was_kept(in_json(["a dog|dogs"], script=lambda _: "a | b")[1])


def test_a_date_pattern_stays_and_a_short_phrase_does_not():
    patterns = ["MMMM d, yyyy", "h:mm a", "YYYY-MM-DD[T]HH:mm", "d 'de' MMMM", "yyyyMMdd", "N j, Y"]
    phrases = ["add", "I am", "a day", "see", "[save] [discard]", "A [small house]"]
    assert in_json(patterns + phrases)[0] == patterns + [x.upper() for x in phrases]


def test_a_choice_that_cannot_be_read_stays_and_is_flagged():
    messages = ["{n, plural, other {a dog}", "{a, select, b {" * 9 + "dog" + "}}" * 9]
    found, done = in_json(messages)
    assert found == messages and len(done.summary.flagged) == 2


@pytest.mark.parametrize(
    ("message", "sentences"),
    [
        ("The dog will\nsee a cat near\nthe house.", ["The dog will see a cat near the house."]),
        ("The dog meets us on\nFriday.", ["The dog meets us on Friday."]),
        ("Shopping list\nmilk\nbread", ["Shopping list", "milk", "bread"]),
        ("Could not open file\nTry again.", ["Could not open file", "Try again."]),
        ("Dear Ann,\n\nthe dog waits.", ["Dear Ann,", "the dog waits."]),
    ],
)
def test_a_wrapped_sentence_is_read_whole_and_keeps_its_number_of_lines(message, sentences):
    (text,), done = in_json([message], script=lambda x: x.replace("dog", "old brown dog"))
    assert done.read == sentences and text.count("\n") == message.count("\n")


PAGES = {
    "a.html": lambda text: f"<p>{html.escape(text)}</p>",
    "a.md": str,
    "a.srt": srt,
    "a.docx": lambda text: package(f"<w:p>{run(html.escape(text))}</w:p>"),
}


@pytest.mark.parametrize("name", PAGES)
def test_prose_in_a_page_has_no_syntax_of_a_message(name):
    prose = "pay 5%s or :more for $us and &Open a | b _tree"
    done = Run(name, PAGES[name](prose + " at https://a.org/b {two words} {name} {y:i} :smile:"))
    assert done.read == [prose + " at X two words Y Z Q"]
    assert name == "a.docx" or "https://a.org/b {TWO WORDS} {name}" in done.text


@pytest.mark.parametrize("name", ["a.html", "a.md"])
def test_a_template_engine_finds_the_same_tags_in_a_page(name):
    def tags(page):
        return sorted(re.findall(r"\{\{.*?\}\}|\{%.*?%\}|\{[{%#]", page))

    extras = ["{{ a }}", "{% b %}", "&#123;&#123; c &#125;&#125;", "&#123;% d %&#125;", "&#123;"]
    script = mischievous("{{ e }}", "{% f %}", "{", "{{", "{%", "<b>", "&amp;")
    for chance in chances(6):
        texts = random_messages(chance, extras)
        form = '<p title="{0}">{0}</p>\n' if name == "a.html" else "{0}\n\n"
        done = Run(name, page := "".join(map(form.format, texts)), script)
        assert tags(done.text) == tags(page) and not was_kept(done)
        rendered = MarkdownIt().render(done.text) if name == "a.md" else done.text
        assert {x.tag for x in lxml.html.fromstring(rendered).iterdescendants()} == {"p"}


def test_a_subtitle_gets_no_tag_from_its_text():
    assert "&lt;i&gt;" in Run("a.vtt", "WEBVTT\n\n" + srt("dog"), lambda _: "<i>a").text
    done = Run("a.srt", srt("dog"), lambda _: "<i>a")
    assert done.text == srt("dog") and was_kept(done)


def test_a_sentence_of_a_document_is_parsed_once(monkeypatch):
    from keras_transformer.text.syntaxes.syntax import Reader

    scanned, scan = [], Reader.scan
    monkeypatch.setattr(Reader, "scan", lambda self, text: scanned.append(text) or scan(self, text))
    Run("a.md", "The **dog** sees `a` cat.", defaults=True)
    in_po(["The <b>dog</b> sees %s cats."], "c-format")
    assert len([text for text in scanned if "sees" in text]) == 2
