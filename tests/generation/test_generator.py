import collections
import itertools

import keras
import numpy as np
import pytest
from keras import ops

import keras_transformer as kt
from tests.generation.models import LanguageModel
from tests.helpers import array, backend_free, randomize, slow_if_compiled, small_model
from tests.paper import log_softmax

PROMPTS = [[2, 7, 5], [4], [1, 0, 9, 9, 6]]


@pytest.fixture(scope="module")
def model():
    return LanguageModel()


def test_greedy_tokens_for_prompts_of_any_length_follow_the_present_weights():
    model = LanguageModel()
    first = model.generator.generate(PROMPTS, max_new_tokens=6)
    model.check_greedy(PROMPTS, first)
    for layer in (model.head, model.embedding, *model.blocks):
        randomize(layer, seed=9, scale=0.6)
    second = model.generator.generate(PROMPTS, max_new_tokens=6)
    model.check_greedy(PROMPTS, second)
    assert first.ids != second.ids and list(map(len, second.ids)) == [6] * 3


@backend_free
def test_padded_arrays_give_what_lists_give(model):
    expected = model.generator.generate(PROMPTS, max_new_tokens=4).ids
    right = keras.utils.pad_sequences(PROMPTS, padding="post")
    left = keras.utils.pad_sequences(PROMPTS, value=11)
    assert model.generator.generate(ops.array(right), max_new_tokens=4).ids == expected
    assert model.generator.generate(left, padding_mask=left < 11, max_new_tokens=4).ids == expected
    assert model.generator.generate([], max_new_tokens=4) == ([], [])


@slow_if_compiled
@pytest.mark.parametrize("length_penalty", [0.0, 3.0])
def test_a_wide_beam_equals_brute_force(length_penalty):
    model, prompts, ends = LanguageModel(size=4), [[1, 2], [3]], [0, 3]
    found = model.generator.generate(
        prompts, max_new_tokens=4, end_ids=ends, beam_size=8, length_penalty=length_penalty
    )
    for prompt, ids, log_probs in zip(prompts, *found, strict=True):
        endings = list(itertools.product(range(4), repeat=4))
        table = log_softmax(model.whole([[*prompt, *x] for x in endings])[:, len(prompt) - 1 :])
        scored = []
        for ending, rows in zip(endings, table, strict=True):
            length = next((n for n, token in enumerate(ending, 1) if token in ends), 4)
            each = rows[range(length), ending[:length]]
            score = each.sum() / ((5 + length) / 6) ** length_penalty
            scored.append((score, list(ending[:length]), each.tolist()))
        _, best, best_log_probs = max(scored)
        assert ids == best and log_probs == pytest.approx(best_log_probs, abs=1e-4)


def exact_distribution(logits, temperature=1.0, top_k=None, top_p=1.0):
    order = np.argsort(-logits)[:top_k]
    shares = np.exp(log_softmax(logits[order] / temperature))
    kept = shares[: np.searchsorted(shares.cumsum(), top_p) + 1]
    return dict(zip(order.tolist(), kept / kept.sum(), strict=False))


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"temperature": 1.7}, marks=slow_if_compiled),
        pytest.param({"top_k": 3}, marks=slow_if_compiled),
        pytest.param({"top_p": 0.7}, marks=slow_if_compiled),
        {"temperature": 2.0, "top_k": 6, "top_p": 0.8},
    ],
    ids=str,
)
def test_sampled_pairs_of_tokens_have_the_exact_distribution(model, options):
    count, expected = 4000, {}
    found = model.generator.generate([[4]] * count, max_new_tokens=2, seed=1, **options)
    for first, share in exact_distribution(model.whole([[4]])[0, -1], **options).items():
        later = exact_distribution(model.whole([[4, first]])[0, -1], **options)
        expected |= {(first, second): share * x for second, x in later.items()}
    drawn = collections.Counter(map(tuple, found.ids))
    assert len(drawn) > 3 and drawn.keys() <= expected.keys()
    for pair, share in expected.items():
        assert abs(drawn[pair] - count * share) < 4.5 * (count * share * (1 - share)) ** 0.5 + 1
    own = log_softmax(model.whole([[4]])[0, -1])
    assert found.log_probs[0][0] == pytest.approx(own[found.ids[0][0]], abs=1e-4)


def test_a_stream_gives_the_seeded_tokens_and_new_numbers_compile_nothing():
    model, calls = LanguageModel(), []
    generator = kt.Generator(model.embed, model.blocks, lambda x: calls.append(x) or model.head(x))
    options = {"max_new_tokens": 12, "temperature": 3.0, "end_ids": [11]}
    (ids,) = generator.generate([[2, 7]], seed=1, **options).ids
    traces = len(calls)
    assert list(generator.stream([2, 7], seed=1, **options)) == ids
    assert generator.generate([[2, 7]], seed=2, **options).ids != [ids]
    assert len({tuple(generator.stream([2, 7], **options)) for _ in range(4)}) > 1
    generator.generate([[2, 7, 8]], max_new_tokens=9, temperature=0.5, end_ids=[11])
    assert len(calls) == traces or keras.backend.backend() == "torch"


