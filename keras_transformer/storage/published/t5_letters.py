"""Restoring the letters that T5's vocabulary lacks, such as the Ö of "Österreich".

T5 was trained on text in which each such letter had become the unknown token, so it writes that
token where the letter belongs. The rest of the word tells which letter it is.
`export/serving_unknowns.py` implements the same rules in a TensorFlow graph.
"""

import functools
import itertools
from typing import NamedTuple

import regex

from keras_transformer.core.languages import base_language
from keras_transformer.core.tokens import END_ID, PAD_ID, UNKNOWN_ID
from keras_transformer.text.tokenizer import Ids, Tokenizer
from keras_transformer.text.unknowns import SPACE


class LetterRule(NamedTuple):
    """The unknown token is `letter` if `rest` matches the start of the text after it."""

    letter: str
    rest: str
    starts_word: bool = True  # Whether the rule applies only at the start of a word.


_WORD_END = r"(?:\P{L}|$)"
# The first rule that applies wins. The patterns must mean the same to `regex` and to RE2.
_RULES = {
    "de": (
        LetterRule(
            "Ä", f"lte[rs]|ltl|lpl|g[äiy]|h[nr]|mt|n[dg]|on|pf|qu|r[agmz]|sth|sten?{_WORD_END}"
        ),
        LetterRule("Ä", "th|tn|tz[eu]|uß|uss|bt|cht|ff[ci]|x|ND|NG|HN|RZ|RG|GY|USS|LTE"),
        LetterRule("Ö", "l|f|k|z|d|rt|st|s[eo]|hr|tz|L|FF|K[OU]|ST|RT|PNV|VP|BB|GB"),
    ),
    "fr": (
        LetterRule("œ", "u[dfrvx]|il", starts_word=False),
        LetterRule("Ê", "tre|tes"),
        LetterRule("Ç", f"a{_WORD_END}"),
        LetterRule("Â", "g[eé]|me"),
        LetterRule("À", "▁\\p{L}"),
    ),
    "ro": (
        LetterRule("Ţ", "ar[ai]|ăr|in[eît]|el"),
        LetterRule("Ş", f"i{_WORD_END}|ef|ti|co|ans|ase|apte|omaj|edin"),
    ),
}
PIECES_TO_READ = 3  # The number of pieces after the unknown token that a rule sees.
ENDS_IN_A_LETTER = r"\p{L}$"


@functools.lru_cache(maxsize=8)
def writes_unknown_for_letters(tokenizer: Tokenizer) -> bool:
    """Whether this is T5's vocabulary. A model folder does not name its family, so Ö tells."""
    if tokenizer.extension.source_model or tokenizer.tags_the_decoder or not tokenizer.has_unknowns:
        return False
    # The unknown token has a score of 0, and so does a piece that fine-tuning has added.
    return tokenizer.score_of("ö") != 0 and tokenizer.score_of("Ö") == 0


def rules_for(tokenizer: Tokenizer, language: str | None) -> tuple[LetterRule, ...]:
    """The rules for a target language. Any other vocabulary than T5's has none."""
    rules = _RULES.get(base_language(language or ""), ())
    return rules if writes_unknown_for_letters(tokenizer) else ()


def restore(
    rules: tuple[LetterRule, ...], source_ids: Ids, ids: Ids, pieces: list[str]
) -> tuple[Ids, list[str]]:
    """Put a letter in the place of each unknown token that a rule explains.

    The ids that are returned no longer hold those tokens. An unknown token is left alone if the
    source has one before the same next token, because the model has then copied it.

    After a short fine-tuning, a model still confuses the pieces that were added for these letters,
    with each other and with the unknown token. Unless the source has such a piece, the rules
    correct it too. Beside a neighbour of the source's unknown text, it becomes the unknown token.
    """
    neighbours = list(itertools.pairwise(source_ids))
    before_unknown = {x for x, y in neighbours if y == UNKNOWN_ID}
    after_unknown = {y for x, y in neighbours if x == UNKNOWN_ID}
    letters = {rule.letter for rule in rules}
    new_ids, new_pieces = list(ids), list(pieces)
    padded = [PAD_ID, *ids, PAD_ID]
    for index, (before, own, after) in enumerate(zip(padded, ids, padded[2:], strict=False)):
        is_letter = pieces[index] in letters and own not in source_ids
        is_glued = before in before_unknown and pieces[index - 1] != SPACE
        if is_letter and (is_glued or after in after_unknown):
            new_ids[index] = UNKNOWN_ID
            continue
        if not is_letter and (own != UNKNOWN_ID or after in after_unknown):
            continue
        rest = "".join(pieces[index + 1 : index + 1 + PIECES_TO_READ])
        starts_word = not index or not regex.search(ENDS_IN_A_LETTER, pieces[index - 1])
        for rule in rules:
            if (starts_word or not rule.starts_word) and regex.match(rule.rest, rest):
                new_ids[index], new_pieces[index] = END_ID, rule.letter
                break
    return new_ids, new_pieces
