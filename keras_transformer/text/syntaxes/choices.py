"""Messages that choose among several texts: ICU's, Java's and MediaWiki's, and plural bars."""

import functools
import itertools
from dataclasses import replace
from typing import NamedTuple

import regex

from keras_transformer.text.plurals import FORMS, Plurals, numbers_by_form
from keras_transformer.text.segment import Code, Part, Problem, Segment, codes_in, is_code
from keras_transformer.text.syntaxes.braces import balanced
from keras_transformer.text.syntaxes.printf import DOLLAR_NUMBERS
from keras_transformer.text.syntaxes.syntax import (
    LITERAL,
    PLACEHOLDER,
    Match,
    Reader,
    Syntax,
    Syntaxes,
    as_code,
    set_count,
)

_DEEPEST = 8
_DEEPEST_WITH_NEW_FORMS = 4  # Each level of plurals may multiply a message's length by six.
_UNREADABLE = Problem(
    "placeholder", f"a plural or select is not closed, or nests over {_DEEPEST} deep, so it stays."
)
_BALANCED = balanced(2 * _DEEPEST + 2)
_HEAD = r"\{\s*+(?P<variable>[\w.-]++)\s*+,\s*+(?P<kind>plural|selectordinal|select)\s*+,"
_ICU_BRANCH = regex.compile(rf"(?P<selector>[^\s{{}},]{{0,50}}+)\s*+(?P<braces>{_BALANCED})")
_WIKI_BRANCH = regex.compile(rf"\|(\d++=)?((?:{_BALANCED}|\[\[[^\[\]]*+\]\]|[^|])*+)")
_JAVA_BRANCH = regex.compile(rf"([-\d.∞]++\s*+[#<≤])((?:{_BALANCED}|[^|])*+)")
# Java reads a branch with an argument twice, so no number of plain apostrophes suits all branches.
_SIGNS_OF_A_JAVA_CHOICE = Syntax(r"[\#<≤]", as_code("word"), {"'": "’"}, is_declared=True)
_NUMBER_SIGN = Syntax(r"\#", as_code("number", PLACEHOLDER))
# A stray brace or bar is a code, so a translation that adds one is rejected.
STRAY_BRACES = Syntax(rf"(?!{_BALANCED})[{{}}]", as_code("word"))
_STRAY_BAR = Syntax(r"\|", as_code("break"))


def has_icu_choice(text: str) -> bool:
    """Whether the text has one of ICU's plurals or selects."""
    return "{" in text and bool(regex.search(_HEAD, text))


def _plural_form(branch: Segment, number: str, count: int | None) -> Segment:
    """The branch, in which the model reads a number for the placeholder with this spelling."""
    own = [x for x in codes_in(branch.parts) if x.text.replace(" ", "") in (number, "#")]
    for code in own:
        code.kind = "number"
    if count is not None:
        set_count(own or branch.parts, count, is_certain=False)
    return branch


class _Branch(NamedTuple):
    """A branch of ICU. Its `opening` runs from its selector to its brace."""

    selector: str
    opening: str
    text: str
    number: int | None


def _icu_choice(match: Match, reader: Reader, plurals: Plurals | None = None) -> list[Part]:
    text, variable = match[0], f"{{{match['variable']}}}"
    if not match["whole"] or reader.depth == _DEEPEST:
        reader.problems.append(_UNREADABLE)
        return [Code("word", text)]
    if not (found := list(_ICU_BRANCH.finditer(text, 1))):
        return [Code("word", text, variable, branches=(text,))]
    branches = []
    for each in found:
        opening = text[each.start() : each.start("braces") + 1]
        count = 1 if each["selector"] in ("one", "=1") else None
        branches.append(_Branch(each["selector"], opening, each["braces"][1:-1], count))
    head, tail = text[: found[0].start()], text[found[-1].end() :]
    gaps = [text[x.end() : y.start()] for x, y in itertools.pairwise(found)]
    more = [] if match["kind"] == "select" else [_NUMBER_SIGN]
    if plurals and more and reader.depth < _DEEPEST_WITH_NEW_FORMS:
        branches = _with_forms(branches, plurals, match["kind"] != "plural", "offset" in head)
        gaps += [gaps[-1] if gaps else head[len(head.rstrip()) :]] * len(branches)
    pieces: list[str | Segment] = [head]
    for gap, branch in zip(["", *gaps], branches, strict=False):
        read = reader.branch(branch.text, *more, STRAY_BRACES)
        read = _plural_form(read, variable, branch.number) if more else read
        pieces += [gap + branch.opening, read, "}"]
    return [Code("word", text, variable, branches=(*pieces, tail))]


