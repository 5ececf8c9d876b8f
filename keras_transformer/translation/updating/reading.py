"""Hashing a document's units, and finding the lines of a record in an edited translation."""

import difflib
import functools
import hashlib
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from keras_transformer.formats.units import COMMENT, TextDocument, Unit, UnitDocument
from keras_transformer.text.segment import plain
from keras_transformer.translation.updating.record import Line

END = "end"  # The kind of the last line of a file's record, whose `lead` is the file's tail.
Pairs = dict[int, int]  # From the index of a record's line to the index of a unit.
_SKETCH_BITS = 64
_STEM = re.compile(r"[\u3040-\u9fff]|\w{1,4}")  # Chinese and Japanese have no spaces.
_SPARE_SHIFT = 8  # A reviewer may have added this many units, and deleted as many others.


def short_hash(text: object, length: int = 12) -> str:
    """A hash with this many hexadecimal digits."""
    return hashlib.sha256(str(text).encode(errors="replace")).hexdigest()[:length]


def lead_hash(document: TextDocument, lead: str) -> str:
    """The hash of the text between two units, in which white space does not count."""
    markers = lead.translate(dict.fromkeys(map(ord, document.filler)))
    return markers and short_hash(markers, 6)


def output_hash(wording: str) -> str:
    """The hash of a unit of a translation."""
    return short_hash(wording, 10)


def key_hash(unit: Unit) -> str:
    """The hash of a unit's key, or "" if it has none."""
    return "" if unit.key is None else short_hash("\0".join(unit.key))


def source_of(document: UnitDocument, unit: Unit) -> str:
    """All that the translation of a unit depends on."""
    return document.wording(unit) if unit.source is None else unit.source


def markup_hash(source: str) -> str:
    """The hash of a unit's whole source, which only tells apart sources with the same words."""
    return short_hash(source, 6)


def replaced(text: str, replacements: Mapping[str, str]) -> str:
    """The text with all these replacements made at once."""
    pattern = "|".join(map(re.escape, sorted(filter(None, replacements), key=len, reverse=True)))
    return re.sub(pattern, lambda found: replacements[found[0]], text) if pattern else text


def source_lines(document: UnitDocument) -> list[Line]:
    """A line for each unit of a source, and one for its end. They say nothing of translations."""
    lines = []
    for unit in document.units:
        words = whole = source_of(document, unit)
        if unit.segments and unit.key is None:
            words = " ".join("\0".join(plain(each.parts) for each in unit.segments).split())
        lines.append(Line(unit.kind, key_hash(unit), short_hash(words), markup_hash(whole)))
    lines.append(Line(END, markup=document.frame and markup_hash(document.frame)))
    if not isinstance(document, TextDocument):
        return lines
    leads = (document.source.text[slice(*span)] for span in lead_spans(document))
    return [
        line._replace(lead=lead_hash(document, lead), layout=short_hash(lead.splitlines(), 4))
        for line, lead in zip(lines, leads, strict=True)
    ]


def lead_spans(document: TextDocument) -> list[tuple[int, int]]:
    """The span between each unit and the one before it, and then the span after the last unit."""
    inner = (edge for unit in document.units for edge in (unit.start, unit.stop))
    edges = [0, *inner, len(document.source.text)]
    return list(zip(edges[::2], edges[1::2], strict=True))


def words_in(markers: str) -> set[str]:
    """The runs of letters in a text."""
    return set(re.findall(r"[^\W\d_]+", markers))


def sketch(text: str) -> str:
    """Charikar's similarity hash of the text's stems, and then the logarithm of its length."""
    stems = sorted(set(_STEM.findall(text.lower()))) or [""]
    bits = np.unpackbits(np.frombuffer(b"".join(map(_stem_hash, stems)), "uint8"))
    is_mostly_set = bits.reshape(-1, _SKETCH_BITS).mean(axis=0) > 0.5
    return f"{np.packbits(is_mostly_set).tobytes().hex()}{int(10 * math.log1p(len(text))):02x}"


