"""Parquet files, the format of the corpora on Hugging Face's hub."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_transformer.core.errors import InputError, require
from keras_transformer.core.languages import Languages
from keras_transformer.formats.lines import MAX_LINE_CHARACTERS
from keras_transformer.formats.tables import fields

MAX_ROW_GROUP_BYTES = 4 * 10**9


def read(path: Path, languages: Languages, columns: fields.Columns) -> Iterator[tuple[str, str]]:
    """The file's pairs. A missing side is an empty string."""
    records = ((f"{path}, row {number}", row) for number, row in enumerate(_rows(path), 1))
    for number, pair in enumerate(fields.read_records(records, path, languages, columns), 1):
        if max(map(len, pair)) > MAX_LINE_CHARACTERS:
            problem = f"longer than {MAX_LINE_CHARACTERS:,} characters"
            raise InputError(f"{path}, row {number}: {problem}. Split it.")
        yield pair


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    arrow = require("pyarrow", "Reading Parquet")
    parquet = require("pyarrow.parquet", "Reading Parquet")
    try:
        with parquet.ParquetFile(path, buffer_size=2**20) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            if any(group.total_byte_size > MAX_ROW_GROUP_BYTES for group in groups):
                raise InputError(f"{path} has a row group of over 4 GB. Write it in smaller ones.")
            batches = file.iter_batches(256, use_threads=False)
            for batch in batches:
                names, columns = batch.schema.names, map(_values, batch.columns)
                yield from (dict(zip(names, x, strict=True)) for x in zip(*columns, strict=True))
    except (arrow.ArrowException, OSError, UnicodeError) as error:
        raise InputError(
            f"{path} is damaged, or no Parquet file ({str(error)[:120]}). Copy it again; "
            "if it is compressed, unpack it."
        ) from error


def _values(column: Any) -> list[Any]:
    """A column's values. Those that Python cannot hold, such as some timestamps, become None."""
    try:
        return column.to_pylist()
    except UnicodeError:
        raise
    except (ValueError, OverflowError, LookupError):
        if not hasattr(column, "field"):
            return [None] * len(column)
    # A struct may hold the texts beside such a value.
    names, rows = (
        [each.name for each in column.type],
        zip(*map(_values, column.flatten()), strict=True),
    )
    return [dict(zip(names, row, strict=True)) for row in rows]
