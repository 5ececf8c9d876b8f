"""JSON catalogues, such as i18next's and Flutter's ARB. Only the strings that are values change."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import babel

from keras_transformer.data.formats.limits import MAX_NESTING
from keras_transformer.documents.document import (
    Code,
    Direction,
    Document,
    Part,
    Segment,
    Translations,
    is_changed,
)
from keras_transformer.documents.source_text import Edit, SourceText
from keras_transformer.errors import InputError, warn
from keras_transformer.languages import base_language
from keras_transformer.text import icu

_EXTENSION_KEYS = {"message", "description", "placeholders"}  # In a browser extension's entry.
_PLURAL_BAR = " | "  # vue-i18n separates a message's plural forms with this.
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
        # FormatJS and browser extensions keep each text beside its metadata, under a fixed key.
        text_key = "message" if _is_of_an_extension(self._content) else "defaultMessage"
        entries = {keys[:-1] for keys, _ in self._strings if keys and keys[-1] == text_key}
        for (keys, text), span in zip(self._strings, _string_spans(self._source.text), strict=True):
            if keys == ("@@locale",) and direction.target:
                direction.check(self.name, text or None, None)
                self._edits.append(Edit(*span, json.dumps(direction.target.replace("-", "_"))))
            elif keys is None or not text or any(key.startswith(("@", "$")) for key in keys):
                continue
            elif keys[-1] != text_key and any(keys[:n] in entries for n in range(len(keys))):
                self.left_alone += 1
            else:
                count = 1 if keys[-1].endswith("_one") and "count" in text else None
                self._spans[Segment(_parts(text), self._source.place(span[0]), True, count)] = span
        if direction.target and (missing := min(self._missing_keys(direction.target), default="")):
            warn(f"{self.name}: {direction.target} has more plural forms, such as {missing}.")
        return list(self._spans)

    def _missing_keys(self, target: str) -> Iterator[str]:
        """i18next has a key for each plural form, and the target language may need more keys."""
        if not babel.localedata.exists(language := base_language(target)):
            return
        forms = set(map(babel.Locale(language).plural_form, range(200)))
        present = {keys for keys, _ in self._strings if keys}
        for *outer, key in present:
            stem = key.removesuffix("other")
            if stem.endswith("_") and (*outer, f"{stem}one") in present:
                yield from (stem + form for form in forms if (*outer, stem + form) not in present)

    def write(self, translations: Translations) -> bytes:
        """The file with its values translated."""
        edits = [
            Edit(*span, json.dumps(_text(translations[segment].parts), ensure_ascii=False))
            for segment, span in self._spans.items()
            if is_changed(segment, translations)
        ]
        return self._source.with_edits([*self._edits, *edits])


def _parts(text: str) -> list[Part]:
    forms = [text] if "<" in text or icu.has_choice(text) else text.split(_PLURAL_BAR)
    return [part for form in forms for part in (" ", Code("break", "|"), " ", form)][3:]


def _text(parts: Sequence[Part]) -> str:
    return "".join(part if isinstance(part, str) else part.value for part in parts)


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


def _is_of_an_extension(content: Any) -> bool:
    """Whether each entry is an object with a `message`, as in an extension's messages.json."""
    members = (
        [x for key, x in content if key[:1] != "$"] if isinstance(content, _Object) else [None]
    )
    keys = (set(dict(member)) if isinstance(member, _Object) else set() for member in members)
    return all("message" in each and each <= _EXTENSION_KEYS for each in keys)
