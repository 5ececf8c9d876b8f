"""A small language model, and generation by running it on whole sequences again and again."""

import keras
import numpy as np

import keras_transformer as kt
from keras_transformer.layers.cache import Cache
from tests.helpers import array, randomize
from tests.paper import log_softmax

WIDTH = 8


class LanguageModel:
    def __init__(self, blocks=None, size=12, memory_width=None, **options):
        self.embedding = kt.PositionalEmbedding(size, WIDTH, **options)
        self.blocks = blocks or [kt.TransformerDecoder(12, 2)]
        self.head = keras.layers.Dense(size)
        memory = np.ones((1, 2, memory_width), "float32") if memory_width else None
        self.whole([[1]], memory)
        layers = [self.embedding, self.head, *self.blocks]
        for seed, layer in enumerate(x for x in layers if isinstance(x, keras.Layer)):
            randomize(layer, seed, scale=0.6)
        self.generator = kt.Generator(self.embed, self.blocks, self.head)

    def embed(self, ids, positions):
        return self.embedding(ids, positions=positions)

    def whole(self, ids, memory=None):
        hidden = self.embedding(np.array(ids))
        for block in self.blocks:
            hidden = block(hidden) if memory is None else block(hidden, memory)
        return array(self.head(hidden))

    def check_greedy(self, prompts, found, memories=None):
        """One pass over each finished sequence shows whether every token was the likeliest."""
        for row, (prompt, ids, log_probs) in enumerate(zip(prompts, *found, strict=True)):
            memory = None if memories is None else memories[row]
            expected = log_softmax(self.whole([prompt + ids], memory)[0, len(prompt) - 1 : -1])
            assert ids and ids == expected.argmax(axis=1).tolist()
            np.testing.assert_allclose(log_probs, expected.max(axis=1), atol=1e-4)


class Steps:
    """Runs `decode(inputs, cache)` over embedded prompts, and then a token at a time."""

    def __init__(self, decode, prompts, is_real, beam_size, entries):
        cache = Cache.for_prompts(keras.ops.convert_to_tensor(is_real))
        self.outputs = decode(keras.ops.convert_to_tensor(prompts), cache)
        self.decode, self.sources = decode, cache.sources
        ancestors = keras.ops.tile(cache.history.ancestors, (1, beam_size, 1))
        self.history = cache.history._replace(ancestors=ancestors).resized(entries)
        self.position = is_real.sum(1, keepdims=True) - 1

    def __call__(self, inputs, parents):
        self.position += 1
        indices = (keras.ops.array(x, "int32") for x in (parents, self.position))
        cache = Cache.for_step(self.history, self.sources, *indices)
        outputs = self.decode(keras.ops.convert_to_tensor(inputs), cache)
        self.history = cache.history
        return outputs
