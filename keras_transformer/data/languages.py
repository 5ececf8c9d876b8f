"""Telling which code, column or file stands for which language."""

import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

import babel.core

from keras_transformer.errors import InputError

_FILLERS = re.compile(r"[\W_]*(?<![a-z])(text|sentence|word|segment|translation)s?(?![a-z])[\W_]*")
_ROLES = ({"source", "src", "input"}, {"target", "tgt", "trg", "reference", "ref", "output"})


def primary(code: str) -> str:
    """`en` for `EN-us`, `eng` and `eng_Latn`."""
    language = re.split("[-_]", code.strip())[0].lower()
    alias = babel.core.get_global("language_aliases").get(language, language)
    return alias if len(language) == 3 and len(alias) == 2 else language


def _variety(code: str) -> list[str]:
    return re.split("[-_]", code.strip().lower())[1:]


class Languages(NamedTuple):
    source: str
    target: str

    def find(self, labels: Iterable[str], place: str) -> tuple[int | None, int | None]:
        """Which of the labels is the source's, and which the target's. `place` is for errors."""
        try:
            return _find(self, tuple(labels))
        except InputError as error:
            raise InputError(f"{place}: {error}") from None

    def side_of(self, label: str) -> int | None:
        """0 if the label is the source's, 1 if the target's, None if it is both or neither."""
        fits = [_fit(label, code, self) for code in self]
        return None if fits[0] == fits[1] else fits.index(max(fits))

    def not_found(self, place: object, labels: Iterable[str]) -> InputError:
        found = ", ".join(label[:30] for label in list(dict.fromkeys(labels))[:12]) or "nothing"
        return InputError(
            f"{place} has no pair of {self.source} and {self.target}; it names: {found}. "
            "Pass two of those as --source and --target."
        )


@functools.lru_cache(maxsize=256)
def _find(languages: Languages, labels: tuple[str, ...]) -> tuple[int | None, int | None]:
    def best(code: str) -> int | None:
        fits = [_fit(label, code, languages) for label in labels]
        if not any(fits):
            return None
        rivals = {label for label, fit in zip(labels, fits, strict=True) if fit == max(fits)}
        if len({label.lower() for label in rivals}) > 1:
            raise InputError(
                f"{code} could be any of {', '.join(sorted(rivals))}. "
                "Pass the one you mean as --source or --target."
            )
        return fits.index(max(fits))

    source, target = map(best, languages)
    if source is not None and target is not None and source != target:
        return source, target
    plain = [_FILLERS.sub("", label.strip().lower()) or label.strip().lower() for label in labels]
    roles = [
        next((index for index, label in enumerate(plain) if label in names), None)
        for names in (_ROLES[0], _ROLES[1] | {"translation"})
    ]
    if None not in roles:
        return roles[0], roles[1]
    return source, None if source == target else target


def _fit(label: str, code: str, languages: Languages) -> int:
    """3 for the very code, 2 for its language and variety, 1 if one lacks a variety, else 0."""
    label = label.strip().lower()
    if label == code.lower():
        return 3
    label = _FILLERS.sub("", label)
    if re.sub(r"\s*\(.*\)$", "", label) in _names(code, languages):
        return 1
    if not re.fullmatch(r"[a-z]{2,3}([-_][a-z0-9]{2,4})*", label) or primary(label) != primary(
        code
    ):
        return 0
    if _variety(label) == _variety(code):
        return 2
    return 0 if _variety(label) and _variety(code) else 1


@functools.cache
def _names(code: str, languages: Languages) -> set[str]:
    """What the language is called in English and in the corpus's own two languages."""
    speakers = {"en", *map(primary, languages)}
    locales = [babel.Locale(each) for each in speakers if babel.localedata.exists(each)]
    return {
        each.languages[primary(code)].lower() for each in locales if primary(code) in each.languages
    }
