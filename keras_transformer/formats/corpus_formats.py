"""A reader for each file format of parallel text, and the detection of a file's format."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import Languages
from keras_transformer.formats import sgml
from keras_transformer.formats.json import records
from keras_transformer.formats.lines import first_text, read_lines
from keras_transformer.formats.po import pairs as po_pairs
from keras_transformer.formats.tables import parquet, table
from keras_transformer.formats.tables.fields import Columns
from keras_transformer.formats.xml import pairs as xml_pairs

# A reader yields the fields of an `Entry`, of which the context may be left out.
Reader = Callable[[Path, Languages, Columns], Iterator[tuple[Any, ...]]]

# These formats hold both languages. Plain text and SGML hold one, so they come in pairs of files.
READERS: dict[str, Reader] = {
    "table": table.read,
    "JSON": records.read,
    "XML": xml_pairs.read,
    "PO": po_pairs.read,
    "Parquet": parquet.read,
}
_BY_SUFFIX = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), "table"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "JSON"),
    **dict.fromkeys((".tmx", ".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff", ".xml"), "XML"),
    **dict.fromkeys((".po", ".pot"), "PO"),
    ".parquet": "Parquet",
    **dict.fromkeys((".sgm", ".sgml"), "SGML"),
}


def plain_name(path: Path) -> Path:
    """The file's name in lower case, without a compression suffix such as `.gz`."""
    return Path(re.sub(r"(?<=.)\.(gz|bz2|xz)$", "", path.name.lower()))


def format_of(path: Path, languages: Languages | None = None) -> str:
    """Detect a file's format: a key of `READERS`, "SGML" or "text".

    Without `languages`, a file counts as JSON or as a table only if its suffix says so.
    """
    start, suffix = first_text(path).lstrip(), plain_name(path).suffix
    if start.startswith("<") and re.search("<(srcset|refset|tstset)", start, re.IGNORECASE):
        return "SGML"
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    if start.startswith("PAR1\x15"):
        return "Parquet"
    if re.search(r'^msgid ".*"\s+msgstr "', start, re.MULTILINE):
        return "PO"
    if re.match(r"<(\?xml|!DOCTYPE tmx|tmx|xliff|dataset)\b", start):
        return "XML"
    if languages is None or languages.side_of(suffix[1:]) is not None:
        return "text"
    if re.match(r'(\[\s*)?\{\s*"[^"\n]*"\s*:', start):
        return "JSON"
    lines = [line for line in start.split("\n") if line.strip()]
    return "table" if sum("\t" in line.strip() for line in lines) > len(lines) / 2 else "text"


def read_sentences(path: Path) -> Iterator[str]:
    """The sentences of a file in one language: its lines, or its SGML segments."""
    kind = format_of(path) if path.is_file() else "text"  # A pipe cannot be read twice.
    if kind in READERS:
        raise InputError(
            f"{path} looks like {kind} data, not one sentence a line. "
            "`keras-transformer corpus` prints its pairs; if it is plain text, name it .txt."
        )
    return (x.strip() for _, x in sgml.segments(path)) if kind == "SGML" else read_lines(path)
