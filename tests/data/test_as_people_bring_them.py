"""Tables, shards and translators' files that are not tidy; `--columns` and `--clean`."""

import json
import re
import sqlite3

import pytest

import keras_transformer as kt
from keras_transformer.formats.file_corpus import FileCorpus
from tests.data.test_formats import read, write
from tests.helpers import MODEL, backend_free, train_arguments

pytestmark = [backend_free, pytest.mark.filterwarnings("ignore:.*has no header")]
PAIRS = [("It rains.", "Es regnet."), ("We wait.", "Wir warten.")]
(A, B), (C, D) = PAIRS


def xliff(units):
    return f'<xliff><file source-language="en" target-language="de">{units}</file></xliff>'


def unit(source, target, attributes=""):
    return (
        f"<trans-unit {attributes}><source>{source}</source><target>{target}</target></trans-unit>"
    )


def po(language, entries, charset="UTF-8", plurals="nplurals=2; plural=(n != 1);"):
    header = f"Language: {language}\\nContent-Type: text/plain; charset={charset}\\n"
    return f'msgid ""\nmsgstr "{header}Plural-Forms: {plurals}\\n"\n\n{entries}'


SEGMENTS = " ".join(f'<mrk mtype="seg" mid="{number}">{{}}</mrk>' for number in range(3))
KEPT = unit(C, D, 'translate="yes"')
FORMS = {
    "language columns": {"t.txt": f"eng\tdeu\t{A}\t{B}\neng\tfra\tNo.\tNon.\ndeu\teng\t{D}\t{C}\n"},
    "codes beside texts": {"t.tsv": f"1\tde-DE\t{B}\ten-US\t{A}\n2\tde-DE\t{D}\ten-US\t{C}\n"},
    "rows that end in CR": {"t.csv": f"en,de\r{A},{B}\r{C},{D}\r"},
    "ids": {"t.tsv": f"s-001\t{A}\t{B}\ns-002\t{C}\t{D}\n"},
    "keys": {"t.csv": f"app.rain,{A},{B}\napp.wait_now,{C},{D}\n"},
    "suffixes": {"t.csv": f"german_sent,EnglishText\n{B},{A}\n{D},{C}\n"},
    "directions": {
        "t.csv": f"Source Language,tgt_lang,source,target\nen,de,{A},{B}\nGerman,English,{D},{C}\n"
    },
    "one direction column": {
        "t.csv": f"source,target,target_locale\n{A},{B},de\n{A},Non,fr\n{C},{D},de\n"
    },
    "directions in JSON": {
        "t.jsonl": json.dumps({"src_lang": "en", "tgt_lang": "de", "src": A, "tgt": B})
        + "\n"
        + json.dumps({"src_lang": "de", "tgt_lang": "en", "src": D, "tgt": C})
    },
    "a title of two cells": {"t.csv": f"Phrases,2024\nen,de\n{A},{B}\n{C},{D}\n"},
    "shards": {"de_2.txt": D, "de_1.txt": B, "en_1.txt": A, "en_2.txt": C},
    "shards by suffix": {"a.de-en.de": B, "b.de-en.de": D, "a.de-en.en": A, "b.de-en.en": C},
    "a language in both names": {"de_news.src": f"{A}\n{C}", "de_news.tgt": f"{B}\n{D}"},
    "blank last lines": {"t.en": f"{A}\n{C}\n\n \n", "t.de": f"{B}\n{D}"},
    "po": {
        "t.po": po(
            "de_AT",
            f'msgctxt "x"\nmsgid "It "\n"rains."\nmsgstr "{B}"\n\n'
            '#, fuzzy\nmsgid "a"\nmsgstr "b"\n\n'
            f'msgid "c"\nmsgstr ""\n\nmsgid "We\\nwait."\nmsgstr "{D}"\n\n'
            '#~ msgid "d"\n#~ msgstr "e"\n',
        )
    },
    "po into the source": {
        "t": po("en", f'msgid "{B}"\nmsgstr "{A}"\n\nmsgid "{D}"\nmsgstr "{C}"\n')
    },
    "po plurals": {
        "t.po": po(
            "de",
            f'msgid "{A}"\nmsgid_plural "{C}"\nmsgstr[0] "x"\nmsgstr[1] "{B}"\nmsgstr[2] "{D}"\n',
            plurals="nplurals=3; plural=(n==0 ? 0 : n==1 ? 1 : 2);",
        )
    },
    "sdlxliff": {
        "t.sdlxliff": xliff(
            f"<header><internal-file>{'A' * 11_000_000}</internal-file></header><trans-unit>"
            f"<source>All.</source><seg-source>{SEGMENTS.format(A, 'Not yet.', C)}</seg-source>"
            "<target>"
            + SEGMENTS.format(
                B,
                "",
                'Wir <mrk mtype="x-sdl-deleted">gehen</mrk><mrk mtype="x-sdl-added">warten</mrk>.',
            )
            + "</target></trans-unit>"
        )
    },
    "not to translate": {
        "t.xlf": xliff(unit(A, B) + f'<group translate="no">{unit("ID", "ID")}{KEPT}</group>')
    },
    "xliff 2": {
        "t.xlf": f'<xliff srcLang="en" trgLang="de"><unit><segment state="initial">'
        f"<source>{A}</source><target>{B}</target></segment>"
        '<segment state="initial"><source>x</source><target>x</target>'
        '</segment><segment><source>We<ph type="fmt" subType="xlf:lb"/>wait.</source>'
        f"<target>{D}</target></segment></unit></xliff>"
    },
    "line breaks": {
        "t.xlf": xliff(
            unit('It<x ctype="lb"/>rains.', "Es <ph>&lt;BR /></ph> regnet.")
            + unit('We<x equiv-text="&#10;"/>wait.', 'Wir war<x ctype="x-bold"/>ten.')
        )
    },
}


