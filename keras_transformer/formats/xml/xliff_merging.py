"""Bringing a translated XLIFF file up to a new export of its sources."""

import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import regex

from keras_transformer.formats.document import Dropped
from keras_transformer.formats.html.start_tags import spelled_value, with_attribute
from keras_transformer.formats.source_text import Edit, edited
from keras_transformer.formats.xml import xliff_units
from keras_transformer.formats.xml.inline_codes import plain_text_of
from keras_transformer.formats.xml.xml_source import XmlSource
from keras_transformer.formats.xml.xml_stream import Element, children

AddNotes = Callable[[Element, list[str]], Edit]
_NAMES = ("id", "resname", "name")
_REMARK = regex.compile(
    r"<!\[CDATA\[.*?\]\]>(*SKIP)(*FAIL)|<!--.*?-->|<note\b[^>]*+(?<!/)>.*?</note\s*+>", regex.DOTALL
)


def merge(new: XmlSource, old: XmlSource, add_notes: AddNotes) -> tuple[str | None, list[Dropped]]:
    """The new file with each old unit whose source has stayed, and the reviewed texts of the rest.

    The text is None if the old file is already up to date.
    """
    units, earlier = _units(new), _units(old)
    if list(units.values()) == list(earlier.values()):
        return None, []
    heirs = dict[Element, Element]()
    # A unit is found by its name and its source. Where ids are only numbers that shift, its source
    # alone finds it. What is left under an old name has a changed source.
    for part in (slice(2), slice(1, 2), slice(1)):
        free, taken = defaultdict(list), set(heirs.values())
        for unit in (x for x in reversed(earlier) if x not in taken):
            free[earlier[unit][part]].append(unit)
        for unit in (x for x in units if x not in heirs and free[units[x][part]]):
            heirs[unit] = free[units[unit][part]].pop()
    edits, kept = [], set()
    for unit, own in heirs.items():
        if units[unit][1] == earlier[own][1]:
            kept.add(own)
            span = new.spans[unit]
            if _targets(own) or not _targets(unit):
                edits.append(Edit(span.start, span.stop, _renamed(old, own, new.tags(unit)[0])))
        elif texts := list(_by_people(own, unit)):
            edits.append(
                add_notes(
                    unit, [f"before the source changed, this unit had: {text}" for text in texts]
                )
            )
    successors = {own: unit for unit, own in heirs.items()}
    dropped = [
        Dropped(f"line {unit.sourceline}", text)
        for unit in earlier
        if unit not in kept
        for text in _by_people(unit, successors.get(unit))
    ]
    starts = [old.spans[unit].start for unit in earlier]
    following = [*map(successors.get, earlier), None]
    for start, spelling in _remarks_outside(earlier, old):
        if spelling in new.text:
            continue
        owner = following[bisect.bisect(starts, start)]
        if spelling.startswith("<!--") and owner is not None:
            place = new.spans[owner].start
            edits.append(Edit(place, place, spelling + new.space_before(owner)))
        else:
            dropped.append(Dropped(old.place(start), spelling))
    return edited(new.text, edits), dropped


def _remarks_outside(units: Iterable[Element], xml: XmlSource) -> Iterator[tuple[int, str]]:
    """The position and the spelling of each comment and each note that is in none of the units."""
    spans = [xml.spans[unit] for unit in units]
    edges = [0, *(edge for span in spans for edge in (span.start, span.stop)), len(xml.text)]
    for start, stop in zip(edges[::2], edges[1::2], strict=True):
        yield from ((x.start(), x[0]) for x in _REMARK.finditer(xml.text, start, stop))


def _units(xml: XmlSource) -> dict[Element, tuple[tuple[str, ...], str]]:
    """Each unit's name, with that of its file, and the spelling of its source."""
    found = {}
    for unit in xml.root.iter("{*}trans-unit", "{*}unit"):
        files = (x.get("original") or x.get("id", "") for x in unit.iterancestors("{*}file"))
        sources = [x for y in (unit, *children(unit, "segment")) for x in children(y, "source")]
        spelling = " ".join(xml.text[slice(*xml.spans[each][1:3])] for each in sources)
        name = (*files, unit.get("resname") or unit.get("id", ""))
        found[unit] = name, " ".join(spelling.split())
    return found


def _renamed(old: XmlSource, unit: Element, new_tag: str) -> str:
    """The old unit's spelling, with the id and the name of the new unit."""
    span = old.spans[unit]
    tag = old.text[span.start : span.content_start]
    for name in _NAMES:
        if (value := spelled_value(new_tag, name)) and value != spelled_value(tag, name):
            tag = with_attribute(tag, name, value.replace('"', "&quot;"))
    return tag + old.text[span.content_start : span.stop]


def _targets(unit: Element) -> list[tuple[Element, str]]:
    """Each target that has text, with the element that holds its state."""
    owners = unit, *children(unit, "segment")
    texts = ((x, plain_text_of(y).strip()) for x in owners for y in children(x, "target"))
    return [(owner, text) for owner, text in texts if text]


def _by_people(unit: Element, successor: Element | None) -> Iterator[str]:
    """The unit's targets, and the notes that are neither ours nor in its successor.

    A reviewer may edit a draft without changing its state, so a draft counts too.
    """
    yield from (text for owner, text in _targets(unit) if not xliff_units.is_new(owner))
    known = {note.text for note in successor.iter("{*}note")} if successor is not None else set()
    for note in unit.iter("{*}note"):
        if "keras-transformer" not in note.values() and note.text and note.text not in known:
            yield note.text
