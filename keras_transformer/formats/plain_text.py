"""Plain text, in which each line is translated on its own."""

from keras_transformer.formats.document import Direction, Document, Segment, Translations, text_of
from keras_transformer.formats.source_text import Edit, SourceText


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
            Segment([line.rstrip("\r\n")], f"line {number}", is_message=True): start
            for number, (line, start) in lines
            if line.strip()
        }
        return list(self._starts)

    def write(self, translations: Translations) -> bytes:
        """The file with each line translated."""
        return self._source.with_edits(
            Edit(start, start + len(segment.text), text_of(translations[segment].parts))
            for segment, start in self._starts.items()
        )
