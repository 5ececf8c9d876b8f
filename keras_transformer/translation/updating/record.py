"""The file beside an output that says, by hashes, what each of its translations was made from.

It has one line for each unit, in the order of the source, and no checksum of the whole. So git can
merge two branches that have changed different units. Blank lines keep neighbours from conflicting.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from keras_transformer.core import files
from keras_transformer.core.errors import InputError
from keras_transformer.formats.document import Direction

FORMAT_VERSION = 1
# The name starts with a dot, because site generators and Android's build tools skip such files.
NAME = ".translated-from"
_TITLE, _FILE, _NOTHING = "keras-transformer", "file", "-"
MACHINE, PERSON = "machine", "person"


class Line(NamedTuple):
    """What is known of one unit of a source. All but `kind` and `author` are hashes.

    Attributes:
        kind: The unit's kind.
        key: Its key in a catalogue.
        words: The words of its source. It is empty for a unit that a reviewer has added.
        markup: All of its source, with links and formatting.
        lead: The markers or tags between it and the unit before it.
        layout: All that is between those two, with the indentation and the blank lines.
        output: Its translation, as the last update saw it.
        sketch: A hash of that translation which changes little when the text changes little.
        author: `PERSON` if a person had written or changed that translation, or else `MACHINE`.
    """

    kind: str
    key: str = ""
    words: str = ""
    markup: str = ""
    lead: str = ""
    layout: str = ""
    output: str = ""
    sketch: str = ""
    author: str = ""

    @property
    def of_the_source(self) -> "Line":
        """The line without what it says of the translation."""
        return self._replace(output="", sketch="", author="")


class Record:
    """One record file, which may not exist yet.

    Attributes:
        direction: The languages of its translations, or None if the file does not exist.
        files: The lines of each output, by its path from the record's folder.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.direction: Direction | None = None
        self.files: dict[str, list[Line]] = {}
        if path.exists():
            self._read(path.read_bytes().decode("utf-8-sig", "replace").splitlines())

    @staticmethod
    def beside(output: Path) -> Path:
        """Where the record of a single file is. A folder has its record inside, as `NAME`."""
        return output.with_name(f".{files.shortened(output.name, len(NAME) + 40)}{NAME}")

    def name_of(self, output: Path) -> str:
        """The name under which this record lists an output."""
        return output.relative_to(self.path.parent).as_posix()

    def _read(self, texts: list[str]) -> None:
        lines: list[Line] | None = None
        rows = [(number, text.split()) for number, text in enumerate(texts, 1) if text.strip()]
        for number, fields in rows:
            values = ["" if field == _NOTHING else field for field in fields]
            try:
                if self.direction is None:
                    self.direction = self._read_title(*values)
                elif fields[0] == _FILE:
                    name = json.loads(texts[number - 1].strip().removeprefix(_FILE))
                    lines = self.files.setdefault(name, [])
                elif lines is not None and len(values) == len(Line._fields):
                    int(values[-2] or "0", 16)
                    lines.append(Line(*values))
                else:
                    raise ValueError
            except files.NewerFormatError:
                raise
            except (ValueError, TypeError) as error:
                raise InputError(
                    f"{self.path}, line {number}, is damaged. After a merge conflict, keep the "
                    "lines of both sides, without git's markers. Otherwise restore the file."
                ) from error

    def _read_title(self, title: str, version: str, *languages: str) -> Direction:
        if title != _TITLE:
            raise ValueError
        if int(version) > FORMAT_VERSION:
            raise files.NewerFormatError(
                f"{self.path} has format version {version}, newer than the {FORMAT_VERSION} that "
                "this release reads. Upgrade keras-transformer."
            )
        return Direction(*(code or None for code in languages))

    def write(self, direction: Direction) -> None:
        """Write the record atomically, or remove it if it lists no file."""
        rows = [_row([_TITLE, str(FORMAT_VERSION), *direction])]
        for name, lines in sorted(self.files.items()):
            rows += [f"{_FILE} {json.dumps(name)}", *map(_row, lines)]
        if self.files:
            files.write_lines(self.path, ["\n\n".join(rows)])
        else:
            files.remove(self.path)


def _row(fields: Iterable[str | None]) -> str:
    return " ".join(field or _NOTHING for field in fields)
