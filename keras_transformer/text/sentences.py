r"""Tidying a line and cutting it into sentences.

The rules are substitutions that mean the same to `regex` and to RE2, so that a SavedModel can run
the same rules. They therefore cannot use look-arounds, or classes such as `\s` that match only
ASCII in RE2.
"""

import functools
import unicodedata
from collections.abc import Callable, Iterable
from typing import NamedTuple

import regex

from keras_transformer.core.languages import base_language
from keras_transformer.text.profiles import profile_of


class Rule(NamedTuple):
    """A regex substitution. If `only_with` is set, only lines that match it are changed."""

    pattern: str
    replacement: str
    only_with: str | None = None


LETTER = r"\p{L}"
BOUNDARY = "\ufffc"  # Marks where two words must not run together.
# The characters that `str.strip` removes. The highest is U+3000, the ideographic space.
SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
_INVISIBLE = "\x01-\x08\x0e-\x1b\x7f\xad\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff"
TIDYING = (
    Rule(f"[{_INVISIBLE}]", ""),
    Rule(f"[{SPACES}]+", " "),
    # Remove zero-width joiners and non-joiners only after a space or Latin, Greek or Cyrillic text,
    # or at the start. Other scripts and emoji need them.
    Rule("(^|[ \\p{Latin}\\p{Greek}\\p{Cyrillic}][\u0300-\u036f]*)[\u200c\u200d]+", r"\1"),
    Rule("  +", " "),
    Rule("^ | $", ""),
)

_OPENERS, _CLOSERS = r"""["'„“‘‚«»‹›(\[¿¡]""", r"""["'”“’‘»«›‹)\]]"""
_WORD_START = rf"((?:^|[ \n/—–-]){_OPENERS}*)"
# A name follows these titles, even if it looks like the first word of a sentence, as in Dr. He.
_TITLES = "Dr|Mr|Mrs|Ms|Prof|Rev|Gen|Sen|Gov|Hr|Fr|Mme|Mlle"
_BREAKS_BEST_FIRST = (regex.compile(r"[;:,]\s+|[，；、]"), regex.compile(r"\s+"))


@functools.cache
def splitting_rules(language: str | None) -> tuple[Rule, ...]:
    """The rules that split a tidied line into sentences, separated by line feeds.

    The first rules put a line feed after every mark that can end a sentence. Later rules remove the
    line feeds that are no sentence boundaries, as after an abbreviation.
    """
    from sacremoses.corpus import NonbreakingPrefixes

    language = base_language(language or "en")
    profile = profile_of(language)
    listed = list(NonbreakingPrefixes().words(language))
    always = [x for x in listed if "#" not in x] + profile.abbreviations.split()
    # "Art" is also a German noun, so it counts as an abbreviation only in `before_numbers`.
    always = [x for x in always if x != "Art"]
    words = [*map(regex.escape, (x for x in always if not x.isdigit())), r"(?:\p{L}{1,2}\.)*\p{Lu}"]
    words += [
        x.upper()
        for x in always
        if x.isalpha() and x.istitle() and len(x) in (2, 3) and not set(x[1:]) & set("aeiou")
    ]
    words += [r"(?:\p{L}\.)*\p{Ll}", "Dr|Mr|Mrs|Prof"]
    if profile.has_ordinal_stops:
        words.append(r"(?:[0-9]{1,2}\.)?[0-9]{1,3}|[IVX]+")
    short_form = Rule(rf"{_WORD_START}({'|'.join(words)})\.\n", r"\1\2. ")
    before_numbers = [regex.escape(x.split()[0]) for x in listed if "#" in x]
    before_numbers += ["Nr|No|NO|Art|Sept?|Oct|Nov|Dec|Jan|Feb|Aug|Mar|Apr|ca|pp"]
    starters = "|".join(profile.starters.split())
    return (
        Rule(rf"([.!?…؟۔।॥։።]{_CLOSERS}*) ", "\\1\n"),
        Rule("([。！？｡]+[」』”’）]*) ?", "\\1\n"),
        Rule(r"([」』])\n([とっ])", r"\1\2"),  # A quotation within a Japanese sentence.
        Rule(r"\n([»”])( |$)", " \\1\n"),  # French sets a space before a closing quote.
        Rule(r"\n([.,;:!?])", r" \1"),
        # A lower-case word continues the sentence, unless it is a word like "iPhone" or the line
        # has no capitals at all.
        Rule(rf"\n((?:[—–-] ?|{_OPENERS})*\p{{Ll}}(?:[^\p{{Lu}}]|$))", r" \1", only_with=r"\p{Lu}"),
        short_form,
        short_form,  # Twice, because in "J. R. R." one match consumes the start of the next.
        Rule(rf"{_WORD_START}({'|'.join(before_numbers)})\.\n([0-9])", r"\1\2. \3"),
        *([Rule(rf"\. ({_OPENERS}?(?:{starters})[ ,'])", ".\n\\1")] if starters else []),
        Rule(rf"{_WORD_START}({_TITLES})\.\n", r"\1\2. "),
        Rule(r"\n$", ""),
    )


def tidy(line: str) -> str:
    """The line without invisible characters, with single spaces, and with its accents composed."""
    return unicodedata.normalize("NFC", _apply(TIDYING, line))


def split_sentences(text: str, language: str | None) -> list[str]:
    """The sentences of a tidy line."""
    # Most lines return here, which avoids importing sacremoses.
    if not regex.search("[.!?…؟۔।॥։።。！？｡].", text):
        return [text]
    return _apply(splitting_rules(language), text).split("\n")


def with_boundaries(text: str) -> str:
    """Replace `BOUNDARY` by a space where it stands between two words, and remove it elsewhere."""
    if BOUNDARY not in text:  # Every segment of an XML corpus comes here, and few have the mark.
        return text
    return regex.sub(rf"(?<=\w){BOUNDARY}+(?=\w)", " ", text).replace(BOUNDARY, "")


def has_letters(text: str) -> bool:
    """Whether there is anything to translate."""
    return bool(regex.search(LETTER, text))


def separator(language: str | None) -> str:
    """The text between two sentences: a space, or nothing in Japanese and Chinese."""
    return " " if profile_of(language).has_spaces else ""


def _apply(rules: Iterable[Rule], text: str) -> str:
    for pattern, replacement, only_with in rules:
        if only_with is None or _compiled(only_with).search(text):
            text = _compiled(pattern).sub(replacement, text)
    return text


_compiled = functools.cache(regex.compile)


def split_to_fit(text: str, fits: Callable[[str], bool]) -> list[str]:
    """Halve the text until every part fits, cutting at punctuation or a space if possible."""
    if len(text) < 2 or fits(text):
        return [text]
    middle = len(text) // 2
    cut = middle
    for pattern, margin in zip(_BREAKS_BEST_FIRST, (middle // 2, middle // 8), strict=True):
        places = [found.end() for found in pattern.finditer(text, margin, len(text) - margin - 1)]
        if places:
            cut = min(places, key=lambda place: abs(place - middle))
            break
    halves = (text[:cut].strip(), text[cut:].strip())
    return [part for half in halves if half for part in split_to_fit(half, fits)]
