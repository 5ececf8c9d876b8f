"""Keeping the unnamed arguments of a format string right when a translation reorders them.

The arguments are numbered before the line is translated, as `%1$s` or `{0}`. The numbers are
removed again if the arguments come out in their first order.
"""

from collections.abc import Callable
from typing import NamedTuple

import regex

_WIDTH = r"(?:\d++|\*(?:\d++\$)?)"
_FORMAT = rf"[-+\#0']*+{_WIDTH}?(?:\.{_WIDTH})?(?:hh?|ll?|[Lqjzt])?"
# Only an argument that cannot be ordinary text, as "50 %ig" is, may touch the next word.
ARGUMENT = (
    rf"%(?:\d++\$|\(\w++\)){_FORMAT}[diouxXeEfFgGcrsap@]"
    rf"|(?<!\d)%{_FORMAT}(?:[sdf@]|[iouxXeEFgGcrp](?!\w))"
)
_PERCENT = regex.compile(rf"%%|{ARGUMENT}|(?P<other>%[A-Za-z])")
_PERCENT_NUMBER = regex.compile(r"(?<=[%*])(\d++)\$")
_BRACES = regex.compile(r"\{\{|\}\}|\{(?P<number>\d*+)(?P<format>[:!][^{}\s\"']*+)?\}")


class Numbered(NamedTuple):
    """A line whose arguments have numbers, and the kinds of argument that got them here."""

    line: str
    has_percents: bool = False
    has_braces: bool = False

    def restore(self, translation: str) -> tuple[str, bool]:
        """Remove the numbers that are not needed. Also return whether any had to stay."""
        before, is_reordered = translation, False
        if self.has_percents:
            if _percent_numbers(before) == _percent_numbers(self.line):
                translation = _PERCENT.sub(lambda x: _PERCENT_NUMBER.sub("", x[0]), translation)
            else:
                is_reordered = True
        if self.has_braces:
            if _brace_numbers(before) == _brace_numbers(self.line):
                translation = _sub_fields(lambda: "", translation)
            else:
                is_reordered = True
        return translation, is_reordered


def number(line: str) -> Numbered:
    """Number the line's unnamed arguments, if there are several and none has a number or name."""
    found = [match for match in _PERCENT.finditer(line) if match[0] != "%%"]
    is_unnamed = not any(x["other"] or "$" in x[0] or "(" in x[0] for x in found)
    if has_percents := len(found) > 1 and is_unnamed:
        counter = iter(range(1, len(line)))

        def with_numbers(match: regex.Match[str]) -> str:
            if match[0] == "%%":
                return match[0]
            # A width of * takes an argument of its own, which comes before the value.
            rest = regex.sub(r"\*", lambda _: f"*{next(counter)}$", match[0][1:])
            return f"%{next(counter)}${rest}"

        line = _PERCENT.sub(with_numbers, line)
    fields = _brace_numbers(line)
    if has_braces := len(fields) > 1 and not any(fields):
        line = _sub_fields(map(str, range(len(fields))).__next__, line)
    return Numbered(line, has_percents, has_braces)


def has_arguments(text: str) -> bool:
    """Whether the text has a printf argument or an escaped percent sign."""
    return any(not match["other"] for match in _PERCENT.finditer(text))


def _percent_numbers(text: str) -> list[str]:
    return [x for match in _PERCENT.finditer(text) for x in _PERCENT_NUMBER.findall(match[0])]


def _brace_numbers(text: str) -> list[str]:
    return [match["number"] for match in _BRACES.finditer(text) if match["number"] is not None]


def _sub_fields(next_number: Callable[[], str], text: str) -> str:
    def renumbered(match: regex.Match[str]) -> str:
        is_escape = match["number"] is None
        return match[0] if is_escape else f"{{{next_number()}{match['format'] or ''}}}"

    return _BRACES.sub(renumbered, text)
