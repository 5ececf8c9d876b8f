"""The records and the journal that concern one job's outputs."""

from collections.abc import Callable, Iterable
from pathlib import Path

from keras_transformer.formats.document import Direction
from keras_transformer.translation.updating.journal import Journal
from keras_transformer.translation.updating.record import NAME, Line, Record


class Records:
    """Finds, for each output, the record that lists it, which may be that of a folder above it.

    So a user may update a whole folder at one time, and a single file of it at another.

    Attributes:
        path: The job's own record, which gets the outputs that no record lists yet.
        direction: The languages of the translations.
        journal: What this job, or a stopped one, has finished.
    """

    def __init__(
        self, output: Path, is_a_folder: bool, direction_of_the_model: Callable[[], Direction]
    ) -> None:
        self._read: dict[Path, Record] = {}
        self._changed: dict[Record, None] = {}
        self._output = output = output.absolute()
        self.path = output / NAME if is_a_folder else Record.beside(output)
        self.direction = self._owner(output).direction or direction_of_the_model()
        partial = self.path.with_name(f"{self.path.name}.partial")
        self.journal = Journal(partial, self.direction.target)

    def _record(self, path: Path) -> Record:
        if path not in self._read:
            self._read[path] = Record(path)
        return self._read[path]

    def _owner(self, output: Path) -> Record:
        paths = [Record.beside(output), *(folder / NAME for folder in output.parents)]
        listing = (x for x in map(self._record, paths) if x.name_of(output) in x.files)
        return next(listing, self._record(self.path))

    def lines_of(self, output: Path) -> list[Line] | None:
        """The record of an output, or None if it has none."""
        record = self._owner(output := output.absolute())
        name = record.name_of(output)
        if lines := self.journal.record_of(name, output):
            self.set(output, lines)
        return record.files.get(name)

    def outputs_other_than(self, outputs: Iterable[Path]) -> list[Path]:
        """The existing files that the job's own record lists besides these outputs."""
        record, ours = self._record(self.path), {output.absolute() for output in outputs}
        others = {self.path.parent / name for name in record.files} - ours
        # A name with ".." would lead out of the folder, so no job has written it.
        return sorted(
            path
            for path in others
            if path.is_file() and ".." not in path.parts[len(self.path.parts) - 1 :]
        )

    def announce(self, output: Path, lines: list[Line]) -> None:
        """Note an output's new record in the journal, just before the output is replaced."""
        self.journal.add_record(
            self._owner(output.absolute()).name_of(output.absolute()), output, lines
        )

    def set(self, output: Path, lines: list[Line]) -> None:
        """Give an output this record. `close` writes it."""
        record = self._owner(output := output.absolute())
        if record.files.get(name := record.name_of(output)) != lines:
            record.files[name], self._changed[record] = lines, None

    def close(self) -> None:
        """Write the records that have changed, without the outputs that have been deleted."""
        for record in self._changed:
            folder = record.path.parent
            record.files = {x: y for x, y in record.files.items() if (folder / x).exists()}
            record.write(self.direction)
