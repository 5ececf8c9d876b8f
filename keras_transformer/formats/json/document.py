"""JSON catalogues, such as i18next's and Flutter's ARB. Only the strings that are values change."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import babel
import regex

from keras_transformer.core.errors import InputError, warn
from keras_transformer.core.languages import base_language, names_a_language
from keras_transformer.formats import prose
from keras_transformer.formats.document import Direction, Document, Translations
from keras_transformer.formats.limits import MAX_NESTING
from keras_transformer.formats.source_text import Edit, SourceText
from keras_transformer.text.parsing import is_changed, parse, spell_text
from keras_transformer.text.segment import Segment
from keras_transformer.text.syntaxes import dialects, printf
from keras_transformer.text.syntaxes.syntax import Syntaxes, set_count

_EXTENSION_KEYS = {"message", "description", "placeholders"}  # In a browser extension's entry.
_STRING_OR_COMMENT = regex.compile(r'"(?:[^"\\]++|\\.)*+"?|(?P<comment>//.*+|/\*(?s:.*?)(?:\*/|$))')
_KEYS_OF_SETTINGS = {"compilerOptions", "nbformat", "openapi"}
_VERSION = regex.compile(r"[\^~<>=]*+(?:\d++\.[\dx]|\*)")
# Under these keys, a lower-case word is a name in the program.
_TECHNICAL_KEY = regex.compile(
    r"(?i:id|class(name)?|color|href|icon|key|layout|path|slug|src|style|type|url|variant)"
)
_IS_PROSE = regex.compile(r"\p{L}\p{P}?\s|\s\p{L}|^\P{L}*(\p{Lu}\p{Ll}|\p{Lo})")
Keys = tuple[str, ...]


class _Object(list[tuple[str, Any]]):
    """An object's members in order. Unlike a dictionary, it holds a repeated key twice."""


class JsonCatalogue(Document):
    """A JSON file of any nesting."""

    def __init__(self, data: bytes, name: str) -> None:
        super().__init__(data, name)
        self._source = SourceText(data, name)
        try:
            text = _STRING_OR_COMMENT.sub(_without_comment, self._source.text)
            self._content = json.loads(text, object_pairs_hook=_Object, parse_int=float)
            self._values = list(_values(self._content, ()))
        except json.JSONDecodeError as error:
            raise InputError(
                f"{name}, line {error.lineno}: not valid JSON ({error.msg}). Mend it there."
            ) from error
        except RecursionError as error:
            raise InputError(f"{name} is nested over {MAX_NESTING} deep. Flatten it.") from error
        self._strings = [(keys, x) for keys, x in self._values if isinstance(x, str)]
        self._spans: dict[Segment, tuple[int, int]] = {}
        self._edits: list[Edit] = []

    def is_for_readers(self, is_named_by_user: bool) -> bool:
        """Whether the file is a catalogue, by its name or else by holding mostly text."""
        path = Path(self.name)
        values = [(keys, x) for keys, x in self._values if keys and not _is_metadata(keys)]
        has_settings = any(
            keys[0] in _KEYS_OF_SETTINGS
            or ("ependencies" in keys[0] and _VERSION.match(str(value)))
            for keys, value in values
        )
        if prose.is_settings(path) or has_settings:
            return False
        is_of_formatjs = any(keys[-1] == "defaultMessage" for keys, _ in values)
        if is_named_by_user or is_of_formatjs or path.suffix.lower() == ".arb":
            return True
        texts = [value for _, value in values if isinstance(value, str)]
        if not isinstance(self._content, _Object):
            return False
        names = path.stem, regex.split(r"[._]", path.stem)[-1], path.parent.name
        if any(map(names_a_language, names)):
            return 2 * len(texts) > len(values)
        return len(texts) == len(values) <= 2 * len(list(filter(_IS_PROSE.search, texts)))

    def segments(self, direction: Direction) -> list[Segment]:
        """Each string value that is not metadata."""
        # FormatJS and browser extensions keep each text beside its metadata, under a fixed key.
        text_key = "message" if _is_of_an_extension(self._content) else "defaultMessage"
        entries = {keys[:-1] for keys, _ in self._strings if keys and keys[-1] == text_key}
        syntaxes, names = self._syntaxes(text_key if entries else None), []
        tokens = _STRING_OR_COMMENT.finditer(self._source.text)
        spans = (token.span() for token in tokens if not token["comment"])
        for (keys, text), span in zip(self._strings, spans, strict=True):
            if keys == ("@@locale",) and direction.target:
                direction.check(self.name, text or None, None)
                locale = json.dumps(direction.target.replace("-", "_"))
                self._edits.append(Edit(span[0], span[1], locale))
            elif keys is None or not text or _is_metadata(keys):
                continue
            elif keys[-1] != text_key and any(keys[:n] in entries for n in range(len(keys))):
                self.left_alone += 1
            elif keys[-1] != text_key and _is_a_name(keys[-1], text):
                names.append(text)
            else:
                place = self._source.place(span[0])
                if regex.search(r"\p{Cs}", text):
                    raise InputError(
                        f"{self.name}, {place}, is not valid Unicode. Remove the lone surrogate."
                    )
                self._spans[segment := parse(text, syntaxes, place)] = span
                if keys[-1].endswith("_one"):  # This is i18next's singular.
                    set_count(segment.parts, 1, is_certain=False)
        if names:  # One of them may be a word after all, as "part-time" is.
            self.left_alone += len(names)
            warn(f"{self.name}: these values look like names, and stay: {', '.join(names[:20])}")
        if direction.target and (missing := min(self._missing_keys(direction.target), default="")):
            warn(f"{self.name}: {direction.target} has more plural forms, such as {missing}.")
        return list(self._spans)

    def _syntaxes(self, text_key: str | None) -> Syntaxes:
        """The syntaxes of the messages, by the file's suffix and its shape."""
        texts = [text for keys, text in self._strings if keys]
        names = {keys[0] for keys, _ in self._strings if keys}
        if self.name.lower().endswith(".arb") or "@@locale" in names:
            return dialects.of_a_catalogue(texts, is_icu=False)  # Flutter escapes no apostrophe.
        if text_key == "defaultMessage":
            return dialects.of_a_catalogue(texts, is_icu=True)
        has_dollars = text_key == "message" or "@metadata" in names  # The second is MediaWiki's.
        usual = dialects.with_plural_bars(dialects.of_a_catalogue(texts))
        return (*[printf.DOLLAR_NUMBERS] * has_dollars, *usual)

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
            Edit(*span, json.dumps(spell_text(segment, translations[segment]), ensure_ascii=False))
            for segment, span in self._spans.items()
            if is_changed(segment, translations[segment])
        ]
        return self._source.with_edits([*self._edits, *edits])


