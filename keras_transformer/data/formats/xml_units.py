"""TMX 1.1 to 1.4, XLIFF 1 and 2 with SDLXLIFF, and WMT's XML from 2021 on."""

from collections.abc import Iterator
from pathlib import Path

from keras_transformer.data.formats import xml_stream
from keras_transformer.data.formats.xml_stream import XML_LANG, Element, children, name_of, text_of
from keras_transformer.languages import Languages

# For each language version of a unit: the language code, and the sentences by their ids.
Versions = list[tuple[str, dict[str, str]]]
_UNITS = {"tmx": {"tu"}, "xliff": {"trans-unit", "segment"}, "dataset": {"doc"}}


def read(path: Path, languages: Languages, _columns: object) -> Iterator[tuple[str, str]]:
    """The file's pairs. A missing side is an empty string."""
    seen: dict[str, None] = {}
    found = False
    for root, unit in xml_stream.units(path, _UNITS):
        versions = {"tmx": _tmx, "xliff": _xliff, "dataset": _wmt}[root](unit, languages)
        codes = [code for code, _ in versions]
        indices = languages.find(codes, f"{path}, line {unit.sourceline}")
        found = found or None not in indices
        if not found:
            seen |= dict.fromkeys(codes)
        sources, targets = ({} if index is None else versions[index][1] for index in indices)
        for key in sources | targets:
            yield sources.get(key, ""), targets.get(key, "")
    if seen and not found:
        raise languages.not_found(path, seen)


def _tmx(unit: Element, _: Languages) -> Versions:
    return [
        (each.get(XML_LANG) or each.get("lang", ""), {"": _text_in(each, "seg")})
        for each in children(unit, "tuv")
    ]


def _xliff(unit: Element, languages: Languages) -> Versions:
    def language(side: str, *attributes: str) -> str | None:
        own = (each.get(XML_LANG) for each in children(unit, side))
        outer = (each.get(name) for each in unit.iterancestors() for name in attributes)
        return next(filter(None, (*own, *outer)), None)

    source = language("source", "source-language", "srcLang") or languages.source
    # The target language is optional. It defaults to the requested language that is not the
    # source's.
    other = languages.source if languages.side_of(source) == 1 else languages.target
    target = language("target", "target-language", "trgLang") or other
    marks = (each.get("translate") for each in (unit, *unit.iterancestors()))
    if next(filter(None, marks), "yes") == "no":
        return [(source, {}), (target, {})]
    sources, targets = _segments(unit, "seg-source"), _segments(unit, "target")
    if not sources or (not targets and _text_in(unit, "target").strip()):
        sources, targets = ({"": _text_in(unit, side)} for side in ("source", "target"))
    states = {each.get("state") for each in (unit, *children(unit, "target"))}
    # Translation tools fill a new target with a copy of its source, which is no translation.
    if states & {"new", "needs-translation", "initial"}:
        targets = {key: text for key, text in targets.items() if text != sources.get(key)}
    return [(source, sources), (target, targets)]


def _segments(unit: Element, name: str) -> dict[str, str]:
    """The sentences that a translation tool has marked within one side of a unit."""
    marks = (mark for side in children(unit, name)[:1] for mark in side.iter("{*}mrk"))
    return {x.get("mid", ""): text_of(x) for x in marks if x.get("mtype") == "seg"}


def _wmt(document: Element, _: Languages) -> Versions:
    """A document's source and references, without system outputs.

    If a language has several references, the caller takes the first.
    """

    def sentences(version: Element) -> dict[str, str]:
        return {seg.get("id", str(n)): text_of(seg) for n, seg in enumerate(version.iter("{*}seg"))}

    return [(x.get("lang", ""), sentences(x)) for x in document if name_of(x) in ("src", "ref")]


def _text_in(element: Element, name: str) -> str:
    return "".join(map(text_of, children(element, name)[:1]))
