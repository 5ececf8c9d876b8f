"""Spelling a text as a YAML scalar that Ruby, PHP and Python all read in the same way."""

import json
from typing import NamedTuple

import regex
import yaml

from keras_transformer.formats.catalogues.entries import utf16_escapes

LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # libyaml is ten times as fast.
_UNPRINTABLE = regex.compile(r"[\p{Cc}\u2028\u2029\ufeff\ufffe\uffff]")
_NEEDS_QUOTES = regex.compile(r"^\P{L}|[\s:]$|:\s|\s#|^(?i:y|n|yes|no|on|off|true|false|null)$")
_SIGN_OF_A_FLOW = regex.compile(r"[][{},:?]")


class Setting(NamedTuple):
    """Where a scalar stands.

    Attributes:
        column: The indentation of its key, or of its dash.
        is_in_flow: Whether it is within braces or brackets.
        ends_its_line: False if a comment or another value follows it.
    """

    column: int
    is_in_flow: bool
    ends_its_line: bool


def spelled(text: str, old: str, setting: Setting, newline: str = "\n") -> str:
    """The text in the style of the `old` spelling if that can hold it, or else in double quotes."""
    style = old[:1]
    if style in ("|", ">"):
        header, *lines = regex.split(r"\r\n?|\n", old)
        indentation = next((x[: -len(x.lstrip(" "))] for x in lines if x.strip()), "")
        body = text.rstrip("\n")
        # A folded block reads a single line break as a space.
        folded = regex.sub(r"\n++", lambda x: x[0] + "\n", body) if style == ">" else body
        block = newline.join([header, *(x and indentation + x for x in folded.split("\n"))])
        if body.strip() and (_read(block, setting.column) or "").rstrip("\n") == body:
            return block
    elif style != '"' and not _UNPRINTABLE.search(text):
        if style == "'":
            return "'" + text.replace("'", "''") + "'"
        is_cut = setting.is_in_flow and _SIGN_OF_A_FLOW.search(text)
        if text and not (_NEEDS_QUOTES.search(text) or is_cut):
            return text
    quoted = json.dumps(text, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda sign: utf16_escapes(sign[0]), quoted)


def fitted(spelling: str, setting: Setting) -> str:
    """A scalar from another file, in double quotes if it would be misread in this setting."""
    is_cut = setting.is_in_flow and spelling[:1] not in "\"'" and _SIGN_OF_A_FLOW.search(spelling)
    if not (is_cut or "\n" in spelling) or (text := _read(spelling, 0)) is None:
        return spelling
    is_misplaced = spelling[0] in "|>" and (setting.is_in_flow or not setting.ends_its_line)
    if is_cut or is_misplaced or _read(spelling, setting.column) is None:
        return spelled(text, '"', setting)
    return spelling


def _read(spelling: str, column: int) -> str | None:
    """The text of a scalar under a key in this column. None if it is no string there."""
    try:
        found = yaml.load(f"{' ' * column}key: {spelling}\n", LOADER)
    except (yaml.YAMLError, ValueError):
        return None
    return found["key"] if len(found) == 1 and isinstance(found["key"], str) else None
