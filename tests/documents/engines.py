"""Translators whose model is a simple function, and random text that is hard to write back."""

import contextlib
import functools
import random
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import keras_transformer as kt
from keras_transformer.translation import checks
from tests.helpers import MODEL
from tests.scripted import scripted, with_copies_allowed

WORDS = "the dog sees a small house near green trees and waits für été".split()
SIGNS = [*"&<>\"'\\*_`[](){}#|~$%!+-=:;/@^", "]]>", "-->", "&amp;", "<b>", "1.", "\\n", "字"]


def shout(sentence):
    """Changes every word, so that no format can get by with keeping its bytes."""
    return sentence.upper()


def backwards(sentence):
    return " ".join(sentence.upper().split()[::-1])


def random_text(chance, signs=SIGNS, most_words=8):
    """Words with special characters between, before and after them."""
    pieces = []
    for word in chance.choices(WORDS, k=chance.randint(1, most_words)):
        sign = chance.choice(signs) if chance.random() < 0.5 else ""
        pieces.append(chance.choice([word + sign, sign + word, f"{word} {sign}".strip()]))
    return " ".join(pieces)


def chances(count):
    return (random.Random(seed) for seed in range(count))


def same_words(first, second):
    """Equal but for letter case, which `shout` changes except in what the pipeline protects."""
    return "".join(first.upper().split()) == "".join(second.upper().split())


def same_message(first, second):
    """Like `same_words`, but the & or _ of a menu's access key may move to another word."""
    first, second = (text.replace("&amp;", "&") for text in (first, second))
    plain = (text.replace("&", "").replace("_", "") for text in (first, second))
    return same_words(*plain) and all(first.count(x) == second.count(x) for x in "&_")


@functools.cache
def tokenizer():
    return kt.Tokenizer.load(MODEL / "tokenizer.model")


class Run:
    """Translates one file. Has the `output` as bytes, its `text`, the `summary` and `warnings`.

    A simple function is no translator, so the checks would flag its output. They are off, and so is
    repair, unless `defaults` is true.
    """

    def __init__(self, name, content, script=shout, target="de", defaults=False, **options):
        translator = scripted(tokenizer(), script, "en", target)
        spelling = "keras_transformer.translation.sentence_model.ordinary_spelling"
        with (
            tempfile.TemporaryDirectory() as folder,
            warnings.catch_warnings(record=True, action="always") as caught,
            contextlib.ExitStack() as patches,
        ):
            if not defaults:
                options["repair"] = False
                patches.enter_context(mock.patch(spelling, lambda sentence, _: sentence))
                patches.enter_context(mock.patch.object(checks, "FOR_TRANSLATION", ()))
                patches.enter_context(with_copies_allowed())
            given, output = Path(folder, name), Path(folder, "out", name)
            given.write_bytes(content.encode() if isinstance(content, str) else content)
            try:
                self.summary = translator.translate_file(given, output, **options)
            except kt.InputError:
                assert not output.parent.exists()
                raise
            self.output = output.read_bytes()
        self.text = self.output.decode(errors="replace")
        self.warnings = [str(each.message) for each in caught]
        self.read = translator.engine.read
