"""A file's text, which is written back in its own encoding and with its own line endings."""

import bisect
import codecs
import io
import itertools
from collections.abc import Iterable
from typing import NamedTuple

from keras_transformer.formats.lines import decode_whole


class Edit(NamedTuple):
    """Replaces the characters from `start` up to `stop`."""

    start: int
    stop: int
    text: str


def edited(text: str, edits: Iterable[Edit]) -> str:
    """The text with these edits, which must not overlap. All other characters stay."""
    pieces, done = [], 0
    for start, stop, new in sorted(edits, key=lambda edit: edit[:2]):
        pieces += [text[done:start], new]
        done = stop
    return "".join([*pieces, text[done:]])


def newline_of(first_line: str) -> str:
    """The line ending that a file uses, judged by its first line."""
    return first_line[len(first_line.rstrip("\r\n")) :] or "\n"


class SourceText:
    """A decoded file. `declared` is the encoding that the file itself names, if it does.

    Attributes:
        text: The text, without a byte order mark.
        lines: Its lines, with their endings.
        starts: The position in `text` of each line, and then the length of `text`.
        newline: The ending for any new line.
    """

    def __init__(self, data: bytes, name: str, declared: str | None = None) -> None:
        self.text, self._encoding = decode_whole(data, name, declared)
        self._is_big_endian = data.startswith(codecs.BOM_UTF16_BE)
        self.lines = io.StringIO(self.text, newline="").readlines()
        self.starts = [0, *itertools.accumulate(map(len, self.lines))]
        self.newline = newline_of("".join(self.lines[:1]))

    def place(self, position: int) -> str:
        """The line that holds this position, as in "line 12"."""
        return f"line {bisect.bisect_right(self.starts, position)}"

    def encode(self, text: str) -> bytes:
        """Encode a text as the file was encoded, with any byte order mark.

        Only XML and HTML can declare an encoding that lacks a character, and both of them can write
        that character as a reference.
        """
        if self._is_big_endian:  # Python's "utf-16" always writes the machine's byte order.
            return codecs.BOM_UTF16_BE + text.encode("utf-16-be")
        return text.encode(self._encoding, "xmlcharrefreplace")

    def with_edits(self, edits: Iterable[Edit]) -> bytes:
        """The file's bytes after these edits."""
        return self.encode(edited(self.text, edits))
