"""Deciding whether a TSV file's quotes are text, as in Tatoeba, or CSV-style quoting."""

import csv
import re
from collections.abc import Iterable, Iterator

_CELL = r'(?:"(?:[^"]|"")*+"|[^"\t\n]*+)'
_AS_A_WRITER_QUOTES = re.compile(rf"{_CELL}(?:\t{_CELL})*+\n")
_ALL_QUOTED = re.compile(r'(?:(?:"[^"]*"|[\d.]*)[\t\n])+')


def uses_quoting(lines: Iterable[str]) -> bool:
    """True if a CSV writer could have put every quote where it is, and had a reason to."""
    consumed: list[str] = []

    def recorded() -> Iterator[str]:
        for line in lines:
            consumed.append(line + "\n")
            yield consumed[-1]

    has_reason, quotes_all, quotes_commas = False, True, True
    try:
        for cells in csv.reader(recorded(), delimiter="\t", strict=True):
            record = "".join(consumed)
            consumed.clear()
            swallows_rows = any("\t" in cell and "\n" in cell for cell in cells)
            if swallows_rows or ('"' in record and not _AS_A_WRITER_QUOTES.fullmatch(record)):
                return False
            has_reason |= '"' in record and any(re.search('["\t\n]', cell) for cell in cells)
            quotes_all = quotes_all and bool(_ALL_QUOTED.fullmatch(record))
            # Excel quotes exactly the cells that hold a comma.
            quotes_commas = quotes_commas and record.count('"') == 2 * sum("," in c for c in cells)
    except csv.Error:
        return False
    return has_reason or quotes_all or quotes_commas
