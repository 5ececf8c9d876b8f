"""One file's update: which of its old translations still apply, and which sources are new."""

import itertools
from collections.abc import Iterator
from typing import Any

from keras_transformer.core.errors import InputError
from keras_transformer.formats.document import Direction, Document, Dropped, Translations
from keras_transformer.formats.document_formats import Format
from keras_transformer.formats.document_pairs import paired_units, read_translation
from keras_transformer.formats.units import COMMENT, TextDocument, Unit, UnitDocument
from keras_transformer.text.plurals import FORMS
from keras_transformer.text.segment import Segment, codes_in, plain
from keras_transformer.translation.updating import reading, splicing
from keras_transformer.translation.updating.merge import Merge, Old
from keras_transformer.translation.updating.reading import END, output_hash
from keras_transformer.translation.updating.record import MACHINE, PERSON, Line

OldFile = tuple[bytes, str]  # The content and the name of the translation that is updated.
SpareKey = tuple[str, str, str, str]
_MOST_LINKS = 5  # With more changed links in a unit, there are too many pairings to try.
_NO_RECORD = (
    "No record says what it was translated from. Run --update once with the release of the source "
    "that it translates, or delete it to translate it anew."
)


class Revision(Document):
    """A document of which only the stale segments are translated.

    Attributes:
        stale: The segments that need a new translation.
        is_current: Whether the output needs no change.
        dropped: What people wrote that the new output has no place for. `write` may add to it.
        notes: What else a reviewer should look at in the new output. `write` may add to it.
    """

    stale: list[Segment]
    is_current: bool
    dropped: list[Dropped]
    notes: list[str]

    def segments(self, direction: Direction) -> list[Segment]:
        """The stale segments."""
        return self.stale


class BilingualRevision(Revision):
    """The update of a file that keeps its sources, and so needs no record."""

    keeps_sources = True

    def __init__(
        self, source: Document, kind: Format, old: OldFile | None, direction: Direction
    ) -> None:
        self._document, self.dropped, self.notes, data = source, [], [], None
        if old:
            data, self.dropped = source.inherit(kind.parse(*old), direction)
            self._document = kind.parse(data, old[1])
        self.name, self.stale = self._document.name, self._document.segments(direction)
        self.left_alone = self._document.left_alone
        self.is_current = old is not None and data == old[0] and not self.stale

    def write(self, translations: Translations) -> bytes:
        """The file with its old and its new translations."""
        return self._document.write(translations)


