"""Generation runs the code that training ran: subclasses, own blocks and implicit masks."""

import keras
import numpy as np
import pytest
from keras import ops

import keras_transformer as kt
from keras_transformer.engines.search_options import SearchOptions
from tests.generation.models import LanguageModel
from tests.helpers import array, assert_close, backend_free, randomize, slow_if_compiled

PROMPTS = [[2, 7, 5], [4]]


class Doubled(kt.TransformerDecoder):
    def call(self, decoder_sequence, encoder_sequence=None, **options):
        return super().call(2 * decoder_sequence, encoder_sequence, **options)


class WithoutOptions(kt.TransformerDecoder):
    def call(self, decoder_sequence, encoder_sequence=None):
        return super().call(2 * decoder_sequence, encoder_sequence)


class DropsItsOptions(kt.TransformerDecoder):
    def call(self, decoder_sequence, encoder_sequence=None, **options):
        return super().call(decoder_sequence, encoder_sequence)


class MixesTokens(kt.TransformerDecoder):
    def call(self, decoder_sequence, encoder_sequence=None, **options):
        return super().call(ops.cumsum(decoder_sequence, axis=1), encoder_sequence, **options)


class Parallel(keras.Layer):
    def __init__(self):
        super().__init__()
        self.supports_masking = True
        self.attention = kt.MultiHeadAttention(2, 4, rotary=100, num_key_value_heads=1)
        self.cross_attention = kt.MultiHeadAttention(2, 4)

    def build(self, hidden_shape, memory_shape):
        self.attention.build(hidden_shape, hidden_shape)
        self.cross_attention.build(hidden_shape, memory_shape)

    def call(self, hidden, memory, cache=None):
        update = self.attention(hidden, hidden, use_causal_mask=True, cache=cache)
        return ops.tanh(hidden + update + self.cross_attention(hidden, memory, cache=cache))


BLOCKS = {
    "stock": (lambda: [kt.TransformerDecoder(12, 2)], True),
    "subclass": (lambda: [Doubled(12, 2)], True),
    "own block, used twice": (lambda: [Parallel()] * 2, True),
    "no options": (lambda: [WithoutOptions(12, 2), kt.TransformerDecoder(12, 2)], False),
    "dropped options": (lambda: [DropsItsOptions(12, 2)], False),
    "mixes tokens": (lambda: [MixesTokens(12, 2)], False),
}
QUICK = ("subclass", "mixes tokens")
CASES = [pytest.param(name, marks=[] if name in QUICK else slow_if_compiled) for name in BLOCKS]


def masked_memory():
    """Features with an implicit mask, and each row without its padding."""
    features = np.random.default_rng(0).normal(size=(2, 4, 5)).astype("float32")
    features[1, 2:] = 7
    return keras.layers.Masking(7.0)(features), [features[:1], features[1:, :2]]


@pytest.mark.parametrize("name", CASES)
def test_a_generator_runs_the_users_blocks_with_the_implicit_mask(name, caplog):
    make, uses_cache = BLOCKS[name]
    model, (memory, rows) = LanguageModel(make(), memory_width=5, mask_zero=False), masked_memory()
    found = model.generator.generate(PROMPTS, max_new_tokens=4, encoder_sequence=memory)
    model.check_greedy(PROMPTS, found, rows)
    assert ("correct but slow" in caplog.text) != uses_cache


@backend_free
def test_a_beam_is_the_same_with_and_without_the_cache():
    model, (memory, _) = LanguageModel(memory_width=5), masked_memory()
    uncached = kt.Generator(model.embed, [lambda x, y: model.blocks[0](x, y)], model.head)
    options = {"max_new_tokens": 5, "beam_size": 3, "end_ids": [3]}
    expected = model.generator.generate(PROMPTS, encoder_sequence=memory, **options)
    named = {"encoder_sequence": array(memory), "encoder_padding_mask": [[1] * 4, [1, 1, 0, 0]]}
    for generator in (uncached, model.generator):
        found = generator.generate(PROMPTS, **named, **options)
        assert found.ids == expected.ids
        assert_close(np.concatenate(found.log_probs), np.concatenate(expected.log_probs), 1e-4)


