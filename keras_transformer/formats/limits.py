"""The size limits and line-break handling that the structured formats share."""

import re

MAX_NESTING = 64
# A unit is a TMX `tu`, an XLIFF unit, a WMT document or an item of a JSON array.
MAX_UNIT_SIZE = 8_000_000

_LINE_BREAK = re.compile(r"(?<!\s)[^\S\r\n]*+[\r\n]\s*")


def one_line(text: str) -> str:
    """The text with a space for each line break."""
    return _LINE_BREAK.sub(" ", text) if "\n" in text or "\r" in text else text
