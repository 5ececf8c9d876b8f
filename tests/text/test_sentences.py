import random

import pytest

import keras_transformer as kt
from keras_transformer.engines.search_options import SearchOptions, is_loop
from keras_transformer.text import sentences
from keras_transformer.text.capitals import ordinary_spelling
from tests.helpers import MODEL, backend_free, slow_if_compiled, small_model
from tests.scripted import copied_by
from tests.text.samples import PARAGRAPHS, random_lines

DOG, CAT = "The dog sees a cat.", "A cat finds the key."


@backend_free
@pytest.mark.parametrize(("language", "expected"), PARAGRAPHS)
def test_sentence_splitting(language, expected):
    line = sentences.separator(language).join(expected)
    assert sentences.split_sentences(line, language) == expected


@backend_free
@pytest.mark.parametrize("language", ["en", "de", None])
def test_splitting_loses_nothing_and_makes_no_empty_sentence(language):
    for line in filter(None, map(sentences.tidy, random_lines(1000))):
        assert sentences.tidy(line) == line
        parts = sentences.split_sentences(line, language)
        assert all(part and part == part.strip() for part in parts), line
        assert "".join(parts).replace(" ", "") == line.replace(" ", "")


@backend_free
def test_every_sentence_of_a_line_is_translated_unless_that_is_switched_off(translator, run_cli):
    dog, cat = translator.translate([DOG, CAT])
    assert translator.translate([f"{DOG} {CAT} 42. {DOG}"]) == [f"{dog} {cat} 42. {dog}"]
    line = f"{DOG} {CAT}".encode()
    assert run_cli("translate", MODEL, stdin=line)[1] == f"{dog} {cat}\n"
    assert run_cli("translate", MODEL, "--no-split-sentences", stdin=line)[1] != f"{dog} {cat}\n"
    japanese = kt.Translator(translator.model, translator.tokenizer, target="jpn")
    assert japanese.translate([f"{DOG} {CAT}"]) == [dog + cat]


@backend_free
def test_a_line_without_letters_comes_back_as_it_is(translator):
    lines = ["-----", "42", "  3.14\u00a0%", "👨‍👩‍👧", "1. 2.  3.", "½ ٣"]
    assert translator.candidates(lines) == [[(line, 0.0)] for line in lines]


@backend_free
def test_invisible_characters_change_nothing_but_needed_joiners_stay(translator):
    forms = [
        "The d\u00adog sees a\u00a0cat.",
        "The dog  sees \u200ba c\u200cat.\u200e",
        f"\u202a{DOG}\u202c",
    ]
    assert translator.translate(forms) == translator.translate([DOG]) * 3
    assert len(set(translator.score([DOG, *forms], ["Der Hund."] * 4))) == 1
    assert sentences.tidy("می‌خواهم 👨‍👩‍👧 क्‍ष") == "می‌خواهم 👨‍👩‍👧 क्‍ष"
    assert sentences.tidy("e\u00ad\u0301") == "é"


@backend_free
def test_capitals_are_read_in_their_ordinary_spelling(translator):
    assert translator.translate([f"{DOG} {CAT}".upper()]) == translator.translate([f"{DOG} {CAT}"])
    for expected in ("Der Hund sieht eine", '"The XJ-200", I\'m told, is U.S. made'):
        assert ordinary_spelling(expected.upper(), translator.tokenizer) == expected
    for unchanged in ("NATO", "The NATO DOG", "A 字 DOG SEES"):
        assert ordinary_spelling(unchanged, translator.tokenizer) == unchanged
    assert ordinary_spelling("WEBVTT", translator.tokenizer) == "WEBVTT"
    assert ordinary_spelling("KATZE", translator.tokenizer) == "Katze"


@slow_if_compiled
def test_a_search_that_loops_is_ended_and_named(translator):
    looping = kt.Translator(small_model(translator.tokenizer.vocabulary_size), translator.tokenizer)
    with pytest.warns(kt.InputWarning, match="Line 2: the translation kept repeating"):
        looping.translate(["", DOG], beam_size=1, repair=False)
    sources = [[9, 8, 7, 3], [9] * 6 + [3]]  # The second gives cause for more repeats.
    found = [ids for ((ids, _),) in looping.engine.search(sources, SearchOptions(1), 2)]
    for ids, source in zip(found, sources, strict=True):
        assert is_loop(ids[:-1], source) and not is_loop(ids[:-2], source)
    assert len(found[0]) < len(found[1]) < 50


@backend_free
def test_a_loop_is_four_copies_and_twelve_repeated_tokens():
    chance = random.Random(0)
    for period in range(1, 17):
        phrase, repeats = chance.sample(range(10, 99), period), max(12, 3 * period)
        ids = [5, 6, *(phrase * 20)[: period + repeats]]
        assert is_loop(ids, [7, 3]) and not is_loop(ids[:-1], [7, 3]) and not is_loop(ids, ids)


@pytest.mark.only_on("tensorflow")
@pytest.mark.parametrize("language", ["en", "de", "ru"])
def test_a_graph_tidies_splits_and_respells_alike(language, translator):
    import tensorflow as tf

    from keras_transformer.export import serving_sentences, serving_text
    from keras_transformer.export.serving_directions import in_one_direction

    lines = [*random_lines(1000), *(" ".join(parts) for _, parts in PARAGRAPHS)]
    tidied = serving_text.tidy(tf.constant(lines))
    rows = tf.strings.split(
        serving_sentences.apply(sentences.splitting_rules(language), tidied), "\n"
    )
    expected = [sentences.split_sentences(sentences.tidy(line), language) for line in lines]
    assert [[x.decode() for x in row] for row in rows.to_list()] == expected
    cost = serving_text.GraphTokenizer(translator.tokenizer).cost
    respelled = serving_sentences.ordinary_spelling(rows.values, cost).numpy()
    expected = [ordinary_spelling(x, translator.tokenizer) for row in expected for x in row]
    assert [each.decode() for each in respelled] == expected
    directions = in_one_direction(translator.tokenizer, language, None, len(lines))
    for splits in (True, False):
        rows, before = serving_sentences.split(
            tf.constant(lines), serving_text.tidy, directions, splits
        )
        joined = tf.strings.reduce_join(rows.with_values(before + rows.values), 1).numpy()
        how = {"source": language, "split_sentences": splits, "repair": False}
        expected = copied_by(translator.tokenizer, lines, keep_markup=False, **how)
        assert [each.decode() for each in joined] == expected


@backend_free
def test_a_capital_or_a_name_after_a_title_starts_no_sentence():
    for whole in ("Give patient A two tablets.", "Call Dr. He now.", "A kite Two dogs run."):
        assert sentences.split_sentences(f"It rains. {whole}", "en") == ["It rains.", whole]
