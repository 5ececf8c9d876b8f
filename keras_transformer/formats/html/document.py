"""HTML pages and fragments. Tags keep their spelling, except where an attribute is translated."""

import itertools

import regex

from keras_transformer.core.errors import InputError
from keras_transformer.formats.document import Direction
from keras_transformer.formats.html.fragment import HtmlFragment
from keras_transformer.formats.html.html_tokens import OpenElements, UnreadableError, tokenize
from keras_transformer.formats.source_text import SourceText
from keras_transformer.formats.units import TextDocument, Unit
from keras_transformer.formats.xml.xml_stream import declared_encoding

# A tag that takes in later tags was not cut off, but lacks a quote. It would hide their text.
_TAKES_IN_TAGS = regex.compile(r"(?i)(?!<script|<style)</?[a-z][^<]*+<")


class HtmlPage(TextDocument):
    """An HTML file, which keeps its encoding. Without `encoding`, the file may declare one."""

    def __init__(self, data: bytes, name: str, encoding: str | None = None) -> None:
        super().__init__(data, name)
        declared = encoding or declared_encoding(data) or _declared_charset(data)
        self.source = SourceText(data, name, declared)
        try:
            self._tokens = tokenize(self.source.text)
        except UnreadableError as error:
            raise InputError(
                f"{name}, line {error}: a tag, a comment or a script does not end. End it, or "
                "write < as &lt;."
            ) from error
        # A browser has to guess the encoding of a page that declares none, so it must stay ASCII.
        is_page = any(token.name == "html" for token in self._tokens if token.kind == "start")
        self._needs_ascii = is_page and data.isascii() and not declared

    def read_units(self, direction: Direction) -> list[Unit]:
        """The runs between block tags, the tags that hold text, comments, and blocks of code."""
        return HtmlFragment(self._tokens, OpenElements(direction.source), direction).units

    def encode(self, text: str) -> bytes:
        """The bytes of the translated page."""
        if self._needs_ascii:
            return text.encode("ascii", "xmlcharrefreplace")
        return self.source.encode(text)


class HtmlText(HtmlPage):
    """A page or a fragment that is given as a string. Its translation is written in UTF-8.

    A client may have cut it at a limit on characters. If it ends within a tag, a comment or a
    script, that part is copied.
    """

    def __init__(self, text: str, name: str) -> None:
        self._cut_off = b""
        try:
            super().__init__(text.encode(), name, "utf-8")
        except InputError as error:
            start, whole = getattr(error.__cause__, "start", None), self.source.text
            if start is None or _TAKES_IN_TAGS.match(whole, start):
                raise
            self._cut_off = whole[start:].encode()
            super().__init__(text.encode().removesuffix(self._cut_off), name, "utf-8")

    def encode(self, text: str) -> bytes:
        """The bytes of the translation, which ends as its source does."""
        return super().encode(text) + self._cut_off


def _declared_charset(data: bytes) -> str | None:
    """The charset of a `meta` tag, which HTML requires to be in the first 1,024 bytes."""
    start = data[:1024].decode("latin-1").lower()
    value = start.partition("<meta")[2].partition("charset=")[2].lstrip("\"' ")
    name = "".join(itertools.takewhile(lambda x: x.isalnum() or x in "-_", value))
    # Browsers read both of these as windows-1252, which has more characters.
    return "cp1252" if name in ("iso-8859-1", "us-ascii") else name or None
