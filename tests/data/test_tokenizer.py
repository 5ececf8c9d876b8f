import random

import pytest

from keras_transformer import InputError, Tokenizer
from tests.helpers import MODEL, backend_free, synthetic

pytestmark = backend_free

TOKENIZER = Tokenizer.load(MODEL / "tokenizer.model")


def sentences():
    return [sentence for pair in synthetic().valid for sentence in pair]


def test_any_character_survives_the_round_trip():
    tokenizer = Tokenizer.train(sentences(), vocabulary_size=400)
    chance = random.Random(0)
    awkward = [*" \t\r\n\0…½▁\ufdd0\ufdd1\ufeff\ufffd\u0301\xa0⁇a", "<s>", "<unk>", "<0x41>"]
    texts = ["".join(chance.choices(awkward, k=chance.randint(0, 8))) for _ in range(2_000)]
    everything = "".join(chr(code) for code in range(0x20000) if not 0xD800 <= code < 0xE000)
    texts += [everything[start : start + 500] for start in range(0, len(everything), 500)]
    assert tokenizer.decode(tokenizer.encode(texts)) == texts


def test_equal_text_gives_an_equal_model():
    first, second = (Tokenizer.train(sentences(), vocabulary_size=400) for _ in range(2))
    assert bytes(first) == bytes(second)


@pytest.mark.parametrize(("size", "message"), [(9_000, "too large.*at most"), (270, "too small")])
def test_an_impossible_size_says_what_is_possible(size, message):
    with pytest.raises(InputError, match=f"--vocabulary-size of {size} is {message}"):
        Tokenizer.train(sentences(), vocabulary_size=size)


def test_pairs_are_shifted_and_padded():
    inputs, labels = TOKENIZER.encode_pairs(["A dog.", ""], ["Ein Hund.", ""])
    ids = TOKENIZER.encode(["Ein Hund."])[0]
    assert labels.tolist() == [ids, [3] + [0] * (len(ids) - 1)]
    assert inputs["target_ids"].tolist() == [[2, *ids[:-1]], [2] + [0] * (len(ids) - 1)]
