"""Documents in one language, as units that an update can keep or replace one by one."""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from keras_transformer.formats.document import Direction, Document, Translations
from keras_transformer.formats.source_text import Edit, SourceText, edited
from keras_transformer.text.segment import Segment

COMMENT = "comment"  # The kind of a unit that neither readers nor programs see.


@dataclass(frozen=True, eq=False)
class Unit:
    """A piece of a document that an update keeps or replaces as a whole.

    Paragraphs, cells, cues and a catalogue's values are units. So is whatever else a reviewer may
    edit or add, such as a comment or a block of code, even though it is not translated.

    Attributes:
        kind: One word, such as "paragraph" or "heading". A unit's translation has its kind.
        start, stop: The span of its content. The contents of two units never overlap.
        outer: The span that a person would add or delete with it, such as a paragraph with its
            tags, a table's row, or a value with its key. Several units may share that span.
        segments: What the model translates for it. A sentence may belong to several cues.
        spell: Gives the content that takes its place. Without it, the content is copied.
        key: In a catalogue, the names that lead to the value. They are equal in all languages.
        source: What its translation depends on, if that is not simply its content.
        finish: Revises any translation of it, a reviewer's too. Applying it twice changes nothing.
        is_unique: Whether a page may have only one unit of its kind, as with a key of front matter.
    """

    kind: str
    start: int
    stop: int
    outer: tuple[int, int]
    segments: Sequence[Segment] = ()
    spell: Callable[[Translations], str] | None = None
    key: tuple[str, ...] | None = None
    source: str | None = None
    finish: Callable[[str], str] = dataclasses.field(default=str)
    is_unique: bool = False


class UnitDocument(Document):
    """A document in one language, which consists of units.

    Attributes:
        units: What `read_units` has returned.
        frame: For a document that is no single text, a checksum of its pictures, styles and so on.
    """

    units: list[Unit]
    frame = ""

    @abc.abstractmethod
    def read_units(self, direction: Direction) -> list[Unit]:
        """The units, in the order of the text. This is called once.

        A format may first give itself the shape of the translation, as with more plural forms.
        """

    def segments(self, direction: Direction) -> list[Segment]:
        """The segments of the units."""
        self.units = self.read_units(direction)
        return list(dict.fromkeys(segment for unit in self.units for segment in unit.segments))

    @abc.abstractmethod
    def wording(self, unit: Unit) -> str:
        """The unit as a person has written it."""

    @abc.abstractmethod
    def place(self, unit: Unit) -> str:
        """Where a user finds the unit, as in "line 12"."""


class TextDocument(UnitDocument):
    """A document whose translation is its own text with some spans replaced, such as a page.

    Attributes:
        source: The text that the spans of the units refer to.
        filler: The characters that only separate one unit's `outer` span from the next.
    """

    source: SourceText
    filler = " \t\r\n"

    def content(self, unit: Unit) -> str:
        """The unit's content, as the file spells it."""
        return self.source.text[unit.start : unit.stop]

    def whole(self, unit: Unit) -> str:
        """The text of the unit's `outer` span."""
        return self.source.text[slice(*unit.outer)]

    def head(self, unit: Unit) -> str:
        """The part of the `outer` span before the content, such as a value's key."""
        return self.source.text[unit.outer[0] : unit.start]

    def separator(self, unit: Unit) -> str:
        """What must stand between the unit and a neighbour, besides white space."""
        return ""

    def wording(self, unit: Unit) -> str:
        """A catalogue's value without its quotes and escapes, or the content of any other unit."""
        is_decoded = unit.key is not None and unit.source is not None
        return str(unit.source) if is_decoded else self.content(unit).replace("\r\n", "\n")

    def place(self, unit: Unit) -> str:
        """The line on which the unit starts."""
        return self.source.place(unit.start)

    def translated(self, unit: Unit, translations: Translations) -> str:
        """The unit's content in the translation. Only its own segments need `translations`."""
        return unit.finish(unit.spell(translations) if unit.spell else self.content(unit))

    def comment(self, text: str) -> str | None:
        """`text` as a comment for a line of its own, or None if this format gets no comments."""
        return None

    def encode(self, text: str) -> bytes:
        """The bytes of a translation that has this text."""
        return self.source.encode(text)

    def encode_update(self, text: str, earlier: "TextDocument") -> bytes:
        """The bytes of a translation that replaces an `earlier` one."""
        return self.encode(text)

    def write(self, translations: Translations) -> bytes:
        """The file with each unit translated."""
        edits = (Edit(x.start, x.stop, self.translated(x, translations)) for x in self.units)
        return self.encode(edited(self.source.text, edits))