class UnitRevision(Revision):
    """The update of a document in one language. Call `take_spares` and then `settle` before use.

    Attributes:
        spare: The old translations whose source has changed, or has left its place.
        lines: The output's new record. It is set by `write`, or at once if the output is current.
    """

    def __init__(
        self,
        source: UnitDocument,
        kind: Format,
        old: OldFile | None,
        record: list[Line] | None,
        direction: Direction,
    ) -> None:
        self.name, self.kind, self.dropped, self.notes = source.name, kind, [], []
        self._source, self._target = source, direction.target
        source.segments(direction)
        self._new = dict(zip([*source.units, None], reading.source_lines(source), strict=True))
        self._merge, self._is_of_this_source = Merge(), False
        self.spare: list[Old] = []
        self._deleted: list[Unit] = []
        self.lines = record
        if old:
            self._match(read_translation(kind, *old, self._target, source.keeps_markup), record)

    def _match(self, earlier: UnitDocument, record: list[Line] | None) -> None:
        is_recorded = record is not None
        if record is None:
            pairs = paired_units(self._source, earlier, _NO_RECORD)
            # Whatever differs from the source then counts as a person's work.
            copies = [self._source.wording(unit) for unit in self._source.units]
            record = self._lines_with([(copy, MACHINE) for copy in copies])
        else:
            pairs = reading.find_lines(record, earlier)
        olds = {i: Old(record[i], earlier, earlier.units[x]) for i, x in pairs.items()}
        sources = {i: line for i, line in enumerate(record) if line.words or line.kind == END}
        self._is_of_this_source = [x.of_the_source for x in sources.values()] == [
            *self._new.values()
        ]
        merge = self._merge = Merge(earlier, [olds.get(i) for i in sources][:-1], record[-1].lead)
        merge.comments = {x.markup for x in (*record, *self._new.values()) if x.kind == COMMENT}
        heirs = _heirs(list(sources.values())[:-1], list(self._new.values())[:-1])
        for index, old in enumerate(merge.olds):
            unit = self._source.units[heirs[index]] if index in heirs else None
            if old and unit:
                merge.heirs[old.unit] = unit
            if old and not (unit and self._keep(unit, old)):
                self.spare.append(old)
        deleted = (heirs[i] for i, old in enumerate(merge.olds) if not old and i in heirs)
        self._deleted = [self._source.units[index] for index in deleted] if is_recorded else []
        self._adopt_added_keys(earlier)

    def _adopt_added_keys(self, earlier: UnitDocument) -> None:
        """Where the source gets a key that a reviewer had added, that entry is its translation."""
        merge = self._merge
        # The items of two lists may share their numbers and still have nothing in common.
        added = {x.key: x for x in merge.added() if x.key and not any(map(str.isdigit, x.key))}
        for unit in [each for each in self._missing() if each.key in added]:
            old = Old(self._new[unit]._replace(author=PERSON), earlier, added[unit.key or ()])
            merge.olds.append(old)
            merge.heirs[old.unit] = unit
            self._keep(unit, old)

    def _keep(self, unit: Unit, old: Old) -> bool:
        """Give the unit its old translation, if that still applies."""
        line, is_empty = self._new[unit], not old.document.wording(old.unit)
        if line.words != old.line.words or (is_empty and unit.segments):
            return False
        if line.markup != old.line.markup:
            if not (links := _new_links(old, unit, reading.source_of(self._source, unit))):
                return False
            self._merge.new_links[unit] = links
        self._merge.kept[unit] = old
        return True

    def take_spares(self, spares: dict[SpareKey, list[Old]]) -> None:
        """Give each new unit a spare translation of its source, and remove that from `spares`."""
        for unit in self._missing():
            rivals = spares.get(spare_key(self.kind, self._new[unit], unit), [])
            if old := next((each for each in rivals if self._keep(unit, each)), None):
                rivals.remove(old)

    def settle(self, unused: set[Unit]) -> None:
        """Decide what is stale and what is lost. `unused` has the spares that no file has taken."""
        source, merge, missing = self._source, self._merge, list(self._missing())
        merge.lost = [x for x in self.spare if x.unit in unused and x.is_by_a_person]
        merge.lost = [x for x in merge.lost if x.document.wording(x.unit).strip()]
        self.dropped = [old.as_dropped() for old in merge.lost]
        if again := [x for x in self._deleted if x.segments and x not in merge.kept]:
            places = ", ".join(dict.fromkeys(map(source.place, again[:20])))
            self.notes.append(f"a deleted text was translated again, from {self.name}, {places}")
        self.stale = list(dict.fromkeys(x for unit in missing for x in unit.segments))
        every = {segment for unit in source.units for segment in unit.segments}
        self.left_alone = source.left_alone + len(every) - len(self.stale)
        wordings = {unit: old.document.wording(old.unit) for unit, old in merge.kept.items()}
        is_finished = all(
            unit.finish(content := old.document.content(old.unit)) == content
            for unit, old in merge.kept.items()
            if isinstance(old.document, TextDocument)
        )
        self.is_current = self._is_of_this_source and not missing and is_finished
        if self.is_current and self.lines is None and merge.earlier:
            self.lines = self._record_of(merge.earlier, wordings)

    def _missing(self) -> Iterator[Unit]:
        return (x for x in self._source.units if x not in self._merge.kept and x.kind != COMMENT)

    def write(self, translations: Translations) -> bytes:
        """The new output, with the old translations that still apply and with the new ones."""
        source, merge = self._source, self._merge
        try:
            data, written = self._written(translations, keeps_additions=True)
        except InputError:  # An addition may be invalid in its new place.
            try:
                data, written = self._written(translations, keeps_additions=False)
            except InputError as error:
                raise InputError(
                    f"The new translation of {self.name} would not be valid, so it was not "
                    "written. Delete the correction that causes this, and run the update again. "
                    f"The fault is at this place of the translation: {error}"
                ) from error
        wordings = {unit: old.document.wording(old.unit) for unit, old in merge.kept.items()}
        for unit in self._missing():
            texts = (plain(translations[segment].parts) for segment in unit.segments)
            wordings[unit] = " ".join(texts)
            if isinstance(source, TextDocument):
                wordings[unit] = source.translated(unit, translations).replace("\r\n", "\n")
        self.lines = self._record_of(written, wordings)
        return data

    def _written(
        self, translations: Translations, keeps_additions: bool
    ) -> tuple[bytes, UnitDocument]:
        """The new output, and the document that it is when it is read again."""
        source, merge, notes = self._source, self._merge, list[str]()
        if isinstance(source, TextDocument):
            data, dropped, notes = splicing.splice(
                source, self._new, merge, translations, keeps_additions
            )
        else:
            word: Any = source  # Of the documents in one language, only Word's is no single text.
            kept = {unit: (old.document, old.unit) for unit, old in merge.kept.items()}
            relations = merge.earlier, merge.heirs, merge.added()
            data, dropped = word.write_update(translations, kept, *relations)
        # Reading the output again shows that it is valid, and how the next update will see it.
        written = read_translation(self.kind, data, self.name, self._target, source.keeps_markup)
        if isinstance(written, TextDocument):
            dropped += splicing.lost_leads(merge, written, dropped)
        self.dropped += dropped
        self.notes += notes
        return data, written

    def _record_of(self, output: UnitDocument, wordings: dict[Unit, str]) -> list[Line]:
        """The record of an output, in which the source's units should have these wordings."""
        kept, units = self._merge.kept, self._source.units
        lines = self._lines_with(
            [
                (
                    wordings.get(unit) or self._source.wording(unit),
                    PERSON if unit in kept and kept[unit].is_by_a_person else MACHINE,
                )
                for unit in units
            ]
        )
        places = {found: index for index, found in reading.find_lines(lines, output).items()}
        added: dict[int, list[Line]] = {}
        previous, is_a_page = -1, all(unit.key is None for unit in output.units)
        for index, unit in enumerate(output.units):
            seen = _seen(output.wording(unit), unit)
            if index in places:
                previous = places[index]
                lines[previous] = lines[previous]._replace(**seen)
            elif is_a_page:
                # A line for a reviewer's own paragraph keeps it from being taken for a correction.
                added.setdefault(previous + 1, []).append(Line(unit.kind, author=PERSON, **seen))
        return [x for index, line in enumerate(lines) for x in (*added.get(index, ()), line)]

    def _lines_with(self, translations: list[tuple[str, str]]) -> list[Line]:
        """The source's lines, each with the given wording and author of its translation."""
        pairs = zip(self._source.units, translations, strict=True)
        lines = [self._new[x]._replace(author=by, **_seen(text, x)) for x, (text, by) in pairs]
        return [*lines, self._new[None]]


