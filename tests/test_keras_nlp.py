"""Runs where keras-nlp can be imported, as under `make test-oldest`."""

import collections

import keras
import numpy as np
import pytest

import keras_transformer as kt
from tests.helpers import array, assert_close, randomize, small_model

DOG = "The dog sees a cat."
chance = np.random.default_rng(0)
TARGET, SOURCE = (chance.normal(size=(2, length, 8)).astype("float32") for length in (4, 5))
PADDING = np.array([[1, 1, 1, 0, 0], [1] * 5], bool)


@pytest.fixture(scope="module")
def keras_nlp():
    return pytest.importorskip("keras_nlp", exc_type=ImportError)


@pytest.mark.parametrize("options", [{}, {"normalize_first": True, "activation": "gelu"}])
@pytest.mark.parametrize(
    ("name", "inputs", "masks"),
    [
        ("TransformerEncoder", [SOURCE], {"padding_mask": PADDING}),
        ("TransformerDecoder", [SOURCE], {"decoder_padding_mask": PADDING}),
        ("TransformerDecoder", [TARGET, SOURCE], {"encoder_padding_mask": PADDING}),
    ],
)
def test_its_blocks_weights_give_equal_outputs(keras_nlp, name, inputs, masks, options):
    theirs, ours = (getattr(package, name)(12, 2, **options) for package in (keras_nlp.layers, kt))
    theirs(*inputs), ours(*inputs)
    ours.set_weights(randomize(theirs).get_weights())
    assert_close(ours(*inputs, **masks), theirs(*inputs, **masks))


@pytest.mark.parametrize("with_source", [False, True])
def test_its_positional_arguments_config_and_caches_give_equal_results(keras_nlp, with_source):
    theirs = keras_nlp.layers.TransformerDecoder(
        12, 2, 0.0, "gelu", 1e-3, "he_normal", "ones", True
    )
    source = SOURCE if with_source else None
    theirs(TARGET, source), randomize(theirs)
    for ours in (
        kt.TransformerDecoder(12, 2, 0.0, "gelu", 1e-3, "he_normal", "ones", True),
        kt.TransformerDecoder.from_config(theirs.get_config()),
    ):
        ours(TARGET, source), ours.set_weights(theirs.get_weights())
        caches = [keras.ops.zeros((2, 2, n, 2, 4)) for n in (4, 5)[: 1 + with_source]]
        for start, stop in ((0, 2), (2, 3), (3, 4)):
            options = {
                "self_attention_cache": caches[0],
                "self_attention_cache_update_index": start,
            }
            if with_source:
                options["cross_attention_cache"] = caches[1]
                options["cross_attention_cache_update_index"] = None if start else 0
            inputs = TARGET[:, start:stop], source, None, None, PADDING if with_source else None
            expected = theirs(*inputs, **options)
            for actual, each in zip(ours(*inputs, **options), expected, strict=True):
                assert_close(actual, each)
            caches = expected[1:]


def test_its_tokenizers_and_packers_feed_our_layers(keras_nlp, translator):
    tokenizer = keras_nlp.tokenizers.SentencePieceTokenizer(bytes(translator.tokenizer))
    packer = keras_nlp.layers.StartEndPacker(16, end_value=3, return_padding_mask=True)
    ids, is_real = packer(tokenizer([DOG, "A dog."]))
    embedding = kt.PositionalEmbedding(translator.tokenizer.vocabulary_size, 8)
    block = kt.TransformerEncoder(12, 2)
    alone = block(embedding(np.array(translator.tokenizer.encode([DOG]))))[0]
    for outputs in (block(embedding(ids)), block(embedding(ids) * 1, padding_mask=is_real)):
        assert_close(outputs[0, : len(alone)], alone)


def test_its_samplers_draw_from_the_models_distribution(keras_nlp, translator):
    tokenizer = translator.tokenizer
    # Two positions: one free token, then the end.
    model = randomize(
        small_model(tokenizer.vocabulary_size, learned_positions=True, max_length=2), scale=0.8
    )
    source = np.array(tokenizer.encode(["a"]))
    logits = array(model({"source_ids": source, "target_ids": np.array([[2]])}))[0, 0].copy()
    logits[[1, 3, *tokenizer.banned_ids()]] = -np.inf
    best = np.argsort(-logits)[:3]
    sampler = keras_nlp.samplers.TopKSampler(3, seed=1)
    drawn = kt.Translator(model, tokenizer).translate(["a"] * 640, sampler=sampler)
    expected = collections.Counter()  # Lone bytes all decode to one replacement character.
    for text, logit in zip(tokenizer.decode(best[:, None]), logits[best], strict=True):
        expected[text] += np.exp(logit) / np.exp(logits[best]).sum()
    shares = {text: drawn.count(text) / 640 for text in set(drawn)}
    assert len(shares) > 1 and shares == pytest.approx(dict(expected), abs=0.06)
    assert drawn[:32] != drawn[32:64]


def test_its_samplers_are_seeded_and_a_narrow_one_is_greedy(keras_nlp, translator):
    def sample(kind, *arguments, **options):
        sampler = getattr(keras_nlp.samplers, kind)(*arguments, **options)
        return translator.translate([DOG] * 8, sampler=sampler)

    assert sample("TopPSampler", 0.01) == translator.translate([DOG] * 8, beam_size=1)
    hot = [sample("TopKSampler", 5, seed=seed, temperature=2.0) for seed in (1, 1, 2)]
    assert hot[0] == hot[1] != hot[2]
    with pytest.raises(kt.InputError, match="BeamSampler does not choose"):
        sample("BeamSampler")
