import bz2
import csv
import gzip
import io
import json
import lzma
import random
import re
import unicodedata

import pytest

from keras_transformer import InputError, InputWarning
from keras_transformer.formats.corpus import ListCorpus
from keras_transformer.formats.file_corpus import FileCorpus
from keras_transformer.training.data.holdout import hold_out
from tests.data.saved_forms import FORMS, PAIRS
from tests.helpers import MODEL, backend_free, shared_data, train_arguments

pytestmark = [backend_free, pytest.mark.filterwarnings("ignore:.*has no header")]
SAVED_AS = {
    "utf-8": ("", str.encode),
    "bom": ("", lambda text: text.encode("utf-8-sig")),
    "utf-16 crlf": ("", lambda text: text.replace("\n", "\r\n").encode("utf-16")),
    "utf-16-be": ("", lambda text: f"\ufeff{text}".encode("utf-16-be")),
    "decomposed": ("", lambda text: unicodedata.normalize("NFD", text).encode()),
    "no last newline": ("", lambda text: text.rstrip("\n").encode()),
    "gzip": (".gz", lambda text: gzip.compress(text.encode("utf-16"))),
    "bzip2": (".bz2", lambda text: bz2.compress(text.encode())),
    "xz": (".xz", lambda text: lzma.compress(text.encode())),
}


def write(folder, form, saved_as="utf-8"):
    suffix, encode = SAVED_AS[saved_as]
    folder.mkdir(exist_ok=True)
    for name, text in form.items():
        (folder / (name + suffix)).write_bytes(text if isinstance(text, bytes) else encode(text))
    return [folder / (name + suffix) for name in form]


def read(paths, source="en", target="de"):
    return list(filter(all, FileCorpus(paths, source, target)))


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_clean_pairs_however_it_is_saved(name, tmp_path):
    for saved_as in SAVED_AS:
        assert read(write(tmp_path, FORMS[name], saved_as)) == PAIRS, saved_as


def test_several_corpora_are_read_as_one(tmp_path):
    paths = [path for name, form in FORMS.items() for path in write(tmp_path / name, form)]
    assert read(paths) == PAIRS * len(FORMS)


@pytest.mark.parametrize(
    ("names", "target", "marker", "untranslated"),
    [
        (["anki-deu-3col-excerpt.txt"], "de", "CC-BY", 0),
        (["hf-train.is-en.jsonl"], "is", '"translation"', 0),
        (["my_memory.tmx"], "ru", "</tu>", 0),
        (["newstest2014-deen-src.en.sgm", "newstest2014-deen-ref.de.sgm"], "de", "</seg>", 0),
        (["newstest2014-deen-src.de.sgm", "newstest2014-deen-ref.en.sgm"], "de", "</seg>", 0),
        (["symfony-validators.de.xlf"], "de", "</target>", 0),
        (["wmt21-sample-src-ref.xml"], "ha", "</seg>", 5),
    ],
)
def test_real_samples_give_an_independent_count(names, target, marker, untranslated):
    paths = [shared_data(f"formats/{name}.gz") for name in names]
    text = gzip.decompress(paths[0].read_bytes()).decode()
    if untranslated:
        text = "".join(re.findall("<ref .*?</ref>", text, re.DOTALL))
    pairs = list(FileCorpus(paths, "en", target))
    assert (sum(map(all, pairs)), len(pairs)) == (
        text.count(marker),
        text.count(marker) + untranslated,
    )


@pytest.mark.parametrize("seed", range(60))
def test_whatever_a_csv_writer_writes_comes_back(seed, tmp_path):
    chance = random.Random(seed)
    cells = [
        "x" + "".join(chance.choices('ab ",;\t|\\', k=chance.randrange(6))) + "y" for _ in range(8)
    ]
    pairs = list(zip(cells[:4], cells[4:], strict=True))
    text = io.StringIO()
    writer = csv.writer(
        text, delimiter=",;\t"[seed % 3], quoting=[csv.QUOTE_MINIMAL, csv.QUOTE_ALL][seed % 2]
    )
    writer.writerows([("en", "de"), *pairs])
    assert read(write(tmp_path, {"c.csv": text.getvalue()})) == pairs


