"""Writing an update of a text document: the new source's text, with old and new translations."""

from collections.abc import Mapping

from keras_transformer.formats.document import Dropped, Translations
from keras_transformer.formats.source_text import Edit, edited
from keras_transformer.formats.units import TextDocument, Unit
from keras_transformer.translation.updating.catalogue_additions import CatalogueAdditions
from keras_transformer.translation.updating.merge import Merge, Old
from keras_transformer.translation.updating.page_additions import PageAdditions
from keras_transformer.translation.updating.reading import replaced
from keras_transformer.translation.updating.record import Line


def splice(
    source: TextDocument, lines: Mapping[Unit | None, Line], merge: Merge, found: Translations
) -> tuple[bytes, list[Dropped]]:
    """The new output, and what reviewers had added for which it has no place."""
    edits = []
    for unit in source.units:
        old = merge.kept.get(unit)
        if old and (unit.segments or old.is_by_a_person):
            content = replaced(_moved(old, source, unit), merge.new_links.get(unit, {}))
            edits.append(Edit(unit.start, unit.stop, unit.finish(content)))
        else:
            edits.append(Edit(unit.start, unit.stop, source.translated(unit, found)))
    if not isinstance(earlier := merge.earlier, TextDocument):
        return source.encode(edited(source.source.text, edits)), []
    is_a_catalogue = any(unit.key is not None for unit in (*source.units, *earlier.units))
    added = (CatalogueAdditions if is_a_catalogue else PageAdditions)(source, lines, earlier, merge)
    text = edited(source.source.text, [*added.edits, *edits])
    return source.encode_update(text, earlier), added.dropped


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
