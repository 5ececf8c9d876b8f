"""JSON catalogues, such as i18next's and Flutter's ARB. Only the strings that are values change."""

import json
from collections.abc import Iterator
from typing import Any

import babel

from keras_transformer.data.formats.limits import MAX_NESTING
from keras_transformer.documents.document import (
    Direction,
    Document,
    Segment,
    Translations,
    is_changed,
    text_of,
)
from keras_transformer.documents.source_text import Edit, SourceText
from keras_transformer.errors import InputError, warn
from keras_transformer.languages import base_language

# Browser extensions and FormatJS keep each text under one of these keys, beside its metadata.
_MESSAGE_KEYS = {"message", "defaultMessage"}
_METADATA_KEYS = {"description", "placeholders", "id"}
Keys = tuple[str, ...]


class _Object(list[tuple[str, Any]]):
    """An object's members in order. Unlike a dictionary, it holds a repeated key twice."""


class JsonCatalogue(Document):
    """A JSON file of any nesting."""

    def __init__(self, data: bytes, name: str) -> None:
        super().__init__(data, name)
        self._source = SourceText(data, name)
        try:
            self._content = json.loads(
                self._source.text, object_pairs_hook=_Object, parse_int=float
            )
            self._strings = list(_strings(self._content, ()))
        except json.JSONDecodeError as error:
            raise InputError(
                f"{name}, line {error.lineno}: not valid JSON ({error.msg}). Mend it there."
            ) from error
        except RecursionError as error:
            raise InputError(f"{name} is nested over {MAX_NESTING} deep. Flatten it.") from error
        self._spans: dict[Segment, tuple[int, int]] = {}
        self._edits: list[Edit] = []

    def segments(self, direction: Direction) -> list[Segment]:
        """Each string value that is not metadata."""
        only_messages = _has_messages_with_metadata(self._content)
        for (keys, text), span in zip(self._strings, _string_spans(self._source.text), strict=True):
            if keys == ("@@locale",) and direction.target:
                self._edits.append(Edit(*span, json.dumps(direction.target.replace("-", "_"))))
            elif keys is None or not text or any(key.startswith(("@", "$")) for key in keys):
                continue
            elif not only_messages or (len(keys) == 2 and keys[1] in _MESSAGE_KEYS):
                count = 1 if keys[-1].endswith("_one") else None
                self._spans[Segment([text], self._source.place(span[0]), True, count)] = span
        self._warn_of_missing_forms(direction.target)
        return list(self._spans)

    def _warn_of_missing_forms(self, target: str | None) -> None:
        """i18next has a key for each plural form, and the target language may need more keys."""
        if not target or not babel.localedata.exists(base_language(target)):
            return
        present = {keys for keys, _ in self._strings if keys}
        needed = babel.Locale(base_language(target)).plural_form.tags & {"two", "few"}
        for *outer, key in sorted(keys for keys in present if keys[-1].endswith("_other")):
            stem = key.removesuffix("other")
            if (*outer, f"{stem}one") in present and (
                missing := [stem + x for x in needed if (*outer, stem + x) not in present]
            ):
                warn(
                    f"{self.name}: {target} has more plural forms. Add keys such as {min(missing)}."
                )
                return

    def write(self, translations: Translations) -> bytes:
        """The file with its values translated."""
        edits = [
            Edit(*span, json.dumps(text_of(translations[segment].parts), ensure_ascii=False))
            for segment, span in self._spans.items()
            if is_changed(segment, translations)
        ]
        return self._source.with_edits([*self._edits, *edits])


def _strings(value: Any, keys: Keys) -> Iterator[tuple[Keys | None, str]]:
    """Each string in the file's order, with the keys that lead to it. A key itself has None."""
    if len(keys) > MAX_NESTING:
        raise RecursionError
    if isinstance(value, _Object):
        for key, member in value:
            yield None, key
            yield from _strings(member, (*keys, key))
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, (*keys, ""))
    elif isinstance(value, str):
        yield keys or ("",), value


def _string_spans(text: str) -> Iterator[tuple[int, int]]:
    """The start and the end of each string in valid JSON, with its quotes."""
    decoder, stop = json.JSONDecoder(), 0
    while (start := text.find('"', stop)) >= 0:
        _, stop = decoder.raw_decode(text, start)
        yield start, stop


def _has_messages_with_metadata(content: Any) -> bool:
    members = [member for _, member in content] if isinstance(content, _Object) else [None]
    keys = (set(dict(member)) if isinstance(member, _Object) else set() for member in members)
    return all(each & _MESSAGE_KEYS and each <= _MESSAGE_KEYS | _METADATA_KEYS for each in keys)