@pytest.mark.parametrize(
    ("name", "content", "pairs"),
    [
        ("c.tsv", '"Stop."\t"Halt."\nGo.\tGeh.\n', [('"Stop."', '"Halt."'), ("Go.", "Geh.")]),
        ("c.tsv", '"Oh, no."\tNein.\nGo.\tGeh.\n', [("Oh, no.", "Nein."), ("Go.", "Geh.")]),
        ("c.tsv", '"Go\tGeh\nnow"\tjetzt\n', [('"Go', "Geh"), ('now"', "jetzt")]),
        ("c.csv", 'en,de\n"Two\r\nlines",Zwei\nen,de\nAlone\n', [("Two lines", "Zwei")]),
        ("c.jsonl", '{"en": "a\\nb", "de": "c"}\n{"en": "d", "de": null}', [("a b", "c")]),
        *(
            (
                "c.tmx",
                '<?xml version="1.0" encoding="ISO-8859-1"?><tmx><tu><tuv lang="en"><seg>door</seg>'
                '</tuv><tuv lang="de"><seg>Tür</seg></tuv></tu></tmx>'.encode(encoding),
                [("door", "Tür")],
            )
            for encoding in ("latin-1", "utf-8")
        ),
    ],
)
def test_close_calls(name, content, pairs, tmp_path):
    assert read(write(tmp_path, {name: content})) == pairs


