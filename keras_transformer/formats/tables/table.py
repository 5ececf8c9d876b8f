"""CSV and TSV, with or without a header."""

import contextlib
import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from keras_transformer.core.errors import InputError, warn
from keras_transformer.core.languages import Languages, is_one_language, names_a_language
from keras_transformer.formats.lines import first_text, read_lines
from keras_transformer.formats.tables import fields
from keras_transformer.formats.tables.fields import Columns, Fields
from keras_transformer.formats.tables.tsv_quoting import uses_quoting

_DELIMITERS = "\t,;|"
_SAMPLE_LINES, _TITLE_ROWS, _WORDS_OF_A_TERM = 200, 12, 4
_NOT_A_SENTENCE = re.compile(r"[\d\s.,:/+-]*|CC[- ]?(BY|0)\b.*|https?://\S+")
_AN_ID = re.compile(r"(?=.*\d)[\w.:#/-]+|(?=.+[._].)\w++(\.\w++)*+", re.ASCII)
# Matches column labels such as `sentence_1` and `orig_text`, which mark a row as a header.
_A_LABEL = re.compile(
    r"(?i)id|key|(\w*_)?(text|sentence|sent|segment|col|column)[_ ]?\d|\w+_(text|sentence|sent|id)"
)
_CODE = re.compile("[a-z]{2,3}([-_][A-Za-z0-9]{2,4})*|[A-Z]{2}(-[A-Z]{2})?")

Row = tuple[int, list[str]]  # The number of the line on which the row ends, and the row's cells.


class _Layout(NamedTuple):
    delimiter: str
    fields: Fields
    width: int
    header: Row = (0, [])


def read(path: Path, languages: Languages, columns: Columns) -> Iterator[tuple[str, str]]:
    """The file's pairs. A missing side is an empty string."""
    newline, quoted_tabs, samples = survey(path)
    if not any(samples.values()):
        return
    if columns and all(map(str.isdecimal, columns)):
        layout = _by_number(path, samples, languages, [int(each) for each in columns])
    else:
        named = _by_header(path, samples, languages, columns)
        layout = named or _by_position(path, samples, languages, columns)
    header_line, header = layout.header
    if layout.width == 2 and (first := _first_comment(samples[layout.delimiter], layout.delimiter)):
        warn(f"{path}, line {first}: a third cell is read as a comment, here and in later rows.")
        layout = layout._replace(width=3)
    # Collects the rows' language codes for the error message. It becomes None once a row in the
    # requested languages is found.
    others: dict[str, None] | None = {}
    for line, cells in read_rows(path, read_lines(path, newline), layout.delimiter, quoted_tabs):
        if line <= header_line or cells == header:
            continue
        check_row(path, (line, cells), layout.delimiter, layout.width)
        source, target = layout.fields.pair(cells, languages)
        if others is not None:
            codes = dict.fromkeys(layout.fields.languages_in(cells) if len(others) < 12 else ())
            others = None if source or target else others | codes
        yield source, target
    if others:
        raise languages.not_found(path, others)


def survey(path: Path) -> tuple[str, bool, dict[str, list[Row]]]:
    """The file's line ending, whether it quotes tabs, and its first rows under each delimiter."""
    # Excel's "CSV (Macintosh)" ends its rows in CR.
    start = first_text(path)
    newline = "\r" if "\n" not in start and "\r" in start[:-1] else "\n"
    lines = list(itertools.islice(read_lines(path, newline), _SAMPLE_LINES))
    quoted_tabs = any("\t" in line for line in lines) and uses_quoting(read_lines(path, newline))
    samples = {each: _sample(path, lines, each, quoted_tabs) for each in _DELIMITERS}
    return newline, quoted_tabs, samples


def check_row(path: Path, row: Row, delimiter: str, width: int) -> None:
    """Refuse a row with more than `width` cells, or one that a stray quote has merged."""
    line, cells = row
    if len(cells) > width:
        raise InputError(
            f"{path}, line {line}: {len(cells)} cells, where other rows have {width}. "
            f"Quote or remove the {delimiter!r} inside a sentence."
        )
    for cell in (cell for cell in cells if "\n" in cell):
        # In prose, a space follows a comma or semicolon. A multi-line cell with enough delimiters
        # that lack the space is really several rows, swallowed by a stray quote.
        delimiters = re.findall(
            rf"(?<!\d){re.escape(delimiter)}(?!\s)|(?<=\d){re.escape(delimiter)}(?![\s\d])",
            cell,
        )
        if len(delimiters) >= cell.count("\n") * (width - 1):
            first = line - sum(each.count("\n") for each in cells)
            raise InputError(
                f"{path}, line {first}: a quote opens a cell that takes in the rows up to line "
                f"{line}. Double a quote that is text and enclose its cell, or save as TSV."
            )


