"""Reading a glossary from a table, from TBX, from a JSON mapping, or from any corpus format."""

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path

from keras_transformer.data import formats
from keras_transformer.data.formats import table, tbx
from keras_transformer.data.lines import decode, first_text, read_bytes
from keras_transformer.errors import InputError
from keras_transformer.languages import Languages


def read(path: Path, languages: Languages) -> list[tuple[str, str]]:
    """The file's (term, translation) pairs. A term without a translation is left out."""
    if not path.is_file():
        raise InputError(f"The glossary {path} does not exist, or is no file. Check the path.")
    entries = [pair for pair in _pairs(path, languages) if all(map(str.strip, pair))]
    if not entries:
        raise InputError(
            f"The glossary {path} has no term with a translation. Give each term a row, with the "
            f"{languages.source} text, a tab, and the {languages.target} text."
        )
    return entries


def _pairs(path: Path, languages: Languages) -> Iterator[tuple[str, str]]:
    start = first_text(path).lstrip()
    is_tbx = start.startswith("<") and re.search(r"<(martif|tbx)\b", start)
    if is_tbx or formats.plain_name(path).suffix == ".tbx":
        return tbx.read(path, languages)
    kind = formats.format_of(path, languages)
    if kind == "JSON" and (mapping := _mapping(path, languages)):
        return iter(mapping.items())
    if kind in ("table", "text", "SGML"):
        return table.read_terms(path, languages)
    return formats.READERS[kind](path, languages, None)


def _mapping(path: Path, languages: Languages) -> dict[str, str] | None:
    """The file's one JSON object, if that maps terms to translations and is no record of a pair."""
    text = "".join(decode(read_bytes(path), path))
    with contextlib.suppress(ValueError, RecursionError):
        content = json.loads(text)
        if isinstance(content, dict) and all(isinstance(x, str) for x in content.values()):
            is_record = len(content) == 2 and None not in languages.find(content, str(path))
            return None if is_record else content
    return None
