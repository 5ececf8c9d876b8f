"""What every structured format is held to."""

import re

MAX_NESTING = 64
# Of one unit: a TMX `tu`, an XLIFF unit, a WMT document or an item of a JSON array.
MAX_UNIT_SIZE = 8_000_000

_LINE_BREAK = re.compile(r"\s*[\r\n]\s*")


def one_line(text: str) -> str:
    """The text with a space for each line break."""
    return _LINE_BREAK.sub(" ", text) if "\n" in text or "\r" in text else text