@slow_if_compiled
def test_an_embed_that_ignores_the_positions_and_nested_encoder_outputs_still_work():
    model, (memory, rows) = LanguageModel(memory_width=5), masked_memory()

    def block(hidden, encoded, cache=None):
        return model.blocks[0](hidden, encoded["audio"], cache=cache)

    generator = kt.Generator(lambda ids, _: model.embedding(ids), [block], model.head)
    found = generator.generate(PROMPTS, max_new_tokens=4, encoder_sequence={"audio": memory})
    model.check_greedy(PROMPTS, found, rows)


class Damped(kt.Transformer):
    def decode(self, target_ids, memory, *args, **options):
        return super().decode(target_ids, memory * 0.3, *args, **options)


class Sharpened(kt.Transformer):
    def decode(self, target_ids, memory, source_mask, training=None, **segments):
        segments.pop("cache", None)
        return 2 * super().decode(target_ids, memory, source_mask, training=training, **segments)


@slow_if_compiled
@pytest.mark.filterwarnings("ignore::keras_transformer.InputWarning")
@pytest.mark.parametrize("kind", [Damped, Sharpened])
def test_a_translator_searches_with_an_overridden_decode(kind, translator, caplog):
    bases = kind.__bases__
    sizes = {"num_layers": 1, "hidden_dim": 8, "intermediate_dim": 12, "num_heads": 2}
    model = kind(
        translator.tokenizer.vocabulary_size, **sizes, learned_positions=True, max_length=6
    )
    engine = kt.Translator(randomize(model), translator.tokenizer).engine
    sources, options = [[9, 10, 3], [11, 3]], SearchOptions(2, 0.0, count=2)
    for source, hypotheses in zip(sources, engine.search(sources, options, 2), strict=True):
        labels, scores = map(list, zip(*hypotheses, strict=True))
        assert scores == pytest.approx(engine.log_probabilities([source] * 2, labels), abs=1e-3)
    assert ("correct but slow" in caplog.text) == (kind is Sharpened) and kind.__bases__ == bases


@pytest.mark.slow
@pytest.mark.only_on("jax", "tensorflow")
def test_lora_that_is_enabled_later_counts_even_behind_a_function():
    model = LanguageModel()
    head = model.head
    generator = kt.Generator(model.embed, model.blocks, lambda hidden: head(hidden))
    generator.generate(PROMPTS, max_new_tokens=2)
    head.enable_lora(2)
    randomize(head, seed=5)
    model.check_greedy(PROMPTS, generator.generate(PROMPTS, max_new_tokens=2))


@slow_if_compiled
def test_a_subclass_with_keyword_options_takes_a_mask_and_the_cache_together(caplog):
    model, (memory, rows) = LanguageModel([Doubled(12, 2)], memory_width=5), masked_memory()
    mask = np.array([[1, 1, 1, 1], [1, 1, 0, 0]], bool)
    options = {"encoder_sequence": array(memory), "encoder_padding_mask": mask, "banned_ids": [0]}
    found = model.generator.generate(PROMPTS, max_new_tokens=3, **options)
    for prompt, ids, log_probs, row in zip(PROMPTS, *found, rows, strict=True):
        expected = array(ops.log_softmax(model.whole([prompt + ids], row)))[0, len(prompt) - 1 :]
        np.testing.assert_allclose(log_probs, expected[np.arange(3), ids], atol=1e-4)
    assert "slow" not in caplog.text


def test_probabilities_in_the_place_of_logits_are_refused():
    model = LanguageModel()
    generator = kt.Generator(model.embed, model.blocks, lambda x: ops.softmax(model.head(x)))
    with pytest.raises(kt.InputError, match="returns probabilities"):
        generator.generate(PROMPTS, max_new_tokens=2)


@slow_if_compiled
def test_a_tiny_temperature_is_greedy():
    model = LanguageModel()
    for temperature in (1e-6, 1e-38, 1e-300):
        found = model.generator.generate(PROMPTS, max_new_tokens=4, temperature=temperature)
        model.check_greedy(PROMPTS, found)


@backend_free
def test_an_id_past_int32_is_refused():
    generate = LanguageModel().generator.generate
    for prompts in ([[2, 2**32 + 5]], np.array([[2, 2**32 + 5]])):
        with pytest.raises(kt.InputError, match="4294967301, which is too large"):
            generate(prompts, max_new_tokens=1)
    with pytest.raises(kt.InputError, match="end_ids must be"):
        generate(PROMPTS, max_new_tokens=1, end_ids=[2**32 + 5])
