"""Reading glossaries, and finding their terms."""

import pytest

import keras_transformer as kt
from keras_transformer.core.languages import Languages
from keras_transformer.formats import glossary_files
from keras_transformer.translation.glossary import Glossary, Term
from tests.helpers import backend_free, shared_data

pytestmark = backend_free
EN_DE = Languages("en", "de")
TERMS = [("account", "Konto"), ("log in", "anmelden"), ("oil", "Öl")]


def tbx(root, entry, section, group):
    def language(code, *terms):
        return f'<{section} xml:lang="{code}">{"".join(terms)}</{section}>'

    def term(text, status="admittedTerm-admn-sts"):
        note = f'<termNote type="administrativeStatus">{status}</termNote>'
        return f"<{group}><term>{text}</term>{note}</{group}>"

    old = term("Alt", "deprecatedTerm-admn-sts")
    sides = (language("de-DE", old, term(y)) + language("en-US", term(x)) for x, y in TERMS)
    entries = "".join(f"<{entry}>{each}</{entry}>" for each in sides)
    return f"<{root}><text><body>{entries}</body></text></{root}>"


FILES = {
    "omegat.txt": "# Glossary in tab-separated format -*- coding: utf-8 -*-\n"
    "account\tKonto\nlog in\tanmelden\ta verb, not a noun\nto do\n\noil\tÖl\t\n",
    "plain.csv": "\ufeffaccount;Konto\r\nlog in;anmelden;verb\r\noil;Öl\r\n",
    "header.csv": "Our terms\nNote,German,English\n,Konto,account\nverb,anmelden,log in\n,Öl,oil\n",
    "roles.tsv": "Term\tTranslation\naccount\tKonto\nlog in\tanmelden\noil\tÖl\n",
    "numbered.csv": "#,en,de\n1,account,Konto\n2,log in,anmelden\n3,oil,Öl\n",
    "unnamed.csv": "1,account,Konto\n2,log in,anmelden\n3,oil,Öl\n",
    "reversed.csv": "ID,Translation,Term\n1,Konto,account\n2,anmelden,log in\n3,Öl,oil\n",
    "lists.json": '{"account": ["Konto"], "to do": null, "log in": "anmelden", "oil": "Öl"}',
    "mapping.json": '{"account": "Konto", "log in": "anmelden", "oil": "Öl"}',
    "2008.tbx": tbx("martif", "termEntry", "langSet", "tig"),
    "2019.xml": tbx("tbx", "conceptEntry", "langSec", "termSec"),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_terms(name, tmp_path):
    (tmp_path / name).write_text(FILES[name], encoding="utf-8", newline="")
    assert glossary_files.read(tmp_path / name, EN_DE) == TERMS


@pytest.mark.parametrize(
    "entries",
    [
        [("IT", "IT"), ("English", "Englisch"), ("German", "Deutsch")],
        [("cat", "Katze"), ("English", "Deutsch"), ("bird", "Vogel")],
    ],
)
def test_an_entry_is_not_taken_for_a_header(entries, tmp_path):
    (tmp_path / "terms.txt").write_text("\n".join(map("\t".join, entries)))
    assert glossary_files.read(tmp_path / "terms.txt", EN_DE) == entries


def test_a_real_tbx_file():
    terms = glossary_files.read(shared_data("formats/slicer-glossary.de.tbx.gz"), EN_DE)
    assert len(terms) == 9  # The other entries have no German term yet.


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("other.csv", "fr,es\nchien,perro\n", "it names: fr, es"),
        ("other.tbx", FILES["2008.tbx"].replace("de-DE", "fr"), "it names: fr, en-US"),
        ("words.txt", "account\noil\n", "no term with a translation"),
        ("unclear.csv", "a,b;c\n", "could be ',' or ';'"),
    ],
)
def test_a_bad_glossary_is_named(name, text, message, tmp_path):
    (tmp_path / name).write_text(text, encoding="utf-8")
    with pytest.raises(kt.InputError, match=message) as caught:
        Glossary.load(tmp_path / name, EN_DE)
    assert name in str(caught.value)


def test_whole_words_match_and_the_longest_comes_first():
    terms = {"bank": "Bank", "river bank account": "Flusskonto", "the river": "der Fluss"}
    glossary = Glossary.load(
        terms | {"US": "USA", "Word": "Word", "C++": "C++", "账户": "Konto"}, EN_DE
    )

    def found(sentence):
        return [term.source for term in glossary.find(sentence)]

    assert found("The river bank account of a Bank") == ["river bank account", "Bank"]
    assert found("Give us a word on banking and C") == []
    assert found("The US uses Word, C++ and 我的账户") == ["US", "Word", "C++", "账户"]


@pytest.mark.parametrize(
    ("target", "translation", "is_in"),
    [
        ("Konto", "zwei Benutzerkonten", True),
        ("Vertrag", "mit den Mietverträgen", True),
        ("gewählte Farbe", "in der gewählten Farbe", True),
        ("Öl", "der Erdölpreis", True),
        ("учётная запись", "из учётной записи", True),
        ("Konto", "der Kontakt unter Kontrolle", False),
        ("Tag", "die Etage", False),
        ("gewählte Farbe", "die Farbe", False),
    ],
)
def test_inflected_and_compounded_forms_count(target, translation, is_in):
    assert Term("source", (target,)).is_in(translation) == is_in


@pytest.mark.parametrize(
    ("language", "target", "inflected", "other"),
    [
        ("es", "luz", "las luces", "la lucha"),
        ("fr", "journal", "les journaux", "la journée"),
        ("pt", "botão", "os botões", "o boletim"),
        ("it", "banca", "le banche", "la bandiera"),
        ("ro", "fișier", "fișierelor", "fereastra"),
        ("de", "öffnen", "ist geöffnet", "ist offiziell"),
        ("de", "anmelden", "melden Sie sich an", "melden Sie sich ab"),
        ("nl", "opslaan", "wordt opgeslaan", "wordt opgelost"),
    ],
)
def test_each_languages_own_inflections_count(language, target, inflected, other):
    term = Term("source", (target,))
    assert term.is_in(inflected, language) and not term.is_in(other, language)
