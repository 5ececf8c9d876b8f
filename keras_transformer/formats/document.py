"""What every format has in common: segments of text and inline codes, and their translations."""

import abc
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import base_language
from keras_transformer.text.problems import Problem


@dataclass(frozen=True, eq=False)
class Code:
    """A piece of a format's own markup within a segment. Each comes back once in the translation.

    Attributes:
        kind: "open" and "close" enclose words, as bold type does. A "word", such as a piece of
            code, takes the place of a word. A "void", such as a footnote's mark, stays beside its
            word. No sentence continues across a "break".
        value: Whatever the format needs in order to write the markup again.
        name: An "open" pairs with a "close" of the same name, and the name `LINK` marks a link. For
            a "word", the name is its text when the memory is searched, such as "{{ count }}". A
            "void" has the name `VISIBLE` if it separates the words on its sides, as a picture does.
    """

    kind: Literal["open", "close", "word", "void", "break"]
    value: Any
    name: str = ""


LINK, VISIBLE = "a", "img"
Part = str | Code


@dataclass(frozen=True, eq=False)
class Segment:
    """A text that is translated as a whole, such as a paragraph or a catalogue's message.

    Attributes:
        parts: Its text, with the format's escapes resolved, and its codes.
        place: Where a user finds it in the file, as in "line 12".
        is_message: True for a program's message. Such a text may have tags and entities of its
            own, and its line breaks and tabs matter. In other text, they are only spaces.
        count: For a plural form, an example of a number that selects this form.
        problems: What the format knows that a reviewer must check.
    """

    parts: Sequence[Part]
    place: str
    is_message: bool = False
    count: int | None = None
    problems: tuple[Problem, ...] = ()

    @property
    def text(self) -> str:
        """The text without the codes."""
        return text_of(self.parts)


class Translation(NamedTuple):
    """A segment's translation.

    If nothing changed, `parts` is the same object as `segment.parts`. `is_changed` relies on that.
    """

    parts: Sequence[Part]
    problems: tuple[Problem, ...] = ()
    is_reused: bool = False  # True if all of it came from the memory.
    needs_review: bool = True


Translations = Mapping[Segment, Translation]


class Direction(NamedTuple):
    """The model's language codes. Each is None if the model does not record it."""

    source: str | None
    target: str | None

    def check(self, place: str, source: str | None, target: str | None) -> None:
        """Refuse a file that declares other languages than the model's."""
        for role, own, declared in zip(("from", "into"), self, (source, target), strict=True):
            if own and declared and base_language(own) != base_language(declared):
                raise InputError(
                    f"{place} is for translating {role} {declared}, but the model translates "
                    f"{role} {own}. Choose another model or direction, or correct the file."
                )


class Document(abc.ABC):
    """A parsed file. The constructor takes its bytes and its name, and refuses a faulty file.

    Attributes:
        left_alone: How many texts `segments` has left out, because they are already translated or
            are marked as not to be translated.
        keeps_sources: Whether the translations are written beside their sources.
    """

    left_alone = 0
    keeps_sources = False

    def __init__(self, data: bytes, name: str) -> None:
        self.name = name

    def is_for_readers(self, is_named_by_user: bool) -> bool:
        """False if the file has this format, but holds a program's settings or data."""
        return True

    @abc.abstractmethod
    def segments(self, direction: Direction) -> list[Segment]:
        """The segments to translate. This is called once, before `write`."""

    @abc.abstractmethod
    def write(self, translations: Translations) -> bytes:
        """The file with a translation in the place of each segment, or beside it."""


def text_of(parts: Iterable[Part]) -> str:
    """The text of a segment or a translation, without its codes."""
    return "".join(part for part in parts if isinstance(part, str))


def is_changed(segment: Segment, translations: Translations) -> bool:
    """Whether the translation differs from the segment. If not, a format keeps the file's bytes."""
    return translations[segment].parts is not segment.parts


def partners(parts: Sequence[Part]) -> dict[int, int]:
    """Map the index of each code in a properly nested pair to the index of its partner."""
    found: dict[int, int] = {}
    opened: list[int] = []
    by_name: dict[str, list[int]] = {}
    for index, part in enumerate(parts):
        if isinstance(part, Code) and part.kind == "open":
            by_name.setdefault(part.name, []).append(index)
            opened.append(index)
        elif isinstance(part, Code) and part.kind == "close" and by_name.get(part.name):
            start = by_name[part.name][-1]
            while opened and opened[-1] >= start:  # Any code opened since then stays unpaired.
                by_name[parts[opened.pop()].name].pop()  # type: ignore[union-attr]
            found |= {start: index, index: start}
    return found
