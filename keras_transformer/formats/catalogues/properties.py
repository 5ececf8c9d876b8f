"""Java's resource bundles in `.properties` files."""

from collections.abc import Iterator

import regex

from keras_transformer.formats import prose
from keras_transformer.formats.catalogues import file_names
from keras_transformer.formats.catalogues.catalogue import Catalogue, on_one_line
from keras_transformer.formats.catalogues.entries import (
    Entry,
    Span,
    utf16_escapes,
    with_pairs_joined,
)
from keras_transformer.formats.document import Direction
from keras_transformer.formats.source_text import Edit, SourceText
from keras_transformer.formats.units import TextDocument
from keras_transformer.text.syntaxes import choices
from keras_transformer.text.syntaxes.syntax import Syntaxes

_CONTINUATION = r"\\(?:\r\n?|\n)[\ \t\f]*+"
_GAP = rf"(?:[\ \t\f]|{_CONTINUATION})*+"
_LINE = regex.compile(
    rf"""(?P<comment>[\#!][^\r\n]*+)
    | (?=[^\ \t\f\r\n])(?P<key>(?:{_CONTINUATION}|\\.?|[^=:\ \t\f\r\n])*+)
      (?P<separator>{_GAP}[=:]?{_GAP})(?P<value>(?:{_CONTINUATION}|\\.?|[^\\\r\n]++)*+)""",
    regex.VERBOSE,
)
_ESCAPE = regex.compile(rf"{_CONTINUATION}|\\(?:u(?P<digits>[0-9a-fA-F]{{4}})|(?P<sign>.?))")
_LETTERS = {"n": "\n", "r": "\r", "t": "\t", "f": "\f"}
_SPELLINGS = {sign: f"\\{letter}" for letter, sign in _LETTERS.items()}
# We assume that a message passes through MessageFormat if it has an argument such as {0}, or a
# doubled apostrophe.
_FOR_MESSAGE_FORMAT = regex.compile(r"(?<![${])\{\d++\s*+[,}]|''")
_LATIN_1 = "iso-8859-1"


class JavaProperties(Catalogue):
    """A bundle in UTF-8. Like Java, we read it as Latin-1 if it is not valid UTF-8."""

    def decode(self) -> SourceText:
        """The file's text."""
        self._is_latin_1 = self.data.decode(errors="ignore").encode() != self.data
        self._is_latin_1 &= b"\0" not in self.data
        self._is_ascii = self.data.isascii()
        return SourceText(self.data, self.name, _LATIN_1 if self._is_latin_1 else None)

    def scan(self) -> tuple[list[Entry], list[Span]]:
        """The logical lines. An entry's `detail` is what separates its key from its value."""
        entries, comments = [], []
        for line in _LINE.finditer(self.source.text):
            if line["comment"]:
                comments.append(line.span())
                continue
            key, text = (self._unescaped(line[x], line.start()) for x in ("key", "value"))
            is_message = text not in ("true", "false") and not _is_an_access_key(key, text)
            start, stop = line.span("value")
            entry = Entry((key,), start, stop, line.span(), text, is_message)
            entry.detail = line["separator"]
            entries.append(entry)
        return entries, comments

    def _unescaped(self, spelling: str, position: int) -> str:
        def resolve(escape: regex.Match[str]) -> str:
            if (sign := escape["sign"] or "") == "u":
                raise self.error(position, "\\u lacks its four digits. Write a backslash as \\\\.")
            return chr(int(escape["digits"], 16)) if escape["digits"] else _LETTERS.get(sign, sign)

        return with_pairs_joined(_ESCAPE.sub(resolve, spelling)) if "\\" in spelling else spelling

    def has_messages(self, is_named_by_user: bool) -> bool:
        """Whether enough values are phrases. A file in a folder needs a bundle's name as well."""
        share = prose.share_of_phrases([entry.text for entry in self.entries if entry.text])
        if file_names.suggests_texts(self.name):
            return share > (1 / 4 if is_named_by_user else 1 / 2)
        return is_named_by_user and share > 2 / 3

    def reshape(self, direction: Direction) -> Iterator[Edit]:
        """A key that stands alone gets a separator, so that it can take a reviewer's value."""
        return (Edit(x.start, x.start, "=") for x in self.entries if not x.detail)

    def syntaxes(self, entry: Entry) -> Syntaxes:
        """The syntaxes of MessageFormat, for a message that passes through it."""
        if choices.has_icu_choice(entry.text) or not _FOR_MESSAGE_FORMAT.search(entry.text):
            return super().syntaxes(entry)
        own = choices.JAVA_APOSTROPHES, choices.JAVA_CHOICES
        return (*own, *self.usual_syntaxes, choices.STRAY_BRACES)

    def quote(self, entry: Entry, text: str) -> str:
        """The text on one line.

        Characters outside ASCII become Unicode escapes, which every Java reads, unless the source
        already has such characters in UTF-8.
        """
        text = regex.sub(r"\\|^[ =:]", r"\\\g<0>", text)
        unsafe = r"[^ -~]" if self._is_latin_1 or self._is_ascii else r"[\p{Cc}\u2028\u2029]"
        return regex.sub(unsafe, lambda x: _SPELLINGS.get(x[0]) or utf16_escapes(x[0]), text)

    def comment(self, text: str) -> str:
        """A comment that holds the text. Some parsers would continue it after a last backslash."""
        return regex.sub(r"\\$", r"\\ ", f"# {on_one_line(text)}")

    def encode(self, text: str) -> bytes:
        """The file's bytes, with an escape for any character that Latin-1 lacks."""
        if self._is_latin_1:
            text = regex.sub(r"[^\0-\xff]", lambda found: utf16_escapes(found[0]), text)
        return super().encode(text)

    def encode_update(self, text: str, earlier: TextDocument) -> bytes:
        """Use the earlier translation's encoding, because an ASCII source does not tell it."""
        return earlier.encode(text)


def _is_an_access_key(key: str, text: str) -> bool:
    """Whether the value names keys of the keyboard for Swing, as "control S" does."""
    return bool(regex.search(r"(?i)(?:mnemonic|accelerator)$", key)) and len(text) < 30
