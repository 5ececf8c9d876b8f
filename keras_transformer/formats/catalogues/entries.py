"""The entries of a catalogue, and the edits that add one to its text or remove one."""

import bisect
import io
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import regex

from keras_transformer.formats.source_text import Edit, SourceText, edited

Key = tuple[str, ...]
Span = tuple[int, int]
_COMMA_AFTER, _COMMA_BEFORE = regex.compile(r"\s*+(,)"), regex.compile(r"(?r)(,)\s*")
_INDENTATION, _REST_OF_LINE = regex.compile(r"(?r)[ \t]*"), regex.compile(r"[ \t]*+(\r\n?|\n)?")


@dataclass(eq=False)
class Entry:
    """A scalar value in a catalogue.

    Attributes:
        key: The names that lead to it. The last name of a plural form is that form.
        start, stop: The span of its spelling, with any quotes.
        outer: The span from its key to its end.
        text: The value with its escapes resolved.
        is_message: False for what only a program reads, such as a number or a reference.
        has_commas: Whether commas separate it from its neighbours.
        detail: Whatever else its format needs in order to write it.
    """

    key: Key
    start: int
    stop: int
    outer: Span
    text: str
    is_message: bool = True
    has_commas: bool = False
    detail: Any = None


class ReshapedText(SourceText):
    """A file's text after some edits. `place` still reports the original file's line numbers."""

    def __init__(self, original: SourceText, edits: Iterable[Edit]) -> None:
        self._original, self._edits = original, sorted(edits, key=lambda edit: edit[:2])
        self.text, self.newline = edited(original.text, self._edits), original.newline
        self.lines = io.StringIO(self.text, newline="").readlines()
        self.starts = [0, *itertools.accumulate(map(len, self.lines))]
        growths = (len(edit.text) - (edit.stop - edit.start) for edit in self._edits)
        self._shifts = [0, *itertools.accumulate(growths)]
        self._stops = [x.stop + y for x, y in zip(self._edits, self._shifts[1:], strict=True)]

    def place(self, position: int) -> str:
        """The line of the original that holds this position, or at which it was inserted."""
        index = bisect.bisect_right(self._stops, position)
        position -= self._shifts[index]
        limit = self._edits[index].start if index < len(self._edits) else position
        return self._original.place(min(position, limit))

    def encode(self, text: str) -> bytes:
        """Encode a text as the original was encoded."""
        return self._original.encode(text)


def indentation_at(text: str, position: int) -> str | None:
    """The spaces between the start of a line and this position. None if there is more than that."""
    start = _INDENTATION.match(text, 0, position).start()
    return text[start:position] if not start or text[start - 1] in "\r\n" else None


def insertion(source: SourceText, new: str, before: Entry) -> Edit:
    """The edit that puts a new entry before another, in the same layout."""
    start = before.outer[0]
    indentation = indentation_at(source.text, start)
    gap = " " if indentation is None else source.newline + indentation
    return Edit(start, start, new + "," * before.has_commas + gap)


def removals(text: str, spans: Iterable[Span], comments: Sequence[Span] = ()) -> Iterator[Edit]:
    """The edits that remove these entries, with their commas and any lines that become empty."""
    bare = edited(text, (Edit(start, stop, " " * (stop - start)) for start, stop in comments))
    runs: list[Span] = []
    for start, stop in sorted(spans):
        is_joined = bool(runs) and not bare[runs[-1][1] : start].strip(" \t\r\n,")
        runs.append((runs.pop()[0] if is_joined else start, stop))
    for start, stop in runs:
        if comma := _COMMA_AFTER.match(bare, stop):
            stop = comma.end()
        elif comma := _COMMA_BEFORE.match(bare, 0, start):
            yield Edit(comma.start(1), comma.end(1), "")
        indentation, rest = indentation_at(text, start), _REST_OF_LINE.match(text, stop)
        if not rest[1]:
            stop = rest.end()
        elif indentation is not None:
            start, stop = start - len(indentation), rest.end()
        yield Edit(start, stop, "")


def with_pairs_joined(text: str) -> str:
    """The text with one character for each pair of surrogates, which escapes of UTF-16 give."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


def utf16_escapes(characters: str, prefix: str = "\\u") -> str:
    """The characters as escapes of four hexadecimal digits."""
    digits = characters.encode("utf-16-be").hex().upper()
    return "".join(prefix + digits[index : index + 4] for index in range(0, len(digits), 4))