@pytest.mark.parametrize("name", FORMS)
def test_each_gives_the_clean_pairs(name, tmp_path):
    for saved_as in ("utf-8", "utf-16 crlf", "gzip")[: 1 if name == "sdlxliff" else 3]:
        assert read(write(tmp_path, FORMS[name], saved_as)) == PAIRS, saved_as


def test_folders_may_name_the_languages(tmp_path):
    paths = [*write(tmp_path / "de", {"a": B, "b": D}), *write(tmp_path / "en", {"a": A, "b": C})]
    assert read(paths) == PAIRS


def test_a_po_file_may_declare_an_older_encoding(tmp_path):
    text = po("de", 'msgid "door"\nmsgstr "Tür"\n', "ISO-8859-1")
    for encoding in ("latin-1", "utf-8"):
        assert read(write(tmp_path, {"t.po": text.encode(encoding)})) == [("door", "Tür")]


def test_commas_in_a_cell_of_several_lines_are_no_stray_quote(tmp_path):
    text = 'en,de\n"Dear Sir,\n1,000 thanks, and bye",Danke\n'
    assert read(write(tmp_path, {"t.csv": text})) == [("Dear Sir, 1,000 thanks, and bye", "Danke")]


@pytest.mark.parametrize(
    "record",
    [
        lambda en, de: {"id": 1, "translation": {"de": de, "en": en}},
        lambda en, de: {"translation": {"language": ["de", "en"], "translation": [de, en]}},
        lambda en, de: {"German": de, "English": en, "score": 0.5},
    ],
)
def test_parquet(record, tmp_path):
    import pyarrow.parquet

    table = pyarrow.Table.from_pylist([record(*pair) for pair in (*PAIRS, ("Alone.", None))])
    for name in ("t.parquet", "nameless"):
        pyarrow.parquet.write_table(table, tmp_path / name, row_group_size=1)
        assert read([tmp_path / name]) == PAIRS


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (
            {"t.tsv": "Thanks\tDanke\nEnglish\tDeutsch\nYes\tJa\n"},
            "line 2: English, Deutsch may be",
        ),
        ({"t.csv": f'en;de\n"Stop;Halt\n{A};{B}\n15";Schirm\n'}, "line 2: a quote opens"),
        ({"t.csv": f'en,de\nStop,"Halt\n{A},{B}\nScreen,15"\n'}, "line 2: a quote opens"),
        ({"t.csv": f"sentence1,sentence2\n{A},{B}\n"}, "it names: sentence1, sentence2"),
        ({"t.csv": f"key,one,two\ns-1,{A},{B}\ns-2,{C},{D}\n"}, "--columns"),
        ({"t.tsv": "eng\tfra\tNo.\tNon.\neng\tfra\tYes.\tOui.\n"}, "it names: eng, fra"),
        ({"t.jsonl": '{"tgt_lang": "fr", "src": "a", "tgt": "b"}'}, "it names: fr"),
        ({"en_1.txt": A, "en_2.txt": C, "de_1.txt": B, "de_3.txt": D}, "are both en"),
        ({"news.en": A, "news.fr": B}, "news.fr says fr"),
        ({"spa_1.txt": A, "deu_1.txt": B}, "spa_1.txt says spa"),
        ({"t.en": f"{A}\r{C}", "t.de": f"{B}\r{D}"}, "bare CR"),
        ({"t.en": f"{A}\r{C}\n", "t.de": f"{B}\r{D}\n"}, "bare CR"),
        ({"t.en": f"{A}\n\n{C}\n", "t.de": f"{B}\n"}, "has 3 lines"),
        ({"t.po": po("fr", 'msgid "a"\nmsgstr "b"\n')}, "it names: fr"),
        ({"t.po": po("de", 'msgid "a"\nmsgtxt "b"\n')}, "line 5: not valid PO"),
        ({"t.po": po("de", 'msgid "a"\nmsgstr "bc\n')}, "line 5: not valid PO"),
        ({"t.csv": f"id,src_lang,tgt_lang,tgt\n1,en,de,{B}\n2,de,en,{C}\n"}, "it names: id"),
        ({"t.parquet": b"PAR1 and no more"}, "no Parquet file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_ambiguous_is_refused_with_its_cause(form, message, tmp_path):
    with pytest.raises(kt.InputError, match=re.escape(message)) as failure:
        read(write(tmp_path, form))
    assert str(tmp_path) in str(failure.value)


def test_a_row_whose_language_is_no_code_is_named(tmp_path):
    form = {"t.csv": f"src_lang,tgt_lang,src,tgt\nen,de,{A},{B}\nen.,de,{C},{D}\n"}
    with pytest.warns(kt.InputWarning, match="language is 'en.'"):
        read(write(tmp_path, form))


def test_columns_by_name_and_by_number(tmp_path, run_cli):
    def columns(form, *names):
        return list(FileCorpus(write(tmp_path, form), "en", "de", names))

    named = {"t.csv": f"My table\nout,note,Orig\n{B},x,{A}\n{D},y,{C}\n"}
    assert columns(named, "orig", "out") == PAIRS
    assert columns({"t.json": json.dumps([{"a": x, "b": y} for x, y in PAIRS])}, "a", "b") == PAIRS
    words = {"w.tsv": "Danke\tThanks\nDeutsch\tEnglish\n"}
    assert columns(words, 2, 1) == [("Thanks", "Danke"), ("English", "Deutsch")]
    assert columns({"h.tsv": f"en\tde\n{A}\t{B}\n"}, 1, 2) == PAIRS[:1]
    for names, message in ((("orig", "to"), "no --columns orig and to"), ((1, 4), "two of 1 to 3")):
        with pytest.raises(kt.InputError, match=message):
            columns(named, *names)
    flags = tmp_path / "t.csv", "--columns", "orig", "out"
    assert run_cli("corpus", *flags, "--source", "en", "--target", "de")[1].count("\n") == 2
    assert json.loads(run_cli("evaluate", MODEL, "--json", "--test", *flags)[1])["sentences"] == 2


def test_clean_drops_and_counts_each_reason_and_only_on_request(tmp_path, run_cli):
    rows = [
        *PAIRS,
        PAIRS[0],
        ("Same text.", "same  text."),
        ("Hi", "Sehr " * 20),
        ("OK", "In Ordnung"),
    ]
    rows += [("A test.", "Anders."), ("Other.", "EIN TEST.")]
    tables = {"c.tsv": [("en", "de"), *rows], "t.tsv": [("en", "de"), ("A test.", "Ein Test.")]}
    corpus, test = write(
        tmp_path, {k: "".join(f"{a}\t{b}\n" for a, b in x) for k, x in tables.items()}
    )
    command = ("corpus", corpus, "--source", "en", "--target", "de", "--test", test, "--summary")
    assert json.loads(run_cli(*command)[1])["pairs"] == 8
    facts = json.loads(run_cli(*command, "--clean")[1])
    assert (facts["pairs"], list(facts["dropped"].values())) == (3, [1, 1, 1, 2])

    arguments = train_arguments(
        tmp_path, train=[corpus], test=[test], steps=3, vocabulary_size=None
    )
    for _ in range(2):  # The second time from the cache.
        errors = run_cli(*arguments, "--clean")[2]
        assert (
            "3 pairs" in errors
            and "1 duplicates, 1 untranslated, 1 of absurd lengths, 2 in" in errors
        )
    assert "--clean was True" in run_cli(*arguments)[2]


@pytest.mark.parametrize("language", ["de_DE.UTF-8", "de@euro"])
def test_every_po_file_that_gettext_accepts_is_read(language, tmp_path):
    entries = (
        f'#no space\nmsgid"{A}"\nmsgstr "{B}"\n'
        '#, fuzzy\n#~| msgid "a"\n#~ msgid "b"\n#~ msgstr "c"\n'
        f'msgid "{C}"\nmsgstr "{D}"\n#~| msgid "last"\n'
    )
    text = po(
        language, entries, plurals="nplurals=INTEGER; plural=EXPRESSION;\\nPO-Revision-Date: 1.2.20"
    )
    assert read(write(tmp_path, {"t.po": text})) == PAIRS
    (path,) = write(tmp_path, {"t.po": text.replace(language, "sr@latin")})
    assert (
        list(FileCorpus([path], "en", "sr")) == list(FileCorpus([path], "en", "sr-Latn")) == PAIRS
    )


def test_a_placeholder_leaves_no_hole_and_keys_are_warned_of(tmp_path):
    source = 'From <x id="1"/> to "<ph id="2">%s</ph>" in<x id="3" equiv-text="{n}"/><x id="4"/>'
    text = xliff(unit(source, '<ph>&lt;img/></ph> Von <x id="1"/>.'))
    assert read(write(tmp_path, {"t.xlf": text})) == [('From {1} to "%s" in{n}', "Von {1}.")]
    with pytest.warns(kt.InputWarning, match="2 of 2 sources look like keys"):
        read(write(tmp_path, {"t.xlf": xliff(unit("cart.empty", B) + unit("pay_now", D))}))


@pytest.mark.parametrize("header", ["", "en\tde\n"])
def test_some_rows_may_have_a_comment(header, tmp_path):
    with pytest.warns(kt.InputWarning) as caught:
        found = read(write(tmp_path, {"t.tsv": f"{header}train\tZug\nroad\tWeg\tnot a street\n"}))
    assert found == [("train", "Zug"), ("road", "Weg")] and "as a comment" in str(
        caught[-1].message
    )
    with pytest.raises(kt.InputError, match="3 cells"):  # This tab is more likely in a sentence.
        read(write(tmp_path, {"t.tsv": f"en\tde\n{A}\t{B}\nWe\twait.\t{D}\n"}))


def test_a_parquet_column_that_python_cannot_hold_is_ignored(tmp_path):
    arrow, parquet = (pytest.importorskip(name) for name in ("pyarrow", "pyarrow.parquet"))
    late, exact = (arrow.array([2**60 + 1, 1], arrow.timestamp(unit)) for unit in ("us", "ns"))
    texts = arrow.StructArray.from_arrays([[A, C], [B, D], late], ["en", "de", "time"])
    parquet.write_table(
        arrow.table({"a": late, "b": exact, "translation": texts}), tmp_path / "t.parquet"
    )
    assert read([tmp_path / "t.parquet"]) == PAIRS


def test_a_full_temporary_folder_is_named(run_cli, tmp_path, monkeypatch):
    def connect(name, connect=sqlite3.connect):
        (database := connect(name)).execute("PRAGMA max_page_count = 2")
        return database

    monkeypatch.setattr(sqlite3, "connect", connect)
    paths = write(tmp_path, {"t.tsv": "en\tde\n" + "".join(f"a {n}\tb {n}\n" for n in range(999))})
    status, _, errors = run_cli("corpus", *paths, "--source=en", "--target=de", "--clean")
    assert status == 2 and "set TMPDIR" in errors
