"""Reading a glossary from a table, from TBX, from a JSON mapping, or from any corpus format."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import Languages
from keras_transformer.formats import corpus_formats
from keras_transformer.formats.lines import decode, first_text, read_bytes
from keras_transformer.formats.tables import term_table
from keras_transformer.formats.xml import tbx
from keras_transformer.text.segment import plain


def read(path: Path, languages: Languages) -> list[tuple[str, str]]:
    """The file's (term, translation) pairs. A term without a translation is left out."""
    if not path.is_file():
        raise InputError(f"The glossary {path} does not exist, or is not a file. Check the path.")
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
    if is_tbx or corpus_formats.plain_name(path).suffix == ".tbx":
        return tbx.read(path, languages)
    kind = corpus_formats.format_of(path, languages)
    if kind == "JSON" and (mapping := _mapping(path, languages)):
        return iter(mapping)
    if kind in ("table", "text", "SGML"):
        return term_table.read(path, languages)
    return (
        (plain(x), plain(y)) for x, y, *_ in corpus_formats.READERS[kind](path, languages, None)
    )


def _mapping(path: Path, languages: Languages) -> list[tuple[str, str]]:
    """The entries of a file that is one {term: translation} object, or else an empty list.

    An object such as {"en": ..., "de": ...} is a record of one pair, and no such mapping.
    """
    try:
        content = json.loads("".join(decode(read_bytes(path), path)))
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":  # The file is JSON Lines.
            return []
        raise InputError(
            f"{path}, line {error.lineno}: not valid JSON ({error.msg}). Mend it there."
        ) from error
    except RecursionError:
        return []
    if not isinstance(content, dict):
        return []
    lists = {term: x if isinstance(x, list) else [x or ""] for term, x in content.items()}
    entries = [(term, target) for term, targets in lists.items() for target in targets]
    is_record = len(content) == 2 and {languages.side_of(key) for key in content} == {0, 1}
    return [] if is_record or not all(isinstance(x, str) for _, x in entries) else entries
