import random
import re
from collections import Counter

import numpy as np
import pytest
from lxml import etree

import keras_transformer as kt
from keras_transformer.text import projection
from keras_transformer.text.grouping import grouped
from keras_transformer.text.parsing import parse_line
from keras_transformer.text.segment import WORDS, codes_in, spelled
from keras_transformer.text.stand_ins import reading_of
from tests.documents.engines import backwards, tokenizer
from tests.helpers import MODEL, backend_free, synthetic, write_corpus
from tests.scripted import scripted, with_copies_allowed

pytestmark = backend_free
PLACEHOLDERS = """{name} {0} {} {n:.2f} {{count}} ${user} %s %d %1$s %(n)s %.2f %@ %{who}
    https://example.com/a_(b)?c=1&d=2#e www.example.org ann.b+c@mail.example.de
    :days $name `a` %-5s %lu %B {w}x{h}px %02d:%02d v{n} %dth &copyright;
    $t(a.b) $USER$ [X12X] %(length) C:\\new\\table.txt""".split()


@pytest.mark.parametrize(
    "span", [*PLACEHOLDERS, "<code>a b</code>", "{n, plural, one {x} other {y}}", "<file>"]
)
def test_a_placeholder_or_an_address_is_taken_whole(span):
    parts = grouped(parse_line(f"See ({span}), or {span}.", keeps_markup=True).parts)
    assert [code.text for code in codes_in(parts) if code.kind in WORDS] == [span, span]


@pytest.mark.parametrize(
    "text",
    [
        *("a < b and c > d", "a<b and c>d", "100% sure", "`a' and `b'", "'{' or '}'", "<3 you>"),
        *(
            "at 9:30",
            "the _id field",
            "Set O_APPEND",
            "Set Content_Type",
            "<No name>",
            "50 %ig",
            "I love rock&roll",
            "Bed&breakfast",
            "R&D",
            "f**k and s**t",
            "a | b",
        ),
        *(
            "the set {apples and pears}",
            "it costs $1",
            "2 * 3 * 4",
            "snake_case_name",
            "MM/dd/yyyy",
        ),
    ],
)
def test_ordinary_text_is_no_markup(text):
    segment = parse_line(text, keeps_markup=True)
    assert segment.parts == [text] and not segment.escapes


def in_reverse(line):
    """Through a model that writes each sentence's words backwards, and attends to just those."""
    return scripted(tokenizer(), backwards).review([line], repair=False)[0].text


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("a <b>b c</b> d e", "E D <b>C B</b> A"),
        ("<a href='x>y'>a <i>b</i></a> c", "C <a href='x>y'><i>B</i> A</a>"),
        ("<p>a b</p><p><b>c</b> d</p>", "<p>B A</p><p>D <b>C</b></p>"),
        ("<ul> <li>a b</li> <li>c</li> </ul>", "<ul> <li>B A</li> <li>C</li> </ul>"),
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
    found = translator.candidates(lines, count=2)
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
    assert translator.translate(lines) == expected
    _, output, errors = run_cli("translate", MODEL, stdin="\n".join(lines).encode())
    assert output.splitlines() == expected and "markup" not in errors


@with_copies_allowed()
def test_on_request_and_in_evaluate_the_model_reads_markup_as_text(run_cli, tmp_path, monkeypatch):
    model = scripted(tokenizer(), str)
    model.review(["A <b>dog</b> &amp; {cat}."], keep_markup=False, repair=False)
    assert model.engine.read == ["A <b>dog</b> &amp; {cat}."]
    monkeypatch.setattr("keras_transformer.cli.opening.load_translator", lambda *_, **__: model)
    run_cli("translate", MODEL, "--no-keep-markup", "--no-repair", stdin=b"A <i>cat</i>.")
    run_cli("evaluate", MODEL, "--test", *write_corpus(tmp_path, "a", [("A <u>cow</u>.", "Kuh.")]))
    assert model.engine.read[1:] == ["A <i>cat</i>.", "A <u>cow</u>."]


def test_a_line_with_too_much_markup_is_refused(translator):
    with pytest.raises(kt.InputError, match="Line 2 has over 2,000"):
        translator.translate(["", "<b>a</b>" * 1001])


def test_a_tag_around_a_last_word_does_not_shrink_to_its_stop():
    line = reading_of(parse_line("We want <a>one.</a>", True).parts, use_stand_ins=True)
    links = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0.7, 0.3, 0], [0, 0, 0, 1]]) + 1e-3
    links[:2, 2] = 0.28
    pieces = ["▁We", "▁want", "▁one", "."], ["▁Wir", "▁wollen", "▁eins", "."]
    alignment = projection.Alignment(*pieces, links)
    sentence = projection.Sentence("We want one.", "Wir wollen eins.", False, alignment)
    assert "<a>eins" in spelled(projection.project(line, [sentence]))


def test_with_a_prefix_of_ones_own_markup_is_kept_only_on_request():
    model = scripted(tokenizer().with_prefix("A"), lambda _: "Kurz")
    assert model.review(["See <b>it</b>"])[0].text == "Kurz"
    assert "<b>" in model.review(["See <b>it</b>"], keep_markup=True)[0].text
