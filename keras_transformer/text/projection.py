"""Putting a line's markup into its translation, beside the words that it belonged to."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import regex

from keras_transformer.text.markup import MarkedLine, Span, length
from keras_transformer.text.unknowns import SPACE

# A unit is a word, a punctuation mark or symbol, or one character of a script that is written
# without spaces. A tag is never placed inside a unit.
_UNIT = regex.compile(
    r"( ?)([\p{Han}\p{Hiragana}\p{Katakana}]|[\w--\p{Han}--\p{Hiragana}--\p{Katakana}]+|\X)",
    regex.V1,
)

_UNCLAIMED = 0.05  # Added when links are normalised, so that a source word may stay unaligned.


class Sentence(NamedTuple):
    """A sentence with its translation. The pieces are empty if it was not translated."""

    source: str
    translation: str
    space_before: bool
    source_pieces: Sequence[str] = ()  # Without a prefix or the end token.
    target_pieces: Sequence[str] = ()
    links: np.ndarray | None = None  # (target pieces, source pieces)


class _Output(NamedTuple):
    text: str
    space_before: bool = False
    space_after: bool = False
    opens: bool = False  # True if this text attaches to what follows, as an opening tag does.


@dataclass
class _Unit:
    text: str
    space_before: bool
    places: np.ndarray  # The place at which each unit of the source sentence starts.
    weights: np.ndarray  # How strongly this target unit is aligned to each of those units.

    def share(self, start: int, stop: int) -> float:
        return float(self.weights[slice(*np.searchsorted(self.places, (start, stop)))].sum())


def copies_stand_ins(line: MarkedLine, translation: str) -> bool:
    """Whether each stand-in word occurs exactly once in the translation."""
    units = [match[2] for match in _UNIT.finditer(translation)]
    return all(units.count(word) == 1 for word in line.stand_ins)


def project(line: MarkedLine, sentences: Sequence[Sentence]) -> str:
    """Return the translation with each item of markup inserted once, nested as in the source."""
    units: list[_Unit] = []
    place = 0
    for sentence in sentences:
        units += _units(sentence, place)
        place += length(sentence.source)
    for unit in units:
        if unit.text in line.stand_ins:
            place, unit.text = line.stand_ins[unit.text]
            unit.places = np.union1d(unit.places, [place])
            unit.weights = np.asarray(unit.places == place, "float64")
        else:
            unit.text = line.escapes.get(unit.text, unit.text)
    starts = np.unique(np.concatenate([[0], *(unit.places for unit in units)]))
    return _joined(_render(line.root, units, starts))


def _joined(outputs: Iterable[_Output]) -> str:
    """Join the outputs, putting spaces before opening tags and after closing tags."""
    texts: list[str] = []
    opening: list[str] = []
    wants_space = False
    for text, space_before, space_after, opens in outputs:
        wants_space = wants_space or space_before
        if opens:
            opening.append(text)
        else:
            texts += [" " * bool(wants_space and texts), *opening, text]
            opening, wants_space = [], space_after
    return "".join([*texts, " " * bool(wants_space and opening), *opening])


def _units(sentence: Sentence, place: int) -> list[_Unit]:
    sources, targets = ([*_UNIT.finditer(x)] for x in (sentence.source, sentence.translation))
    sizes = [[len(match[2]) for match in side] for side in (sources, targets)]
    if sentence.links is None:
        weights = np.eye(len(sources))
    else:
        in_source = _overlaps(sentence.source_pieces, sizes[0])
        weights = _overlaps(sentence.target_pieces, sizes[1]).T @ sentence.links @ in_source
        # A name, number or symbol that occurs exactly once on each side is aligned to its copy,
        # whatever the attention says.
        texts = [np.array([match[2] for match in side], object) for side in (sources, targets)]
        equal = texts[1][:, None] == texts[0]
        is_copy = equal & (equal.sum(0) == 1) & (equal.sum(1, keepdims=True) == 1)
        is_copy &= np.array([len(x) > 3 or not x.isalpha() for x in texts[0]])
        weights = np.where(is_copy.any(1, keepdims=True), is_copy, weights * ~is_copy.any(0))
        # An article also attends to its noun's source word. Normalising columns and rows in turn
        # makes the target words compete for each source word, which weakens such links.
        for _ in range(3):
            weights = weights / (weights.sum(axis=0) + _UNCLAIMED)
            weights = weights / (weights.sum(axis=1, keepdims=True) + 1e-12)
        weights = weights**2  # Squaring favours the strongest link.
    weights = (weights + 1e-12) / (weights + 1e-12).sum(axis=1, keepdims=True)
    places = place + np.cumsum([0, *sizes[0][:-1]])
    return [
        _Unit(match[2], bool(match[1]) if index else sentence.space_before, places, row)
        for index, (match, row) in enumerate(zip(targets, weights, strict=True))
    ]


def links(cross: np.ndarray) -> np.ndarray:
    """Average cross attention over layers and heads, giving a `(target, source)` alignment.

    Heads that cover many source tokens get more weight than heads that stay on one token.
    """
    heads = np.concatenate(list(cross))
    coverage = heads.max(axis=1, initial=0).sum(axis=1)
    return np.average(heads, axis=0, weights=(coverage / (coverage.max() + 1e-12)) ** 4 + 1e-12)


def _overlaps(pieces: Sequence[str], sizes: list[int]) -> np.ndarray:
    """`(pieces, units)`: the share of each piece that lies in each unit."""
    texts = (regex.sub("^<0x..>$", "b", piece).replace(SPACE, "") for piece in pieces)
    edges = np.cumsum([0, *map(len, texts)], dtype="float64")
    edges *= sum(sizes) / max(1, edges[-1])  # A tokenizer may change a text's length.
    starts, bounds = edges[:-1, None], np.cumsum([0, *sizes])
    # A piece that is only a space belongs to the next unit.
    stops = np.maximum(edges[1:, None], starts + 1e-3)
    return (np.minimum(stops, bounds[1:]) - np.maximum(starts, bounds[:-1])).clip(0) / (
        stops - starts
    )


def _render(span: Span, units: list[_Unit], starts: np.ndarray) -> Iterator[_Output]:
    """Yield the target units with the markup of the span's children inserted among them.

    `starts` holds the place at which each source unit starts.
    """
    is_free = np.ones(len(units), bool)
    placed: list[tuple[int, int, Span]] = []
    pairs = [each for each in span.children if each.stop > each.start]
    for child in sorted(pairs, key=lambda each: each.stop - each.start):
        if (child.start, child.stop) == (span.start, span.stop):
            start, stop = 0, len(units)
        else:
            first = starts[np.searchsorted(starts, child.start, "right") - 1]
            shares = np.array([unit.share(first, child.stop) for unit in units])
            start, stop = _best_run(shares.tolist(), is_free)
            is_word = np.array([any(map(str.isalnum, unit.text)) for unit in units], bool)
            # A copied full stop has a strong link, but it does not translate the span's words. If
            # only punctuation was chosen for a longer span, choose again among the words.
            is_only_signs = not is_word[start:stop].any() and (is_word & is_free).any()
            if is_only_signs and child.stop - child.start > stop - start + 1:
                start, stop = _best_run((shares * is_word).tolist(), is_free)
        is_free[start:stop] = False
        placed.append((start, stop, child))
    runs = [(start, stop) for start, stop, _ in placed]
    for child in (each for each in span.children if each.stop == each.start):
        place = _best_place(child, span, units, starts)
        place = next((start for start, stop in runs if start < place < stop), place)
        placed.append((place, place, child))

    order = {id(child): index for index, child in enumerate(span.children)}
    done = 0
    for start, stop, child in sorted(placed, key=lambda x: (*x[:2], order[id(x[2])])):
        yield from (_Output(unit.text, unit.space_before) for unit in units[done:start])
        if child.end_tag:
            yield _Output(child.tag, opens=True)
            yield from _render(child, units[start:stop], starts)
            yield _Output(child.end_tag)
        else:
            is_inner = 0 < start < len(units) or child.start not in (span.start, span.stop)
            space_before = child.space_before and (start > 0 or is_inner)
            space_after = child.space_after and start < len(units)
            opens = (
                child.space_before
                and not child.space_after
                and start < len(units)
                and units[start].text.isalnum()
            )
            yield _Output(child.tag, space_before, space_after, opens)
        done = max(done, stop)
    yield from (_Output(unit.text, unit.space_before) for unit in units[done:])


def _best_run(shares: list[float], is_free: np.ndarray) -> tuple[int, int]:
    """The range of consecutive free units that is best aligned to a span of the source.

    `shares` gives each unit's alignment to the span. Units below half of the highest share among
    the free units count against a range.
    """
    best, total, start = (-np.inf, len(shares), len(shares)), 0.0, 0
    threshold = 0.5 * max(itertools.compress(shares, is_free), default=0)
    for index, share in enumerate(shares):
        if total <= 0:
            total, start = 0.0, index
        total = total + share - threshold if is_free[index] else -np.inf
        if total > best[0]:
            best = total, start, index + 1
    return best[1:]


def _best_place(child: Span, parent: Span, units: list[_Unit], starts: np.ndarray) -> int:
    """The index among `units` at which to insert markup that encloses no text.

    Markup between two sentences stays between them. Inside a sentence, it moves with the
    translation of the word that it touches.
    """
    if child.start in (parent.start, parent.stop) or not units:
        return 0 if child.start == parent.start else len(units)
    firsts = [unit.places[0] for unit in units]
    if child.start in firsts:
        return firsts.index(child.start)
    follows = not child.space_before
    neighbour = starts[np.searchsorted(starts, child.start, "left" if follows else "right") - 1]
    return int(np.argmax([unit.share(neighbour, neighbour + 1) for unit in units])) + follows
