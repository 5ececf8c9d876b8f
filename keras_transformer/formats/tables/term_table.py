"""A glossary as a table: CSV or TSV with or without a header, or OmegaT's format."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from keras_transformer.core.errors import InputError, warn
from keras_transformer.core.languages import Languages, names_a_language
from keras_transformer.formats.lines import read_lines
from keras_transformer.formats.tables import fields, table
from keras_transformer.formats.tables.fields import Fields
from keras_transformer.formats.tables.table import Row

_ROLES = (
    re.compile(r"(?i)\W*(source([ _]term)?|term)s?\W*"),
    re.compile(r"(?i)\W*((preferred[ _])?translation|target([ _]term)?)s?\W*"),
)


def read(path: Path, languages: Languages) -> Iterator[tuple[str, str]]:
    """The file's (term, translation) pairs. Without a header, they are the first two cells."""
    newline, quoted_tabs, samples = table.survey(path)
    if not (delimiter := _delimiter(path, samples, languages)):
        return
    sample = [row for row in samples[delimiter] if len(row[1]) > 1]
    header, columns = _header(path, sample, languages)
    if not header:
        columns = _by_position(path, [row for row in sample if not _is_comment(row)], delimiter)
    for row in table.read_rows(path, read_lines(path, newline), delimiter, quoted_tabs):
        line, cells = row
        if header and line > header[0] and cells != header[1]:
            if delimiter != "\t":  # An unquoted comma in a term would make an extra cell.
                table.check_row(path, row, delimiter, len(header[1]))
            yield columns.pair(cells, languages)
        elif not header and not _is_comment(row):
            yield columns.pair(cells, languages)


def _is_comment(row: Row) -> bool:
    """In OmegaT's format, which has no header, a line that starts with # is a comment."""
    return row[1][0].startswith("#")


def _delimiter(path: Path, samples: dict[str, list[Row]], languages: Languages) -> str | None:
    """The delimiter that splits the most rows, or None if none splits any. A tab wins a tie."""
    counts = {
        delimiter: sum(len(row[1]) > 1 and not _is_comment(row) for row in rows)
        for delimiter, rows in samples.items()
    }
    best = [each for each, count in counts.items() if count and count == max(counts.values())]
    if len(best) > 1 and "\t" not in best:
        # Commas in terms can split as many rows as the real delimiter. Take the one with a header.
        with_header = [x for x in best if _columns_named_in(samples[x][0][1], languages)]
        if len(with_header) != 1:
            raise InputError(
                f"{path} has no header, and its delimiter could be {' or '.join(map(repr, best))}. "
                f"Add a header row that names the columns {' and '.join(languages)}."
            )
        best = with_header
    return next(iter(best), None)


def _header(path: Path, rows: list[Row], languages: Languages) -> tuple[Row | None, Fields]:
    """The header row, if there is one, and the columns that it names."""
    for index, row in enumerate(rows[:3]):
        # After an entry with as many cells, only short codes such as "en, de" count as a header.
        above = [each for each in rows[:index] if len(each[1]) == len(row[1])]
        may_be_header = all(map(_is_comment, above)) or all(len(x.strip()) <= 3 for x in row[1])
        if may_be_header and (columns := _columns_named_in(row[1], languages)):
            return row, columns
    line, cells = next(row for row in rows if not _is_comment(row))
    first, second = (cell.strip() for cell in cells[:2])
    if first.lower() != second.lower() and names_a_language(first) and names_a_language(second):
        error = languages.not_found(f"The header of {path} (line {line})", cells)
        raise InputError(f"{error} If that row is an entry, add a header above it.")
    return None, Fields((0, 1))


def _columns_named_in(cells: list[str], languages: Languages) -> Fields | None:
    labels = [cell.lstrip("# ") for cell in cells]
    with contextlib.suppress(InputError):  # The entry "English, Englisch" names one language twice.
        if None not in (columns := fields.by_labels(labels, languages, None, "")).texts:
            return columns
    source, target = (
        next((index for index, label in enumerate(labels) if role.fullmatch(label)), None)
        for role in _ROLES
    )
    return None if source is None or target is None else Fields((source, target))


def _by_position(path: Path, rows: list[Row], delimiter: str) -> Fields:
    """The first two columns, after any column that only numbers the rows."""
    if all(len(cells) > 2 and cells[0].strip().isdecimal() for _, cells in rows):
        return Fields((1, 2))
    wide = [line for line, cells in rows if len(cells) > 2]
    if delimiter == "," and 0 < len(wide) < len(rows):
        warn(
            f"{path}, line {wide[0]}: the third cell is read as a comment. If the term itself has "
            "a comma, put the term in quotes."
        )
    return Fields((0, 1))
