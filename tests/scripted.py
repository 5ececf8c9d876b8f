"""A translator whose model is a function from a sentence to its n-best list."""

from unittest import mock

import numpy as np

import keras_transformer as kt
from keras_transformer.core.config import penalty
from keras_transformer.engines.engine import Engine
from keras_transformer.engines.scheduler import Scheduler
from keras_transformer.text.sentences import has_letters
from keras_transformer.translation import inspection

_SPELLING = "keras_transformer.translation.sentence_model.ordinary_spelling"


class ScriptedEngine(Engine):
    """Its attention links each token to the same word in the source, or else to the same place."""

    max_length = longest_pair = 4_000

    def __init__(self, tokenizer, script):
        self.tokenizer, self.script, self.read = tokenizer, script, []
        self.scheduler, self.inventions = Scheduler(1), set()

    def limit(self, source_length):
        return 10 * source_length + 500

    def search(self, sources, *arguments):
        self.read += self.tokenizer.decode(sources)
        return super().search(sources, *arguments)

    def _search(self, options, batch, size):
        sentences = self.tokenizer.decode(ids for ids, _ in batch)
        lists = (self.tokenizer.encode(self.script(x)[: options.count]) for x in sentences)
        return [
            [(ids, self._score_of(ids, rank, options)) for rank, ids in enumerate(each)]
            for each in lists
        ]

    def _score_of(self, ids, rank, options):
        if self.tokenizer.decode([ids])[0] in self.inventions:
            return -0.9 * len(ids) / penalty(len(ids), options.length_penalty)
        return -1.0 - rank

    def _score(self, batch):
        """A text is likely for any source with words. One in `inventions` is as likely without."""
        sources, targets = map(self.tokenizer.decode, zip(*batch, strict=True))
        return [
            -1.0 * len(ids)
            if target in self.inventions
            else -1.0
            if has_letters(source)
            else -9.0 * len(ids)
            for source, target, (_, ids) in zip(sources, targets, batch, strict=True)
        ]

    def _attend(self, batch):
        found = []
        for pair in batch:
            source, target = map(self._words, pair)
            places = np.subtract.outer(*(np.linspace(0, 1, len(x)) for x in (target, source)))
            is_same = np.array(target, object)[:, None] == np.array(source, object)
            weights = np.exp(-8 * np.abs(places)) * np.where(is_same, 1e4, 1)
            found.append((weights / weights.sum(1, keepdims=True))[None, None])
        return found

    def _words(self, ids):
        """The word that each token belongs to, in capitals."""
        texts = [self.tokenizer.decode([ids[: end + 1]])[0] for end in range(len(ids))]
        words = [*texts[-1].upper().split(), ""]
        return [words[min(len(f"{text}x".split()), len(words)) - 1] for text in texts]


def with_copies_allowed():
    """Switch off the check that would report a model that copies, and would make it read more."""
    return mock.patch.object(inspection, "copied_labels", lambda _, pairs: [()] * len(pairs))


def scripted(tokenizer, script, source="en", target="de"):
    """`script` is a function, or a dictionary whose values are texts or lists of texts."""

    def look_up(sentence):
        found = script(sentence) if callable(script) else script[sentence]
        return [found] if isinstance(found, str) else found

    engine = ScriptedEngine(tokenizer, look_up)
    return kt.Translator(engine, tokenizer, source=source, target=target)


def copied_by(tokenizer, lines, source="en", **options):
    """The lines after a pipeline whose model returns each sentence, in its own letter case."""
    translator = scripted(tokenizer, str, source, None)
    with mock.patch(_SPELLING, lambda sentence, _: sentence):
        return [result.text for result in translator.review(lines, **options)]
