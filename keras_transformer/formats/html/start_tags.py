"""Changing one attribute of a start tag of XML or HTML, and no other character of that tag."""

import string
from collections.abc import Iterator

_ENDS_A_NAME = string.whitespace + "=/>"


def with_attribute(tag: str, name: str, value: str) -> str:
    """The start tag with this attribute, which is added at the end if the tag lacks it.

    The value must already be escaped.
    """
    quoted, end = f'"{value}"', _skip_until(tag, 1, _ENDS_A_NAME)
    for start, name_end, end in _attributes(tag):
        if tag[start:name_end].lower() == name.lower():
            return f"{tag[:name_end]}={quoted}{tag[end:]}"
    return f"{tag[:end]} {name}={quoted}{tag[end:]}"


def spelled_value(tag: str, name: str) -> str:
    """The attribute's value as the tag spells it, without its quotes."""
    found = (tag[x:end] for start, x, end in _attributes(tag) if tag[start:x].lower() == name)
    value = next(found, "").partition("=")[2].lstrip()
    return value[1:-1] if value.startswith(("'", '"')) else value


def _attributes(tag: str) -> Iterator[tuple[int, int, int]]:
    """For each attribute, where it starts, where its name ends, and where its value ends."""
    end = _skip_until(tag, 1, _ENDS_A_NAME)
    while (start := _skip_over(tag, end, string.whitespace + "/")) < len(tag) - 1:
        end = name_end = _skip_until(tag, start + 1, _ENDS_A_NAME)
        equals = _skip_over(tag, name_end, string.whitespace)
        if tag[equals] == "=":
            first = _skip_over(tag, equals + 1, string.whitespace)
            closing = tag.find(tag[first], first + 1) if tag[first] in "\"'" else -1
            end = closing + 1 or _skip_until(tag, first, string.whitespace + ">")
        yield start, name_end, end


def _skip_over(tag: str, position: int, characters: str) -> int:
    while position < len(tag) - 1 and tag[position] in characters:
        position += 1
    return position


def _skip_until(tag: str, position: int, characters: str) -> int:
    while position < len(tag) - 1 and tag[position] not in characters:
        position += 1
    return position
