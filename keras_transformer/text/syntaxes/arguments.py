"""The arguments of a format string: which ones a text has, and numbering reordered ones."""

import itertools
from collections.abc import Sequence

import regex

from keras_transformer.text.segment import Code, Part, Problem, Segment, codes_in
from keras_transformer.text.syntaxes import printf
from keras_transformer.text.syntaxes.syntax import LITERAL, OPAQUE, PLACEHOLDER

REORDERED = Problem(
    "placeholder",
    "the arguments changed places, so they were numbered, as in %2$s or {1}. Python's % operator "
    "does not accept %2$s.",
)
# An argument may also stand within another code, as in <a href="%s">. There, %20 is part of a URL.
_PRINTF = regex.compile(
    rf"(?:%%|%(?<=(?:://|www\.)\S{{1,500}})[0-9A-Fa-f]{{2}})(*SKIP)(*FAIL) | {printf.ARGUMENT}",
    regex.VERBOSE,
)
_DIRECTIVE = regex.compile(rf"^(?!%[mn]$)(?:{printf.DIRECTIVE})$", regex.VERBOSE)
_FIELD = regex.compile(r"(?<!\{)\{(?P<number>\d*+)(?=(?:[:!.\[][^{}\s\"']*+)?\})")
_IS_A_DATE = regex.compile(r"(?<!%)%[-_]?[YHMBb]\b")
_NAME = regex.compile(r"\{++\s*+[\w$.]++")


def _printf_pattern(code: Code, is_declared: bool) -> regex.Pattern[str]:
    return _DIRECTIVE if is_declared and _DIRECTIVE.match(code.text) else _PRINTF


def numbered(segment: Segment, target: Sequence[Part]) -> dict[Code, str]:
    """Spellings with numbers for the segment's unnamed arguments, if their order has changed."""
    codes = [
        code for code in codes_in(segment.parts) if not code.branches and code not in segment.inline
    ]
    is_declared, counter = printf.FORMAT_STRING in segment.syntaxes, itertools.count(1)

    def with_number(match: regex.Match[str]) -> str:
        # A width of * takes an argument of its own, which comes before the value.
        rest = regex.sub(r"\*", lambda _: f"*{next(counter)}$", match[0][1:])
        return f"%{next(counter)}${rest}"

    def is_reordered(arguments: list[Code]) -> bool:
        return [code for code in codes_in(target) if code in arguments] != arguments

    spellings = {}
    percents = {
        x: found for x in codes if (found := _printf_pattern(x, is_declared).findall(x.text))
    }
    is_unnamed = not any(regex.search(r"[$(\[]|<(?!PRI)", y) for x in percents.values() for y in x)
    if is_unnamed and is_reordered(list(percents)):
        spellings = {x: _printf_pattern(x, is_declared).sub(with_number, x.text) for x in percents}
    fields = {code: found for code in codes if (found := _FIELD.findall(code.text))}
    if not any(map(any, fields.values())) and is_reordered(list(fields)):
        indices = itertools.count()
        for code in fields:
            text = spellings.get(code, code.text)
            spellings[code] = _FIELD.sub(lambda _: f"{{{next(indices)}", text)
    return spellings


def names_in(segment: Segment) -> set[str]:
    """What a program must fill in. An unnamed argument of printf is named by its position."""
    names, positions = set(), itertools.count(1)
    if _IS_A_DATE.search(segment.spelling):  # Each language shows other fields of a date.
        return set()
    for code in (each for each in codes_in(segment.parts) if each.name != LITERAL):
        found = [] if code.branches else _PRINTF.findall(code.text) + _NAME.findall(code.text)
        own = [code.name] if code.branches else [code.text] * (code.name in (PLACEHOLDER, OPAQUE))
        for name in found or own:
            if regex.fullmatch(r"%[^$(<{]*+", name):
                name = f"%{next(positions)}${name[1:]}"
            names.add(regex.sub(r"(?<=^\{)\d+$|\s|\}$", "", name))
    return names.union(*map(names_in, segment.branches)) - {"#"}


def shown(name: str) -> str:
    """One of the names that `names_in` gives, as a user would recognise it."""
    return name + "}" * (name.count("{") - name.count("}"))
