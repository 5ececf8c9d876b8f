"""JSON catalogues, such as i18next's and Flutter's ARB."""

import functools
import json
from collections.abc import Iterator
from pathlib import Path

import regex

from keras_transformer.core.errors import warn
from keras_transformer.core.languages import names_a_language
from keras_transformer.formats import prose
from keras_transformer.formats.catalogues import json_tree
from keras_transformer.formats.catalogues.catalogue import Catalogue, Forms, is_plural
from keras_transformer.formats.catalogues.entries import Entry, Key, Span
from keras_transformer.formats.catalogues.json_tree import Node
from keras_transformer.formats.document import Direction
from keras_transformer.formats.source_text import Edit
from keras_transformer.text.plurals import FORMS, Origin, Plurals
from keras_transformer.text.syntaxes import dialects, printf
from keras_transformer.text.syntaxes.syntax import Syntaxes

_EXTENSION_KEYS = {"message", "description", "placeholders"}  # In a browser extension's entry.
_KEYS_OF_SETTINGS = {"compilerOptions", "nbformat", "openapi"}
_VERSION = regex.compile(r"[\^~<>=]*+(?:\d++\.[\dx]|\*)")
# Under these keys, a lower-case word is a name in the program.
_TECHNICAL_KEY = regex.compile(
    r"(?i:id|class(name)?|color|href|icon|key|layout|path|slug|src|style|type|url|variant)"
)
_WORD = regex.compile(r"[a-z][a-z\d]*+")
_WITH_SIGNS = regex.compile(r"/[a-z]++|[a-z][a-z\d]*+(?:-[a-z\d]++)++")