def spare_key(kind: Format, line: Line, unit: Unit) -> SpareKey:
    """What a unit and a spare translation must share. Two plural forms may have one source."""
    form = unit.key[-1] if unit.key and unit.key[-1] in FORMS else ""
    return kind.name, line.kind, line.words, form


def _seen(wording: str, unit: Unit) -> dict[str, str]:
    """A line's fields for a translation. A catalogue's key finds a unit without a sketch."""
    return {
        "output": output_hash(wording),
        "sketch": reading.sketch(wording) if unit.key is None else "",
    }


def _heirs(old: list[Line], new: list[Line]) -> reading.Pairs:
    """For each old source, the index of the new one that is the same, or has taken its place."""
    if any(line.key for line in (*old, *new)):
        return reading.same_values(*([line.key or None for line in side] for side in (old, new)))
    pairs, gaps = reading.aligned(*([(x.kind, x.words) for x in side] for side in (old, new)))
    taken = set(pairs.values())
    for ours, theirs in gaps:
        gone, come = [i for i in ours if i not in pairs], [i for i in theirs if i not in taken]
        changed = reading.same_values([old[i].kind for i in gone], [new[i].kind for i in come])
        pairs |= {gone[a]: come[b] for a, b in changed.items()}
    return pairs


def _new_links(old: Old, unit: Unit, source: str) -> dict[str, str] | None:
    """The new spelling of each link or tag of an old translation, if nothing else has changed.

    The old source is known only by its hash. So a pairing of old and new links is right if putting
    the old ones back into the new `source` gives that hash.
    """
    before, now = (
        {code.text: None for segment in each.segments for code in codes_in(segment.parts)}
        for each in (old.unit, unit)
    )
    gone, come = [x for x in before if x not in now], [x for x in now if x not in before]
    for order in itertools.permutations(come) if 0 < len(gone) == len(come) <= _MOST_LINKS else ():
        earlier = reading.replaced(source, dict(zip(order, gone, strict=True)))
        if reading.markup_hash(earlier) == old.line.markup:
            return dict(zip(gone, order, strict=True))
    return None