def _with_forms(
    branches: list[_Branch], plurals: Plurals, is_ordinal: bool, has_offset: bool
) -> list[_Branch]:
    """The branches of a plural in the target language. Those for an exact number stay."""
    given = {branch.selector: branch for branch in branches}
    if "other" not in given:
        return branches
    # With an offset, "=1" is about another number than "one" is.
    has_exact_one = "=1" in given and not has_offset
    forms = {form: given[form] for form in FORMS if form in given}
    forms = ({"one": given["=1"]} if has_exact_one else {}) | forms
    numbers = numbers_by_form(plurals.target, is_ordinal)
    found = [branch for branch in branches if branch.selector not in FORMS]
    texts = {form: branch.text for form, branch in forms.items()}
    for form, origin in plurals.origins(texts, is_ordinal=is_ordinal).items():
        counts = numbers.get(form, [])
        is_covered = not has_offset and all(f"={count}" in given for count in counts)
        if form in given or not (is_covered or (has_exact_one and set(counts) == {0, 1})):
            branch = forms[origin.form]
            opening = form + branch.opening.removeprefix(branch.selector)
            found.append(_Branch(form, opening, branch.text, origin.number))
    is_same = sorted(given) == sorted(branch.selector for branch in found)
    return sorted(found, key=lambda x: list(given).index(x.selector)) if is_same else found


@functools.cache
def with_plural_forms(syntaxes: Syntaxes, source: str | None, target: str | None) -> Syntaxes:
    """The syntaxes, in which a translation of ICU's plurals gets the target language's forms."""
    return tuple(_icu_choices(Plurals(source, target)) if x is ICU_CHOICES else x for x in syntaxes)


@functools.cache
def _icu_choices(plurals: Plurals) -> Syntax:
    return replace(ICU_CHOICES, read=functools.partial(_icu_choice, plurals=plurals))


def _java_choice(match: Match, reader: Reader) -> list[Part]:
    text, variable = match[0], f"{{{match['variable']}}}"
    if reader.depth == _DEEPEST:
        reader.problems.append(_UNREADABLE)
        return [Code("word", text)]
    pieces: list[str | Segment] = []
    done = 0
    for found in _JAVA_BRANCH.finditer(text, text.index("choice"), len(text) - 1):
        branch = reader.branch(found[2], _SIGNS_OF_A_JAVA_CHOICE, STRAY_BRACES, _STRAY_BAR)
        count = 1 if found[1] == "1#" else None
        pieces += [text[done : found.start(2)], _plural_form(branch, variable, count)]
        done = found.end()
    return [Code("word", text, variable, branches=(*pieces, text[done:]))]


def _wiki_choice(match: Match, reader: Reader) -> list[Part]:
    text, variable = match[0], match["variable"].strip()
    if reader.depth == _DEEPEST:
        reader.problems.append(_UNREADABLE)
        return [Code("word", text)]
    pieces: list[str | Segment] = []
    done, is_first = 0, True
    for found in _WIKI_BRANCH.finditer(text, 0, len(text) - 2):
        branch = reader.branch(found[2], DOLLAR_NUMBERS, STRAY_BRACES, _STRAY_BAR)
        is_singular = found[1] == "1=" or (is_first and not found[1])
        is_plural = match["kind"].upper() == "PLURAL"
        pieces.append(text[done : found.start(2)])
        count = 1 if is_singular else None
        pieces.append(_plural_form(branch, variable, count) if is_plural else branch)
        done, is_first = found.end(), is_first and bool(found[1])
    return [Code("word", text, variable, branches=(*pieces, text[done:]))]


ICU_CHOICES = Syntax(rf"(?={_HEAD})(?:(?P<whole>{_BALANCED})|.++)", _icu_choice)
JAVA_CHOICES = Syntax(rf"(?=\{{(?P<variable>\d++)\s*+,\s*+choice\s*+,){_BALANCED}", _java_choice)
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
