"""Messages that choose among several texts: ICU's and MediaWiki's plurals, and plural bars."""

import itertools

import regex

from keras_transformer.text.segment import Code, Part, Problem, Segment, codes_in, is_code
from keras_transformer.text.syntaxes.braces import balanced
from keras_transformer.text.syntaxes.printf import DOLLAR_NUMBERS
from keras_transformer.text.syntaxes.syntax import (
    LITERAL,
    PLACEHOLDER,
    Match,
    Reader,
    Syntax,
    as_code,
    set_count,
)

_DEEPEST = 8
_UNREADABLE = Problem(
    "placeholder", f"a plural or select is not closed, or nests over {_DEEPEST} deep, so it stays."
)
_BALANCED = balanced(2 * _DEEPEST + 2)
_HEAD = r"\{\s*+(?P<variable>[\w.-]++)\s*+,\s*+(?P<kind>plural|selectordinal|select)\s*+,"
_ICU_BRANCH = regex.compile(rf"(?P<selector>[^\s{{}},]{{0,50}}+)\s*+(?P<braces>{_BALANCED})")
_WIKI_BRANCH = regex.compile(rf"\|(\d++=)?((?:{_BALANCED}|\[\[[^\[\]]*+\]\]|[^|])*+)")
_NUMBER_SIGN = Syntax(r"\#", as_code("number", PLACEHOLDER))
# A stray brace or bar is a code, so a translation that adds one is rejected.
_STRAY_SIGNS = Syntax(rf"(?!{_BALANCED})[{{}}]", as_code("word"))
_STRAY_BAR = Syntax(r"\|", as_code("break"))


def has_icu_choice(text: str) -> bool:
    """Whether the text has one of ICU's plurals or selects."""
    return "{" in text and bool(regex.search(_HEAD, text))


def _plural_form(branch: Segment, number: str, is_singular: bool) -> Segment:
    """The branch, in which the model reads a number for the placeholder with this spelling."""
    for code in (x for x in codes_in(branch.parts) if x.text.replace(" ", "") == number):
        code.kind = "number"
    if is_singular:
        set_count(branch.parts, 1, is_certain=False)
    return branch


def _icu_choice(match: Match, reader: Reader) -> list[Part]:
    text, variable = match[0], f"{{{match['variable']}}}"
    if not match["whole"] or reader.depth == _DEEPEST:
        reader.problems.append(_UNREADABLE)
        return [Code("word", text)]
    pieces: list[str | Segment] = []
    done, more = 0, [] if match["kind"] == "select" else [_NUMBER_SIGN]
    for found in _ICU_BRANCH.finditer(text, 1):
        branch = reader.branch(found["braces"][1:-1], *more, _STRAY_SIGNS)
        is_singular = found["selector"] in ("one", "=1")
        pieces.append(text[done : found.start("braces") + 1])
        pieces.append(_plural_form(branch, variable, is_singular) if more else branch)
        done = found.end() - 1
    return [Code("word", text, variable, branches=(*pieces, text[done:]))]


def _wiki_choice(match: Match, reader: Reader) -> list[Part]:
    text, variable = match[0], match["variable"].strip()
    if reader.depth == _DEEPEST:
        reader.problems.append(_UNREADABLE)
        return [Code("word", text)]
    pieces: list[str | Segment] = []
    done, is_first = 0, True
    for found in _WIKI_BRANCH.finditer(text, 0, len(text) - 2):
        branch = reader.branch(found[2], DOLLAR_NUMBERS, _STRAY_SIGNS, _STRAY_BAR)
        is_singular = found[1] == "1=" or (is_first and not found[1])
        is_plural = match["kind"].upper() == "PLURAL"
        pieces.append(text[done : found.start(2)])
        pieces.append(_plural_form(branch, variable, is_singular) if is_plural else branch)
        done, is_first = found.end(), is_first and bool(found[1])
    return [Code("word", text, variable, branches=(*pieces, text[done:]))]


ICU_CHOICES = Syntax(rf"(?={_HEAD})(?:(?P<whole>{_BALANCED})|.++)", _icu_choice)
MEDIAWIKI_CHOICES = Syntax(
    rf"(?=\{{\{{(?P<kind>(?i:plural|gender)):(?P<variable>[^|{{}}]*+)\|){_BALANCED}", _wiki_choice
)
WIKI_LINKS = Syntax(r"\[\[[^\[\]]++\]\]", as_code("word", LITERAL))


def _quotation(match: Match, _: object) -> list[Part]:
    return [Code("escape", "''", value="'") if match[0] == "''" else Code("word", match[0])]


_QUOTATION = r"'' | '[{}\#](?:[^']|'')*+'"
# In ICU, an apostrophe before a sign of its syntax starts a quotation, unless it is doubled.
ICU_APOSTROPHES = Syntax(_QUOTATION, _quotation, {"'(?=[{}#<|']|$)": "''"}, is_declared=True)
# In Java's MessageFormat, every single apostrophe starts one.
JAVA_APOSTROPHES = Syntax(_QUOTATION, _quotation, {"'": "''"}, is_declared=True)


def _with_a_singular(parts: list[Part]) -> list[Part]:
    """Read the singular form with the number one.

    That form has the range {1}. Without ranges, it is the first of two or the second of three.
    """
    bars = {i: x for i, x in enumerate(parts) if is_code(x, "break") and x.name == "|"}
    ranges = [bar.text.strip("| ") for bar in bars.values()]
    for number, (start, stop) in enumerate(itertools.pairwise([0, *bars, len(parts)])):
        is_by_place = not any(ranges) and len(bars) in (1, 2) and number == len(bars) - 1
        if is_by_place or (number and ranges[number - 1] == "{1}"):
            set_count(parts[start:stop], 1, is_certain=False)
    return parts


_BOUND = r"\s*+(?:-?[\d.]++|\*|[-+]?Inf)\s*+"
_RANGE = rf"(?:\{{{_BOUND}(?:,{_BOUND})*+\}}|[\[\]]{_BOUND},{_BOUND}[\[\]])"
# Laravel, Symfony and vue-i18n separate plural forms with bars. A form may start with its range.
PLURAL_BARS = Syntax(
    rf"^{_RANGE}(?=[^|]*+\|\s*+{_RANGE}) | \|(?:\s*+{_RANGE})?",
    as_code("break", "|"),
    finish=_with_a_singular,
)
