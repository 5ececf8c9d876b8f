import io
import zipfile

import pytest
from lxml import etree

import keras_transformer as kt
from tests.documents.engines import Run, backwards, chances, random_text, same_words, shout
from tests.helpers import backend_free

pytestmark = backend_free
NAMESPACE = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
TYPE = "application/vnd.openxmlformats-officedocument.wordprocessingml"


def package(body, **others):
    parts = {"document": f"<w:body>{body}</w:body>", **others}
    types = "".join(
        f'<Override PartName="/word/{x}.xml" '
        f'ContentType="{TYPE}.{x}{".main" * (x == "document")}+xml"/>'
        for x in parts
    )
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("[Content_Types].xml", f"<Types>{types}</Types>")
        archive.writestr("word/media/a.png", b"\x89PNG")
        for name, content in parts.items():
            archive.writestr(f"word/{name}.xml", f"<w:{name} {NAMESPACE}>{content}</w:{name}>")
    return data.getvalue()


def run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def field(instruction, text):
    marks = [f'<w:r><w:fldChar w:fldCharType="{x}"/></w:r>' for x in ("begin", "separate", "end")]
    return (
        f"{marks[0]}<w:r><w:instrText>{instruction}</w:instrText></w:r>"
        + f"{marks[1]}{run(text)}{marks[2]}"
    )


def part(data, name="document"):
    return etree.XML(zipfile.ZipFile(io.BytesIO(data)).read(f"word/{name}.xml"))


def test_runs_that_look_alike_are_one_sentence_and_fields_are_words():
    body = (
        run("the d") + "<w:proofErr/>" + run("og sees ", '<w:lang w:val="en-GB"/>')
        + run("b", "<w:b/>") + run("ig", "<w:i/>") + run(" page ") + field("PAGE", "iv")
        + '<w:bookmarkStart w:id="1"/>' + run(" and ") + '<w:bookmarkEnd w:id="1"/>'
        + field('HYPERLINK "a"', "this") + '<w:r><w:footnoteReference w:id="1"/><w:tab/></w:r>'
        + "<w:del><w:r><w:delText>gone</w:delText></w:r></w:del>" + run("next")
    )  # fmt: skip
    given = package(f"<w:p><w:pPr/>{body}</w:p>")
    done = Run("a.docx", given)
    assert done.read == ["the dog sees big page X and this", "next"]
    before, after = part(given), part(done.output)
    assert "".join(x.text for x in after.iter("{*}t")) == "THE DOG SEES BIG PAGE iv AND THISNEXT"

    def others(root):
        skipped = ("r", "t", "rPr", "lang", "proofErr", "b", "i")
        return [
            (x.tag, x.text, x.values())
            for x in root.iter()
            if etree.QName(x).localname not in skipped
        ]

    assert others(before) == others(after)


def test_every_part_with_text_is_translated_and_the_others_keep_their_bytes():
    paragraph = f"<w:p>{run('a dog')}</w:p>"
    box = f"<w:p>{run('see')}<w:r><w:pict>{paragraph}</w:pict></w:r></w:p>"
    code = f'<w:p><w:pPr><w:pStyle w:val="SourceCode"/></w:pPr>{run("ls")}</w:p>'
    others = dict.fromkeys(
        ["header", "footer", "footnotes", "endnotes", "comments", "styles"], paragraph
    )
    given = package(f"<w:tbl><w:tr><w:tc>{paragraph}</w:tc></w:tr></w:tbl>{box}{code}", **others)
    done = Run("a.docx", given)
    assert [x.text for x in part(done.output).iter("{*}t")] == ["A DOG", "SEE", "A DOG", "ls"]
    before, after = (zipfile.ZipFile(io.BytesIO(x)) for x in (given, done.output))
    same = [name for name in after.namelist() if before.read(name) == after.read(name)]
    assert same == ["[Content_Types].xml", "word/media/a.png", "word/styles.xml"]
    assert done.read == ["a dog", "see"] and not done.warnings


