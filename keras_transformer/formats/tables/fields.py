"""Which cells of a table's row, or which values of a record, are the source and the target."""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from keras_transformer.core.errors import InputError, warn
from keras_transformer.core.languages import Languages
from keras_transformer.text.tokenizer import check_sentences

# The value of `--columns`: two names, or two numbers counted from 1.
Columns = tuple[str, str] | None
_LANGUAGE = r"[\W_]*(lang|language|locale)([\W_]*(code|id))?"
_LANGUAGE_LABELS = [
    re.compile(rf"({side}){_LANGUAGE}|(lang|language|locale)[\W_]*({side})")
    for side in ("source|src|from", "target|tgt|trg|to")
]


class Fields(NamedTuple):
    """The indices of the source and target cells, and of any cells that name their languages."""

    texts: tuple[int | None, int | None]
    codes: tuple[int | None, int | None] = (None, None)

    def pair(self, cells: Sequence[Any], languages: Languages) -> tuple[Any, Any]:
        """The row's source and target, or two empty strings if the row is in other languages."""
        first, second, *codes = (
            "" if index is None or index >= len(cells) or cells[index] is None else cells[index]
            for index in (*self.texts, *self.codes)
        )
        named = [(side, str(code).strip()) for side, code in enumerate(codes) if str(code).strip()]
        if all(languages.side_of(code) == side for side, code in named):
            return first, second
        if all(languages.side_of(code) == 1 - side for side, code in named):
            return second, first
        for code in (
            code for _, code in named if not re.fullmatch(r"[A-Za-z][\w ()-]*", code, re.ASCII)
        ):
            warn(f"Rows whose language is {code[:30]!r} are left out. Write a code, such as en.")
        return "", ""

    def languages_in(self, cells: Sequence[Any]) -> list[str]:
        """The language codes in the row's language cells."""
        return [str(cells[x]) for x in self.codes if x is not None and x < len(cells) and cells[x]]


def by_labels(labels: Sequence[str], languages: Languages, columns: Columns, place: str) -> Fields:
    """Find the fields from a table's header or a record's keys. Errors name `place`."""
    plain = [label.strip().casefold() for label in labels]
    if columns:
        names = [name.strip().casefold() for name in columns]
        source, target = (plain.index(name) if name in plain else None for name in names)
        return Fields((source, target))
    texts = languages.find(labels, place)
    # If a text column is named after its language, any language columns are ignored.
    is_named = any(
        index is not None and languages.side_of(labels[index]) is not None for index in texts
    )
    return Fields(texts, (None, None) if is_named else _language_columns(tuple(plain)))


@functools.lru_cache(maxsize=256)
def _language_columns(labels: tuple[str, ...]) -> tuple[int | None, int | None]:
    source, target = (
        next((index for index, label in enumerate(labels) if pattern.fullmatch(label)), None)
        for pattern in _LANGUAGE_LABELS
    )
    return source, target


def not_found(
    place: object, labels: Iterable[str], languages: Languages, columns: Columns
) -> InputError:
    """The error for a file whose labels or rows name other languages."""
    if columns:
        found = ", ".join(label[:30] for label in list(labels)[:12])
        return InputError(f"{place} has no --columns {' and '.join(columns)}; it names: {found}.")
    error = languages.not_found(place, labels)
    return type(error)(f"{error} Or name the two with --columns.")


def read_records(
    records: Iterable[tuple[str, Any]], name: object, languages: Languages, columns: Columns
) -> Iterator[tuple[str, str]]:
    """Yield the pair in each record. `records` gives each with its location, for errors.

    A record is a dictionary that holds the texts directly or under Hugging Face's `translation`
    key.
    """
    seen: dict[str, None] = {}
    found = False
    for place, record in records:
        if not isinstance(record, dict):
            example = f'{{"{languages.source}": "...", "{languages.target}": "..."}}'
            raise InputError(f"{place}: not an object. Give each pair as {example}.")
        if isinstance(record.get("translation"), dict):
            record = record["translation"]
            if all(isinstance(record.get(key), list) for key in ("language", "translation")):
                record = dict(
                    zip(map(str, record["language"]), record["translation"], strict=False)
                )
        fields, values = by_labels(list(record), languages, columns, place), list(record.values())
        source, target = check_sentences(fields.pair(values, languages), f"the pair at {place}")
        codes = fields.languages_in(values)
        found = found or (None not in fields.texts and bool(source or target or not codes))
        if not found and len(seen) < 12:
            seen |= dict.fromkeys(codes if codes and None not in fields.texts else record)
        yield source, target
    if seen and not found:
        raise not_found(name, seen, languages, columns)
