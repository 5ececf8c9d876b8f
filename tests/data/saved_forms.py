"""The same synthetic pairs in each format, written by that format's own library or by hand."""

import csv
import io
import json
from xml.sax.saxutils import escape

PAIRS = [
    ('"Hi," she said; then left.', "„Grüß dich“, sagte sie; dann ging sie."),
    ("Tom & Mary <3", "Tom & Mary <3"),
    ('"Stop."', '"Halt."'),
    ("NA", "k. A."),
    ("It is 5 m.", "Es sind 5\u00a0m."),
    ("Go | stay", "Geh | bleib"),
]


def table(header=None, columns=lambda n, en, de: [en, de], above=(), **dialect):
    text = io.StringIO()
    rows = [columns(number, *pair) for number, pair in enumerate(PAIRS, 1)]
    csv.writer(text, lineterminator="\n", **dialect).writerows(
        [*above, *([header] if header else []), *rows[:2], [""] * len(rows[0]), *rows[2:]]
    )
    return text.getvalue()


def each(template, prepare=str):
    return "".join(
        template.format(n=number, en=prepare(en), de=prepare(de))
        for number, (en, de) in enumerate(PAIRS, 1)
    )


def json_lines(record):
    return "".join(json.dumps(record(*pair), ensure_ascii=False) + "\n\n" for pair in PAIRS)


def xml(start, template, end):
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{start}\n{each(template, escape)}{end}\n'


def sgml(kind, language, order=1):
    template = '<DOC docid="d{n}">\n<p><seg id="1"> {' + language + "} </seg></p>\n</DOC>\n\0"
    documents = each(template, lambda text: text.replace("&", "&amp;") if order == 1 else text)
    return (
        f'<{kind} srclang="any">\n{"".join(documents.split(chr(0))[::order])}</{kind.split()[0]}>\n'
    )


XLIFF_1 = '<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" version="1.2">'
FORMS = {
    "aligned": {"c.de": each("{de}\n"), "c.en": each("{en}\n")},
    "aligned txt": {"news_de.txt": each("{de}\n"), "news_en.txt": each("{en}\n")},
    "aligned opus": {"c.de-en.de": each("{de}\n\n"), "c.de-en.en": each("{en}\n\n")},
    "anki": {"deu.txt": each("{en}\t{de}\tCC-BY 2.0 (France) Attribution: #{n}\n")},
    "tatoeba": {"c.tsv": each("{n}\t{en}\t{n}0\t{de}\n")},
    "raw tsv": {"c.tsv": "Phrases\n\nde\ten\n" + each("{de}\t{en}\n")},
    "quoted tsv": {"c.tsv": table(delimiter="\t")},
    "all quoted tsv": {"c.txt": table(["EN", "DE"], delimiter="\t", quoting=csv.QUOTE_ALL)},
    "csv": {"c.csv": table()},
    "csv title": {"c.csv": table(above=[["My phrases", ""], []])},
    "semicolons": {"c.csv": "sep=;\n" + table(delimiter=";")},
    "named columns": {
        "c.csv": table(
            ["id", "Deutsch", "note", "English"],
            lambda n, en, de: [n, de, f"seen {n} times", en],
            above=[["Phrases, English, German"], []],
            delimiter=";",
        )
    },
    "codes": {"c.csv": table(["text_de", "en-US"], lambda n, en, de: [de, en])},
    "roles": {"c.csv": table(["", "tgt", "Source text"], lambda n, en, de: [n, de, en])},
    "hugging face": {
        "c.jsonl": json_lines(lambda en, de: {"id": 1, "translation": {"de": de, "en": en}})
    },
    "flat lines": {"c.json": json_lines(lambda en, de: {"deu_Latn": de, "eng_Latn": en})},
    "array": {"c.json": json.dumps([{"source": en, "target": de} for en, de in PAIRS], indent=1)},
    "nameless array": {"c": json.dumps([{"translation": {"EN": a, "DE": b}} for a, b in PAIRS])},
    "tmx 1.4": {
        "c.tmx": xml(
            '<tmx version="1.4"><header/><body>',
            '<tu><tuv xml:lang="fr"><seg>non</seg></tuv><tuv xml:lang="de-DE"><note>x</note>'
            "<seg><bpt>&lt;b></bpt>{de}<ept>&lt;/b></ept></seg></tuv><!-- no -->"
            '<tuv xml:lang="en-US"><seg>\n  <hi>{en}</hi><ph>{{1}}</ph></seg></tuv></tu>\n',
            "</body></tmx>",
        )
    },
    "tmx 1.1": {
        "c.xml": xml(
            '<!DOCTYPE tmx SYSTEM "tmx11.dtd"><tmx version="1.1"><body>',
            '<tu><tuv lang="EN"><seg>{en}<ut>\\b</ut></seg></tuv>'
            '<tuv lang="DE"><seg>{de}</seg></tuv></tu>',
            "</body></tmx>",
        )
    },
    "xliff 1.2": {
        "c.xlf": xml(
            XLIFF_1 + '<file source-language="de" target-language="en-GB"><body><group>',
            '<trans-unit id="{n}"><source><g id="1">{de}</g><x id="2"/></source>'
            "<target>{en}</target>"
            "<alt-trans><source>nein</source><target>no</target></alt-trans></trans-unit>\n",
            '<trans-unit id="0"><source>Neu</source><target state="new">Neu</target></trans-unit>'
            "</group></body></file></xliff>",
        )
    },
    "xliff 2.0": {
        "c.xliff": xml(
            '<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="en" trgLang="de"><file>',
            '<unit><segment><source><pc id="1">{en}</pc></source><target>{de}<ph id="2"/></target>'
            "</segment><ignorable><source> </source></ignorable></unit>\n",
            "</file></xliff>",
        )
    },
    "wmt xml": {
        "c.xml": xml(
            "<dataset><collection>",
            '<doc><src lang="en"><p><seg id="1">{en}</seg></p></src>'
            '<hyp lang="de"><p><seg id="1">falsch</seg></p></hyp>'
            '<ref lang="de" translator="A"><p><seg id="1">{de}</seg></p></ref>'
            '<ref lang="de" translator="B"><p><seg id="1">anders</seg></p></ref></doc>\n',
            "</collection></dataset>",
        )
    },
    "sgml": {"ref.de.sgm": sgml("refset", "de", -1), "src.en.sgm": sgml("srcset", "en")},
    "sgml and text": {"ref": sgml('refset trglang="de"', "de"), "src": each("{en}\n")},
}
