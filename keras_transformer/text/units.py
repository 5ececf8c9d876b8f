"""Cutting a text into units: words, signs, and the characters of scripts that have no spaces."""

from collections.abc import Mapping

import regex

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
# The first group is the space before a unit, and the second is the unit.
UNIT = regex.compile(rf"( ?)([{_UNSPACED}]|[\w--[{_UNSPACED}]]+|\X)", regex.V1)


def units(text: str) -> list[str]:
    """The text's units."""
    return [unit for _, unit in UNIT.findall(text)]


def replace_units(text: str, replacements: Mapping[str, str]) -> str:
    """Replace each whole unit that is a key of `replacements`."""
    return UNIT.sub(lambda match: match[1] + replacements.get(match[2], match[2]), text)
