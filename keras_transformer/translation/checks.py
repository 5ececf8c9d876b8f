"""The checks that read only the text of one sentence and of its translation.

The thresholds were tuned on t5-small's German translations of newstest2013.
"""

import difflib
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import regex

from keras_transformer.core.languages import base_language, english_name
from keras_transformer.text.detection import other_language
from keras_transformer.text.profiles import profile_of
from keras_transformer.text.segment import Problem
from keras_transformer.text.units import replace_units, units
from keras_transformer.translation import lengths, numbers
from keras_transformer.translation.glossary import Term, missing_from

Words = tuple[str, ...]


class Pair(NamedTuple):
    """A sentence and its translation, with what the checks need to know about them."""

    source: str
    translation: str
    source_language: str | None = None
    target_language: str | None = None
    terms: tuple[Term, ...] = ()  # The glossary's terms in the source.
    stand_ins: tuple[str, ...] = ()  # The words in the source that stand for placeholders.
    length_ratio: float | None = None  # Target length over source length, in the model's corpus.
    taken: Words = ()  # The translation of another label in the file, which this one must not get.

    @property
    def changes_language(self) -> bool:
        """False if the two languages are varieties of one, so that a copy may be right."""
        known = [base_language(x) for x in (self.source_language, self.target_language) if x]
        return len(known) < 2 or known[0] != known[1]


Check = Callable[[Pair], Iterator[Problem]]

_SHORTEST_SENTENCE_TO_BREAK_OFF = 80  # A model may well leave out the stop of a short heading.
_FEWEST_UNTRANSLATED_WORDS, _FEWEST_TELLTALE_WORDS = 4, 2
_MOST_WORDS_OF_A_LABEL, _LONGEST_LABEL = 4, 50
# A code has capitals and digits, and several parts or at least six characters. Shorter words, such
# as Q3 and 5PM, are often rightly translated.
_CODE = regex.compile(
    r"(?<![\w-])(?=[\w/-]*\d)[A-Z][A-Z\d]*+(?:(?:[-_/][A-Z\d]++)++|(?<=\w{6}))(?!\w)"
)
_SIGNS = ".,;:!?\"'„“”«»()"


def words_of(text: str) -> Words:
    """The text's words and numbers in lower case, without any sign."""
    return tuple(regex.findall(r"\w+", text.casefold()))


def is_short(text: str) -> bool:
    """Whether the text is as short as the label of a button."""
    is_brief = len(text) <= _LONGEST_LABEL and lengths.length(text) <= _LONGEST_LABEL
    return is_brief and 0 < len(words_of(text)) <= _MOST_WORDS_OF_A_LABEL


def expected_length(pair: Pair) -> float:
    """The usual length of a translation of the pair's source."""
    ratio = pair.length_ratio or lengths.usual_ratio(pair.source_language, pair.target_language)
    return ratio * lengths.length(pair.source)


def omission(pair: Pair) -> Iterator[Problem]:
    """The translation is much shorter than its source leads one to expect."""
    expected, length = expected_length(pair), lengths.length(pair.translation)
    if length < lengths.shortest(expected):
        yield Problem(
            "omission",
            f"the translation has only {length / expected:.0%} of the expected length, so it may "
            "leave something out.",
        )


def early_end(pair: Pair) -> Iterator[Problem]:
    """The translation breaks off, or the model took an abbreviation's dot for a full stop."""
    source, translation, profile = pair.source, pair.translation, profile_of(pair.target_language)
    is_long = len(source) >= _SHORTEST_SENTENCE_TO_BREAK_OFF
    has_stop = source[-1:] in ".!?。" and profile.has_stops
    breaks_off = is_long and has_stop and regex.search(r"[\w,-]$", translation)
    ends_in_a_letter = regex.search(r"\b\p{L}{1,2}\.?$", source)
    last, false_ends = translation.rpartition(" ")[2][-30:], profile.false_ends.split()
    if breaks_off or (last.endswith(".") and last[:-1] in false_ends and not ends_in_a_letter):
        yield Problem("omission", f"the translation seems to end too early, at {last!r}.")


def lost_numbers(pair: Pair) -> Iterator[Problem]:
    """A number of the source is missing from the translation, or has other digits there."""
    blank = dict.fromkeys(pair.stand_ins, "X")
    source, target = (replace_units(text, blank) for text in (pair.source, pair.translation))
    for number in numbers.missing(source, target, pair.target_language, pair.source_language):
        yield Problem("number", f"the number {number} is missing or changed in the translation.")


def changed_codes(pair: Pair) -> Iterator[Problem]:
    """A code such as AB-1200-XL has other letters or digits in the translation."""
    for code in missing_codes(pair.source, pair.translation):
        yield Problem("number", f"the code {code} is missing or changed in the translation.")


def missing_codes(source: str, translation: str) -> list[str]:
    """The source's codes that the translation lacks. It may set their hyphens differently."""

    def pattern(code: str) -> str:
        first, *rest = regex.split(r"[-_]", code)
        # A word at the start may lose its capitals, as in Covid-19.
        start = f"(?i:{first})" if regex.fullmatch(r"[A-Z]{5,}", first) else first
        return rf"(?<![A-Z\d]){'[-_ ]?'.join([start, *rest])}(?![A-Z\d])"

    return [x for x in _CODE.findall(source) if not regex.search(pattern(x), translation)]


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
    if not pair.changes_language:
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


def other_text(pair: Pair) -> Iterator[Problem]:
    """The model has written a new text in the source's language, which is no copy of the source."""
    telltale = set(profile_of(pair.source_language).telltale_words.split())
    new = telltale.intersection(words_of(pair.translation)).difference(words_of(pair.source))
    if len(new) >= _FEWEST_TELLTALE_WORDS and pair.changes_language:
        yield Problem("invented", "the translation is another text in the source's language.")


def wrong_language(pair: Pair) -> Iterator[Problem]:
    """The translation is certainly in another language than the target."""
    language = other_language(pair.translation, pair.target_language, beside=pair.source)
    if language and not any(other_text(pair)):
        wanted = english_name(pair.target_language or "")
        yield Problem("language", f"the translation is in {language}, not in {wanted}.")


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
    for term in missing_from(pair.translation, pair.terms, pair.target_language):
        yield Problem("term", f"{term.source!r} is not translated as {term.targets[0]!r}.")


def duplicate(pair: Pair) -> Iterator[Problem]:
    """The translation is that of another label. Only a repair sees this problem."""
    stand_ins = words_of(" ".join(pair.stand_ins))
    words = tuple(word for word in words_of(pair.translation) if word not in stand_ins)
    if pair.taken and words == pair.taken:
        yield Problem("duplicate", "another label has the same translation.")


# These checks suit any task of a model. The others assume that the task is translation.
FOR_ANY_TASK: tuple[Check, ...] = (loop, placeholders, missing_terms)
FOR_TRANSLATION: tuple[Check, ...] = (
    omission,
    early_end,
    lost_numbers,
    changed_codes,
    untranslated,
    other_text,
    wrong_language,
    duplicate,
    *FOR_ANY_TASK,
)
