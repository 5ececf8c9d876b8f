"""A document and its translation, paired unit by unit: for an update, a memory or a corpus."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import Languages
from keras_transformer.formats import document_formats, file_pairs
from keras_transformer.formats.corpus import Entry
from keras_transformer.formats.document import Direction
from keras_transformer.formats.document_formats import TEXT, Format
from keras_transformer.formats.lines import first_text
from keras_transformer.formats.units import COMMENT, Unit, UnitDocument
from keras_transformer.text.segment import LINK, Segment, Text, codes_in

_BILINGUAL = ("po", "xliff", "xcstrings")


def read_translation(
    kind: Format, data: bytes, name: str, target: str | None, keeps_markup: bool = True
) -> UnitDocument:
    """Parse an existing translation, and read its units."""
    document = kind.parse(data, name)
    assert isinstance(document, UnitDocument), "The formats that keep their sources have no pairs."
    document.is_translation, document.keeps_markup = True, keeps_markup
    document.segments(Direction(target, target))
    return document


def paired_units(source: UnitDocument, translation: UnitDocument, remedy: str) -> dict[int, int]:
    """Map the index of each unit of the source to that of its translation.

    A catalogue's units are paired by their keys. Pages must have the same structure.
    """
    if any(unit.key is not None for unit in source.units):
        places = {unit.key: index for index, unit in enumerate(translation.units) if unit.key}
        return {i: places[unit.key] for i, unit in enumerate(source.units) if unit.key in places}
    first, second = (
        {index: unit for index, unit in enumerate(side.units) if unit.kind != COMMENT}
        for side in (source, translation)
    )
    both = list(itertools.zip_longest(first.values(), second.values()))
    differing = [(a, b) for a, b in both if not (a and b and a.kind == b.kind)] or _shifted(both)
    if differing:
        ours, theirs = (
            f"a {unit.kind} in {side.place(unit)}" if unit else "nothing more"
            for side, unit in zip((source, translation), differing[0], strict=True)
        )
        raise InputError(
            f"{translation.name} does not have the structure of {source.name}: it has {theirs}, "
            f"where the source has {ours}{' with other links or code' * (ours[:6] == theirs[:6])}. "
            f"{remedy}"
        )
    return dict(zip(first, second, strict=True))


def _shifted(pairs: list[tuple[Unit, Unit]]) -> list[tuple[Unit, Unit]]:
    """The pairs that seem to be out of step, because their links and code differ.

    Such a translation has none of its own source's, and exactly those of another source.
    """

    def marks(unit: Unit) -> frozenset[str]:
        codes = (code for segment in unit.segments for code in codes_in(segment.parts))
        return frozenset(
            x.text for x in codes if len(x.text) > 4 and (x.kind == "word" or x.name == LINK)
        )

    marked = [(marks(first), marks(second)) for first, second in pairs]
    of_sources = {first for first, _ in marked if first}
    return [
        pair
        for pair, (first, second) in zip(pairs, marked, strict=True)
        if second in of_sources and first.isdisjoint(second)
    ]


def format_of_a_side(path: Path, languages: Languages) -> Format | None:
    """The format of a file that is one side of a pair of documents, or None for any other file."""
    kind = document_formats.by_suffix(path)
    if not kind or kind.name in (TEXT, *_BILINGUAL):
        return None
    # These suffixes also belong to corpora that hold both languages.
    start = first_text(path).lstrip() if path.suffix.lower() in (".json", ".xml") else None
    if start is not None and path.suffix.lower() == ".xml":
        return kind if "<resources" in start else None
    if start is not None:
        has_several_records = any(x.startswith("{") for x in start.split("\n")[1:])
        is_a_catalogue = start.startswith("{") and not has_several_records
        return kind if is_a_catalogue and file_pairs.names_one_side(path, languages) else None
    return kind


def read(first: Path, second: Path, kind: Format, languages: Languages) -> Iterator[Entry]:
    """Yield each segment of the first file with its translation in the second, or with ""."""
    for path in (first, second):
        kind.check_size(path.stat().st_size, path)
    source, translation = (
        read_translation(kind, path.read_bytes(), str(path), code)
        for path, code in zip((first, second), languages, strict=True)
    )
    pairs = paired_units(source, translation, "Give two files of the same release.")
    theirs = _by_units(translation, {index: index for index in pairs.values()})
    unpaired = {index: -1 - index for index in range(len(source.units))}
    for indices, segments in _by_units(source, unpaired | pairs).items():
        targets = theirs.get(indices, [])
        for number, segment in enumerate(segments):
            target = _text(targets[number]) if len(targets) == len(segments) else ""
            yield Entry(_text(segment), target, segment.context)


def _by_units(
    document: UnitDocument, numbers: dict[int, int]
) -> dict[tuple[int, ...], list[Segment]]:
    """The segments, grouped by the `numbers` of their units. A subtitle's sentence has several."""
    owners = defaultdict(list)
    for index, number in sorted(numbers.items()):
        for segment in document.units[index].segments:
            owners[segment].append(number)
    groups = defaultdict(list)
    for segment, own in owners.items():
        groups[tuple(own)].append(segment)
    return groups


def _text(segment: Segment) -> Text:
    return segment.parts if segment.is_prose or segment.inline else segment.spelling