@functools.lru_cache(maxsize=2**16)
def _stem_hash(stem: str) -> bytes:
    return hashlib.sha256(stem.encode(errors="replace")).digest()[: _SKETCH_BITS // 8]


def find_lines(lines: Sequence[Line], translation: UnitDocument) -> Pairs:
    """Find the unit of each line in a translation that people may have edited since.

    In a catalogue, the key finds it. In a page, an unchanged unit is found by its hash, and a
    changed one by its place between unchanged neighbours.
    """
    units = translation.units
    if any(line.key for line in lines) or any(unit.key is not None for unit in units):
        return same_values(
            [line.key or None for line in lines], [key_hash(unit) or None for unit in units]
        )
    wanted = [(line.kind, line.output) for line in lines if line.kind != END]
    present = [(unit.kind, output_hash(translation.wording(unit))) for unit in units]
    pairs, gaps = aligned(wanted, present)
    taken = set(pairs.values())
    for line_indices, unit_indices in gaps:
        lost = [i for i in line_indices if i not in pairs and lines[i].kind != COMMENT]
        free = [i for i in unit_indices if i not in taken and units[i].kind != COMMENT]
        first = [(lines[i].kind, lines[i].sketch) for i in lost]
        second = [(units[i].kind, sketch(translation.wording(units[i]))) for i in lost and free]
        found = dict(_most_alike(first, second))
        # A reviewer may have made a heading of a paragraph, or the reverse.
        rest = set(range(len(lost))) - set(found), set(range(len(free))) - set(found.values())
        if len(rest[0]) == len(rest[1]) == 1:
            (a,), (b,) = rest
            found |= {a: b} if {first[a][0], second[b][0]} == {"paragraph", "heading"} else {}
        pairs |= {lost[a]: free[b] for a, b in found.items()}
    return pairs


def same_values(first: Sequence[object], second: Sequence[object]) -> Pairs:
    """Pair the indices of equal values, each in their order. None equals nothing."""
    places = defaultdict(list)
    for index in reversed(range(len(second))):
        places[second[index]].append(index)
    return {i: places[x].pop() for i, x in enumerate(first) if x is not None and places[x]}


def aligned(
    first: Sequence[object], second: Sequence[object]
) -> tuple[Pairs, list[tuple[range, range]]]:
    """Pair equal values: those with the same neighbours first, and then those that have moved.

    Also returns the two ranges of each gap between the values that are in the same order.
    """
    pairs: Pairs = {}
    gaps = []
    for tag, *bounds in difflib.SequenceMatcher(None, first, second).get_opcodes():
        ranges = range(*bounds[:2]), range(*bounds[2:])
        if tag == "equal":
            pairs.update(zip(*ranges, strict=True))
        else:
            gaps.append(ranges)
    # difflib skips very frequent values, so pair those within each gap before looking further.
    everywhere = [range(len(first)), range(len(second))]
    taken = set(pairs.values())
    for ours, theirs in (*gaps, everywhere):
        left = [i for i in ours if i not in pairs], [i for i in theirs if i not in taken]
        found = same_values([first[i] for i in left[0]], [second[i] for i in left[1]])
        pairs |= {left[0][a]: left[1][b] for a, b in found.items()}
        taken |= {left[1][b] for b in found.values()}
    return pairs, gaps


def _most_alike(
    first: Sequence[tuple[str, str]], second: Sequence[tuple[str, str]]
) -> Iterator[tuple[int, int]]:
    """Pair items, each a kind and a sketch, in their order and with the greatest total likeness."""
    surplus = len(second) - len(first)
    shifts = range(min(surplus, 0) - _SPARE_SHIFT, max(surplus, 0) + _SPARE_SHIFT + 1)
    # For the first i and j items: the best total, and the cell from which it was reached.
    best: dict[tuple[int, int], tuple[float, tuple[int, int]]] = {(0, 0): (0.0, (0, 0))}
    for i, shift in itertools.product(range(len(first) + 1), shifts) if first and second else ():
        if 0 <= (j := i + shift) <= len(second) and (i or j):
            ways = [(best[cell][0], cell) for cell in ((i - 1, j), (i, j - 1)) if cell in best]
            if (i - 1, j - 1) in best and first[i - 1][0] == second[j - 1][0]:
                likeness = _likeness(first[i - 1][1], second[j - 1][1])
                ways.append((best[i - 1, j - 1][0] + likeness, (i - 1, j - 1)))
            best[i, j] = max(ways)
    i, j = len(first), len(second)
    while i and j:
        before = best[i, j][1]
        if before == (i - 1, j - 1):
            yield before
        i, j = before


def _likeness(first: str, second: str) -> float:
    """A number above 0, which is higher if two sketches share more stems and a length."""
    a, b = (int(each or "0", 16) for each in (first, second))
    shared = 1 - ((a ^ b) >> 8).bit_count() / _SKETCH_BITS
    return max(0.05, shared - abs(a % 256 - b % 256) / 100)