def read_rows(path: Path, lines: Iterable[str], delimiter: str, quoted_tabs: bool) -> Iterator[Row]:
    """Yield the non-empty rows, without their trailing empty cells."""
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
    """The rows up to the first parse error, which comes early if the delimiter is wrong."""
    rows = []
    with contextlib.suppress(InputError):
        for row in read_rows(path, lines, delimiter, quoted_tabs):
            rows.append(row)
    return rows


def _by_header(
    path: Path, samples: dict[str, list[Row]], languages: Languages, columns: Columns
) -> _Layout | None:
    for delimiter, rows in samples.items():
        for index, (line, cells) in enumerate(rows[:_TITLE_ROWS]):
            found = fields.by_labels(cells, languages, columns, f"{path}, line {line}")
            # A title such as "Phrases, English, German" looks like a header, but its delimiter does
            # not split the rows below it.
            below = [len(cells) for number, cells in rows if number > line]
            splits_the_rest = 2 * sum(width > 1 for width in below) >= len(below)
            # In the Tatoeba Challenge's files, every row starts with its two languages.
            alike = [(number, row) for number, row in rows if len(row) == len(cells)]
            rest = [row for number, row in alike if number > line] or [row for _, row in alike]
            if (
                None not in found.texts
                and splits_the_rest
                and not _holds_codes(rest, found.texts[0], languages)
            ):
                if index and not columns:
                    _check_header(path, rows[index - 1], rows[index], found)
                return _Layout(delimiter, found, len(cells), (line, cells))
    return None


def _holds_codes(rows: list[list[str]], column: int | None, languages: Languages) -> bool:
    """Whether `column` holds each row's language code.

    Only rows of at least four cells count, as they have room for two texts and two codes.
    """
    codes = {row[column].strip() for row in rows if len(row) > 3 and column is not None}
    is_ours = (languages.side_of(code) is not None or is_one_language(code) for code in codes)
    return all(map(_CODE.fullmatch, codes)) and any(is_ours)


def _check_header(path: Path, above: Row, header: Row, found: Fields) -> None:
    """Raise if the supposed header could also be a sentence pair.

    Directly below a row of two filled cells, "English, Deutsch" is ambiguous, but "en, de" is not.
    """
    line, cells = header
    labels = [cells[index].strip() for index in found.texts if index is not None]
    is_full = (
        above[0] == line - 1 and len(above[1]) == len(cells) == 2 and all(map(str.strip, above[1]))
    )
    if is_full and all(label.isalpha() and len(label) > 3 for label in labels):
        raise InputError(
            f"{path}, line {line}: {', '.join(labels)} may be the header, or a pair like the rows "
            f"above it. If it is a pair, pass --columns 1 2; if not, --columns {' '.join(labels)}."
        )


def _even_rows(path: Path, samples: dict[str, list[Row]], remedy: str) -> tuple[str, list[Row]]:
    """Find the only delimiter that gives most rows the same width. Return it and those rows."""
    widths = {delimiter: _usual_width(rows) for delimiter, rows in samples.items()}
    for delimiter, rows in samples.items():
        if not any(widths.values()) and _first_comment(rows, delimiter):
            return delimiter, [(line, cells[:2]) for line, cells in rows if len(cells) > 1]
    fitting = ["\t"] if widths["\t"] else [each for each in _DELIMITERS if widths[each]]
    if len(fitting) != 1:
        problem = " or ".join(map(repr, fitting)) or "no one delimiter"
        raise InputError(
            f"{path} has no header, and its rows split at {problem}. {remedy}. "
            "If it holds one language, give the other's file beside it."
        )
    return fitting[0], [row for row in samples[fitting[0]] if len(row[1]) == widths[fitting[0]]]


