"""CSV and TSV, with or without a header."""

import contextlib
import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from keras_transformer.data.formats.limits import one_line
from keras_transformer.data.formats.tsv_quoting import uses_quoting
from keras_transformer.data.lines import read_lines
from keras_transformer.errors import InputError, warn
from keras_transformer.languages import Languages

_DELIMITERS = "\t,;|"
_SAMPLE_LINES, _TITLE_ROWS = 200, 12
_NOT_A_SENTENCE = re.compile(r"[\d\s.,:/+-]*|CC[- ]?(BY|0)\b.*|https?://\S+")

Row = tuple[int, list[str]]  # The line on which it ends, and its cells.


class _Layout(NamedTuple):
    delimiter: str
    columns: tuple[int, int]
    width: int
    header: Row = (0, [])


def read(path: Path, languages: Languages) -> Iterator[tuple[str, str]]:
    """The file's pairs. A missing side is an empty string."""
    lines = list(itertools.islice(read_lines(path), _SAMPLE_LINES))
    if not any(map(str.strip, lines)):
        return
    has_tabs = any("\t" in line for line in lines)
    quoted_tabs = has_tabs and uses_quoting(read_lines(path))
    samples = {each: _sample(path, lines, each, quoted_tabs) for each in _DELIMITERS}
    layout = _by_header(path, samples, languages) or _by_position(path, samples, languages)
    header_line, header = layout.header
    for line, cells in _rows(path, read_lines(path), layout.delimiter, quoted_tabs):
        if line <= header_line or cells == header:
            continue
        if len(cells) > layout.width:
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells, where other rows have {layout.width}. "
                f"Quote or remove the {layout.delimiter!r} inside a sentence."
            )
        source, target = (cells[each] if each < len(cells) else "" for each in layout.columns)
        yield one_line(source), one_line(target)


def _rows(path: Path, lines: Iterable[str], delimiter: str, quoted_tabs: bool) -> Iterator[Row]:
    """The rows that are not empty, without their empty last cells."""
    numbered: Iterable[Row]
    if delimiter == "\t" and not quoted_tabs:
        numbered = enumerate((line.split("\t") for line in lines), 1)
    else:
        ended = (line + "\n" for line in lines)
        reader = csv.reader(ended, delimiter=delimiter, strict=True, skipinitialspace=True)
        numbered = ((reader.line_num, cells) for cells in reader)
    line = 0
    try:
        for line, cells in numbered:
            while cells and not cells[-1].strip():
                cells.pop()
            if cells:
                yield line, cells
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line + 1}: not valid CSV ({error}). Enclose a cell that holds "
            "quotes in quotes and double the inner ones, or save the file as TSV."
        ) from error


def _sample(path: Path, lines: list[str], delimiter: str, quoted_tabs: bool) -> list[Row]:
    """The rows before the first fault, which a wrong delimiter soon meets."""
    rows = []
    with contextlib.suppress(InputError):
        for row in _rows(path, lines, delimiter, quoted_tabs):
            rows.append(row)
    return rows


def _by_header(path: Path, samples: dict[str, list[Row]], languages: Languages) -> _Layout | None:
    for delimiter, rows in samples.items():
        for line, cells in rows[:_TITLE_ROWS]:
            source, target = languages.find(cells, f"{path}, line {line}")
            # A title such as "Phrases, English, German" splits at another delimiter than the rest.
            below = [len(cells) for number, cells in rows if number > line]
            splits_the_rest = 2 * sum(width > 1 for width in below) >= len(below)
            if source is not None and target is not None and splits_the_rest:
                return _Layout(delimiter, (source, target), len(cells), (line, cells))
    return None


def _by_position(path: Path, samples: dict[str, list[Row]], languages: Languages) -> _Layout:
    widths = {delimiter: _usual_width(rows) for delimiter, rows in samples.items()}
    fitting = ["\t"] if widths["\t"] else [each for each in _DELIMITERS if widths[each]]
    name_them = f"Add a header row that names the columns {languages.source} and {languages.target}"
    if len(fitting) != 1:
        problem = " or ".join(map(repr, fitting)) or "no one delimiter"
        raise InputError(
            f"{path} has no header, and its rows split at {problem}. {name_them}. "
            "If it holds one language, give the other's file beside it."
        )
    delimiter, width = fitting[0], widths[fitting[0]]
    rows = [row for row in samples[delimiter] if len(row[1]) == width]
    (line, first), body = rows[0], [cells for _, cells in rows[1:] or rows]

    def holds_sentences(column: int) -> bool:
        cells = {row[column].strip() for row in body}
        is_constant = len(cells) == 1 and len(body) > 2 and width > 2
        return not (is_constant or all(map(_NOT_A_SENTENCE.fullmatch, cells)))

    columns = list(filter(holds_sentences, range(width)))
    names_the_ids = any(
        not _NOT_A_SENTENCE.fullmatch(first[column]) and all(row[column].isdigit() for row in body)
        for column in range(width)
    )
    if names_the_ids or languages.find(first, str(path)) != (None, None):
        raise languages.not_found(f"The header of {path} (line {line})", first)
    if len(columns) < 2:
        raise InputError(f"{path} has no two columns of sentences. {name_them}.")
    warn(
        f"{path} has no header: reading column {columns[0] + 1} as {languages.source} and "
        f"column {columns[1] + 1} as {languages.target}. If that is wrong, add a header row."
    )
    return _Layout(delimiter, (columns[0], columns[1]), width)


def _usual_width(rows: list[Row]) -> int:
    """The number of cells that most rows have, if that is two or more."""
    widths = [len(cells) for _, cells in itertools.dropwhile(lambda row: len(row[1]) < 2, rows)]
    if not widths or len(rows) - len(widths) > min(_TITLE_ROWS, len(widths)):
        return 0
    width, count = Counter(widths).most_common(1)[0]
    return width if width > 1 and count >= 0.6 * len(widths) else 0
