import html
import re

import pytest

import keras_transformer as kt
from tests.documents.engines import Run, chances, random_text, same_words
from tests.documents.test_html import marked
from tests.helpers import backend_free

pytestmark = backend_free
VTT = """WEBVTT - a title

STYLE
::cue { color: red }

NOTE keep this

intro
00:01.000 --> 00:02.000 line:0 align:start
<v Ann>«we wait» &amp; <c.red>«see»</c>.

00:02.000 --> 00:03.000
- <i>«who is there?»</i>
- «a dog.»
"""


def srt(*cues, pause=0):
    times = [
        f"00:00:{i * (1 + pause):02},000 --> 00:00:{i * (1 + pause) + 1:02},000"
        for i in range(len(cues))
    ]
    return "".join(f"{i + 1}\n{times[i]}\n{cue}\n\n" for i, cue in enumerate(cues))


def test_only_the_text_changes():
    for name, form in (("a.vtt", VTT), ("a.srt", srt("{\\an8}«a & b.»", "♪ «la la» ♪", "12"))):
        given, expected = (x.replace("\n", "\r\n") for x in marked(form))
        assert Run(name, given).text == expected


def test_a_sentence_over_several_cues_is_translated_whole_and_shared_out():
    given = srt("<i>When the dog came home,</i>", "<i>we gave it\nfood and water.</i>", "Thanks.")
    script = {
        "When the dog came home, we gave it food and water.": (
            "Als der Hund heimkam, gaben wir ihm Futter und Wasser."
        ),
        "Thanks.": "Danke.",
    }
    expected = srt(
        "<i>Als der Hund heimkam,</i>", "<i>gaben wir ihm\nFutter und Wasser.</i>", "Danke."
    )
    assert Run("a.srt", given, script).text == expected


def test_a_pause_a_title_or_another_speaker_ends_a_sentence():
    assert len(Run("a.srt", srt("we go to", "the house", pause=5)).read) == 2
    assert len(Run("a.srt", srt("Chapter One", "It rains")).read) == 2
    assert len(Run("a.srt", srt("- we go to\n- the house")).read) == 2
    assert len(Run("a.srt", srt("We go to", "London.")).read) == 1


def test_labels_start_a_turn_and_a_minus_sign_does_not():
    assert Run("a.srt", srt("JOHN: i go to", "MARY: no", ">> a dog", "-5 degrees.")).read == [
        "JOHN: i go to",
        "MARY: no",
        "a dog -5 degrees.",
    ]


def test_no_cue_is_left_empty_and_tags_are_closed_in_each():
    assert Run("a.srt", srt("we\nall", "go"), lambda _: "Los").text == srt("Los", "Los")
    assert Run("a.srt", srt("we all", "go now"), lambda _: "我们走吧").text == srt("我们", "走吧")


def test_random_subtitles_keep_their_times_and_their_words():
    pysubs2 = pytest.importorskip("pysubs2")
    signs = [*"&'\"*_[]()#|~%!+-=:;/@.,?", "<", ">", "-->"]
    for chance in chances(40):

        def line(chance=chance):
            forms = chance.choices(["{}", "{}", "<i>{}</i>", "<b>{}</b>"], k=chance.randint(1, 2))
            return " ".join(
                x.format(html.escape(random_text(chance, signs, 4), False)) for x in forms
            )

        cues = ["\n".join(line() for _ in range(chance.randint(1, 2))) for _ in range(8)]
        given = "WEBVTT\n\n" + re.sub(r",(000)", r".\1", srt(*cues))
        text = Run("a.vtt", given).text
        before, after = (pysubs2.SSAFile.from_string(x, keep_html_tags=True) for x in (given, text))
        assert [(x.start, x.end) for x in before] == [(x.start, x.end) for x in after]
        assert all(x.text and x.text.count("</") * 2 == x.text.count("<") for x in after)
        plain = (
            "".join(re.sub(r"<.*?>|\\N", "", x.text) for x in each) for each in (before, after)
        )
        assert same_words(*plain), (given, text)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (srt("a", "b").replace("02,000", "x"), "line 6: these times"),
        (srt("a", "b").replace("-->", "->"), "line 2: these times"),
        ("Just text.", "no line of times"),
    ],
)
def test_a_faulty_file_is_refused(content, message):
    with pytest.raises(kt.InputError, match=message):
        Run("a.srt", content)
