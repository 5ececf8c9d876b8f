"""Carrying over what a reviewer has added to a page, or has changed between its units."""

import itertools
import re
from collections.abc import Mapping

from keras_transformer.formats.document import Dropped
from keras_transformer.formats.source_text import Edit
from keras_transformer.formats.units import TextDocument, Unit
from keras_transformer.translation.updating.merge import Merge
from keras_transformer.translation.updating.reading import lead_hash
from keras_transformer.translation.updating.record import Line

_FIRST_MARKER = re.compile(r"[\s\d]*+(<\w+|[^\w\s])")
_DELETED = Unit("deleted", 0, 0, (0, 0))  # It stands for a unit that a reviewer has deleted.


class PageAdditions:
    """Finds the edits that put a reviewer's additions into the new page.

    In the old translation, a gap lies between each two units that translate a source. An added unit
    in the gap stays beside the neighbour that it touches. The rest of the gap is the second unit's
    lead: its markers or tags, such as a heading's `##`. A lead that a reviewer has changed stays
    until the source's lead changes too.

    Attributes:
        edits: The changes to the source's text.
        dropped: What has no place.
        notes: What the reviewer should look at.
    """

    def __init__(
        self,
        source: TextDocument,
        lines: Mapping[Unit | None, Line],
        old: TextDocument,
        merge: Merge,
    ) -> None:
        self._source, self._lines, self._old, self._merge = source, lines, old, merge
        self._text = old.source.text
        self.edits: list[Edit] = []
        self.dropped: list[Dropped] = []
        self.notes: list[str] = []
        self._lost = {each.unit for each in merge.lost}
        self._unique_kinds = {unit.kind for unit in source.units if unit.is_unique}
        self._before = dict(zip([*source.units, None], [None, *source.units], strict=True))
        # The hash of each unit's lead in the old source, and the unit that stood before it there.
        units = [each.unit if each else _DELETED for each in merge.olds]
        self._leads: dict[Unit | None, tuple[str, Unit | None]] = {
            each.unit: (each.line.lead, before)
            for each, before in zip(merge.olds, [None, *units], strict=False)
            if each
        }
        self._leads[None] = merge.tail, units[-1] if units else None
        self._found = [unit for unit in old.units if unit in self._leads]
        self._changed_leads: list[tuple[Edit, Dropped]] = []
        left, added, index = None, list[Unit](), 0
        for unit in [*old.units, None]:
            if unit is None or unit in self._leads:
                self._read_gap(index, left, added, unit)
                left, added, index = unit, [], index + 1
            else:
                added.append(unit)
        insertions = [edit.start for edit in self.edits]
        for edit, as_dropped in self._changed_leads:
            if any(edit.start < place < edit.stop for place in insertions):
                self.dropped.append(as_dropped)
            else:
                self.edits.append(edit)

    def _read_gap(
        self, index: int, left: Unit | None, added: list[Unit], right: Unit | None
    ) -> None:
        """Handle the gap before `right`, which is number `index` of the units with a source."""
        text = self._text
        first, last = left.stop if left else 0, right.start if right else len(text)
        inner = (
            min(left.outer[1], last) if left else 0,
            max(right.outer[0], first) if right else last,
        )
        blocks = list(
            {x.outer: x for x in added if inner[0] <= x.outer[0] <= x.outer[1] <= inner[1]}.values()
        )
        start, stop = inner
        after_left, before_right = list[tuple[Unit, str]](), list[tuple[Unit, str]]()
        for is_choosy in (True, False):
            # At first, a unit goes only with a neighbour of its own shape, as a list's item does.
            while left and blocks and self._is_filler(start, blocks[0].outer[0]):
                if is_choosy and self._shape(blocks[0]) != self._shape(left):
                    break
                after_left.append((block := blocks.pop(0), text[start : block.outer[1]]))
                start = block.outer[1]
            while right and blocks and self._is_filler(blocks[-1].outer[1], stop):
                if is_choosy and left and self._shape(blocks[-1]) != self._shape(right):
                    break
                before_right.insert(0, (block := blocks.pop(), text[block.outer[0] : stop]))
                stop = block.outer[0]

        # A reviewer may have split a translation in two, and then this part is outdated as well.
        if {left, right} & self._lost and (texts := [x for x in added if x.segments]):
            self.notes.append(
                "this addition stays, but the text beside it is new, so check it: "
                + self._old.wording(texts[0])
            )
        recorded, predecessor = self._leads[right]
        lead = text[first:last]
        if added and inner[0] <= inner[1]:
            lead = text[first : inner[0]] + text[start:stop] + text[inner[1] : last]
        has_stray_units = len({x.outer for x in added}) > len(after_left) + len(before_right)
        # After a deletion or a move, the lead holds the markers of other units too.
        is_changed = predecessor is left and lead_hash(self._old, lead) != recorded
        if (is_changed or has_stray_units) and self._keep_lead(right, first, last, lead):
            return
        for block, spelling in after_left:
            self._insert(block, spelling, index - 1, is_after=True)
        for block, spelling in before_right:
            self._insert(block, spelling, index, is_after=False)

    def _keep_lead(self, right: Unit | None, first: int, last: int, rest: str) -> bool:
        """Keep the whole gap if the source's lead has stayed, and else report its `rest`."""
        heir = right and self._merge.heirs.get(right)
        place = self._old.source.place(last - len(self._text[first:last].lstrip()))
        if (right and not heir) or self._lines[heir].lead != self._leads[right][0]:
            self.dropped.append(Dropped(place, rest.strip()))
            return False
        text, before, gap = self._source.source.text, self._before[heir], self._text[first:last]
        start, stop = before.stop if before else 0, heir.start if heir else len(text)
        if not first or not start:  # The first unit of a page has no blank line before it.
            start, gap = stop - len(text[start:stop].lstrip()), gap.lstrip()
        self._changed_leads.append(
            (Edit(start, stop, self._lined(gap)), Dropped(place, gap.strip()))
        )
        return True

    def _insert(self, block: Unit, spelling: str, index: int, is_after: bool) -> None:
        """Put an added unit beside found unit number `index`, or beside the nearest like it."""
        shapes = self._shape(self._found[index]), self._shape(block)
        nearby = itertools.chain(
            ((i, is_after or i < index) for i in range(index, -1, -1)),
            ((i, False) for i in range(index + 1, len(self._found))),
        )
        for place, goes_after in () if block.kind in self._unique_kinds else nearby:
            heir = self._merge.heirs.get(self._found[place])
            if heir and self._shape(self._found[place]) in shapes:
                own = self._old.whole(block)
                gap = spelling.removesuffix(own) if is_after else spelling.removeprefix(own)
                at = heir.outer[goes_after]
                self.edits.append(Edit(at, at, self._lined(gap + own if goes_after else own + gap)))
                return
        self.dropped.append(Dropped(self._old.place(block), self._old.whole(block)))

    def _shape(self, unit: Unit) -> tuple[str, str]:
        """The unit's kind, and the tag or the sign that starts it, such as `<li` or `-`."""
        found = _FIRST_MARKER.match(self._text, unit.outer[0], unit.start)
        return unit.kind, found[1] if found else ""

    def _is_filler(self, start: int, stop: int) -> bool:
        return start <= stop and not self._text[start:stop].strip(self._old.filler)

    def _lined(self, text: str) -> str:
        return text.replace("\r\n", "\n").replace("\n", self._source.source.newline)
