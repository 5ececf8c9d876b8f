"""JSON Lines and JSON arrays, in Hugging Face's `translation` form or with flat keys."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ijson

from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import Languages
from keras_transformer.formats.limits import MAX_NESTING, MAX_UNIT_SIZE
from keras_transformer.formats.lines import decode, first_text, read_bytes, read_lines
from keras_transformer.formats.tables import fields

Records = Iterator[tuple[str, Any]]  # Each record's location, for errors, and its value.
_DEPTH_CHANGES = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}


def read(path: Path, languages: Languages, columns: fields.Columns) -> Iterator[tuple[str, str]]:
    """The file's pairs. A missing side is an empty string."""
    is_array = first_text(path).lstrip().startswith("[")
    return fields.read_records(_items(path) if is_array else _lines(path), path, languages, columns)


def _lines(path: Path) -> Records:
    for number, line in enumerate(read_lines(path), 1):
        if not (line := line.lstrip("\ufeff").strip()):
            continue
        place = f"{path}, line {number}"
        try:
            record = json.loads(line)
        except RecursionError:
            raise _too_deep(place) from None
        except ValueError as error:
            raise InputError(
                f"{place}: not valid JSON ({getattr(error, 'msg', error)}). "
                "Put one whole object on each line, or all of them in one array."
            ) from error
        if line.count("{") + line.count("[") > MAX_NESTING and _depth(record) > MAX_NESTING:
            raise _too_deep(place)
        yield place, record


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [each for each in level if isinstance(each, dict | list)]:
        depth += 1
        level = [x for each in level for x in (each.values() if isinstance(each, dict) else each)]
    return depth


def _items(path: Path) -> Records:
    events = ijson.sendable_list()
    parser = ijson.basic_parse_coro(events, use_float=True)
    builder, depth, number, size = ijson.ObjectBuilder(), 0, 1, 0
    try:
        for text in decode(read_bytes(path), path):
            if (size := size + len(text)) > MAX_UNIT_SIZE:
                problem = f"longer than {MAX_UNIT_SIZE:,} characters"
                raise InputError(f"{path}, item {number}: {problem}. Split it.")
            parser.send(text.encode())
            for event, value in events:
                before, depth = depth, depth + _DEPTH_CHANGES.get(event, 0)
                if depth > MAX_NESTING:
                    raise _too_deep(f"{path}, item {number}")
                if before and depth:  # Skip the brackets of the outermost array.
                    builder.event(event, value)
                    if depth == 1:
                        yield f"{path}, item {number}", builder.value
                        builder, number, size = ijson.ObjectBuilder(), number + 1, 0
            events.clear()
        parser.close()
    except (ijson.JSONError, UnicodeError) as error:
        cause = " ".join(str(error).split("\n")[0].split())
        raise InputError(
            f"{path}, at or after item {number}: not valid JSON ({cause}). Mend it there."
        ) from error


def _too_deep(place: str) -> InputError:
    return InputError(f"{place}: nested more than {MAX_NESTING} deep. Flatten the record.")
