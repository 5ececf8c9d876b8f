"""The sign before a menu's access key, as in Qt's "&Open" and GTK's "_Open"."""

from typing import NamedTuple

import regex

# An entity, a doubled ampersand, and a name such as "R&D" or "Barnes&Noble" have no access key.
_AMPERSAND = regex.compile(r"&&|&#?\w++;|(?<=\p{L})&(?=\p{Lu})|(?P<sign>&)(?=[\p{L}\d])")
# An underscore marks a key only before a word or in a capitalised word, and so not in snake_case.
_UNDERSCORE = regex.compile(r"(?:(?<!\w)|(?<=\b\p{Lu}\p{Ll}{0,30}))(?P<sign>_)(?=\p{L}++(?!\w))")
_CAN_BE_A_KEY = regex.compile(r"[\p{Latin}\p{Greek}\p{Cyrillic}\d]")
_MOST_WORDS_OF_A_LABEL = 8


class Accelerator(NamedTuple):
    """The sign, and the letter that follows it."""

    sign: str
    key: str


def take_out(text: str) -> tuple[str, Accelerator | None]:
    """Remove the sign of the text's access key, if it has exactly one."""
    found = [match for match in _AMPERSAND.finditer(text) if match["sign"]]
    is_label = len(text.split()) <= _MOST_WORDS_OF_A_LABEL and not regex.search(r"\w\.$", text)
    if not is_label:  # In a sentence, an ampersand inside a word is text, as in "rock&roll".
        found = [match for match in found if not text[match.start() - 1 : match.start()].isalnum()]
    elif not found and text.count("_") == 1:
        found = list(_UNDERSCORE.finditer(text))
    if len(found) != 1:
        return text, None
    start, stop = found[0].span()
    return text[:start] + text[stop:], Accelerator(text[start], text[stop])


def put_back(accelerator: Accelerator, words: list[str]) -> list[str]:
    """Put the sign before the same letter if `words` have it, or else before their first letter.

    If no letter can be typed as a key, as in Chinese, the last word gets the key in brackets.
    """
    sign, key = accelerator
    places = [
        (letter.lower() != key.lower(), letter.lower() == key.lower() and offset > 0, index, offset)
        for index, (word, after) in enumerate(zip(words, [*words[1:], ""], strict=True))
        if word.isalnum() and after != ";"  # With the sign, "word;" would read as an entity.
        for offset, letter in enumerate(word)
        if _CAN_BE_A_KEY.match(letter)
    ]
    words = list(words)
    if places:
        *_, index, offset = min(places)
        words[index] = words[index][:offset] + sign + words[index][offset:]
    else:
        last = max((index for index, word in enumerate(words) if word.isalnum()), default=-1)
        words[last] += f"({sign}{key.upper()})"
    return words
