"""Carrying over the comments and the entries that a reviewer has added to a catalogue."""

import itertools

from keras_transformer.formats.document import Dropped
from keras_transformer.formats.source_text import Edit
from keras_transformer.formats.units import COMMENT, TextDocument, Unit
from keras_transformer.translation.updating.merge import Merge
from keras_transformer.translation.updating.reading import (
    lead_hash,
    lead_spans,
    source_lines,
    words_in,
)

_OLD_TEXT = "keras-transformer: the earlier translation of {key} was: {text}"


class CatalogueAdditions:
    """A comment stays with its entry, and an entry stays beside another of the same parent.

    A person's translation that no longer applies becomes a comment, if the format has comments.

    Attributes:
        edits: The changes to the source's text.
        dropped: What has no place.
    """

    def __init__(self, source: TextDocument, old: TextDocument, merge: Merge) -> None:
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
        entries = [each for each in added if each.kind != COMMENT]
        keyed = [(x.key, x) for x in source.units if x.key] if entries else []
        self._taken = {key[:length] for key, _ in keyed for length in range(1, len(key) + 1)}
        self._last_children = {key[:-1]: unit for key, unit in keyed}
        self._next_units = dict(itertools.pairwise(source.units if entries else ()))
        for unit in entries:
            self._place_entry(unit)
        self._keep_heads()

    def _keep_heads(self) -> None:
        """Keep what a reviewer has added before a value, such as an attribute or an anchor."""
        text, leads = self._old.source.text, lead_spans(self._old)
        for line, _, unit in filter(None, self._merge.olds):
            if not (unit.key and (heir := self._merge.heirs.get(unit))):
                continue
            ours, theirs = self._old.head(unit), self._source.head(heir)
            if ours == theirs or "\n" in ours + theirs or not words_in(ours) > words_in(theirs):
                continue
            if lead_hash(self._old, text[slice(*leads[self._indices[unit]])]) != line.lead:
                self.edits.append(Edit(heir.outer[0], heir.start, ours))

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
        spelling = self._old.whole(comment)
        if owner in self._added and owner:
            self._comments.setdefault(owner, []).append(spelling)
        elif owner is None or owner in self._merge.heirs:
            self._put_above(owner and self._merge.heirs[owner], spelling)
        else:
            self._drop(comment)

    def _place_entry(self, entry: Unit) -> None:
        heirs, key = self._merge.heirs, entry.key or ("",)
        is_an_item = key[-1].isdigit() and key[-1] not in self._old.head(entry)
        for step in (-1, 1) if is_an_item or key not in self._taken else ():
            others = (x for x in self._neighbours(entry, step) if x.key and x.key[:-1] == key[:-1])
            if sibling := next((heirs[x] for x in others if x in heirs), None):
                # A program finds the items of a list by their numbers, so those must not shift.
                self._put_beside(
                    self._last_children[key[:-1]] if is_an_item else sibling, entry, step
                )
                return
        self.dropped += [Dropped(self._old.place(entry), x) for x in self._comments.get(entry, ())]
        self._drop(entry)
        self._keep_as_a_comment(entry)

    def _put_beside(self, sibling: Unit, entry: Unit, step: int) -> None:
        """Put an added entry after a unit of the source if `step` is -1, and else before it."""
        source, (start, stop) = self._source, sibling.outer
        comma, gap = source.separator(sibling), source.source.newline + self._indentation(start)
        text = gap.join([*self._comments.get(entry, ()), self._old.whole(entry)])
        if step > 0:
            self.edits.append(Edit(start, start, text + comma + gap))
            return
        following = self._next_units.get(sibling)
        if following and following.kind == COMMENT and not comma:
            is_trailing = not source.source.text[stop : following.start].strip(" \t")
            stop = following.stop if is_trailing else stop
        self.edits.append(Edit(stop, stop, comma + gap + text))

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
            # Nothing may precede XML's declaration.
            if not start and text[: unit.outer[0]].strip():
                start = unit.outer[0]
        self.edits.append(Edit(start, start, line + newline))

    def _indentation(self, position: int) -> str:
        """The indentation of the source's line that holds this position."""
        text = self._source.source.text
        line = text[text.rfind("\n", 0, position) + 1 : position]
        return line[: len(line) - len(line.lstrip())]
