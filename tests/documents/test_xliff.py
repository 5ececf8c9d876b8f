from xml.sax.saxutils import escape

import pytest
from lxml import etree

import keras_transformer as kt
from keras_transformer.formats.file_corpus import FileCorpus
from tests.documents.engines import Run, backwards, chances, random_text, same_message, shout
from tests.helpers import backend_free

pytestmark = backend_free
MACHINE = 'state="needs-review-translation" state-qualifier="mt-suggestion"'


def version_1(units, attributes=' target-language="de"'):
    return (
        "<?xml version='1.0'?>\n<!-- <source>No</source> -->\n"
        '<xliff  version="1.2"\n  xmlns="urn:oasis:names:tc:xliff:document:1.2">\n'
        f"<file source-language='en-US'{attributes}><body>\n{units}\n</body></file></xliff>\n"
    )


def version_2(units):
    root = '<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en">'
    return f'{root}<file id="f">{units}</file></xliff>'


def test_targets_are_inserted_and_all_else_keeps_its_bytes():
    unit = "<trans-unit id='1'>\n\t<source>a &quot;b&#34; <x id='1' /> <![CDATA[<c]]></source>{}\n"
    unit += "\t<note>Hi</note>\n</trans-unit>"
    target = f"\n\t<target {MACHINE}>A \"B\" <x id='1' /> &lt;C</target>"
    given, expected = version_1(unit.format(""), ""), version_1(unit.format(target))
    for saved in (
        lambda x: x.encode(),
        lambda x: x.replace("\n", "\r\n").encode("utf-16"),
        lambda x: ("\ufeff" + x).encode("utf-16-be"),
    ):
        assert Run("a.xlf", saved(given)).output == saved(expected)


def test_an_older_encoding_stays():
    given = version_1("<trans-unit><source>für</source></trans-unit>")
    given = given.replace("?>", " encoding='ISO-8859-1'?>").encode("latin-1")
    assert etree.XML(Run("a.xlf", given, {"für": "é字"}).output).findtext(".//{*}target") == "é字"


def test_a_control_character_from_the_memory_does_not_break_the_file():
    run = Run(
        "a.xlf", version_1("<trans-unit><source>a</source></trans-unit>"), memory={"a": "b\vc"}
    )
    assert etree.XML(run.output).findtext(".//{*}target") == "b c"


def test_locked_final_and_translated_units_stay():
    given = version_1(
        """<group translate="no"><trans-unit><source>a</source></trans-unit></group>
        <trans-unit approved="yes"><source>a</source></trans-unit>
        <trans-unit xmlns:mq="mq" mq:locked="locked"><source>a</source></trans-unit>
        <trans-unit><source>a</source><target state="final"/></trans-unit>
        <trans-unit><source>a</source><target>a</target></trans-unit>
        <trans-unit><source>a</source><target state="new">b</target></trans-unit>"""
    )
    run = Run("a.xlf", given)
    assert run.text == given and run.summary.left_alone == 6
    given = version_1('<trans-unit><source>a</source><target state="new">a</target></trans-unit>')
    assert f"<target {MACHINE}>A</target>" in Run("a.xlf", given).text


def test_marked_sentences_are_filled_one_by_one():
    marks = '<mrk mtype="seg" mid="1">{}</mrk> <g id="1"><mrk mtype="seg" mid="2">{}</mrk></g>'
    source = f"<source>a. b.</source><seg-source>{marks.format('a.', 'b.')}</seg-source>"
    for old, first in (
        ("", "A."),
        ("<target/>", "A."),
        (f"<target>{marks.format('x', '')}</target>", "x"),
    ):
        run = Run("a.xlf", version_1(f"<trans-unit>{source}{old}</trans-unit>"))
        assert f"</seg-source><target {MACHINE}>{marks.format(first, 'B.')}</target>" in run.text


def test_a_placeholder_is_read_as_a_word_and_matches_the_memory(tmp_path):
    source = 'between <x id="A" equiv-text="{{ low }}"/> and <ph id="2">%s</ph> items'
    given = version_1(f"<trans-unit><source>{source}</source></trans-unit>")
    assert Run("a.xlf", given).read == ["between X and Y items"]
    given = given.replace('<ph id="2">%s</ph>', '<x id="2"/>')
    run = Run("a.xlf", given, memory={"between {{ low }} and {2} items": "{2} bis {{ low }}"})
    assert '"exact-match"><x id="2"/> bis <x id="A" equiv-text="{{ low }}"/></target>' in run.text


