"""Finding the numbers of a source that its translation lacks, however either writes them."""

import functools
import unicodedata
from collections import Counter

import regex

from keras_transformer.text.profiles import Profile, profile_of

Groups = tuple[str, ...]  # The runs of digits of one number: 1,234.50 has "1234" and "50".

_NUMBER = regex.compile(
    r"(?P<minus>(?<![^\s(])[-−–])?"
    r"(?P<digits>\d{1,3}(?:[ ,.'’]\d{3})++(?!\d)(?:[.,]\d++)?|\d++(?:[.,:]\d++)*+)"
)
_THOUSANDS = regex.compile(r"[1-9]\d{0,2}([ ,.'’])\d{3}(?:\1\d{3})*(?!\d)|\d\d?(?:,\d\d)+,\d{3}")
_ORDINAL_ENDING = regex.compile(r"(?:st|nd|rd|th|e|er|ème)\b|[ºª]|\. \p{L}")
_DECADE = regex.compile(r"\d{3}0(?:['’]?s|er)")
_CLOCK = regex.compile(
    r"(?i)\d ?[ap]\.? ?m\b|o'clock|\b(?:evening|afternoon|(?:to|mid)?night|noon)\b"
)
# Chinese, Japanese and Korean count in units of 10,000, so a large number changes its digits.
_MYRIADS = regex.compile("[万萬亿億만억]")
_MOST_DIGITS_TO_SPELL = 9
_LARGEST_USUALLY_SPELLED = 12
_UNSPACED = regex.compile(r"[\p{Han}\p{Hangul}\p{Thai}]")


def missing(
    source: str, translation: str, language: str | None, source_language: str | None = None
) -> list[str]:
    """The source's numbers, as written there, that the translation has lost or changed."""
    profile = profile_of(language)
    source, translation = (regex.sub(r"\s", " ", text) for text in (source, translation))
    found = list(_NUMBER.finditer(translation))
    available = Counter(form for match in found for form in _readings(match["digits"]))
    source_negative, negative = (
        {_groups(match["digits"]) for match in _NUMBER.finditer(text) if _is_negative(match)}
        for text in (source, translation)
    )
    is_clock = bool(_CLOCK.search(source) or _CLOCK.search(translation))
    has_myriads = bool(_MYRIADS.search(source + translation))
    minus = f"(?i){profile.minus}|{profile_of(source_language or 'en').minus}"
    says_minus = bool(regex.search(minus, f"{source} {translation}"))
    lost = []
    for match in _NUMBER.finditer(source):
        number = _groups(match["digits"])
        forms = [number, *(_on_the_other_clock(number) if is_clock else ())]
        if _DECADE.match(source, match.start("digits")):  # The 1990s may become the 90s.
            forms.append((number[0][2:],))
        if form := next((each for each in forms if available[each] > 0), None):
            available[form] -= 1
            has_other_sign = (number in source_negative) != (number in negative)
            if has_other_sign and not says_minus:
                lost.append(match[0])
        elif not (has_myriads or _is_written_otherwise(match, available, translation, profile)):
            lost.append(match[0])
    return list(dict.fromkeys(lost))


def _is_negative(match: regex.Match[str]) -> bool:
    """Whether the number has a minus sign. After another number, as in "3 -5", that is a dash."""
    before = match.string[max(0, match.start() - 2) : match.start()]
    return bool(match["minus"]) and not before[:1].isdigit()


def _groups(digits: str) -> Groups:
    """The number's runs of digits, with thousands joined and without zeros that say nothing."""
    digits = "".join(str(unicodedata.digit(x)) if x.isdecimal() else x for x in digits)
    if thousands := _THOUSANDS.match(digits):
        digits = regex.sub(r"\D", "", thousands[0]) + digits[thousands.end() :]
    first, *rest = regex.findall(r"\d+", digits)
    return (first.lstrip("0") or "0", *(rest if any(x.strip("0") for x in rest) else ()))


def _readings(digits: str) -> list[Groups]:
    """What a translation's digits may stand for: one number, or several that stand together."""
    runs = regex.findall(r"\d+", digits)
    is_several = len(runs) > 1 and (" " in digits or (len(runs) > 2 and "." in digits))
    return [_groups(digits), *(map(_groups, runs) if is_several else ())]


def _on_the_other_clock(number: Groups) -> list[Groups]:
    """The same time of day with 12 hours added or taken away."""
    hour = int(number[0]) if len(number[0]) <= 2 else 99
    return [(str(other), *number[1:]) for other in (hour + 12, hour - 12) if 0 <= other <= 24]


def _is_written_otherwise(
    match: regex.Match[str], available: Counter[Groups], translation: str, profile: Profile
) -> bool:
    """Whether the number is spelled out, or the parts of a date or time stand apart."""
    digits = match["digits"]
    runs = regex.findall(r"\d+", digits)
    if len(runs) > 1 and (len(_groups(digits)) > 1 or " " in digits):
        are_parts = " " in digits or ":" in digits or (len(runs) > 2 and len(_groups(digits)) > 2)
        return are_parts and all(available[_groups(run)] > 0 for run in runs)
    whole = _groups(digits)[0]
    if len(whole) > _MOST_DIGITS_TO_SPELL:
        return False
    if _is_spelled_out(int(whole), translation.casefold(), profile):
        return True
    # If we lack the language's number words, assume that a small number was spelled out. That does
    # not hold if the translation has a number that the source lacks.
    is_known = profile.has_number_words(bool(_ORDINAL_ENDING.match(match.string, match.end())))
    return not is_known and int(whole) <= _LARGEST_USUALLY_SPELLED and not +available


def _is_spelled_out(number: int, text: str, profile: Profile) -> bool:
    own = profile.number_words(number)
    # A word for another number does not count, though "dreißig" starts as "drei" does.
    words = [x for x in regex.findall(r"\w+", text) if x in own or x not in _up_to_100(profile)]
    stems = f" {' '.join(map(profile.stem, words))} "
    for spelling in own:
        parts = regex.findall(r"\w+", spelling)
        if parts and f" {' '.join(map(profile.stem, parts))} " in stems:
            return True
        # The German "ein" starts too many words that have nothing to do with 1.
        may_start_a_word = profile.has_compounds and number > 1
        if may_start_a_word and any(word.startswith(spelling) for word in words):
            return True
        if _UNSPACED.match(spelling) and spelling in text:
            return True
    return False


@functools.lru_cache(maxsize=64)
def _up_to_100(profile: Profile) -> frozenset[str]:
    return frozenset().union(*map(profile.number_words, range(101)))
