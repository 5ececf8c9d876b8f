"""Text that the vocabulary has no piece for."""

import random
import warnings

import pytest

import keras_transformer as kt
from keras_transformer.text import unknowns
from tests.export.test_saved_model import load
from tests.helpers import backend_free
from tests.published.checkpoints import SOURCES, TARGETS

IDS = {piece: index for index, piece in enumerate("▁abcd/", 4)}


def tokens(text):
    """One token for each character. In a translation, `?` is the unknown one."""
    pieces = list(text.replace(" ", "▁"))
    return [IDS.get(piece, 1) for piece in pieces], pieces


@backend_free
@pytest.mark.parametrize(
    ("source", "written", "expected", "lost"),
    [
        ("aőb", "c a?b", "c aőb", ""),
        ("aőb cŁd", "c?d a?b", "cŁd aőb", ""),
        ("a{b}c{d}a", "d?a?d?c?b", None, ""),
        ("aőbŁc", "d?d?d", "dődŁd", ""),
        ("aőb cŁd", "c?d", "cŁd", "ő"),
        ("aőb cőd", "c?d", "cőd", "ő"),
        (" ★ ab", " cd", " ★  cd", ""),
        ("ab ★", "cd", "cd ★", ""),
        ("ab ★", "? cd", "★ cd", ""),
        (" ★ 好", "abc", " ★ 好", ""),
        ("aőb", "cd", "cd", "ő"),
    ],
)
def test_gaps_are_filled_by_their_neighbours_then_in_order(source, written, expected, lost):
    pieces, left = unknowns.carry_over(*tokens(source), *tokens(written))
    assert "".join(pieces).replace("▁", " ") == (expected or "d}a{d}c{b")
    assert "".join(left) == (lost if expected else "")


def random_cases(count):
    chance = random.Random(0)
    for _ in range(count):
        source = "".join(chance.choices("ab /őŁ{", k=chance.randint(0, 8))) + chance.choice("ő{")
        source += "".join(chance.choices("ab ", k=chance.randint(0, 2)))
        yield source, "".join(chance.choices("abc ?", k=chance.randint(1, 8)))


@backend_free
def test_every_unknown_character_is_written_or_named():
    for source, written in random_cases(500):
        pieces, lost = unknowns.carry_over(*tokens(source), *tokens(written))
        assert "?" not in pieces
        for character in "őŁ{":
            assert lost.count(character) == max(
                0, source.count(character) - pieces.count(character)
            )


@pytest.mark.only_on("tensorflow")
def test_the_graph_makes_the_same_choices():
    import tensorflow as tf

    from keras_transformer.export.serving_unknowns import carry_over

    signature = [tf.TensorSpec([None], kind) for kind in ("int32", "string")] * 2
    in_graph = tf.function(carry_over, input_signature=signature, autograph=False)
    for source, written in random_cases(500):
        arguments = *tokens(source), *tokens(written)
        pieces, lost = unknowns.carry_over(*arguments)
        served, is_lost = in_graph(*arguments)
        assert ([x.decode() for x in served.numpy()], bool(is_lost)) == (pieces, bool(lost))


def with_logit_of_unknown(folder, logit):
    """Marian has a bias on the logits, so the test can say how much it likes that token."""
    translator = kt.Translator.load(folder, target="de")
    (bias,) = [x for x in translator.model.get_layer("embedding").weights if x.name == "bias"]
    values = bias.numpy().copy()
    values[1], values[3] = logit, 3  # It also ends soon.
    bias.assign(values)
    return translator


@backend_free
def test_the_unknown_sign_is_never_printed(marian_folder):
    eager = with_logit_of_unknown(marian_folder, 50)
    with warnings.catch_warnings(action="error", category=kt.InputWarning):
        warnings.filterwarnings(
            "ignore", ".*(kept repeating|expected length|nothing to do)"
        )  # As random weights do.
        plain, foreign = eager.candidates(["A dog.", "A dőg."])
    assert all(x.text and not set(x.text) & set("⁇<ő") for x in plain)
    assert set(foreign[0].text) == {"ő"}
    with pytest.warns(kt.InputWarning, match="Line 8: .* no piece for 'ő', '{', and") as caught:
        with_logit_of_unknown(marian_folder, -50).translate(["A dog.", "A dőg {a."], first_line=7)
    assert sum("no piece" in str(each.message) for each in caught) == 1
    with pytest.warns(kt.InputWarning, match="Line 2 has text"):
        eager.score(["A dog.", "A dog."], ["Ein Hund.", "Ein Hőnd."])


@pytest.mark.slow
@pytest.mark.only_on("tensorflow")
@pytest.mark.filterwarnings("ignore::keras_transformer.InputWarning")
@pytest.mark.parametrize("family", ["t5", "marian"])
def test_the_saved_model_has_the_prefix_and_the_same_text(family, request, tmp_path):
    folder = request.getfixturevalue(f"{family}_folder")
    ours = (
        kt.Translator.load(folder, target="de")
        if family == "t5"
        else with_logit_of_unknown(folder, 2)
    )
    serve = load(ours.export(tmp_path))
    sources = [*SOURCES[:3], "", "★ The cat ő", "你好", "A dőg {sees} the Ł dog."]
    expected = ours.candidates(sources, keep_markup=False)
    outputs = serve("n_best", text=sources)
    for row, candidates in zip(outputs["translations"], expected, strict=True):
        assert row[: len(candidates)] == [x.text for x in candidates]
    with warnings.catch_warnings(record=True, action="always") as caught:
        ours.translate(sources, repair=False)
    lost = [
        int(str(each.message).split()[1][:-1]) - 1
        for each in caught
        if "no piece" in str(each.message)
    ]
    assert [i for i, x in enumerate(outputs["status"]) if x == "characters_lost"] == lost != []
    scores = serve("score", source=SOURCES, target=TARGETS)["score"]
    assert scores == pytest.approx(ours.score(SOURCES, TARGETS), abs=1e-3)
