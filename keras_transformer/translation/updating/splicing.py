"""Writing an update of a text document: the new source's text, with old and new translations."""

from collections.abc import Mapping

from keras_transformer.formats.document import Dropped, Translations
from keras_transformer.formats.source_text import Edit, edited
from keras_transformer.formats.units import TextDocument, Unit
from keras_transformer.translation.updating.catalogue_additions import CatalogueAdditions
from keras_transformer.translation.updating.merge import Merge, Old
from keras_transformer.translation.updating.page_additions import PageAdditions
from keras_transformer.translation.updating.reading import lead_hash, lead_spans, replaced, words_in
from keras_transformer.translation.updating.record import Line


def splice(
    source: TextDocument,
    lines: Mapping[Unit | None, Line],
    merge: Merge,
    found: Translations,
    keeps_additions: bool,
) -> tuple[bytes, list[Dropped], list[str]]:
    """The new output, what reviewers had added for which it has no place, and notes for them."""
    edits = []
    for unit in source.units:
        old = merge.kept.get(unit)
        if old and (unit.segments or old.is_by_a_person):
            content = replaced(_moved(old, source, unit), merge.new_links.get(unit, {}))
            edits.append(Edit(unit.start, unit.stop, unit.finish(content)))
        else:
            edits.append(Edit(unit.start, unit.stop, source.translated(unit, found)))
    if not isinstance(earlier := merge.earlier, TextDocument):
        return source.encode(edited(source.source.text, edits)), [], []
    notes = list[str]()
    if not keeps_additions:
        dropped = [Dropped(earlier.place(x), earlier.whole(x)) for x in merge.added()]
    elif any(unit.key is not None for unit in (*source.units, *earlier.units)):
        entries = CatalogueAdditions(source, earlier, merge)
        edits, dropped = [*entries.edits, *edits], entries.dropped
    else:
        page = PageAdditions(source, lines, earlier, merge)
        edits, dropped, notes = [*page.edits, *edits], page.dropped, page.notes
    return source.encode_update(edited(source.source.text, edits), earlier), dropped, notes


def lost_leads(merge: Merge, output: TextDocument, dropped: list[Dropped]) -> list[Dropped]:
    """The markers and tags that a reviewer has changed, and that the update has left out unsaid.

    This catches what the rules for additions miss. Such a lead has a word that is neither in the
    new `output`, nor in what is already `dropped`, nor in a key.
    """
    if not isinstance(earlier := merge.earlier, TextDocument):
        return []
    recorded = {old.unit: old.line.lead for old in merge.olds if old}
    hashes = [*map(recorded.get, earlier.units), merge.tail]
    text, lost, known = earlier.source.text, [], set[str]()
    for (start, stop), own in zip(lead_spans(earlier), hashes, strict=True):
        lead = text[start:stop]
        if lead_hash(earlier, lead) != own and (words := words_in(lead)):
            keys = (name for unit in earlier.units for name in unit.key or ())
            known = known or words_in(
                " ".join([output.source.text, *(x.text for x in dropped), *keys])
            )
            if not words <= known:
                lost.append(Dropped(earlier.source.place(stop - len(lead.lstrip())), lead.strip()))
    return lost


def _moved(old: Old, source: TextDocument, unit: Unit) -> str:
    """An old unit's content, with the line ending and the indentation of its new place."""
    assert isinstance(old.document, TextDocument), "A spare translation keeps its format."
    first, *rest = old.document.content(old.unit).replace("\r\n", "\n").split("\n")
    if not rest:
        return first
    before, now = _margin(old.document, old.unit), _margin(source, unit)
    rest = [
        now + line[len(before) :] if line.startswith(before) and line else line for line in rest
    ]
    return source.source.newline.join([first, *rest])


def _margin(document: TextDocument, unit: Unit) -> str:
    """What starts each further line of the unit: indentation, and the marks of a quotation."""
    text, start = document.source.text, unit.start if unit.key is None else unit.outer[0]
    before = text[text.rfind("\n", 0, start) + 1 : start]
    return "".join(each if each in document.filler.replace(",", "") else " " for each in before)
