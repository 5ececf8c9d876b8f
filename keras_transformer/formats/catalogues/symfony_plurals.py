"""Symfony's plurals without ranges, as in "One dog|%count% dogs", whose forms go by position."""

import regex

from keras_transformer.core.languages import base_language
from keras_transformer.text.plurals import numbers_by_form
from keras_transformer.text.segment import Part, Segment, is_code
from keras_transformer.text.syntaxes.syntax import set_count

# For each language in which Symfony needs over two forms, a number that selects each of them. Its
# rules are older than CLDR's, and it throws an exception if a form is missing.
_COUNTS = {
    **dict.fromkeys(("be", "bs", "hr", "ru", "sr", "uk"), (21, 23, 25)),
    **dict.fromkeys(("cs", "sk"), (1, 4, 23)),
    "ar": (0, 1, 2, 10, 23, 100),
    "cy": (1, 2, 8, 23),
    "ga": (1, 2, 23),
    "lt": (21, 23, 13),
    "lv": (0, 21, 23),
    "mt": (1, 10, 13, 23),
    "pl": (1, 23, 25),
    "ro": (1, 13, 23),
    "sl": (101, 102, 103, 23),
}
_TWO_FORMS = regex.compile(r"(?!\s*+[][{])([^|]++)\|(?!\s*+[][{])([^|]*%count%[^|]*+)")


def with_forms(text: str, target: str | None) -> tuple[str, tuple[int, ...]]:
    """The message with the target's forms, and an example count for each form.

    Any other text is returned unchanged, with no counts.
    """
    if not target or not (found := _TWO_FORMS.fullmatch(text)):
        return text, ()
    if len(numbers_by_form(target)) == 1:  # Symfony then always takes the first form.
        return found[2].strip(), (23,)
    counts = _COUNTS.get(base_language(target), ())
    return "|".join(found[1 if count == 1 else 2] for count in counts) or text, counts


def set_counts(segment: Segment, counts: tuple[int, ...]) -> None:
    """Let the model read each form with its number."""
    forms: list[list[Part]] = [[]]
    for part in segment.parts:
        if is_code(part, "break") and part.name == "|":
            forms.append([])
        forms[-1].append(part)
    for form, count in zip(forms, counts, strict=False):
        set_count(form, count, is_certain=False)
