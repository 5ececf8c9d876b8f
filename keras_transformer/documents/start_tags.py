"""Changing one attribute of a start tag of XML or HTML, and no other character of that tag."""

import html
import string

_ENDS_A_NAME = string.whitespace + "=/>"


def with_attribute(tag: str, name: str, value: str) -> str:
    """The start tag with this attribute, which is added at the end if the tag lacks it."""
    quoted = '"{}"'.format(html.escape(value, quote=False).replace('"', "&quot;"))
    position = end = _skip(tag, 1, _ENDS_A_NAME, is_in=False)
    while (start := _skip(tag, position, string.whitespace + "/")) < len(tag) - 1:
        name_end = end = position = _skip(tag, start + 1, _ENDS_A_NAME, is_in=False)
        if tag[equals := _skip(tag, position, string.whitespace)] == "=":
            first = _skip(tag, equals + 1, string.whitespace)
            closing = tag.find(tag[first], first + 1) + 1 if tag[first] in "\"'" else 0
            end = position = closing or _skip(tag, first, string.whitespace + ">", is_in=False)
        if tag[start:name_end].lower() == name.lower():
            return f"{tag[:name_end]}={quoted}{tag[end:]}"
    return f"{tag[:end]} {name}={quoted}{tag[end:]}"


def _skip(tag: str, position: int, characters: str, is_in: bool = True) -> int:
    """The end of the run of characters that are, or are not, among `characters`."""
    while position < len(tag) - 1 and (tag[position] in characters) == is_in:
        position += 1
    return position
