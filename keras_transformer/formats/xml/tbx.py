"""TBX, the exchange format for terminology, in its versions of 2008 and 2019."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from keras_transformer.core.languages import Languages
from keras_transformer.formats.limits import one_line
from keras_transformer.formats.xml import xml_stream
from keras_transformer.formats.xml.inline_codes import plain_text_of
from keras_transformer.formats.xml.xml_stream import XML_LANG, Element, name_of

_ENTRIES = dict.fromkeys(("martif", "tbx"), frozenset({"termEntry", "conceptEntry"}))
_REJECTED = ("deprecated", "superseded", "notrecommended", "obsolete", "forbidden")


def read(path: Path, languages: Languages) -> Iterator[tuple[str, str]]:
    """Each source term of a concept with each of its target terms, the preferred one first."""
    seen: dict[str, None] = {}
    found = False
    for _, entry in xml_stream.units(path, _ENTRIES, "TBX"):
        sections = [each for each in entry if name_of(each) in ("langSet", "langSec")]
        codes = [each.get(XML_LANG) or each.get("lang", "") for each in sections]
        seen |= dict.fromkeys(codes)
        source, target = languages.find(codes, f"{path}, line {entry.sourceline}")
        if source is not None and target is not None:
            found = True
            sources, targets = (
                [
                    x
                    for i, own in enumerate(sections)
                    if codes[i] == codes[side]
                    for x in _terms(own)
                ]
                for side in (source, target)
            )
            targets = sorted(targets, key=lambda x: "preferred" not in x[1])
            allowed = [text for text, status in targets if not any(x in status for x in _REJECTED)]
            yield from itertools.product((text for text, _ in sources), allowed)
    if seen and not found:
        raise languages.not_found(path, seen)


def _terms(section: Element) -> Iterator[tuple[str, str]]:
    """Each term of one language, with what its notes say about its status, in lower case."""
    for term in section.iter("{*}term"):
        notes = [x for x in term.getparent().iter() if _is_status(x)]
        yield (
            one_line(plain_text_of(term)),
            "".join("".join(map(plain_text_of, notes)).lower().split()),
        )


def _is_status(note: Element) -> bool:
    kind = note.get("type", "") if name_of(note) == "termNote" else name_of(note)
    return kind in ("administrativeStatus", "normativeAuthorization", "usageStatus")
