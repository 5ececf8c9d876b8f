"""Carrying over the comments and the entries that a reviewer has added to a catalogue."""

from collections.abc import Mapping

from keras_transformer.formats.document import Dropped
from keras_transformer.formats.source_text import Edit
from keras_transformer.formats.units import COMMENT, TextDocument, Unit
from keras_transformer.translation.updating.merge import Merge
from keras_transformer.translation.updating.reading import source_lines
from keras_transformer.translation.updating.record import Line

_OLD_TEXT = "keras-transformer: the earlier translation of {key} was: {text}"


class CatalogueAdditions:
    """A comment stays with its entry, and an entry stays beside another of the same parent.

    A person's translation that no longer applies becomes a comment, if the format has comments.

    Attributes:
        edits: The insertions into the source's text.
        dropped: What has no place.
    """

    def __init__(
        self, source: TextDocument, _: Mapping[Unit | None, Line], old: TextDocument, merge: Merge
    ) -> None:
        self._source, self._old, self._merge = source, old, merge
        self.edits: list[Edit] = []
        self.dropped: list[Dropped] = []
        self._indices = {unit: index for index, unit in enumerate(old.units)}
        for lost in merge.lost:
            self._keep_as_a_comment(lost.unit)
        added = merge.added()
        self._added, lines = set(added), source_lines(old) if added else []
        self._comments: dict[Unit, list[str]] = {}
        for unit in added:
            if unit.kind == COMMENT and lines[self._indices[unit]].markup not in merge.comments:
                self._place_comment(unit)
        for unit in (each for each in added if each.kind != COMMENT):
            self._place_entry(unit)

    def _neighbours(self, unit: Unit, step: int) -> "map[Unit]":
        """The old units after this one or, with a `step` of -1, those before it."""
        stop = len(self._old.units) if step > 0 else -1
        return map(self._old.units.__getitem__, range(self._indices[unit] + step, stop, step))

    def _place_comment(self, comment: Unit) -> None:
        text = self._old.source.text
        before = next(self._neighbours(comment, -1), None)
        is_trailing = before and before.key and "\n" not in text[before.stop : comment.outer[0]]
        owner = (
            before
            if is_trailing
            else next((x for x in self._neighbours(comment, 1) if x.key), None)
        )
        spelling = text[slice(*comment.outer)]
        if owner in self._added and owner:
            self._comments.setdefault(owner, []).append(spelling)
        elif owner is None or owner in self._merge.heirs:
            self._put_above(owner and self._merge.heirs[owner], spelling)
        else:
            self._drop(comment)

    def _place_entry(self, entry: Unit) -> None:
        heirs, parent = self._merge.heirs, (entry.key or ())[:-1]
        comma, spelling = (
            "," * ("," in self._source.filler),
            self._old.source.text[slice(*entry.outer)],
        )
        for step in (-1, 1):
            siblings = (x for x in self._neighbours(entry, step) if x.key and x.key[:-1] == parent)
            if sibling := next((heirs[x] for x in siblings if x in heirs), None):
                start, stop = sibling.outer
                gap = self._source.source.newline + self._indentation(start)
                text = gap.join([*self._comments.get(entry, ()), spelling])
                after, before = (
                    Edit(stop, stop, comma + gap + text),
                    Edit(start, start, text + comma + gap),
                )
                self.edits.append(after if step < 0 else before)
                return
        self.dropped += [Dropped(self._old.place(entry), x) for x in self._comments.get(entry, ())]
        self._drop(entry)
        self._keep_as_a_comment(entry)

    def _drop(self, unit: Unit) -> None:
        self.dropped.append(Dropped(self._old.place(unit), self._old.wording(unit)))

    def _keep_as_a_comment(self, unit: Unit) -> None:
        note = _OLD_TEXT.format(key=".".join(unit.key or ()), text=self._old.wording(unit))
        if comment := self._source.comment(note):
            heirs = self._merge.heirs
            nearest = (heirs[x] for x in self._neighbours(unit, 1) if x in heirs)
            self._put_above(heirs.get(unit) or next(nearest, None), comment)

    def _put_above(self, unit: Unit | None, comment: str) -> None:
        """Put a comment on a line above a unit of the source, or else at the end of the file."""
        text, newline = self._source.source.text, self._source.source.newline
        if unit is None:
            start, line = len(text), newline * (not text.endswith("\n")) + comment
        else:
            start = text.rfind("\n", 0, unit.outer[0]) + 1
            line = self._indentation(unit.outer[0]) + comment
            if (
                not start and text[: unit.outer[0]].strip()
            ):  # Nothing may precede XML's declaration.
                start = unit.outer[0]
        self.edits.append(Edit(start, start, line + newline))

    def _indentation(self, position: int) -> str:
        """The indentation of the source's line that holds this position."""
        text = self._source.source.text
        line = text[text.rfind("\n", 0, position) + 1 : position]
        return line[: len(line) - len(line.lstrip())]