def _first_comment(rows: list[Row], delimiter: str) -> int | None:
    """If the rows are pairs, some with a comment in a third cell, the line of the first comment.

    A delimiter within a sentence makes a third cell too. So the cells must be as short as terms, or
    else the delimiter is a tab and the third cell is no rare accident. Commas are in terms too, so
    a comma never starts a comment.
    """
    rows = [row for row in rows if len(row[1]) > 1]
    lines = [line for line, cells in rows if len(cells) == 3]
    texts = [cell.strip() for _, cells in rows for cell in cells[:2]]
    are_terms = all(len(x.split()) <= _WORDS_OF_A_TERM and x[-1:] not in ".!?" for x in texts)
    is_common = delimiter == "\t" and len(lines) >= max(2, len(rows) / 10)
    # Below a column of ids, a row of two cells is one that lacks its translation.
    has_ids = all(_AN_ID.fullmatch(x) or _NOT_A_SENTENCE.fullmatch(x) for x in texts[2::2])
    has_comments = {len(cells) for _, cells in rows} == {2, 3} and (are_terms or is_common)
    return lines[0] if has_comments and not has_ids and delimiter != "," else None


def _by_number(
    path: Path, samples: dict[str, list[Row]], languages: Languages, numbers: list[int]
) -> _Layout:
    """The layout for numbered `--columns`. The first row is a header if it names the languages."""
    delimiter, ((line, first), *_) = _even_rows(path, samples, "Save it as TSV")
    width = max(len(cells) for _, cells in samples[delimiter]) if len(first) > 2 else 2
    if not 1 <= min(numbers) < max(numbers) <= width:
        raise InputError(f"{path} has {width} columns. Give --columns two of 1 to {width}.")
    source, target = (number - 1 for number in numbers)
    labels = [first[index] for index in (source, target) if index < len(first)]
    is_header = None not in languages.find(labels, f"{path}, line {line}")
    return _Layout(
        delimiter, Fields((source, target)), width, (line, first) if is_header else (0, [])
    )


def _by_position(
    path: Path, samples: dict[str, list[Row]], languages: Languages, columns: Columns
) -> _Layout:
    name_them = f"Add a header row that names the columns {languages.source} and {languages.target}"
    delimiter, rows = _even_rows(path, samples, name_them)
    (line, first), body = rows[0], [cells for _, cells in rows[1:] or rows]
    width, values = (
        len(first),
        [{cell.strip() for cell in column} for column in zip(*body, strict=True)],
    )

    def holds_sentences(column: int) -> bool:
        cells = values[column]
        is_constant = len(cells) == 1 and len(body) > 2
        is_label = width > 2 and (is_constant or all(map(_AN_ID.fullmatch, cells)))
        return not (is_label or column in codes or all(map(_NOT_A_SENTENCE.fullmatch, cells)))

    codes = [x for x in range(width) if _holds_codes([first, *body], x, languages)]
    texts = list(filter(holds_sentences, range(width)))
    names_the_ids = any(
        not re.search(r"\d", first[column])
        and all(_AN_ID.fullmatch(cell) and re.search(r"\d", cell) for cell in values[column])
        for column in range(width)
        if width > 2 or all(map(str.isdigit, values[column]))
    )
    labels = [cell for column, cell in enumerate(first) if len(codes) != 2 or column not in codes]
    is_header = (
        names_the_ids
        or any(map(_A_LABEL.fullmatch, labels[: width if width > 2 else 0]))
        or all(map(_A_LABEL.fullmatch, labels))
        or all(map(names_a_language, labels))
        or languages.find(labels, str(path)) != (None, None)
    )
    if columns or is_header:
        raise fields.not_found(f"The header of {path} (line {line})", first, languages, columns)
    if len(texts) < 2:
        raise InputError(f"{path} has no two columns of sentences. {name_them}.")
    if len(codes) == 2 == len(texts):
        return _Layout(delimiter, Fields((texts[0], texts[1]), (codes[0], codes[1])), width)
    warn(
        f"{path} has no header: reading column {texts[0] + 1} as {languages.source} and column "
        f"{texts[1] + 1} as {languages.target}. If that is wrong, add a header or pass --columns."
    )
    return _Layout(delimiter, Fields((texts[0], texts[1])), width)


def _usual_width(rows: list[Row]) -> int:
    """The number of cells that most rows have, or 0 if there is no such number above 1."""
    widths = [len(cells) for _, cells in itertools.dropwhile(lambda row: len(row[1]) < 2, rows)]
    if not widths or len(rows) - len(widths) > min(_TITLE_ROWS, len(widths)):
        return 0
    width, count = Counter(widths).most_common(1)[0]
    return width if width > 1 and count >= 0.6 * len(widths) else 0
