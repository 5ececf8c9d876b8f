"""How long a translation should be."""

import math
import statistics
from collections.abc import Iterable

import regex

from keras_transformer.text.profiles import profile_of

# One of these characters says as much as several letters.
_CHARACTER_WEIGHTS = {r"\p{Han}": 2.5, r"[\p{Hangul}]": 2.2, r"[\p{Hiragana}\p{Katakana}]": 1.4}
# Let n be the expected length. A translation is too short if it lacks more than half of n, or more
# than SHARE * n + ROOTS * sqrt(n). The root lets a short sentence vary more than a long one.
_SHORTFALL_SHARE, _SHORTFALL_ROOTS = 0.05, 2.4
_LEAST_SHORTFALL = 10  # One word may rightly stand for two, as "Bilanz" does for "Balance sheet".
_FEWEST_PAIRS_FOR_A_RATIO = 100


def length(text: str) -> float:
    """The text's length in letters, or its equivalent in a script with fewer characters."""
    weights = {} if text.isascii() else _CHARACTER_WEIGHTS
    return len(text) + sum((x - 1) * len(regex.findall(y, text)) for y, x in weights.items())


def shortest(expected: float) -> float:
    """The length below which a translation probably leaves something out."""
    least = (1 - _SHORTFALL_SHARE) * expected - _SHORTFALL_ROOTS * math.sqrt(expected)
    return max(least, min(expected / 2, expected - _LEAST_SHORTFALL), 1)


def length_ratio(pairs: Iterable[tuple[str, str]]) -> float | None:
    """The median of a target's length over its source's, or None if the pairs are too few."""
    ratios = [length(target) / length(source) for source, target in pairs if source and target]
    is_enough = len(ratios) >= _FEWEST_PAIRS_FOR_A_RATIO
    return round(statistics.median(ratios), 3) if is_enough else None


def usual_ratio(source: str | None, target: str | None) -> float:
    """The ratio that the profiles of two languages give, for a model that has stored none."""
    return profile_of(target).length / profile_of(source).length if source and target else 1.0