def _is_metadata(keys: Keys) -> bool:
    return any(key.startswith(("@", "$")) for key in keys)


def _is_a_name(key: str, value: str) -> bool:
    """Whether a value is a name, such as "arrow-right" or "/home", and not its key's label."""
    is_a_label = regex.sub(r"[\W_]", "", key.lower()).endswith(regex.sub("[/-]", "", value))
    has_signs = regex.fullmatch(r"/[a-z]++|[a-z][a-z\d]*+(?:-[a-z\d]++)++", value)
    is_technical = _TECHNICAL_KEY.fullmatch(key) and regex.fullmatch(r"[a-z][a-z\d]*+", value)
    return bool(has_signs or is_technical) and not is_a_label


def _without_comment(token: regex.Match[str]) -> str:
    """A comment leaves its line breaks, so that an error names the right line."""
    return " " + "\n" * token[0].count("\n") if token["comment"] else token[0]


def _values(value: Any, keys: Keys) -> Iterator[tuple[Keys | None, Any]]:
    """Each value in the file's order, with the keys that lead to it. A key comes with None."""
    if len(keys) > MAX_NESTING:
        raise RecursionError
    if isinstance(value, _Object):
        for key, member in value:
            yield None, key
            yield from _values(member, (*keys, key))
    elif isinstance(value, list):
        for item in value:
            yield from _values(item, (*keys, ""))
    elif value is not None:
        yield keys or ("",), value


def _is_of_an_extension(content: Any) -> bool:
    """Whether each entry is an object with a `message`, as in an extension's messages.json."""
    members = (
        [x for key, x in content if key[:1] != "$"] if isinstance(content, _Object) else [None]
    )
    keys = (set(dict(member)) if isinstance(member, _Object) else set() for member in members)
    return all("message" in each and each <= _EXTENSION_KEYS for each in keys)
