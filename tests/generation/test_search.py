import itertools

import keras
import numpy as np
import pytest
from keras import ops

from keras_transformer import beam_search
from keras_transformer.generation.search import best_continuations
from keras_transformer.layers.kernels import select
from tests.generation.models import Steps
from tests.helpers import array, assert_close, small_model
from tests.paper import log_softmax

END, TOKENS, LONGEST = 1, 3, 5


def random_language(seed):
    """log P(next | prefix), with each prefix read as a number in base 3."""
    logits = np.random.default_rng(seed).normal(0, 1.5, (TOKENS ** (LONGEST + 1), TOKENS))
    return log_softmax(logits).astype("float32")


def search(table, limits, **options):
    def step(tokens, parents, index, prefixes):
        prefixes = select(prefixes, parents) * TOKENS + tokens
        return ops.take(table, prefixes, axis=0), prefixes

    ids, scores = beam_search(
        step,
        ops.zeros((len(limits), options["beam_size"]), "int32"),
        start_ids=np.full(len(limits), 2),
        end_id=END,
        max_length=LONGEST,
        limits=ops.array(limits, "int32"),
        **options,
    )
    return ops.convert_to_numpy(ids), array(scores)


def brute_force(table, limit, alpha):
    scored = []
    for length in range(1, limit + 1):
        for body in itertools.product([0, 2], repeat=length - 1):
            prefix, total = 2, 0.0
            for token in (*body, END):
                prefix, total = prefix * TOKENS + token, total + table[prefix, token]
            ids = [*body, END] + [0] * (LONGEST - length)
            scored.append((total / ((5 + length) / 6) ** alpha, ids))
    return sorted(scored, reverse=True)


@pytest.mark.parametrize(("seed", "alpha", "count"), [(0, 0, 3), (1, 0.6, 3), (2, 3, 1), (3, 6, 2)])
def test_a_wide_beam_equals_brute_force(seed, alpha, count):
    table, limits = random_language(seed), [5, 2, 4]
    ids, scores = search(table, limits, beam_size=24, length_penalty=alpha, count=count)
    for row, limit in enumerate(limits):
        best = brute_force(table, limit, alpha)[:count]
        assert ids[row].tolist() == [each for _, each in best]
        assert_close(scores[row], [score for score, _ in best])


@pytest.mark.parametrize("seed", range(4))
def test_a_beam_of_one_is_greedy(seed):
    table, prefix, expected = random_language(seed), 2, []
    while END not in expected:
        expected.append(int(table[prefix].argmax()) if len(expected) < LONGEST - 1 else END)
        prefix = prefix * TOKENS + expected[-1]
    ids, _ = search(table, [LONGEST], beam_size=1, length_penalty=2.0)
    assert ids[0, 0].tolist() == expected + [0] * (LONGEST - len(expected))


def test_places_without_a_hypothesis_score_minus_infinity():
    _, scores = search(random_language(0), [1, 0], beam_size=2, count=2)
    assert np.isfinite(scores).tolist() == [[True, False], [False, False]]


@pytest.mark.parametrize("pre_norm", [False, True])
def test_cached_outputs_equal_uncached_ones_while_beams_are_reordered(pre_norm):
    model = small_model(num_layers=2, normalize_first=pre_norm, key_dim=3, value_dim=5)
    blocks = [model.get_layer(f"decoder_{index}") for index in range(2)]
    chance = np.random.default_rng(0)
    source = chance.normal(size=(2, 5, 8)).astype("float32")
    mask = np.array([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]], bool)

    def decode(hidden, cache):
        for block in blocks:
            hidden = block(hidden, source, encoder_padding_mask=mask, cache=cache)
        return hidden

    step = Steps(decode, source[:, :1], np.zeros((2, 1), bool), beam_size=3, entries=12)
    prefixes = np.zeros((2, 3, 0, 8), "float32")
    for index in range(4):
        inputs = keras.random.normal((2, 3, 8), seed=index)
        parents = chance.integers(0, 3, (2, 3))
        outputs = step(inputs, parents)

        prefixes = np.concatenate([prefixes[[[0], [1]], parents], array(inputs)[:, :, None]], 2)
        expected = prefixes.reshape(6, -1, 8)
        for block in blocks:
            expected = block(expected, source.repeat(3, 0), encoder_padding_mask=mask.repeat(3, 0))
        assert_close(outputs, array(expected)[:, -1].reshape(2, 3, 8))


@pytest.mark.parametrize("size", [10, 1024, 1500])
def test_the_best_by_blocks_equal_sorting(size):
    chance = np.random.default_rng(size)
    values, so_far = (chance.normal(size=x).astype("float32") for x in ((4, 3, size), (4, 3)))
    values[1].sort()  # All of the best in the last blocks.
    values[2, :, :-2] = -np.inf
    inputs = map(ops.convert_to_tensor, (so_far, values))
    best, parents, tokens = map(ops.convert_to_numpy, best_continuations(*inputs, 8))

    totals = values + so_far[:, :, None]
    assert (best == -np.sort(-totals.reshape(4, -1))[:, :8]).all() and tokens.max() < size
    assert (totals[np.arange(4)[:, None], parents, tokens] == best)[np.isfinite(best)].all()
