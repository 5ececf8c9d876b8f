"""Apple's `.strings` files."""

import functools
from collections.abc import Iterator

import regex

from keras_transformer.formats.catalogues.catalogue import Catalogue, on_one_line
from keras_transformer.formats.catalogues.entries import (
    Entry,
    Span,
    utf16_escapes,
    with_pairs_joined,
)
from keras_transformer.formats.document import Direction
from keras_transformer.formats.source_text import Edit
from keras_transformer.text.syntaxes import dialects
from keras_transformer.text.syntaxes.syntax import Syntax, Syntaxes, as_pair, as_placeholder

# %#@name@ refers to a plural of its own, in which %arg is the number. ^[...](...) is inflected.
APPLE_SYNTAXES = (
    Syntax(r"%(?:\d++\$)?\#@\w++@ | %arg\b", as_placeholder),
    Syntax(r"\^\[(?P<inner>[^][]++)\]\([^()]*+\)", as_pair("attribute")),
)
_COMMENT = r"//[^\r\n]*+|/\*(?:[^*]++|\*(?!/))*+\*/"
_STRING = r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|[\w$/:.-]++"""
_GAP = rf"(?:\s++|(?P<comment>{_COMMENT}))*+"
_BETWEEN_ENTRIES = regex.compile(_GAP)
_ENTRY = regex.compile(
    rf"(?P<key>{_STRING}){_GAP}(?:={_GAP}(?P<value>{_STRING}){_GAP})?;", regex.DOTALL
)
_ESCAPE = regex.compile(r"\\(?:[Uu]([0-9a-fA-F]{1,4})|([0-7]{1,3})|(.))", regex.DOTALL)
_LETTERS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_SPELLINGS = {sign: f"\\{letter}" for letter, sign in _LETTERS.items()} | {'"': '\\"', "\\": "\\\\"}


class AppleStrings(Catalogue):
    """A list of `"key" = "value";`, in UTF-8 or UTF-16."""

    def scan(self) -> tuple[list[Entry], list[Span]]:
        """The entries. An entry's `detail` is true if its key stands alone, as its own value."""
        text, position, entries, comments = self.source.text, 0, list[Entry](), list[Span]()
        while True:
            gap = _BETWEEN_ENTRIES.match(text, position)
            comments += gap.spans("comment")
            if gap.end() == len(text):
                return entries, comments
            if not (found := _ENTRY.match(text, gap.end())):
                raise self.error(gap.end(), 'not of the form "key" = "value";. Mend it there.')
            value = "value" if found["value"] else "key"
            key, own = _unquoted(found["key"]), _unquoted(found[value])
            start, stop = found.span(value)
            entries.append(Entry((key,), start, stop, found.span(), own, detail=value == "key"))
            comments += found.spans("comment")
            position = found.end()

    def reshape(self, direction: Direction) -> Iterator[Edit]:
        """A key that stands alone gets a value, which can then be translated."""
        for entry in (each for each in self.entries if each.detail):
            yield Edit(entry.stop, entry.stop, f" = {self.source.text[entry.start : entry.stop]}")

    @functools.cached_property
    def usual_syntaxes(self) -> Syntaxes:
        """The usual syntaxes, after Apple's own."""
        texts = [entry.text for entry in self.entries]
        return (*APPLE_SYNTAXES, *dialects.of_a_catalogue(texts, is_icu=False))

    def quote(self, entry: Entry, text: str) -> str:
        """The text in double quotes."""

        def escape(sign: regex.Match[str]) -> str:
            return _SPELLINGS.get(sign[0]) or utf16_escapes(sign[0], "\\U")

        return '"' + regex.sub(r'["\\\p{Cc}]', escape, text) + '"'

    def comment(self, text: str) -> str:
        """A comment that holds the text."""
        return f"/* {on_one_line(text).replace('*/', '* /')} */"


def _unquoted(spelling: str) -> str:
    def resolve(escape: regex.Match[str]) -> str:
        if escape[3]:
            return _LETTERS.get(escape[3], escape[3])
        return chr(int(escape[1], 16) if escape[1] else int(escape[2], 8))

    if spelling[0] not in "\"'":
        return spelling
    return with_pairs_joined(_ESCAPE.sub(resolve, spelling[1:-1]))
