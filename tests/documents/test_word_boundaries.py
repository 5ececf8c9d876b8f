"""Visible markup, such as a picture, separates words. Invisible markup may stand within a word."""

import pytest

from keras_transformer.formats.file_corpus import FileCorpus
from tests.documents.engines import Run
from tests.documents.test_docx import package, part, run
from tests.documents.test_xliff import version_1, version_2
from tests.helpers import backend_free

pytestmark = backend_free


def unit(source, target=""):
    return version_1(f"<trans-unit id='1'><source>{source}</source>{target}</trans-unit>")


def unit_2(source):
    return version_2(f"<unit id='1'><segment><source>{source}</source></segment></unit>")


@pytest.mark.parametrize(
    ("name", "make", "code", "separates"),
    [
        ("a.html", str, "<img src=a.png>", True),
        ("a.html", str, "<svg><path/></svg>", True),
        ("a.html", str, "<wbr>", False),
        ("a.html", str, "<!-- a note -->", False),
        ("a.md", str, "![](a.png)", True),
        ("a.md", str, "<img src=a.png>", True),
        ("a.md", lambda text: f"{text}\n\n[^1]: 42\n", "[^1]", True),
        ("a.json", lambda text: f'["{text}"]', "<img src='a.png'>", True),
        ("a.json", lambda text: f'["{text}"]', "<input/>", True),
        ("a.json", lambda text: f'["{text}"]', "<wbr>", False),
        ("a.xlf", unit, "<x id='1' ctype='image'/>", True),
        ("a.xlf", unit, "<ph id='1'>&lt;img src='a.png'></ph>", True),
        ("a.xlf", unit_2, "<ph id='1' type='image'/>", True),
        ("a.xlf", unit_2, "<ph id='1' type='fmt'/>", False),
    ],
)
def test_only_a_visible_code_separates_words(name, make, code, separates):
    done = Run(name, make(f"the green{code}house waits"))
    assert done.read == ["the green house waits" if separates else "the greenhouse waits"]
    assert f"GREEN{code} HOUSE" in done.text if separates else "GREENHOUSE" in done.text
    assert not done.summary.flagged
    # Only visible codes are checked below, because an invisible one moves to the end of its word.
    if separates:
        copied = Run(name, make(f"the green{code}house waits"), str).text
        assert copied.count("green") == copied.count(f"green{code}house") > 0


@pytest.mark.parametrize(
    ("element", "separates"),
    [("drawing", True), ("footnoteReference", True), ("commentReference", False)],
)
def test_only_a_visible_code_separates_words_in_docx(element, separates):
    done = Run(
        "a.docx", package(f"<w:p>{run('green')}<w:r><w:{element}/></w:r>{run('house')}</w:p>")
    )
    assert done.read == ["green house" if separates else "greenhouse"]
    assert len(list(part(done.output).iter("{*}" + element))) == 1


def test_only_a_visible_code_separates_words_in_a_corpus(tmp_path):
    picture, style = "<x id='1' ctype='image'/>", "<x id='2' ctype='fmt'/>"
    source = f"{picture}Click<g id='3'>{picture * 2}</g>here {picture}to sa{style}ve{picture}."
    (path := tmp_path / "a.xlf").write_text(unit(source, f"<target>को{picture}दबाएँ</target>"))
    assert list(FileCorpus([path], "en", "de")) == [("Click here to save.", "को दबाएँ")]
