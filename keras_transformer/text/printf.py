"""Keeping the unnamed arguments of a format string right when a translation reorders them.

The arguments are numbered before the line is translated, as `%1$s` or `{0}`. The numbers are
removed again if the arguments come out in their first order.
"""

from collections.abc import Callable
from typing import NamedTuple

import regex

_WIDTH = r"(?:\d++|\*(?:\d++\$)?)"
_FORMAT = rf"[-+\#0']*+{_WIDTH}?(?:\.{_WIDTH})?(?:hh?|ll?|[Lqjzt])?"
# Only %s, %d, %f, %@ and named or numbered arguments may touch the next word. The others could be
# prose there, as in "50 %ig".
ARGUMENT = (
    rf"%(?:\d++\$|\(\w++\)){_FORMAT}[diouxXeEfFgGcrsap@]"
    rf"|(?<!\d)%{_FORMAT}(?:[sdf@]|[iouxXeEFgGcrp](?!\w))|%[sd](?!\w)"
)
# The group `text` is an escaped percent sign, or an escape in a URL. `other` is a code like %Y.
_PERCENT = regex.compile(
    rf"(?P<text>%%|%(?<=(?:://|www\.)\S{{1,500}})[0-9A-Fa-f]{{2}})|{ARGUMENT}"
    r"|(?P<other>(?<!\d)%[A-Za-z](?!\w))"
)
_PERCENT_NUMBER = regex.compile(r"(?<=[%*])(\d++)\$")
_BRACES = regex.compile(r"\{\{|\}\}|\{(?P<number>\d*+)(?P<format>[:!.\[][^{}\s\"']*+)?\}")


class Numbered(NamedTuple):
    """A line, and which kinds of its arguments `number` has given numbers to."""

    line: str
    numbered_percents: bool = False
    numbered_braces: bool = False

    def restore(self, translation: str) -> tuple[str, bool]:
        """Remove the numbers that are not needed. Also return whether any had to stay."""
        before, is_reordered = translation, False
        if self.numbered_percents:
            if _percent_numbers(before) == _percent_numbers(self.line):
                translation = _PERCENT.sub(lambda x: _PERCENT_NUMBER.sub("", x[0]), translation)
            else:
                is_reordered = True
        if self.numbered_braces:
            if _brace_numbers(before) == _brace_numbers(self.line):
                translation = _sub_fields(lambda: "", translation)
            else:
                is_reordered = True
        return translation, is_reordered


def number(line: str) -> Numbered:
    """Number the line's unnamed arguments, if there are several and none has a number or name."""
    found = [match for match in _PERCENT.finditer(line) if not match["text"]]
    is_unnamed = not any(x["other"] or "$" in x[0] or "(" in x[0] for x in found)
    if numbered_percents := len(found) > 1 and is_unnamed:
        counter = iter(range(1, len(line)))

        def with_numbers(match: regex.Match[str]) -> str:
            if match["text"]:
                return match[0]
            # A width of * takes an argument of its own, which comes before the value.
            rest = regex.sub(r"\*", lambda _: f"*{next(counter)}$", match[0][1:])
            return f"%{next(counter)}${rest}"

        line = _PERCENT.sub(with_numbers, line)
    fields = _brace_numbers(line)
    if numbered_braces := len(fields) > 1 and not any(fields):
        line = _sub_fields(map(str, range(len(fields))).__next__, line)
    return Numbered(line, numbered_percents, numbered_braces)


def without_numbers(text: str) -> str:
    """The text with all its numbered arguments made unnamed again."""
    return Numbered(text, True, True).restore(text)[0]


def has_arguments(text: str) -> bool:
    """Whether the text has a printf argument or an escaped percent sign."""
    return any(x[0] == "%%" or not (x["other"] or x["text"]) for x in _PERCENT.finditer(text))


def _percent_numbers(text: str) -> list[str]:
    return [x for match in _PERCENT.finditer(text) for x in _PERCENT_NUMBER.findall(match[0])]


def _brace_numbers(text: str) -> list[str]:
    return [match["number"] for match in _BRACES.finditer(text) if match["number"] is not None]


def _sub_fields(next_number: Callable[[], str], text: str) -> str:
    def renumbered(match: regex.Match[str]) -> str:
        is_escape = match["number"] is None
        return match[0] if is_escape else f"{{{next_number()}{match['format'] or ''}}}"

    return _BRACES.sub(renumbered, text)