class JsonCatalogue(Catalogue):
    """A JSON file of any nesting.

    The key of i18next's `file_one` is `("file_", "one")`. An entry's `detail` is its path: its keys
    as the file has them, with an empty name for each item of a list.
    """

    filler = " \t\r\n,"

    def __init__(self, data: bytes, name: str) -> None:
        super().__init__(data, name)
        self.load()

    def scan(self) -> tuple[list[Entry], list[Span]]:
        """The values of all objects and lists."""
        self._root, _, comments = json_tree.parse(self.source.text, self.name)
        entries = list(self._entries(self._root, (), ()))
        # FormatJS and browser extensions keep each text beside its metadata, under a fixed key.
        key = "message" if _is_of_an_extension(self._root) else "defaultMessage"
        self._holders = {x.detail[:-1] for x in entries if x.is_message and x.detail[-1] == key}
        self._text_key = key if self._holders else None
        self._locale = next((x for x in entries if x.key == ("@@locale",)), None)
        self._is_arb = self.name.lower().endswith(".arb") or bool(self._locale)
        return entries, comments

    def _entries(self, node: Node, key: Key, path: Key) -> Iterator[Entry]:
        for child in node.children:
            label = child.name if node.kind == "{" else ""
            yield from self._entries(child, (*key, child.name), (*path, label))
        if node.kind not in "[{":
            key, path, is_string = key or ("",), path or ("",), node.kind == '"'
            stem, sign, form = key[-1].rpartition("_")
            key = (*key[:-1], stem + sign, form) if sign and form in FORMS else key
            text = node.text if node.kind in '"n' else self.source.text[node.start : node.stop]
            outer = node.outer_start, node.stop
            yield Entry(key, node.start, node.stop, outer, text, is_string, True, path)

    def has_messages(self, is_named_by_user: bool) -> bool:
        """Whether the file is a catalogue, by its name or else by holding mostly text."""
        path = Path(self.name)
        values = [x for x in self.entries if (x.text or x.is_message) and not _is_metadata(x)]
        if any(
            x.key[0] in _KEYS_OF_SETTINGS or ("ependencies" in x.key[0] and _VERSION.match(x.text))
            for x in values
        ):
            return False
        if any(x.key == ("$schema",) and "json-schema.org" in x.text for x in self.entries):
            return False  # It is itself a schema, whose titles and constants programs read.
        if is_named_by_user or self._text_key == "defaultMessage" or path.suffix.lower() == ".arb":
            return True
        if self._root.kind != "{":
            return False
        texts = [entry.text for entry in values if entry.is_message]
        names = path.stem, regex.split(r"[._]", path.stem)[-1], path.parent.name
        if any(map(names_a_language, names)):
            return 2 * len(texts) > len(values)
        return len(texts) == len(values) and prose.share_of_phrases(texts) >= 1 / 2

    def language(self) -> str | None:
        """ARB names its language."""
        return (self._locale and self._locale.text) or super().language()

    def reshape(self, direction: Direction) -> Iterator[Edit]:
        """Set ARB's locale."""
        if (locale := self._locale) and locale.is_message and direction.target:
            direction.check(self.name, locale.text or None, None)
            yield Edit(locale.start, locale.stop, json.dumps(direction.target.replace("-", "_")))

    def origins(self, forms: Forms, plurals: Plurals) -> dict[str, Origin]:
        """i18next has a key for each form, and shows another language if one is missing."""
        other = forms["other"]
        is_ordinal = other.detail[-1].endswith("_ordinal_other")
        is_of_i18next = not (self._is_arb or self._text_key or _is_metadata(other))
        if not (is_of_i18next and "_" in other.detail[-1]):
            return {}
        texts = {form: entry.text for form, entry in forms.items()}
        origins = plurals.origins(texts, is_ordinal=is_ordinal, has_rare_forms=True)
        return origins if is_plural(forms, plurals, is_ordinal) else {}

    def messages(self) -> list[Entry]:
        """Each string that is neither metadata nor a name."""
        found, names = [], []
        for entry in (each for each in super().messages() if not _is_metadata(each)):
            path = entry.detail
            if path[-1] == self._text_key:
                found.append(entry)
            elif any(path[:length] in self._holders for length in range(len(path))):
                self.left_alone += 1
            elif _is_a_name(path[-1], entry.text):
                names.append(entry.text)
            else:
                found.append(entry)
        self.left_alone += len(names)
        if names and not self.is_translation:  # One may be a word after all, as "part-time" is.
            warn(f"{self.name}: these values look like names, and stay: {', '.join(names[:20])}")
        return found

    @functools.cached_property
    def usual_syntaxes(self) -> Syntaxes:
        """The syntaxes of the messages, by the file's suffix and its shape."""
        texts = [entry.text for entry in self.entries]
        if self._is_arb:
            return dialects.of_a_catalogue(texts, is_icu=False)  # Flutter escapes no apostrophe.
        if self._text_key == "defaultMessage":
            return dialects.of_a_catalogue(texts, is_icu=True)
        has_dollars = self._text_key == "message" or bool(self._root.get("@metadata"))  # MediaWiki.
        usual = dialects.with_plural_bars(dialects.of_a_catalogue(texts))
        return (*[printf.DOLLAR_NUMBERS] * has_dollars, *usual)

    def syntaxes(self, entry: Entry) -> Syntaxes:
        """Every message gets the same syntaxes, because one library reads the whole file."""
        return self.usual_syntaxes

    def quote(self, entry: Entry, text: str) -> str:
        """The text as a JSON string."""
        return json.dumps(text, ensure_ascii=False)


def _is_metadata(entry: Entry) -> bool:
    return any(key.startswith(("@", "$")) for key in entry.key)


def _is_a_name(key: str, value: str) -> bool:
    """Whether a value is an identifier, such as "arrow-right" or "/home".

    A value that only repeats its key, as in "partTime": "part-time", counts as text.
    """
    if _WITH_SIGNS.fullmatch(value) or (_TECHNICAL_KEY.fullmatch(key) and _WORD.fullmatch(value)):
        return not regex.sub(r"[\W_]", "", key.lower()).endswith(regex.sub("[/-]", "", value))
    return False


def _is_of_an_extension(root: Node) -> bool:
    """Whether each entry is an object with a `message`, as in an extension's messages.json."""
    members = (member for member in root.children if not member.name.startswith("$"))
    keys = ({child.name for child in member.children} for member in members)
    return root.kind == "{" and all("message" in each and each <= _EXTENSION_KEYS for each in keys)
