"""Layout and format strings survive a model that reorders words and writes signs of its own."""

import random
import re
import shutil
import subprocess
import zlib

import pytest
from lxml import etree

from tests.helpers import backend_free
from tests.scripted import scripted

pytestmark = backend_free
WORDS = "The dog sees a cat. Go now! 42 Äpfel".split()


def mischievous(sentence):
    chance = random.Random(zlib.crc32(sentence.encode()))
    words = [*sentence.split(), *chance.choices(["und", "&", "<", "%", "]]>", "<b>"], k=2)]
    chance.shuffle(words)
    return " ".join(words[chance.random() < 0.1 :])


def through(translator, lines, script=mischievous, **options):
    model = scripted(translator.tokenizer, script)
    return [each.text for each in model.review(lines, **{"keep_markup": True} | options)]


def random_texts(extras, count=200):
    chance = random.Random(0)
    for _ in range(count):
        yield " ".join(chance.choices(WORDS * 2 + extras, k=chance.randint(1, 10)))


@pytest.mark.parametrize("keep_markup", [False, True])
def test_breaks_tabs_and_edge_spaces_stay(keep_markup, translator):
    def layout(text):
        return re.findall(r"^\s+|\s+$|\s*[\t\n\r\u2028]\s*", text)

    lines = list(random_texts(["\t", "\n", "\r\n", "  ", "\u2028", "\n\n", "<i>a</i>", "{n}"]))
    results = through(translator, lines, keep_markup=keep_markup)
    assert list(map(layout, results)) == list(map(layout, lines))
    assert through(translator, [" a\nb\tc "], str.upper, split_sentences=False) == [" A B C "]


def test_well_formed_xml_stays_well_formed(translator):
    def element(chance, depth):
        extras = ["&amp;", "&lt;b&gt;", "&#123;", "\n", "`", "{", "}", "＜i＞", "<br/>", ">", "%s"]
        extras += ["<!-- a -->", "http://a.de/?b&amp;", "<![CDATA[<]]>", '<a translate="no">a</a>']
        parts = chance.choices(WORDS + extras + [None] * 5 * (depth < 3), k=chance.randint(1, 7))
        name = chance.choice(["p", "b", "code", "x-y"])
        return " ".join(
            x or f"<{name}\nid='1'>{element(chance, depth + 1)}</{name}>" for x in parts
        )

    def tags(line):
        return sorted(str(x.tag) for x in etree.fromstring(f"<r>{line}</r>").iter())

    lines = [f"<p>{element(random.Random(seed), 0)}</p>" for seed in range(250)]
    for line, result in zip(lines, through(translator, lines), strict=True):
        assert tags(result) == tags(line), (line, result)


def test_pythons_percent_operator_takes_named_arguments(translator):
    lines = [f"%(a)s {x}" for x in random_texts(["%(b)d%%", "%%", "%(a)sx%(b).2fpx", "50%%", "\n"])]
    values = {"a": "@", "b": 777}
    for line, result in zip(lines, through(translator, lines), strict=True):
        assert all((result % values).count(x) == (line % values).count(x) for x in ("@", "777"))


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs GNU gettext")
def test_msgfmt_accepts_every_format_string(translator, tmp_path):
    extras = ["%s", "%d%%", "%.2f", "%lu", "%*d", "%dx%dpx", "%%", "<a href='%s'>a</a>", "\t"]
    lines = list(dict.fromkeys(f"%s {text}" for text in random_texts(extras)))
    results = through(translator, lines)
    assert sum("%2$" in result for result in results) > 20
    entries = (
        f'#, c-format\nmsgid "{x}"\nmsgstr "{y}"\n' for x, y in zip(lines, results, strict=True)
    )
    header = 'msgid ""\nmsgstr "Content-Type: text/plain; charset=UTF-8\\n"\n'
    (tmp_path / "de.po").write_text("\n".join([header, *entries]), encoding="utf-8")
    done = subprocess.run(["msgfmt", "-c", "de.po"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def backwards(sentence):
    return " ".join(word.upper() for word in sentence.split()[::-1])


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("%s has %d", "%2$d HAS %1$s"),
        ("{} has {:.1f}", "{1:.1f} HAS {0}"),
        ("%s one\n%d two", "ONE %s\nTWO %d"),
        ("size %d%%", "%d%% SIZE"),
        ("has {w}x{h}px", "{w}x{h}px HAS"),
        (r"a b\nc d", r"B A\nD C"),
        ("close &window", "&WINDOW CLOSE"),
        ("save _As", "_AS SAVE"),
        ("cut && E&xit", "E&XIT && CUT"),
        ("%s to %s 5%off", "5%OFF %2$s TO %1$s"),
        ("%s or www.a.de/%d0 %s", "%2$s www.a.de/%d0 OR %1$s"),
        ("{n, select, a {%s b %s} c {%s}}", "{n, select, a {%2$s B %1$s} c {%s}}"),
        ("a <?b c>d ?>e", "<?b c>d ?>E A"),
        ("we play rock&roll.", "ROCK&ROLL. PLAY WE"),
        ("our R&D", "R&D OUR"),
        ("run `show tables`", "`show tables` RUN"),
        ('at <i translate="no">the <b>mill</b></i>', '<i translate="no">the <b>mill</b></i> AT'),
        ("use &#123;it&#125;", "&#123;IT&#125; USE"),
        ("{n, plural, one {# dog} other {# dogs}}", "{n, plural, one {DOG #} other {DOGS #}}"),
        (
            "{g, select, a {she {n, plural, =0 {no} other {has #}}} other {{who} went}} out",
            "OUT {g, select, a {{n, plural, =0 {NO} other {# HAS}} SHE} other {WENT {who}}}",
        ),
    ],
)
def test_placeholders_and_accelerators(line, expected, translator):
    assert through(translator, [line], backwards, repair=False) == [expected]


def test_reordered_arguments_are_reported_and_ordered_ones_get_no_numbers(translator):
    model = scripted(translator.tokenizer, {"X has 23.": "X hat 23.", "X owns 23.": "23 hat X."})
    same, swapped = model.review(["%s has %d.", "%s owns %d."], keep_markup=True)
    assert (same.text % ("Ann", 3), same.problems) == ("Ann hat 3.", ())
    assert swapped.text == "%2$d hat %1$s." and swapped.problems[0].kind == "placeholder"


def test_an_apostrophe_never_quotes_an_icu_argument(translator):
    script = {"of X": "d'X", "X": "X"}
    assert through(translator, ["{g, select, other {of {x}}}"], script) == [
        "{g, select, other {d''{x}}}"
    ]
