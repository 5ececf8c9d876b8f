"""What an update has found out about an old translation, for the code that writes the new one."""

from dataclasses import dataclass, field
from typing import NamedTuple

from keras_transformer.formats.document import Dropped
from keras_transformer.formats.units import Unit, UnitDocument
from keras_transformer.translation.updating.reading import output_hash
from keras_transformer.translation.updating.record import PERSON, Line


class Old(NamedTuple):
    """A unit of an old translation, with its line of the record."""

    line: Line
    document: UnitDocument
    unit: Unit

    @property
    def is_by_a_person(self) -> bool:
        """Whether a person has written or changed it."""
        has_changed = self.line.output != output_hash(self.document.wording(self.unit))
        return has_changed or self.line.author == PERSON

    def as_dropped(self) -> Dropped:
        """The unit as text that has no place any more."""
        return Dropped(self.document.place(self.unit), self.document.wording(self.unit))


@dataclass
class Merge:
    """How the units of an old translation relate to those of the new source.

    Attributes:
        earlier: The old translation, if there is one.
        olds: For each unit of the old source, its translation, or None if that was deleted. Then
            come the entries that a reviewer had added, and whose keys the source now has too.
        tail: The hash of the markers after the old source's last unit.
        comments: The hashes of the comments of both sources. A reviewer has added all others.
        heirs: For a unit of the old translation, the new source's unit that has its place.
        kept: For a unit of the new source, the old translation that still applies.
        new_links: For a kept unit whose source has changed only in links, each link's new form.
        lost: The old translations of people whose source has changed or gone.
    """

    earlier: UnitDocument | None = None
    olds: list[Old | None] = field(default_factory=list)
    tail: str = ""
    comments: set[str] = field(default_factory=set)
    heirs: dict[Unit, Unit] = field(default_factory=dict)
    kept: dict[Unit, Old] = field(default_factory=dict)
    new_links: dict[Unit, dict[str, str]] = field(default_factory=dict)
    lost: list[Old] = field(default_factory=list)

    def added(self) -> list[Unit]:
        """The units of the old translation that translate no source."""
        found = {old.unit for old in self.olds if old}
        return [unit for unit in (self.earlier.units if self.earlier else ()) if unit not in found]
