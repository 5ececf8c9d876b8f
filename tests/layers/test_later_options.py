"""What came after the paper: each option against NumPy or transformers, and through the cache."""

import keras
import numpy as np
import pytest
from keras import ops

import keras_transformer as kt
from keras_transformer.layers.relative_bias import bias_between
from tests.generation.models import Steps
from tests.helpers import array, assert_close, backend_free, randomize, slow_if_compiled
from tests.paper import log_softmax, positional_encoding

chance = np.random.default_rng(0)
STATES, SOURCE = (chance.normal(size=(2, n, 8)).astype("float32") for n in (7, 5))
BY_DISTANCE = chance.normal(size=(4, 7)).astype("float32")
SLOPES = np.array([0.5, 0.25, 0.1, 0.05], "float32")
OPTIONS = {
    "rotary": {"rotary": 100.0, "key_dim": 4},
    "partly rotary": {"rotary": [0.7], "key_dim": 4},
    "rms": {"normalization": "rms"},
    "gated": {"gated": True},
    "no biases": {"use_bias": False},
    "scale": {"attention_scale": 1.5},
    "grouped": {"num_key_value_heads": 2},
    "one group": {"num_key_value_heads": 1},
    "window": {"sliding_window": 3},
    "relative": {"relative": True},
    "alibi": {"alibi": True},
}
OPTIONS["all"] = {name: x for options in reversed(OPTIONS.values()) for name, x in options.items()}
each_option = pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[] if x == "all" else slow_if_compiled) for x in OPTIONS]
)


def alibi(queries, keys):
    distances = ops.cast(keys[:, None, None, :] - queries[:, None, :, None], "float32")
    return ops.multiply(distances, SLOPES[:, None, None])


def block_with(name, seed=0):
    options = {key: x for key, x in OPTIONS[name].items() if key not in ("relative", "alibi")}
    block = kt.TransformerDecoder(12, 4, normalize_first=True, **options)
    block.build(STATES.shape, SOURCE.shape)
    return randomize(block, seed)


def run(block, name, states, source):
    positions = ops.arange(states.shape[1])[None]
    bias = alibi(positions, positions) if OPTIONS[name].get("alibi") else None
    relative = BY_DISTANCE if OPTIONS[name].get("relative") else None
    return block(states, source, attention_bias=bias, relative_bias=relative)


def in_numpy(block, options, x, source):
    """One sentence, one head and one pair of positions at a time."""
    w = {
        each.path.split(block.name + "/")[-1]: array(each).astype("float64")
        for each in block.weights
    }

    def linear(name, inputs):
        return np.tensordot(inputs, w[f"{name}/kernel"], inputs.ndim - 1) + w.get(f"{name}/bias", 0)

    def norm(name, x):
        name += "_residual/norm"
        if options.get("normalization") == "rms":
            return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-5) * w[f"{name}/scale"]
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * w[f"{name}/gamma"] + w[f"{name}/beta"]

    def turned(vector, position):
        rotary = options.get("rotary", [])
        rates = np.array(rotary if isinstance(rotary, list) else [1, rotary**-0.5])
        n = len(rates)
        pairs = (vector[:n] + 1j * vector[n : 2 * n]) * np.exp(1j * position * rates)
        return np.concatenate([pairs.real, pairs.imag, vector[2 * n :]])

    def attend(name, x, memory):
        q, k, v = (
            linear(f"{name}/{n}", y) for n, y in (("query", x), ("key", memory), ("value", memory))
        )
        heads = np.zeros((len(x), 4, v.shape[2]))
        for i, head in np.ndindex(len(x), 4):
            group, scores = head // (4 // k.shape[1]), np.full(len(memory), -np.inf)
            scale = options.get("attention_scale", q.shape[2] ** -0.5)
            for j in range(len(memory)):
                if name == "cross_attention":
                    scores[j] = q[i, head] @ k[j, group] * scale
                elif 0 <= i - j < options.get("sliding_window", 99):
                    scores[j] = turned(q[i, head], i) @ turned(k[j, group], j) * scale
                    scores[j] += options.get("alibi", 0) * SLOPES[head] * (j - i)
                    scores[j] += options.get("relative", 0) * BY_DISTANCE[head, max(j - i + 3, 0)]
            heads[i, head] = np.exp(log_softmax(scores)) @ v[:, group]
        return linear(f"{name}/output", heads)

    x = x + attend("self_attention", *[norm("self_attention", x)] * 2)
    x = x + attend("cross_attention", norm("cross_attention", x), source)
    branch = norm("feed_forward", x)
    inner = linear("feed_forward/expand", branch)
    if options.get("gated"):
        return x + linear(
            "feed_forward/narrow", np.maximum(linear("feed_forward/gate", branch), 0) * inner
        )
    return x + linear("feed_forward/narrow", np.maximum(inner, 0))


