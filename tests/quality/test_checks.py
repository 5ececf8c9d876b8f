"""Each check, on synthetic pairs."""

import random

import babel.numbers
import pytest

from keras_transformer.translation import checks, lengths, numbers
from tests.helpers import backend_free

pytestmark = backend_free
LONG = "The pump stops when the tank is empty, and it starts again when you have filled the tank."


def kinds(source, translation, *languages, **facts):
    pair = checks.Pair(source, translation, *(languages or ("en", "de")), **facts)
    return [problem.kind for check in checks.FOR_TRANSLATION for problem in check(pair)]


@pytest.mark.parametrize(
    ("source", "translation", "expected"),
    [
        (LONG, "Die Pumpe stoppt, wenn der Tank leer ist.", ["omission"]),
        (
            LONG,
            "Die Pumpe stoppt bei leerem Tank und startet wieder, wenn Sie ihn gefüllt haben.",
            [],
        ),
        ("Eat fruit such as figs.", "Essen Sie viel Obst wie z.", ["omission"]),
        ("It is 300 meters.", "Es sind genau 300 m.", []),
        ("Order AB-1200-XL.", "Bestelle AB-1200-XLS.", ["number"]),
        ("COVID-19 spreads.", "Covid-19 breitet sich aus.", []),
        ("Go to part b.", "Gehen Sie zu Teil b.", []),
        ("It is a good dog.", "Es ist ein guter Hund ein guter Hund ein guter Hund.", ["loop"]),
        ("No, no, no, no, no!", "Nein, nein, nein, nein, nein!", []),
        (
            "He said that the tank was not empty.",
            "Er sagte: the tank was not empty.",
            ["untranslated"],
        ),
        ("Open the lid.", "Open the lid.", ["untranslated"]),
        ("The Bank of New South Wales", "Die Bank of New South Wales", []),
    ],
)
def test_problems_of_meaning(source, translation, expected):
    assert kinds(source, translation) == expected


def test_the_expected_length_follows_the_languages():
    assert not kinds(LONG, "水箱空了水泵就会停止，加满水箱后水泵会再次启动。", "en", "zh")
    assert kinds(LONG, "水泵停止。", "en", "zh") == ["omission"]
    assert not kinds("Open the lid.", "Open the lid.", "en-US", "en-GB")


def test_placeholders_are_copied_once():
    assert kinds("X is here.", "X ist X hier.", stand_ins=("X",)) == ["placeholder"]
    assert kinds("Buy 23 now.", "Kauf es jetzt.", stand_ins=("23",)) == ["placeholder"]


@pytest.mark.parametrize(
    ("source", "translation", "lost"),
    [
        ("1,234.50 and 10,000", "1.234,50 und 10 000", []),
        ("12,34,567", "1.234.567", []),
        ("130mph (210km/h)", "130 mph", ["210"]),
        ("3.5 litres", "35 Liter", ["3.5"]),
        ("3.05", "3,5", ["3.05"]),
        ("1,500", "1,5", ["1,500"]),
        ("20 of 20", "20 davon", ["20"]),
        ("at -5 degrees", "bei 5 Grad", ["-5"]),
        ("at 5 degrees", "bei -5 Grad", ["5"]),
        ("1 dog", "einige Hunde", ["1"]),
        ("pages 3-5", "Seiten 3 bis 5", []),
        ("at 3:30 p.m.", "um 15.30 Uhr", []),
        ("at 8:00", "um 8 Uhr", []),
        ("Stay 2 nights", "Bleib 14 Nächte", ["2"]),
        ("See below: it is -5", "Siehe unten: es ist 5", ["-5"]),
        ("3 dogs", "15 Hunde", ["3"]),
        ("3 dogs", "drei Hunde", []),
        ("on 2024-05-01", "am 01.05.2024", []),
        ("on May 5, 300 came", "am Mai 5 300", []),
        ("25 days", "٢٥ Tage", []),
    ],
)
def test_numbers(source, translation, lost):
    assert numbers.missing(source, translation, "de") == lost


@pytest.mark.parametrize("locale", ["de", "de_CH", "fr", "hi", "ru"])
def test_a_number_is_the_same_in_any_locale_until_a_digit_changes(locale):
    chance = random.Random(0)
    for _ in range(200):
        value = chance.randint(13, 10 ** chance.randint(2, 9)) + chance.choice([0, 0.5, 0.25])
        source = babel.numbers.format_decimal(value, locale="en")
        for other, lost in ((value, []), (value + 1, [source]), (value * 10, [source])):
            written = babel.numbers.format_decimal(other, locale=locale)
            assert numbers.missing(f"It is {source}.", f"Es: {written}.", "de") == lost, written


@pytest.mark.parametrize(
    ("language", "three", "third", "thirty"),
    [
        ("it", "tre cani", "il terzo cane", "trenta treni"),
        ("nl", "drie honden", "de derde hond", "dertig honden"),
        ("ro", "trei câini", "cei trei câini", "treizeci de câini"),
        ("ru", "с тремя собаками", "третья собака", "тридцать собак"),
        ("de-AT", "dreijährige Hunde", "der dritte Hund", "dreißig Hunde"),
        ("pl", "trzy psy", "z trzema psami", "trzydzieści psów"),
        ("zh", "三只狗", "第三只狗", "五只狗"),
    ],
)
def test_a_number_may_be_spelled_out_in_any_language(language, three, third, thirty):
    found = [numbers.missing("3 dogs", text, language) for text in (three, third, thirty)]
    assert found == [[], [], ["3"]]


def test_without_number_words_only_other_digits_are_reported():
    assert numbers.missing("3 dogs", "hiru txakur", "eu") == []
    assert numbers.missing("3 dogs", "4 txakur", "eu") == ["3"]
    assert numbers.missing("the 3rd dog", "trzeci pies", "pl") == []


def test_a_corpuss_own_ratio_replaces_the_table():
    half = LONG[: len(LONG) // 2].upper() + "."
    ratio = lengths.length_ratio([(LONG, half)] * 100)
    assert ratio == pytest.approx(0.5, abs=0.02) and lengths.length_ratio([(LONG, half)]) is None
    assert "omission" in kinds(LONG, half)
    assert "omission" not in kinds(LONG, half, length_ratio=ratio)
