import random
import re
import warnings
from collections import Counter

import numpy as np
import pytest
from lxml import etree

import keras_transformer as kt
from keras_transformer.text import markup, projection
from keras_transformer.text.markup_items import mask
from tests.helpers import MODEL, backend_free, synthetic

pytestmark = backend_free
PLACEHOLDERS = """{name} {0} {} {n:.2f} {{count}} ${user} %s %d %1$s %(n)s %.2f %@ %{who}
    https://example.com/a_(b)?c=1&d=2#e www.example.org ann.b+c@mail.example.de
    :days $name `a` %-5s %lu %B {w}x{h}px %02d:%02d v{n} %dth &copyright;
    $t(a.b) $USER$ [X12X] %(length) C:\\new\\table.txt""".split()


@pytest.mark.parametrize(
    "span", [*PLACEHOLDERS, "<code>a b</code>", "{n, plural, one {x} other {y}}"]
)
def test_a_placeholder_or_an_address_is_taken_whole(span):
    line = markup.parse(mask(f"See ({span}), or {span}."), use_stand_ins=True)
    assert [text for _, text in line.stand_ins.values()] == [span, span]


@pytest.mark.parametrize(
    "text",
    ["a < b and c > d", "100% sure", "`a' and `b'", "'{' or '}'", "<3 you>", "at 9:30", "50 %ig"],
)
def test_ordinary_text_is_no_markup(text):
    assert not mask(text).items


def in_reverse(line):
    """Through a model that writes each block's words backwards, and attends to just those."""
    marked, sentences = markup.parse(mask(line), use_stand_ins=True), []
    for text, space_before in marked.blocks:
        words = text.split()
        written = [x if x in marked.stand_ins else x.upper() for x in words[::-1]]
        links = np.eye(len(words))[::-1]
        alignment = projection.Alignment(words, written, links)
        sentences.append(projection.Sentence(text, " ".join(written), space_before, alignment))
    return projection.project(marked, sentences)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("a <b>b c</b> d e", "E D <b>C B</b> A"),
        ("<a href='x>y'>a <i>b</i></a> c", "C <a href='x>y'><i>B</i> A</a>"),
        ("<p>a b</p><p><b>c</b> d</p>", "<p>B A</p><p>D <b>C</b></p>"),
        ("<ul> <li>a b</li> <li>c</li> </ul>", "<ul><li>B A</li> <li>C</li></ul>"),
        ("a b<br>c d", "B A<br>D C"),
        ("a b <br/> c d", "B A <br/> D C"),
        ("<t>a b</t><u>c d</u>", "<t>B A</t><u>D C</u>"),
        ("a b</i> c <i>d e", "B A</i> C <i>E D"),
        ("a b<x id='1'/> c d", "D C B<x id='1'/> A"),
        ("a <img src=x> b c", "C <img src=x> B A"),
        ("<b>{name}</b> a %d b", "B %d A <b>{name}</b>"),
        ("a <b>c</b>at b", "B <b>CAT</b> A"),
        ("<b>a</b> &amp; m&uuml;", "MÜ &amp; <b>A</b>"),
        ("<!-- a --><0>b</0> c", "<!-- a -->C <0>B</0>"),
    ],
)
def test_markup_follows_its_words(line, expected):
    assert in_reverse(line) == expected


def with_markup(words, chance, numbers, depth=0):
    """Well-formed XML with placeholders in it. Each tag has a name of its own."""
    parts = []
    while words:
        size = chance.randint(1, len(words))
        own, words, name = words[:size], words[size:], f"t{next(numbers)}"
        inner = " ".join(own) if depth > 2 else with_markup(own, chance, numbers, depth + 1)
        extra = chance.choice([f"<{name}x/>", f"<{name}y></{name}y> ", f"{{{name}}} ", *[""] * 9])
        parts.append(extra + (f"<{name}>{inner}</{name}>" if chance.random() < 0.25 else inner))
    return " ".join(parts)


def parents(line):
    return {x.tag: x.getparent().tag for x in etree.fromstring(f"<r>{line}</r>").iterdescendants()}


@pytest.mark.filterwarnings("ignore:Line")
def test_all_markup_comes_out_once_and_nested_as_it_was(translator):
    chance, sources = random.Random(0), [source for source, _ in synthetic().test.pairs]
    plain = [" ".join(chance.sample(sources, chance.randint(1, 2))) for _ in range(60)]
    lines = [with_markup(x.split(), chance, iter(range(999))) for x in plain]
    found = translator.candidates(lines, count=2, keep_markup=True)
    for line, candidates in zip(lines, found, strict=True):
        for result in (in_reverse(line), *(each.text for each in candidates)):
            spans = (Counter(re.findall(r"<.*?>|\{.*?\}", each)) for each in (line, result))
            assert next(spans) == next(spans), (line, result)
            assert parents(result) == parents(line)


def test_tags_leave_a_real_models_words_alone_and_go_with_them(translator, run_cli):
    lines = [
        "The <b>dog</b> sees a <a href='x'>cat</a>.",
        "<p>42</p>",
        "{name}",
        "A cat finds the key.",
    ]
    expected = ["Der <b>Hund</b> sieht eine <a href='x'>Katze</a>.", "<p>42</p>", "{name}"]
    expected += translator.translate(lines[3:])
    assert translator.translate(lines, keep_markup=True) == expected
    _, output, errors = run_cli(
        "translate", MODEL, "--keep-markup", stdin="\n".join(lines).encode()
    )
    assert output.splitlines() == expected and "markup" not in errors


def test_without_the_option_there_is_one_hint(translator, run_cli):
    assert (
        run_cli("translate", MODEL, stdin=b"A <b>dog</b>.\nA {cat}.\n")[2].count("--keep-markup")
        == 1
    )
    with warnings.catch_warnings(action="error", category=kt.InputWarning):
        translator.translate(["A dog."])


def test_a_line_with_too_much_markup_is_refused(translator):
    with pytest.raises(kt.InputError, match="Line 2 has over 2,000"):
        translator.translate(["", "<b>a</b>" * 1001], keep_markup=True)


def test_a_tag_around_a_last_word_does_not_shrink_to_its_stop():
    line = markup.parse(mask("We want <a>one.</a>"), use_stand_ins=True)
    links = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0.7, 0.3, 0], [0, 0, 0, 1]]) + 1e-3
    links[:2, 2] = 0.28
    pieces = ["▁We", "▁want", "▁one", "."], ["▁Wir", "▁wollen", "▁eins", "."]
    alignment = projection.Alignment(*pieces, links)
    sentence = projection.Sentence("We want one.", "Wir wollen eins.", False, alignment)
    assert "<a>eins" in projection.project(line, [sentence])