@each_option
def test_a_block_equals_numpy(name):
    block = block_with(name)
    expected = [in_numpy(block, OPTIONS[name], *pair) for pair in zip(STATES, SOURCE, strict=True)]
    assert_close(run(block, name, STATES, SOURCE), np.array(expected))


@each_option
def test_cached_outputs_follow_prompts_of_any_length_and_reordered_beams(name):
    blocks = [block_with(name, seed) for seed in range(2)]

    def uncached(sequences):
        """Padded on the right to one length, which a causal block does not see."""
        hidden = np.array([np.pad(each, [(0, 7 - len(each)), (0, 0)]) for each in sequences])
        for block in blocks:
            hidden = run(block, name, hidden, SOURCE)
        return [row[: len(each)] for row, each in zip(array(hidden), sequences, strict=True)]

    def decode(hidden, cache):
        bias = alibi(cache.positions, cache.key_positions) if OPTIONS[name].get("alibi") else None
        relative = BY_DISTANCE if OPTIONS[name].get("relative") else None
        for block in blocks:
            hidden = block(hidden, SOURCE, attention_bias=bias, relative_bias=relative, cache=cache)
        return hidden

    is_real = np.array([[0, 1, 1, 1, 1], [1, 1, 0, 0, 0]], bool)
    step = Steps(decode, STATES[:, :5], is_real, beam_size=2, entries=11)
    prompts = [row[mask] for row, mask in zip(STATES[:, :5], is_real, strict=True)]
    assert_close(array(step.outputs)[is_real], np.concatenate(uncached(prompts)))
    beams = [[prompt, prompt] for prompt in prompts]
    for index, parents in enumerate([[[0, 0], [0, 0]], [[1, 0], [1, 1]], [[1, 1], [0, 1]]]):
        inputs = np.random.default_rng(index).normal(size=(2, 2, 8)).astype("float32")
        outputs = step(inputs, parents)
        beams = [
            [np.vstack([beams[r][parents[r][b]], inputs[r, b]]) for b in (0, 1)] for r in (0, 1)
        ]
        for beam in (0, 1):
            expected = uncached([row[beam] for row in beams])
            assert_close(outputs[:, beam], np.array([each[-1] for each in expected]), 2e-5)


@backend_free
@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize(("buckets", "distance"), [(32, 128), (8, 20), (64, 256), (320, 800)])
def test_the_relative_buckets_are_t5s(bidirectional, buckets, distance):
    t5 = pytest.importorskip("transformers.models.t5.modeling_t5")
    sizes = {"relative_attention_num_buckets": buckets, "relative_attention_max_distance": distance}
    config = t5.T5Config(d_model=8, d_kv=4, num_heads=2, is_decoder=not bidirectional, **sizes)
    theirs = t5.T5Attention(config, has_relative_attention_bias=True, layer_idx=0)
    ours = kt.RelativePositionBias(
        2, num_buckets=buckets, max_distance=distance, bidirectional=bidirectional
    )
    ours.build()
    ours.set_weights([theirs.relative_attention_bias.weight.detach().numpy()])
    positions = ops.arange(distance + 9)
    bias = bias_between(ours(STATES), (positions - positions[:, None])[None])
    assert_close(bias, theirs.compute_bias(distance + 9, distance + 9), 0)