@slow_if_compiled
@pytest.mark.parametrize("beam_size", [1, 3])
def test_a_users_rule_sees_the_ids_so_far(model, beam_size):
    def count_upwards(ids, logits):
        length = ops.sum(ops.cast(ids >= 0, "int32"), axis=1)
        return ops.where(ops.one_hot((ids[:, -1] + length) % 12, 12) > 0, logits, -np.inf)

    options = {"max_new_tokens": 3, "rules": [count_upwards], "beam_size": beam_size}
    assert model.generator.generate([[2, 7], [4]], **options).ids == [[9, 0, 4], [5, 7, 10]]


@pytest.mark.only_on("tensorflow")
@pytest.mark.parametrize(
    "options",
    [
        {"beam_size": 2, "no_repeat_ngram_size": 2, "end_ids": [3], "min_new_tokens": 2},
        pytest.param({"top_p": 0.9, "seed": 1, "repetition_penalty": 2}, marks=pytest.mark.slow),
    ],
    ids=["beam", "sampling"],
)
def test_a_saved_model_generates_from_padded_tensors_of_any_shape(options, tmp_path):
    import tensorflow as tf

    model, module = small_model(), tf.Module()
    sources, prompts = [[5, 6, 7, 3], [8, 3, 0, 0]], [[9, 0], [10, 11]]

    def generate(sources, prompts):
        return model.generate(sources, prompts=prompts, max_new_tokens=5, **options)._asdict()

    module.weights = [weight.value for weight in model.weights]
    spec = tf.TensorSpec((None, None), "int32")
    module.generate = tf.function(generate, input_signature=[spec, spec])
    tf.saved_model.save(module, tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    found = loaded.generate(sources, prompts)
    for name, rows in generate(np.array(sources), np.array(prompts)).items():
        padded = [row + [0] * (5 - len(row)) for row in rows]
        np.testing.assert_allclose(found[name], padded, atol=1e-4)


@pytest.mark.only_on("tensorflow")
def test_a_graph_takes_an_encoders_output_and_draws_anew_without_a_seed():
    import tensorflow as tf

    model = LanguageModel(memory_width=5)

    @tf.function(input_signature=[tf.TensorSpec((None, None, 5))])
    def generate(memory):
        prompts = tf.fill((tf.shape(memory)[0], 1), 2)
        options = {"max_new_tokens": 12, "temperature": 5.0}
        return model.generator.generate(prompts, encoder_sequence=memory, **options).ids

    first, second = (generate(np.ones((2, 3, 5), "float32")).numpy() for _ in range(2))
    assert first.shape == (2, 12) and (first != second).any()


@pytest.mark.parametrize(
    "options", [{}, pytest.param({"relative_buckets": 8}, marks=slow_if_compiled)], ids=str
)
def test_a_transformer_generates_what_its_call_predicts(options):
    model, sources, prompts = small_model(**options), [[5, 6, 7, 3], [8, 3]], [[9, 0, 4], []]
    found = model.generate(sources, prompts=prompts, max_new_tokens=5, banned_ids=[3])
    for source, prompt, ids, log_probs in zip(sources, prompts, *found, strict=True):
        inputs = {"source_ids": np.array([source]), "target_ids": np.array([[2, *prompt, *ids]])}
        expected = log_softmax(array(model(inputs))[0, len(prompt) : -1])
        expected[:, 3] = -np.inf
        assert ids == expected.argmax(axis=1).tolist()
        assert log_probs == pytest.approx(expected.max(axis=1), abs=1e-4)


@pytest.mark.parametrize(
    ("prompts", "options", "message"),
    [
        ([2, 7], {}, r"such as \[\[2, 17\], \[2\]\]"),
        (["text"], {}, "lists of token ids"),
        ([[2], []], {}, "Prompt 1 is empty"),
        ([[12]], {}, "the id 12"),
        ([[2, 3]], {"max_new_tokens": 8}, "position 8"),
        ([[2]], {"max_new_tokens": 0}, "max_new_tokens must be at least 1"),
        ([[2]], {"temperature": 0}, "temperature must be above 0"),
        ([[2]], {"top_p": 1.5}, "top_p must be"),
        ([[2]], {"top_k": 0}, "top_k must be"),
        ([[2]], {"top_k": 2, "beam_size": 2}, "Leave out `beam_size`"),
        ([[2]], {"repetition_penalty": 0}, "repetition_penalty must be"),
        ([[2]], {"num_beams": 2}, "no option `num_beams`. It has: end_ids, beam_size"),
        ([[2]], {"end_ids": ["."]}, "end_ids must be a list of token ids"),
        ([[2]], {"encoder_sequence": np.ones((2, 3, 4))}, "1 prompts but 2 sources"),
        pytest.param([[2]], {"end_ids": [12]}, "has only 12 tokens", marks=slow_if_compiled),
        pytest.param([[2]], {"banned_ids": range(12)}, "leave no token", marks=slow_if_compiled),
    ],
)
def test_mistakes_are_named(prompts, options, message):
    model = LanguageModel(learned_positions=True, max_length=8)
    with pytest.raises(kt.InputError, match=message):
        model.generator.generate(prompts, **{"max_new_tokens": 3} | options)


@backend_free
def test_a_transformer_uses_all_of_its_learned_positions_and_no_more():
    model = small_model(learned_positions=True, max_length=6)
    assert len(model.generate([[5] * 6], max_new_tokens=6, end_ids=[]).ids[0]) == 6
    for source, tokens in (([5] * 7, 6), ([5], 7)):
        with pytest.raises(kt.InputError, match="needs 7 positions"):
            model.generate([source], max_new_tokens=tokens)
