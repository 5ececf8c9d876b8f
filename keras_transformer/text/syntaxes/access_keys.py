"""The sign before a menu's access key, as in Qt's "&Open" and GTK's "_Open"."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import regex

from keras_transformer.text.segment import Code, Part, is_code, merged, text_of
from keras_transformer.text.syntaxes.syntax import Match, Syntax

_MOST_WORDS_OF_A_LABEL = 8
# A sign is a key before a word, or near an end of a capitalised word. So it is none in "R&D",
# "rock&roll", "_id" or "O_APPEND".
_KEY = r"""(?<![\w&])&(?=[\p{L}\d]) | (?<!\w)_(?=\p{Lu}\p{Ll}*+\b)
    | (?<=\b\p{Lu}\p{Ll}?)[&_](?=\p{Ll}++\b) | (?<=\b\p{Lu}\p{Ll}{2,30})&(?=\p{Ll}{1,2}\b)"""
_KEY_IN_A_MENU = r"(?<=\p{L})&(?=\p{Ll}) | (?<=(?<!\w)(?:\p{Lu}\p{Ll}{0,30})?)_(?=\p{Ll}++\b)"
_IS_A_MENU_ITEM = regex.compile(r"(?:^| )[&_]\p{Lu}\p{Ll}++(?![\w;])")
# With the sign before it, "word;" would read as an entity.
_CAN_BE_A_KEY = regex.compile(r"[\p{Latin}\p{Greek}\p{Cyrillic}\d](?!\w*+;)")


def _sign(match: Match, _: object) -> list[Part]:
    return [Code("escape", "&&", value="&") if match[0] == "&&" else Code("key", match[0])]


def _with_one_key(parts: list[Part]) -> list[Part]:
    """A text has at most one key. In a sentence, only an ampersand before a word may be one."""
    text = text_of(parts)
    is_label = len(text.split()) <= _MOST_WORDS_OF_A_LABEL and not regex.search(r"\w\.$", text)

    def may_be_a_key(before: Part, code: Code) -> bool:
        if code.text == "_":
            return is_label and "_" not in text
        return is_label or not (isinstance(before, str) and before[-1:].isalnum())

    pairs = zip(["", *parts], parts, strict=False)
    keys = [x for before, x in pairs if is_code(x, "key") and may_be_a_key(before, x)]
    keys = [key for key in keys if key.text == "&"] or keys
    return merged(x.text if is_code(x, "key") and keys != [x] else x for x in parts)


ACCESS_KEYS = Syntax(f"&& | {_KEY}", _sign, {"&": "&&"}, _with_one_key, is_doubtful=True)
# In a catalogue of menus, a sign before a small letter is a key too.
MENU_KEYS = replace(ACCESS_KEYS, pattern=f"{ACCESS_KEYS.pattern} | {_KEY_IN_A_MENU}")


def are_menus(messages: Iterable[str]) -> bool:
    """Whether a catalogue marks its access keys."""
    return any(map(_IS_A_MENU_ITEM.search, messages))


def put_back(sign: Code, key: str, parts: Sequence[Part]) -> list[Part]:
    """Put the sign before the same letter if the parts have it, or else before their first letter.

    If no letter can be typed as a key, as in Chinese, the last word gets the key in brackets.
    """
    texts = {index: part for index, part in enumerate(parts) if isinstance(part, str)}
    places = [
        (
            not is_key,
            is_key and text[found.start() - 1 : found.start()].isalnum(),
            index,
            found.start(),
        )
        for index, text in texts.items()
        for found in _CAN_BE_A_KEY.finditer(text)
        for is_key in [found[0].lower() == key.lower()]
    ]
    if places:
        *_, index, offset = min(places)
        new: list[Part] = [sign]
    elif ends := [(i, x.end()) for i, text in texts.items() for x in regex.finditer(r"\w+", text)]:
        (index, offset), new = ends[-1], ["(", sign, f"{key.upper()})"]
    else:
        return [*parts, "(", sign, f"{key.upper()})"]
    text = texts[index]
    return [*parts[:index], text[:offset], *new, text[offset:], *parts[index + 1 :]]
