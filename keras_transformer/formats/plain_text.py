"""Plain text, in which each line is translated on its own."""

from keras_transformer.formats.document import Direction, Document, Translations
from keras_transformer.formats.source_text import Edit, SourceText
from keras_transformer.text.parsing import parse_line, spell_text
from keras_transformer.text.segment import Segment


class PlainText(Document):
    """A text file."""

    def __init__(self, data: bytes, name: str) -> None:
        super().__init__(data, name)
        self._source = SourceText(data, name)
        self._starts: dict[Segment, int] = {}

    def segments(self, direction: Direction) -> list[Segment]:
        """Each line that is not blank."""
        lines = enumerate(zip(self._source.lines, self._source.starts, strict=False), 1)
        self._starts = {
            parse_line(line.rstrip("\r\n"), self.keeps_markup, f"line {number}"): start
            for number, (line, start) in lines
            if line.strip()
        }
        return list(self._starts)

    def write(self, translations: Translations) -> bytes:
        """The file with each line translated."""
        return self._source.with_edits(
            Edit(start, start + len(segment.spelling), spell_text(segment, translations[segment]))
            for segment, start in self._starts.items()
        )
