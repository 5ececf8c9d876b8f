"""Putting a run's codes into its translation, beside the words that they belonged to."""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import regex

from keras_transformer.text.segment import Code, Part, merged
from keras_transformer.text.stand_ins import Reading, Span, length
from keras_transformer.text.syntaxes import access_keys
from keras_transformer.text.units import UNIT
from keras_transformer.text.unknowns import SPACE

_UNCLAIMED = 0.05  # Added when links are normalised, so that a source word may stay unaligned.
_MOST_LINKS = 1_000_000  # A run of unknown text is one token, but may be any number of units.


class Alignment(NamedTuple):
    """How strongly each piece of a translation is linked to each piece of its source."""

    source_pieces: Sequence[str]  # Without a task prefix or the end token.
    target_pieces: Sequence[str]
    links: np.ndarray  # (target pieces, source pieces)


class Sentence(NamedTuple):
    """A sentence with its translation. It needs no alignment if it was copied, or has no tags."""

    source: str
    translation: str
    space_before: bool
    alignment: Alignment | None = None


class _Output(NamedTuple):
    part: Part
    space_before: bool = False
    space_after: bool = False
    opens: bool = False  # True if this part attaches to what follows, as an opening tag does.


@dataclass
class _Unit:
    """A word or a sign of the translation. A tag is never placed inside a unit."""

    text: str
    space_before: bool
    sentence_start: int  # The place at which the source sentence starts.
    places: np.ndarray  # The place at which each unit of the source sentence starts.
    weights: np.ndarray  # How strongly this target unit is aligned to each of those units.
    code: Code | None = None  # The code for which it is a stand-in.

    def share(self, start: int, stop: int) -> float:
        return float(self.weights[slice(*np.searchsorted(self.places, (start, stop)))].sum())


def project(reading: Reading, sentences: Sequence[Sentence]) -> list[Part]:
    """Return the translation with each code inserted once, nested as in the source."""
    if not (reading.root.children or reading.stand_ins):
        parts: list[Part] = ["".join(" " * x.space_before + x.translation for x in sentences)]
    else:
        units: list[_Unit] = []
        place = 0
        for sentence in sentences:
            units += _units(sentence, place)
            place += length(sentence.source)
        for unit in (each for each in units if each.text in reading.stand_ins):
            place, unit.code = reading.stand_ins[unit.text]
            unit.places = np.union1d(unit.places, [place])
            unit.weights = np.asarray(unit.places == place, "float64")
        starts = np.unique(np.concatenate([[0], *(unit.places for unit in units)]))
        parts = _joined(_render(reading.root, units, starts))
    return access_keys.put_back(*reading.access_key, parts) if reading.access_key else parts


def _joined(outputs: Iterable[_Output]) -> list[Part]:
    """Join the outputs, putting spaces before opening codes and after closing codes."""
    parts: list[Part] = []
    opening: list[Part] = []
    wants_space = False
    for part, space_before, space_after, opens in outputs:
        wants_space = wants_space or space_before
        if opens:
            opening.append(part)
        else:
            parts += [" " * bool(wants_space and parts), *opening, part]
            opening, wants_space = [], space_after
    return merged([*parts, " " * bool(wants_space and opening), *opening])


def _units(sentence: Sentence, place: int) -> list[_Unit]:
    sources, targets = ([*UNIT.finditer(x)] for x in (sentence.source, sentence.translation))
    places = place + np.cumsum([0, *(len(match[2]) for match in sources[:-1])])
    spaces = [sentence.space_before, *(bool(match[1]) for match in targets[1:])]
    if sentence.alignment and len(sources) * len(targets) <= _MOST_LINKS:
        texts = [[match[2] for match in side] for side in (sources, targets)]
        links = [(places, row) for row in _unit_links(sentence.alignment, *texts)]
    else:  # Each unit is linked to the one at the same share of the source.
        indices = np.arange(len(targets)) * len(sources) // max(1, len(targets))
        links = [(places[index : index + 1], np.ones(1)) for index in indices]
    return [
        _Unit(match[2], space, place, *link)
        for match, space, link in zip(targets, spaces, links, strict=False)
    ]


