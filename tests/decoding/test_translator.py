import itertools
import math

import numpy as np
import pytest

import keras_transformer as kt
from keras_transformer.engines.keras_engine import _shape
from keras_transformer.engines.search_options import SearchOptions
from keras_transformer.text.sentences import split_to_fit
from tests.helpers import (
    backend_free,
    expected_of_stored,
    slow_if_compiled,
    small_model,
    weights_of,
)
from tests.paper import PaperModel

SOURCES = expected_of_stored()["sources"]
DOG, CAT = "The dog sees a cat.", "A cat finds the key."


def test_one_model_folder_gives_the_same_text_on_every_backend(translator):
    assert translator.translate(SOURCES) == expected_of_stored()["translations"]


def test_a_sentence_translates_the_same_alone_and_in_any_batch(translator):
    together = translator.translate(SOURCES)
    assert [translator.translate([source])[0] for source in SOURCES[:6]] == together[:6]
    assert translator.translate(SOURCES[::-1], batch_size=8) == together[::-1]


def test_cached_search_scores_are_the_papers_uncached_ones(translator):
    oracle = PaperModel(weights_of(translator.model), pre_norm=True)
    (source,) = translator.tokenizer.encode([DOG])
    options = SearchOptions(count=4)
    hypotheses, scores = zip(*translator.engine.search([source], options, 1)[0], strict=True)
    expected = [oracle.log_probability(source, h) / ((5 + len(h)) / 6) ** 0.6 for h in hypotheses]
    assert list(scores) == pytest.approx(expected, abs=1e-4)
    assert expected == sorted(expected, reverse=True) and len(set(map(tuple, hypotheses))) == 4

    best = translator.candidates([DOG])[0][0]
    assert translator.score([DOG], [best.text], length_penalty=0.6) == pytest.approx(
        [best.score], abs=1e-4
    )
    assert translator.score([DOG], [best.text]) == pytest.approx(
        [oracle.log_probability(source, hypotheses[0])], abs=1e-4
    )


@pytest.mark.parametrize(
    ("options", "lengths"),
    [
        pytest.param({}, [52, 60], marks=slow_if_compiled),
        ({"learned_positions": True, "max_length": 55}, [52, 55]),
    ],
)
def test_each_sentence_has_its_own_length_cap(translator, options, lengths, monkeypatch):
    monkeypatch.setattr("keras_transformer.engines.loops.LOOP_TOKENS", [99] * 16)
    model = small_model(translator.tokenizer.vocabulary_size, **options)
    engine = kt.Translator(model, translator.tokenizer).engine
    found = engine.search([[9, 3], [9] * 9 + [3]], SearchOptions(1), 2)
    assert [len(ids) for ((ids, _),) in found] == lengths


@backend_free
def test_no_output_is_empty_or_holds_a_line_break(translator):
    tokenizer = translator.tokenizer
    model = small_model(tokenizer.vocabulary_size)
    table, norm = model.get_layer("embedding").embeddings, model.get_layer("decoder_0").weights[-1]
    values = table.numpy().copy()
    values[[0, 1, 2, 3, *tokenizer.encode(["\n\r"])[0][1:3]]] = 5
    table.assign(values)
    norm.assign(np.ones(8))  # Now the model wants nothing but those ids.
    for candidate in kt.Translator(model, tokenizer).candidates([DOG])[0]:
        assert candidate.text and not set(candidate.text) & set("\n\r⁇")


@backend_free
def test_score_reads_a_line_as_the_search_does(translator):
    lines = [f"{DOG} {CAT}", DOG.upper()]
    best = [each[0] for each in translator.candidates(lines)]
    texts, options = [each.text for each in best], {"split_sentences": True, "length_penalty": 0.6}
    expected = [each.score for each in best]
    assert translator.score(lines, texts, **options) == pytest.approx(expected, abs=1e-4)
    with pytest.warns(kt.InputWarning, match="Line 1 has 2 sentences, but its target has 1"):
        uneven = translator.score(lines[:1], ["Hund"], split_sentences=True)
    assert uneven == translator.score(lines[:1], ["Hund"])


@pytest.mark.filterwarnings("ignore::keras_transformer.InputWarning")
def test_a_lines_samples_depend_on_the_seed_and_its_number_alone(translator):
    options = {"temperature": 2.5, "top_k": 5, "top_p": 0.99}
    drawn = translator.translate([DOG] * 6, seed=1, **options)
    assert len(set(drawn)) > 2 and drawn != translator.translate([DOG] * 6, seed=2, **options)
    assert drawn[3:] == translator.translate([DOG] * 3, seed=1, first_line=4, **options)
    (found,) = translator.candidates([DOG], count=7, seed=1, **options)
    scores = [each.score for each in found]
    assert len(found) == 7 and scores == sorted(scores)[::-1] and drawn[0] in dict(found)