def test_rms_norms_do_not_overflow_in_float16():
    options = {"normalization": "rms", "normalize_first": True, "dtype": "mixed_float16"}
    block = kt.TransformerEncoder(12, 2, **options)
    block.build(STATES.shape)
    normalized = array(block.self_attention_residual.branch(STATES * 2000))
    assert np.sqrt((normalized**2).mean(axis=-1)) == pytest.approx(1, abs=0.01)


def test_positions_are_added_to_features():
    table, layer = positional_encoding(12, 8), kt.PositionalEncoding()
    segments = np.array([[1, 1, 2, 2, 2, 0, 2]] * 2)
    assert_close(layer(STATES), STATES + table[:7])
    assert_close(layer(STATES, start_index=5), STATES + table[5:])
    assert_close(layer(STATES, segment_ids=segments), STATES + table[[0, 1, 0, 1, 2, 0, 3]])
    assert_close(layer(STATES, positions=np.array([[4], [9]])), STATES + table[[[4], [9]]])


def test_an_implicit_mask_passes_through_the_positions():
    ids = keras.Input((None,), dtype="int32")
    hidden = kt.PositionalEncoding()(keras.layers.Embedding(9, 8, mask_zero=True)(ids))
    bias = kt.RelativePositionBias(2, initializer="random_normal")(hidden)
    model = keras.Model(ids, kt.TransformerEncoder(12, 2)(hidden, relative_bias=bias))
    assert_close(model(np.array([[5, 6, 0, 0]]))[:, :2], model(np.array([[5, 6]])))


@pytest.mark.parametrize("as_function", [False, True])
def test_pretrained_vectors_leave_learned_positions_their_own_initializer(as_function):
    vectors = np.arange(80, dtype="float32").reshape(10, 8)
    given = (lambda shape, dtype: vectors) if as_function else keras.initializers.Constant(vectors)
    layer = kt.PositionalEmbedding(
        10, 8, learned_positions=True, max_length=4, embeddings_initializer=given
    )
    layer.build()
    tokens, positions = layer.get_weights()
    assert (tokens == vectors).all() and positions.shape == (4, 8) and 0 < positions.std() < 1


@backend_free
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: kt.TransformerEncoder(8, 4, num_key_value_heads=3), "multiple of num_key_value"),
        (lambda: kt.TransformerEncoder(8, 4, normalization="batch"), '"layer" or "rms"'),
        (lambda: kt.TransformerEncoder(8, 4, sliding_window=0), "sliding_window must be at least"),
        (lambda: kt.TransformerEncoder(8, 4, rotary=True), "a base such as 10000"),
        (lambda: kt.MultiHeadAttention(2, 3, rotary=100), "even key_dim"),
        (lambda: kt.MultiHeadAttention(2.5, 3), "num_heads must be a whole number"),
        (lambda: kt.RelativePositionBias(2, max_distance=4), "do not suit a max_distance"),
        (lambda: kt.PositionalEmbedding(9, 8)(STATES), "use PositionalEncoding"),
        (lambda: kt.PositionalEmbedding(9, 8)(keras.Input((5, 8))), "use PositionalEncoding"),
        (lambda: kt.PositionalEmbedding(9, 8, tie_weights=False), "has no `tie_weights`"),
        (
            lambda: kt.PositionalEncoding()(STATES, start_index=1, positions=np.ones((2, 7))),
            "Pass one",
        ),
        (lambda: kt.TransformerEncoder(8, 2).enable_lora(2), "has no weights yet"),
        (
            lambda: block_with("rms")(STATES, SOURCE, decoder_segment_ids=np.ones((2, 7))),
            "pass both",
        ),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