def _unit_links(alignment: Alignment, sources: list[str], targets: list[str]) -> np.ndarray:
    """`(targets, sources)`: how strongly each target unit is linked to each source unit."""
    in_source = _overlaps(alignment.source_pieces, list(map(len, sources)))
    in_target = _overlaps(alignment.target_pieces, list(map(len, targets)))
    weights = in_target.T @ alignment.links @ in_source
    # A name, number or symbol that occurs exactly once on each side is aligned to its copy,
    # whatever the attention says.
    equal = np.array(targets, object)[:, None] == np.array(sources, object)
    is_copy = equal & (equal.sum(0) == 1) & (equal.sum(1, keepdims=True) == 1)
    is_copy &= np.array([len(x) > 3 or not x.isalpha() for x in sources])
    weights = np.where(is_copy.any(1, keepdims=True), is_copy, weights * ~is_copy.any(0))
    # An article also attends to its noun's source word. Normalising columns and rows in turn makes
    # the target words compete for each source word, which weakens such links.
    for _ in range(3):
        weights = weights / (weights.sum(axis=0) + _UNCLAIMED)
        weights = weights / (weights.sum(axis=1, keepdims=True) + 1e-12)
    weights = weights**2 + 1e-12  # Squaring favours the strongest link.
    return weights / weights.sum(axis=1, keepdims=True)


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
    firsts = [unit.sentence_start for unit in units]
    is_free, run_starts = np.ones(len(units), bool), np.arange(len(units) + 1)
    placed: list[tuple[int, int, Span]] = []
    pairs = [each for each in span.children if each.stop > each.start]
    for child in sorted(pairs, key=lambda each: each.stop - each.start):
        if (child.start, child.stop) == (span.start, span.stop):
            start, stop = 0, len(units)
        else:
            near = _sentences_between(child.start, child.stop, firsts)
            run = _run_for(child, units[near], is_free[near], starts)
            start, stop = (near.start + index for index in run)
        is_free[start:stop], run_starts[start:stop] = False, start
        placed.append((start, stop, child))
    for child in (each for each in span.children if each.stop == each.start):
        # A place inside another child's run is moved to the start of that run.
        place = int(run_starts[_best_place(child, span, units, firsts, starts)])
        placed.append((place, place, child))

    order = {id(child): index for index, child in enumerate(span.children)}
    done = 0
    for start, stop, child in sorted(placed, key=lambda x: (*x[:2], order[id(x[2])])):
        yield from (
            _Output(unit.code or unit.text, unit.space_before) for unit in units[done:start]
        )
        if child.code and child.end:
            yield _Output(child.code, opens=True)
            yield from _render(child, units[start:stop], starts)
            yield _Output(child.end)
        elif child.code:
            is_inner = 0 < start < len(units) or child.start not in (span.start, span.stop)
            space_before = child.space_before and (start > 0 or is_inner)
            space_after = child.space_after and start < len(units)
            opens = (
                child.space_before
                and not child.space_after
                and start < len(units)
                and units[start].text.isalnum()
            )
            yield _Output(child.code, space_before, space_after, opens)
        done = max(done, stop)
    yield from (_Output(unit.code or unit.text, unit.space_before) for unit in units[done:])


def _sentences_between(start: int, stop: int, firsts: list[int]) -> slice:
    """The units that translate the sentences in a range of places.

    `firsts` holds each unit's `sentence_start`. Looking only at these units keeps the time linear
    in a line's length.
    """
    last_before = bisect.bisect_right(firsts, start) - 1
    low = bisect.bisect_left(firsts, firsts[last_before]) if last_before >= 0 else 0
    return slice(low, max(low, bisect.bisect_left(firsts, stop)))


def _run_for(
    child: Span, units: list[_Unit], is_free: np.ndarray, starts: np.ndarray
) -> tuple[int, int]:
    """The range of units that a pair of tags is to enclose."""
    first = starts[np.searchsorted(starts, child.start, "right") - 1]
    shares = np.array([unit.share(first, child.stop) for unit in units])
    start, stop = _best_run(shares.tolist(), is_free)
    is_word = np.array([any(map(str.isalnum, unit.text)) for unit in units], bool)
    # A copied full stop has a strong link, but it does not translate the span's words. If only
    # punctuation was chosen for a longer span, choose again among the words.
    is_only_signs = not is_word[start:stop].any() and (is_word & is_free).any()
    if is_only_signs and child.stop - child.start > stop - start + 1:
        return _best_run((shares * is_word).tolist(), is_free)
    return start, stop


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


def _best_place(
    child: Span, parent: Span, units: list[_Unit], firsts: list[int], starts: np.ndarray
) -> int:
    """The index among `units` at which to insert markup that encloses no text.

    Markup between two sentences stays between them. Inside a sentence, it moves with the
    translation of the word that it touches.
    """
    if child.start in (parent.start, parent.stop) or not units:
        return 0 if child.start == parent.start else len(units)
    next_sentence = bisect.bisect_left(firsts, child.start)
    if firsts[next_sentence : next_sentence + 1] == [child.start]:
        return next_sentence
    follows = not child.space_before
    neighbour = starts[np.searchsorted(starts, child.start, "left" if follows else "right") - 1]
    near = _sentences_between(neighbour, neighbour + 1, firsts)
    shares = [unit.share(neighbour, neighbour + 1) for unit in units[near]]
    return near.start + (int(np.argmax(shares)) + follows if shares else 0)