@backend_free
def test_the_command_samples_without_an_extra(translator, run_cli):
    from tests.helpers import MODEL

    def sample(*options):
        return run_cli("translate", MODEL, *options, stdin=f"{DOG}\n".encode() * 8)[1].splitlines()

    assert sample("--top-p", 0.01) == translator.translate([DOG] * 8, beam_size=1)
    hot = "--temperature", 2, "--top-k", 5
    assert sample(*hot) == sample(*hot) != sample(*hot, "--seed", 2)
    assert sample(*hot, "--n-best", 5)[0].count('"score"') == 5
    assert "--top-p must be above 0" in run_cli("translate", MODEL, "--top-p", 2)[2]


@backend_free
def test_blank_lines_and_edge_spaces_stay(translator):
    (dog,) = translator.translate([DOG])
    assert translator.translate(["", DOG, " \t", f" {DOG} "]) == ["", dog, " \t", f" {dog} "]
    assert translator.translate([]) == []


@backend_free
def test_a_long_line_is_split_and_named(translator):
    dog, cat = translator.translate([DOG, CAT])
    with pytest.warns(kt.InputWarning, match="Line 2 is longer.*20 parts"):
        assert translator.translate([CAT, f"{DOG} {CAT} " * 10, DOG], split_sentences=False) == [
            cat,
            f"{dog} {cat} " * 10,
            dog,
        ]
    with pytest.warns(kt.InputWarning, match="Line 2 has"):
        assert math.isnan(translator.score([DOG, DOG], [dog, "Hund " * 2000])[1])


@backend_free
def test_a_paragraphs_candidates_are_the_best_combinations(translator):
    first, second = translator.candidates([DOG, CAT])
    sums = sorted((a.score + b.score for a, b in itertools.product(first, second)), reverse=True)
    (joined,) = translator.candidates([f"{DOG} {CAT}"], split_sentences=True)
    assert [candidate.score for candidate in joined] == pytest.approx(sums[:4], abs=1e-5)
    assert joined[0].text == f"{first[0].text} {second[0].text}"


@pytest.mark.parametrize(
    "precision", [pytest.param("mixed_float16", marks=slow_if_compiled), "mixed_bfloat16"]
)
def test_mixed_precision_translates_alike(translator, precision):
    from tests.helpers import MODEL

    assert kt.Translator.load(MODEL, precision=precision).translate([DOG]) == translator.translate(
        [DOG]
    )


@pytest.mark.only_on("jax", "tensorflow")
def test_the_compiled_shapes_are_few():
    chance = np.random.default_rng(0)
    shapes = set()
    for _ in range(300):
        lengths = chance.integers(1, chance.integers(2, 129), chance.integers(1, 100)).tolist()
        shapes.add(_shape([[3] * length for length in lengths[:32]], 32, 128))
    assert shapes <= set(itertools.product([1, 8, 32], [16, 32, 64, 128]))


@backend_free
@pytest.mark.parametrize("seed", range(20))
def test_splitting_to_fit_loses_nothing(seed):
    chance = np.random.default_rng(seed)
    text = "".join(chance.choice(list("abcdefgh" * seed + "x ,字"), 300)).strip()
    parts = split_to_fit(text, lambda part: len(part) <= 20)
    assert all(0 < len(part) <= 20 for part in parts)
    assert "".join(parts).replace(" ", "") == text.replace(" ", "")


@backend_free
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda t: t.translate(DOG), "Wrap a single sentence"),
        (lambda t: t.translate([DOG, None]), "Item 2"),
        (lambda t: t.translate(["\ud800"]), "not valid Unicode"),
        (lambda t: t.translate([DOG], beam_size=0), "beam_size must be at least 1"),
        (lambda t: t.translate([DOG], beam_size=10**6), "above the limit of 1,024"),
        (lambda t: t.candidates([DOG], count=10**9, top_k=2), "100,000 samples"),
        (lambda t: t.model.enable_lora(10**6), "above the limit of 1,024"),
        (lambda t: t.candidates([DOG], count=5), "Raise the beam size to 5"),
        (lambda t: t.score([DOG], []), "1 sources but 0 targets"),
        (lambda t: kt.Translator(small_model(), t.tokenizer), "The model has 20 ids"),
    ],
)
def test_mistakes_are_named(translator, mistake, message):
    with pytest.raises(kt.InputError, match=message):
        mistake(translator)
