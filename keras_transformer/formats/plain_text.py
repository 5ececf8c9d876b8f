"""Plain text, in which each line is translated on its own."""

from keras_transformer.formats.document import Direction
from keras_transformer.formats.source_text import SourceText
from keras_transformer.formats.units import TextDocument, Unit
from keras_transformer.text.parsing import parse_line, spell_text


class PlainText(TextDocument):
    """A text file."""

    def __init__(self, data: bytes, name: str) -> None:
        super().__init__(data, name)
        self.source = SourceText(data, name)

    def read_units(self, direction: Direction) -> list[Unit]:
        """Each line that is not blank."""
        lines = enumerate(zip(self.source.lines, self.source.starts, strict=False), 1)
        return [self._unit(number, line, start) for number, (line, start) in lines if line.strip()]

    def _unit(self, number: int, line: str, start: int) -> Unit:
        segment = parse_line(line.rstrip("\r\n"), self.keeps_markup, f"line {number}")
        span = start, start + len(segment.spelling)
        return Unit("line", *span, span, [segment], lambda x: spell_text(segment, x[segment]))