def test_problems_become_notes_and_drafts_are_no_training_pairs(tmp_path):
    segment = '<segment state="initial"><source>Wait 50 days</source></segment>'
    for given in (
        version_1("<trans-unit><source>Wait 50 days</source></trans-unit>"),
        version_2(f"<unit><originalData/>{segment}{segment}</unit>"),
        version_2(f"<unit><notes><note>Hi</note></notes>{segment}</unit>"),
    ):
        run = Run("a.xlf", given, lambda _: "Warte", defaults=True, fuzzy=False)
        root = etree.XML(run.output)
        assert "the number 50" in root.findall(".//{*}note")[-1].text
        assert all(x[0].tag.endswith("notes") for x in root.iter("{*}unit"))
        assert root.get("trgLang", "de") == "de" and "needs-review" in run.text
        (tmp_path / "a.xlf").write_bytes(run.output)
        assert set(FileCorpus([tmp_path / "a.xlf"], "en", "de")) == {("Wait 50 days", "")}


def random_source(chance, forms, numbers, depth=0):
    pieces = []
    for _ in range(chance.randint(1, 3)):
        inner = random_source(chance, forms, numbers, depth + 1) if depth < 2 else "word"
        code = chance.choice(forms).format(next(numbers), inner)
        pieces += [escape(random_text(chance, most_words=3)), code]
    return chance.choice(["", " "]).join(pieces)


@pytest.mark.parametrize("script", [str, shout, backwards])
@pytest.mark.parametrize("version", [1, 2])
def test_random_units_keep_their_text_and_their_codes(version, script):
    forms = {
        1: [
            '<g id="{0}">{1}</g>',
            '<x id="{0}"/>',
            '<bx id="{0}"/>{1}<ex id="{0}"/>',
            '<ph id="{0}">&lt;br/></ph>',
        ],
        2: ['<pc id="{0}">{1}</pc>', '<ph id="{0}"/>', '<sc id="{0}"/>{1}<ec startRef="{0}"/>'],
    }[version]
    for chance in chances(20):
        sources = [
            f"<source>{random_source(chance, forms, iter(range(999)))}</source>" for _ in "abc"
        ]
        if version == 1:
            given = version_1("".join(f"<trans-unit>{x}</trans-unit>" for x in sources))
        else:
            given = version_2("".join(f"<unit><segment>{x}</segment></unit>" for x in sources))
        run = Run("a.xlf", given, script)
        assert "could not be placed" not in "".join(run.warnings)
        root = etree.XML(run.output)
        for pair in zip(root.iter("{*}source"), root.iter("{*}target"), strict=True):
            before, after = ([(x.tag, *x.values()) for x in y.iterdescendants()] for y in pair)
            assert sorted(before) == sorted(after)
            starts = {x[1]: i for i, x in enumerate(after) if x[0].endswith(("bx", "sc"))}
            assert all(starts[x[1]] < i for i, x in enumerate(after) if x[0].endswith(("ex", "ec")))
            texts = ["".join(x.itertext()).replace("<br/>", "") for x in pair]
            assert script is backwards or same_message(*texts), texts


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (version_1("<trans-unit><source>a</trans-unit>"), "not well-formed XML.*line 6"),
        ("<tmx/>", "of the kind <tmx>"),
        (
            version_1("<trans-unit><source>a</source></trans-unit>", ' target-language="fr"'),
            "line 6.*into fr",
        ),
        (
            '<!DOCTYPE a [<!ENTITY e SYSTEM "secret.txt">]>\n<xliff>&e;</xliff>',
            "line 2: the entity",
        ),
        ('<!DOCTYPE a [<!ENTITY e "b">]><xliff a="&e;"/>', "declares an entity"),
    ],
)
def test_a_faulty_file_is_refused(content, message):
    with pytest.raises(kt.InputError, match=message):
        Run("a.xlf", content)