@pytest.mark.parametrize(
    ("target", "attribute", "tag"),
    [("de", "val", "de-DE"), ("pt_PT", "val", "pt-PT"), ("ja", "eastAsia", "ja-JP")],
)
def test_the_proofing_language_is_set(target, attribute, tag):
    english = '<w:lang w:val="en-US"/>'
    body = f"<w:p>{run('a dog', '<w:b/><w:specVanish/>')}</w:p>"
    styles = f'<w:rPr>{english}</w:rPr><w:rPr><w:lang w:val="la"/></w:rPr>'
    output = Run("a.docx", package(body, styles=styles), target=target).output
    assert [etree.QName(x).localname for x in part(output).find(".//{*}rPr")][1] == "lang"
    found = [x for name in ("document", "styles") for x in part(output, name).iter("{*}lang")]
    values = [x.get(x.tag.removesuffix("lang") + attribute) for x in found]
    assert values[:2] == [tag, tag] and found[2].values() == ["la"]


def test_the_description_of_a_picture_is_translated():
    picture = '<w:drawing><docPr name="Picture 1" descr="a dog" title="dog.png"/></w:drawing>'
    root = part(Run("a.docx", package(f"<w:p><w:r>{picture}</w:r></w:p>")).output)
    assert root.find(".//docPr").values() == ["Picture 1", "A DOG", "dog.png"]


@pytest.mark.parametrize("script", [shout, backwards])
def test_random_paragraphs_keep_their_text_and_their_formatting(script):
    docx = pytest.importorskip("docx")
    for chance in chances(5):
        document = docx.Document()
        for paragraph in (document.add_paragraph() for _ in range(20)):
            for _ in range(chance.randint(1, 4)):
                added = paragraph.add_run(
                    random_text(chance) + chance.choice([" ", " ", "\t", "\n"])
                )
                added.bold, added.italic = chance.choices([None, None, True], k=2)
        document.save(given := io.BytesIO())
        done = Run("a.docx", given.getvalue(), script)
        assert "could not be placed" not in "".join(done.warnings)
        after = docx.Document(io.BytesIO(done.output)).paragraphs
        for pair in zip(document.paragraphs, after, strict=True):
            assert script is backwards or same_words(*(x.text for x in pair))
            assert len({(x.text.count("\t"), x.text.count("\n")) for x in pair}) == 1


def test_bold_type_and_links_follow_their_words():
    body = run("Press ") + run("Enter5", "<w:b/>") + run(" on ")
    body += f'<w:hyperlink w:anchor="a">{run("Page7", "<w:u/>")}</w:hyperlink>' + run(" today")
    done = Run("a.docx", package(f"<w:p>{body}</w:p>"), lambda _: "Auf Page7 heute Enter5 drücken")
    root = part(done.output)
    assert "".join(root.itertext()) == "Auf Page7 heute Enter5 drücken"
    assert "Page7" in "".join(root.find(".//{*}hyperlink").itertext())
    assert "Enter5" in "".join(root.find(".//{*}b").getparent().getparent().itertext())


def test_text_outside_a_long_link_does_not_get_its_look():
    body = f"{run('see ')}<w:hyperlink>{run('the long page', '<w:u/>')}</w:hyperlink>"
    root = part(Run("a.docx", package(f"<w:p>{body}</w:p>")).output)
    assert len(root.findall(".//{*}u")) == len(root.findall(".//{*}hyperlink//{*}u")) == 1


def test_hidden_text_blanks_and_exponents_stay():
    raised = '<w:vertAlign w:val="superscript"/>'
    body = (
        run("add 10") + run("3", raised) + run(" here") + run("a long hidden note", "<w:vanish/>")
    )
    done = Run("a.docx", package(f"<w:p>{body}{run('   ', '<w:u/>')}</w:p>"))
    assert done.read == ["add X here"]
    found = [
        (x.findtext("{*}t"), len(x[0]) - len(x[0].findall("{*}lang")))
        for x in part(done.output).iter("{*}r")
    ]
    assert found == [("ADD 10", 0), ("3", 1), (" HERE", 0), ("a long hidden note", 1), ("   ", 1)]


def test_a_faulty_or_huge_file_is_refused(monkeypatch):
    for content, message in (
        (b"\xd0\xcf\x11\xe0", "has a password"),
        (package("")[:-30], "is damaged"),
        (package("<w:p>"), r"\(word/document.xml\) is not well-formed"),
    ):
        with pytest.raises(kt.InputError, match=message):
            Run("a.docx", content)
    monkeypatch.setattr("keras_transformer.formats.docx.document.MAX_UNPACKED_BYTES", 10_000)
    with pytest.raises(kt.InputError, match="unpacks to over 10,000 bytes"):
        Run("a.docx", package(" " * 10_000))
