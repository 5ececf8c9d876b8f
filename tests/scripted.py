"""A translator whose model is a function from a sentence to its n-best list."""

from unittest import mock

import numpy as np

import keras_transformer as kt
from keras_transformer.storage.converted_folder import ConvertedModel

_SPELLING = "keras_transformer.translation.sentence_model.ordinary_spelling"


class ScriptedEngine:
    max_length = longest_pair = 4_000
    lane_count = 1

    def __init__(self, tokenizer, script):
        self.tokenizer, self.script, self.read = tokenizer, script, []

    def up_to_date(self):
        return self

    def limit(self, source_length):
        return 10 * source_length + 500

    def search(self, sources, options, batch_size, keys=()):
        sentences = self.tokenizer.decode(sources)
        self.read += sentences
        lists = (self.tokenizer.encode(self.script(x)[: options.count]) for x in sentences)
        return [[(ids, -1.0 - rank) for rank, ids in enumerate(each)] for each in lists]

    search_one_batch = search

    def attention(self, sources, labels):
        for index, (source, target) in enumerate(zip(sources, labels, strict=True)):
            yield index, [np.random.default_rng(index).random((1, 1, len(target), len(source)))]


def scripted(tokenizer, script, source="en", target="de"):
    """`script` is a function, or a dictionary whose values are texts or lists of texts."""

    def look_up(sentence):
        found = script(sentence) if callable(script) else script[sentence]
        return [found] if isinstance(found, str) else found

    engine = ScriptedEngine(tokenizer, look_up)
    return kt.Translator._on_ctranslate2(engine, ConvertedModel(source, target), tokenizer)


def copied_by(tokenizer, lines, source="en", **options):
    """The lines after a pipeline whose model returns each sentence, in its own letter case."""
    translator = scripted(tokenizer, str, source, None)
    with mock.patch(_SPELLING, lambda sentence, _: sentence):
        return [result.text for result in translator.review(lines, **options)]
