"""Finding the numbers of a source that its translation lacks, however either writes them."""

import unicodedata
from collections import Counter

import regex

from keras_transformer.core.languages import base_language

Groups = tuple[str, ...]  # The runs of digits of one number: 1,234.50 has "1234" and "50".

_NUMBER = regex.compile(
    r"(?P<minus>(?<![^\s(])[-−–])?"
    r"(?P<digits>\d{1,3}(?:[ ,.'’]\d{3})++(?!\d)(?:[.,]\d++)?|\d++(?:[.,:]\d++)*+)"
)
_THOUSANDS = regex.compile(r"[1-9]\d{0,2}([ ,.'’])\d{3}(?:\1\d{3})*(?!\d)|\d\d?(?:,\d\d)+,\d{3}")
_DECADE = regex.compile(r"\d{3}0(?:['’]?s|er)")
_CLOCK = regex.compile(r"(?i)\d ?[ap]\.? ?m\b|o'clock|evening|afternoon|night|noon")
# Chinese, Japanese and Korean count in units of 10,000, so a large number changes its digits.
_MYRIADS = regex.compile("[万萬亿億만억]")
_WORDS = {
    "de": "null ein(?:e[mnrs]?|s|mal)?\\b|erst zwei|beide|doppel drei|dritt vier fünf sech sieb "
    "acht neun zehn elf zwölf",
    "en": "zero one|first|once|a\\b|an\\b two|second|twice|both three|third four five|fifth six "
    "seven eight nine|ninth ten eleven twelve|twelfth",
    "es": "cero un|primer dos|segund tres|tercer cuatro|cuart cinco|quint seis|sext siete|séptim "
    "ocho|octav nueve|noven diez|décim once doce",
    "fr": "zéro un|premi deux|second trois quatr cinq six sept huit neu[fv] dix onz douz",
}


def missing(source: str, translation: str, language: str | None) -> list[str]:
    """The source's numbers, as written there, that the translation has lost or changed."""
    source, translation = (regex.sub(r"\s", " ", text) for text in (source, translation))
    found = list(_NUMBER.finditer(translation))
    available = Counter(form for match in found for form in _readings(match["digits"]))
    source_negative, negative = (
        {_groups(match["digits"]) for match in _NUMBER.finditer(text) if _is_negative(match)}
        for text in (source, translation)
    )
    is_clock = bool(_CLOCK.search(source) or _CLOCK.search(translation))
    has_myriads = bool(_MYRIADS.search(source + translation))
    says_minus = bool(regex.search("(?i)minus|moins|menos|negativ|below", source + translation))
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
        elif not (has_myriads or _is_written_otherwise(match, available, translation, language)):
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
    match: regex.Match[str], available: Counter[Groups], translation: str, language: str | None
) -> bool:
    """Whether a small number is spelled out, or the parts of a date or time stand apart."""
    digits = match["digits"]
    runs = regex.findall(r"\d+", digits)
    if len(runs) > 1:
        are_parts = " " in digits or ":" in digits or (len(runs) > 2 and len(_groups(digits)) > 2)
        return are_parts and all(available[_groups(run)] > 0 for run in runs)
    words = _WORDS.get(base_language(language or ""), "").split()
    is_small = len(digits) <= 2 and int(digits) < len(words)
    return is_small and bool(regex.search(rf"(?i)\b(?:{words[int(digits)]})", translation))