def tmx(text, doctype="", code="de"):
    return (
        f'{doctype}<tmx><tu><tuv lang="en"><seg>{text}</seg></tuv>'
        f'<tuv lang="{code}"><seg>b</seg></tuv></tu></tmx>'
    )


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({"c.en": "a\n"}, "comes in two files"),
        ({"a.en": "a\n", "b.en": "b\n"}, "are both en"),
        ({"c.csv": "a, b;c, d\ne, f;g, h\n"}, "split at ',' or ';'"),
        ({"c.tsv": "1\ta\n2\tb\n"}, "no two columns of sentences"),
        ({"c.csv": "en,fr\na,b\n"}, "it names: en, fr"),
        ({"c.csv": "id,foo,bar\n1,a,b\n2,c,d\n"}, "it names: id, foo, bar"),
        ({"c.csv": "en-US,en-GB,de\na,b,c\n"}, "en could be any of en-GB, en-US"),
        ({"c.csv": "en,de\na,b\nOh, no,Nein\n"}, "line 3: 3 cells"),
        ({"c.csv": 'en,de\na,b\n"Hi" he said,c\n'}, "line 3: not valid CSV"),
        ({"c.csv": "en,de\nTür,b\n".encode("cp1252")}, "line 2: not valid UTF-8"),
        ({"c.csv": b"PK\x03\x04 and so on"}, "workbook"),
        ({"c.tsv": "a\tb\n" + "x" * 2_000_000}, "line 2: longer than"),
        ({"c.jsonl": '{"en": "a", "de": "b"}\n{"en": '}, "line 2: not valid JSON"),
        ({"c.jsonl": '{"en": "a", "de": 5}'}, "line 1 is int"),
        ({"c.jsonl": '{"en": "a", "de": "\\ud800"}'}, "not valid Unicode"),
        ({"c.jsonl": '{"is": "a", "en": "b"}'}, "it names: is, en"),
        ({"c.jsonl": '{"a": ' * 70 + "1" + "}" * 70}, "nested more than 64"),
        ({"c.jsonl": '{"a": ' * 100_000}, "nested more than 64"),
        ({"c.json": "[" * 100_000}, "nested more than 64"),
        ({"c.json": '[{"en": "a", "de": "b"}, {"en": "c"'}, "item 2: not valid JSON"),
        ({"c.json": '["a"]'}, "item 1: not an object"),
        ({"c.json": '["' + "x" * 9_000_000}, "longer than 8,000,000"),
        ({"c.tmx": tmx("a", code="fr")}, "it names: en, fr"),
        ({"c.tmx": tmx("a")[:-3]}, "not well-formed"),
        ({"c.tmx": tmx("<hi>" * 70 + "</hi>" * 70)}, "nested more than 64"),
        ({"c.tmx": tmx("x" * 9_000_000)}, "over 8,000,000"),
        ({"c.tmx": tmx("&e9;", f'<!DOCTYPE tmx [<!ENTITY e0 "ha">{LAUGHS}]>')}, "entity"),
        (
            {"c.tmx": tmx("&e;", '<!DOCTYPE tmx [<!ENTITY e SYSTEM "c.tmx">]>')},
            "&e; is not expanded",
        ),
        ({"c.xml": "<html/>"}, "of the kind <html>"),
        ({"a.sgm": "<seg id=1>a\n<seg id=2>b</seg>", "b.sgm": ""}, "line 2: a <seg>"),
        ({"a.sgm": "<seg id=1>a</seg>", "b.sgm": "<seg id=2>a</seg>"}, "has segment 1"),
        ({"a.sgm": "", "b.sgm": "<seg id=2>a</seg>"}, "has segment 2"),
        ({"a.sgm": "", "b.sgm": '<refset trglang="fr">'}, "it names: fr"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_ambiguous_or_broken_is_refused_with_its_cause(form, message, tmp_path):
    with pytest.raises(InputError, match=re.escape(message)) as failure:
        read(write(tmp_path, form))
    assert str(tmp_path) in str(failure.value)


def test_a_variety_is_chosen_by_its_code_and_a_guess_at_columns_is_announced(tmp_path):
    assert read(write(tmp_path, {"c.csv": "en-US,en-GB,de\na,b,c\n"}), "en_gb") == [("b", "c")]
    with pytest.warns(InputWarning, match="reading column 1 as en and column 2 as de"):
        assert read(write(tmp_path, {"c.tsv": "a\tb\tc\nd\te\tf\n"})) == [("a", "b"), ("d", "e")]


def test_corpus_prints_pairs_and_reports_on_them(run_cli, tmp_path):
    corpus, test = write(
        tmp_path, {"c.csv": "en,de\na b,c\na b,c\nd,d\ne,\n", "t.csv": "en,de\nd,x\nq,y\n"}
    )
    command = ("corpus", corpus, "--source", "en", "--target", "de", "--test", test)
    _, output, errors = run_cli(*command)
    assert json.loads(output.splitlines()[2]) == {"source": "d", "target": "d"}
    assert "without a target 1" in errors
    facts = json.loads(run_cli(*command, "--summary")[1])
    expected = {"pairs": 3, "duplicates": 1, "test_sources_seen": 1, "test_targets_seen": 0}
    assert facts.items() >= expected.items()
    assert (facts["source_words"]["total"], facts["source_words"]["median"]) == (5, 2)


def test_the_held_out_sample_is_seeded_and_shares_no_source():
    corpus = ListCorpus("c", [(f"s{n % 500}", f"t{n}") for n in range(1000)])
    train, valid = map(list, hold_out(corpus, 1))
    assert sorted(train + valid) == sorted(corpus) and len(valid) == 50
    assert not dict(train).keys() & dict(valid).keys()
    assert list(hold_out(corpus, 1)[1]) == valid != list(hold_out(corpus, 2)[1])


def test_train_evaluate_and_translate_take_the_formats(run_cli, tmp_path):
    (memory,), (_, source) = (write(tmp_path, FORMS[name]) for name in ("tmx 1.4", "sgml"))
    arguments = train_arguments(tmp_path, valid=None, steps=1, vocabulary_size=None)
    status, output, errors = run_cli(*arguments, "--train", memory)
    assert status == 0 and "held out" in output and "291 pairs" in errors
    assert json.loads(run_cli("evaluate", MODEL, "--test", memory, "--json")[1])["sentences"] == 6
    plain = run_cli("translate", MODEL, stdin="\n".join(en for en, _ in PAIRS).encode())[1]
    assert run_cli("translate", MODEL, "--input", source)[1] == plain
    assert "neither plain prose" in run_cli("translate", MODEL, "--input", memory)[2]
