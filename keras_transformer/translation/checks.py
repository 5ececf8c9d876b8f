"""The checks of one sentence's translation. Each sees only text, so it suits every engine.

The thresholds were tuned on t5-small's German translations of newstest2013.
"""

import difflib
import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import regex

from keras_transformer.core.languages import base_language, scoring_language
from keras_transformer.text.segment import Problem
from keras_transformer.text.units import replace_units, units
from keras_transformer.translation import numbers
from keras_transformer.translation.glossary import Term, missing_from


class Pair(NamedTuple):
    """A sentence and its translation, with what the checks need to know about them."""

    source: str
    translation: str
    source_language: str | None = None
    target_language: str | None = None
    terms: tuple[Term, ...] = ()  # The glossary's terms in the source.
    stand_ins: tuple[str, ...] = ()  # The words in the source that stand for placeholders.


Check = Callable[[Pair], Iterator[Problem]]

# Roughly how long a text is in each language, if its English version has length 1.
_RELATIVE_LENGTHS = {"ar": 0.85, "de": 1.13, "el": 1.13, "es": 1.1, "fr": 1.15, "he": 0.75}
_RELATIVE_LENGTHS |= {"it": 1.1, "nl": 1.1, "pt": 1.07, "ro": 1.1, "zh": 0.8, "th": 0.9}
# One of these characters says as much as several letters.
_CHARACTER_WEIGHTS = {r"\p{Han}": 2.5, r"[\p{Hangul}]": 2.2, r"[\p{Hiragana}\p{Katakana}]": 1.4}
# A translation is too short if it lacks half of its expected length n, or more than
# SHARE * n + ROOTS * sqrt(n) characters. The root lets a short sentence vary more than a long one.
_SHORTFALL_SHARE, _SHORTFALL_ROOTS = 0.05, 2.4
_SHORTEST_SENTENCE_TO_BREAK_OFF = 80  # A model may well leave out the stop of a short heading.
_ENDS_IN_AN_ABBREVIATION = regex.compile(r"(?:^| )(?:\p{Ll}|ca|bzw|Nr)\.$")
_FEWEST_UNTRANSLATED_WORDS = 4
_SIGNS = ".,;:!?\"'„“”«»()"


def omission(pair: Pair) -> Iterator[Problem]:
    """The translation is much shorter than its source leads one to expect."""
    source, target = (
        _RELATIVE_LENGTHS.get(scoring_language(code or "en"), 1.0)
        for code in (pair.source_language, pair.target_language)
    )
    ratio = target / source if pair.source_language and pair.target_language else 1.0
    expected, length = ratio * _length(pair.source), _length(pair.translation)
    least = (1 - _SHORTFALL_SHARE) * expected - _SHORTFALL_ROOTS * math.sqrt(expected)
    if length < max(least, expected / 2):
        yield Problem(
            "omission",
            f"the translation has only {length / expected:.0%} of the expected length, so it may "
            "leave something out.",
        )


def _length(text: str) -> float:
    weights = {} if text.isascii() else _CHARACTER_WEIGHTS
    return len(text) + sum((x - 1) * len(regex.findall(y, text)) for y, x in weights.items())


def early_end(pair: Pair) -> Iterator[Problem]:
    """The translation breaks off, or the model took an abbreviation's dot for a full stop."""
    source, translation = pair.source, pair.translation
    is_long = len(source) >= _SHORTEST_SENTENCE_TO_BREAK_OFF
    # Thai ends a sentence without a stop.
    has_stop = source[-1:] in ".!?。" and not regex.search(r"\p{Thai}$", translation)
    breaks_off = is_long and has_stop and regex.search(r"[\w,-]$", translation)
    ends_in_a_letter = regex.search(r"\b\p{L}{1,2}\.?$", source)
    if breaks_off or (_ENDS_IN_AN_ABBREVIATION.search(translation) and not ends_in_a_letter):
        last = translation.rpartition(" ")[2][-30:]
        yield Problem("omission", f"the translation seems to end too early, at {last!r}.")


def lost_numbers(pair: Pair) -> Iterator[Problem]:
    """A number of the source is missing from the translation, or has other digits there."""
    blank = dict.fromkeys(pair.stand_ins, "X")
    source, target = (replace_units(text, blank) for text in (pair.source, pair.translation))
    for number in numbers.missing(source, target, pair.target_language):
        yield Problem("number", f"the number {number} is missing or changed in the translation.")


def loop(pair: Pair) -> Iterator[Problem]:
    """The translation says the same words several times in a row, and the source does not."""
    words, phrase = _most_repeated(pair.translation)
    if words >= 4 and words > 2 * _most_repeated(pair.source)[0]:
        yield Problem("loop", f"the translation kept repeating {phrase!r}.")


def _most_repeated(text: str) -> tuple[int, str]:
    """The most words in a row that repeat the phrase directly before them, and that phrase."""
    words, best = [x for x in units(text.lower()) if x.isalnum()], (0, "")
    for period in range(1, min(12, len(words) // 2) + 1):
        run = 0
        for index in range(period, len(words)):
            run = run + 1 if words[index] == words[index - period] else 0
            if run >= period and run > best[0]:
                best = run, " ".join(words[index - run + 1 :][:period])
    return best


def untranslated(pair: Pair) -> Iterator[Problem]:
    """A run of ordinary words was copied. Capitalised words do not count, as names are copied."""
    languages = [base_language(x) for x in (pair.source_language, pair.target_language) if x]
    if len(languages) == 2 and languages[0] == languages[1]:
        return
    kept = {unit for term in pair.terms if term.is_kept for unit in units(term.source)}
    source = pair.source.split()
    first, second = ([x.strip(_SIGNS) for x in y.split()] for y in (pair.source, pair.translation))
    for start, _, size in difflib.SequenceMatcher(None, first, second, False).get_matching_blocks():
        run = source[start : start + size]
        ordinary = [x for x in run if regex.fullmatch(r"\P{L}*[\p{Ll}'’-]+\P{L}*", x)]
        count = sum(word.strip(_SIGNS) not in kept for word in ordinary)
        if count >= _FEWEST_UNTRANSLATED_WORDS or (size == len(source) and count >= 2):
            yield Problem("untranslated", f"{' '.join(run)[:60]!r} was left untranslated.")


def placeholders(pair: Pair) -> Iterator[Problem]:
    """A placeholder's stand-in was not copied exactly once."""
    counts = Counter(units(pair.translation))
    if any(counts[word] != 1 for word in pair.stand_ins):
        yield MISPLACED


MISPLACED = Problem(
    "placeholder", "the model did not copy a placeholder, so the placeholder may be out of place."
)


def missing_terms(pair: Pair) -> Iterator[Problem]:
    """A term of the glossary is not translated as the glossary says."""
    for term in missing_from(pair.translation, pair.terms):
        yield Problem("term", f"{term.source!r} is not translated as {term.targets[0]!r}.")


# These checks suit any task of a model. The others assume that the task is translation.
FOR_ANY_TASK: tuple[Check, ...] = (loop, placeholders, missing_terms)
FOR_TRANSLATION: tuple[Check, ...] = (
    omission,
    early_end,
    lost_numbers,
    untranslated,
    *FOR_ANY_TASK,
)
