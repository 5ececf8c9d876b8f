"""TMX 1.1 to 1.4, XLIFF 1 and 2 with SDLXLIFF, and WMT's XML from 2021 on."""

from collections.abc import Iterator
from pathlib import Path

from keras_transformer.core.languages import Languages
from keras_transformer.formats.corpus import Entry
from keras_transformer.formats.message_keys import KeyCounter
from keras_transformer.formats.xml import xliff_units, xml_stream
from keras_transformer.formats.xml.inline_codes import content_of, plain_text_of
from keras_transformer.formats.xml.xml_stream import XML_LANG, Element, children, name_of
from keras_transformer.text.segment import Text, plain

# For each language version of a unit: the language code, and the sentences by their ids.
Versions = list[tuple[str, dict[str, Text]]]
_UNITS = {"tmx": {"tu"}, "xliff": xliff_units.NAMES, "dataset": {"doc"}}


def read(path: Path, languages: Languages, _columns: object) -> Iterator[Entry]:
    """The file's pairs. A missing side is an empty string."""
    seen: dict[str, None] = {}
    found, keys = False, KeyCounter()
    for root, unit in xml_stream.units(path, _UNITS):
        versions = {"tmx": _tmx, "xliff": _xliff, "dataset": _wmt}[root](unit, languages)
        codes = [code for code, _ in versions]
        indices = languages.find(codes, f"{path}, line {unit.sourceline}")
        found = found or None not in indices
        if not found:
            seen |= dict.fromkeys(codes)
        for source in versions[0][1].values() if root == "xliff" else ():
            keys.add(plain(source))
        sources, targets = ({} if index is None else versions[index][1] for index in indices)
        for key in sources | targets:
            yield Entry(sources.get(key, ""), targets.get(key, ""), unit.get("resname", ""))
    if seen and not found:
        raise languages.not_found(path, seen)
    keys.warn_if_most(path)


def _tmx(unit: Element, _: Languages) -> Versions:
    return [
        (each.get(XML_LANG) or each.get("lang", ""), {"": _text_in(each, "seg")})
        for each in children(unit, "tuv")
    ]


def _xliff(unit: Element, languages: Languages) -> Versions:
    source, target = xliff_units.languages_of(unit)
    source = source or languages.source
    # The target language is optional. It defaults to the requested language that is not the
    # source's.
    target = target or (languages.source if languages.side_of(source) == 1 else languages.target)
    if not xliff_units.is_translatable(unit):
        return [(source, {}), (target, {})]
    sources, targets = (
        {key: content_of(element) for key, element in side.items()}
        for side in xliff_units.sides_of(unit)
    )
    if xliff_units.is_unreviewed_machine_output(unit):
        targets = {}
    elif xliff_units.is_new(unit):
        targets = {x: y for x, y in targets.items() if plain(y) != plain(sources.get(x, ""))}
    return [(source, sources), (target, targets)]


def _wmt(document: Element, _: Languages) -> Versions:
    """A document's source and references, without system outputs.

    If a language has several references, the caller takes the first.
    """

    def sentences(version: Element) -> dict[str, Text]:
        return {
            seg.get("id", str(n)): plain_text_of(seg)
            for n, seg in enumerate(version.iter("{*}seg"))
        }

    return [(x.get("lang", ""), sentences(x)) for x in document if name_of(x) in ("src", "ref")]


def _text_in(element: Element, name: str) -> Text:
    return next(map(content_of, children(element, name)), "")
