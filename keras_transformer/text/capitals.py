"""Restoring ordinary case to an all-capitals sentence, which few models have been trained on.

The vocabulary serves as a dictionary: a word in its usual case splits into few, frequent pieces.
`export/serving_sentences.py` implements the same rules in a TensorFlow graph.
"""

import regex

from keras_transformer.core.tokens import UNKNOWN_ID
from keras_transformer.text.tokenizer import Tokenizer
from keras_transformer.text.unknowns import SPACE

# Penalties added to the cost of a word's lower-case, capitalised and all-capitals forms.
HANDICAPS = (0, 30, 80)
# A sentence is respelled if all its letters are capitals, and it has more than a lone acronym.
NOT_A_CAPITAL = r"[\p{Ll}\p{Lo}]"
TWO_CAPITALS = r"\p{Lu}{2}"
LONG_OR_SEVERAL_WORDS = r"\p{Lu}{5}|\p{Lu}[^\p{Lu} ]* [^\p{Lu}]*\p{Lu}"
# A word with a digit does not count, so the "SKU" in "SKU AB-1200-XL" is a lone acronym.
DIGIT = "[0-9]"
# A word that stands alone and costs more than this, about three rare pieces, is a code like WEBVTT.
HIGHEST_COST_OF_A_LONE_WORD = 600
# Codes such as "XJ-200" and "U.S.", and the English "I", are left unchanged.
KEEPS_ITS_FORM = r"[0-9]|\p{Lu}\.\p{Lu}|^[^\p{L}]*I[^\p{L}]*$"
HAS_A_FIRST_CAPITAL = r"^I['’]"
UP_TO_FIRST_LETTER = r"^([^\p{L}]*\p{L}?)(.*)$"


def ordinary_spelling(sentence: str, tokenizer: Tokenizer) -> str:
    """Restore ordinary case to an all-capitals sentence. Return any other sentence unchanged."""
    if regex.search(NOT_A_CAPITAL, sentence):
        return sentence
    rest = " ".join(word for word in sentence.split(" ") if not regex.search(DIGIT, word))
    if not all(regex.search(x, rest) for x in (TWO_CAPITALS, LONG_OR_SEVERAL_WORDS)):
        return sentence

    words, has_begun = [], False
    for word in sentence.split(" "):
        head, rest = (regex.sub(UP_TO_FIRST_LETTER, group, word) for group in (r"\1", r"\2"))
        forms = [word.lower(), head + rest.lower(), word]
        if not has_begun or regex.search(HAS_A_FIRST_CAPITAL, word):
            forms[0] = forms[1]
        costs = [_cost(form, tokenizer) + x for form, x in zip(forms, HANDICAPS, strict=True)]
        is_code = word == sentence and min(costs) > HIGHEST_COST_OF_A_LONE_WORD
        is_kept = is_code or regex.search(KEEPS_ITS_FORM, word)
        words.append(word if is_kept else forms[costs.index(min(costs))])
        has_begun = has_begun or word != word.lower()
    return " ".join(words)


def is_a_name(word: str, tokenizer: Tokenizer) -> bool:
    """Whether the vocabulary has the word as one piece, and has it more often with its capital."""
    is_one_piece = len(tokenizer.split(word, is_source=True)) == 1
    return is_one_piece and _cost(word, tokenizer) < _cost(word.lower(), tokenizer)


def _cost(form: str, tokenizer: Tokenizer) -> int:
    (unknown,) = tokenizer.pieces([UNKNOWN_ID])
    pieces, costs = tokenizer.split(form, is_source=True), tokenizer.source_piece_costs
    return sum(costs.get(piece, costs[unknown]) for piece in pieces if piece != SPACE)


def capitalised(text: str) -> str:
    """The text with a first capital, unless its first word has one inside, as "iPhone" does."""
    return text[:1].title() + text[1:] if text.partition(" ")[0].islower() else text
