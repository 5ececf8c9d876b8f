"""A segment's layout: the runs of words that are translated apart, and what stays between them."""

import itertools
from collections.abc import Iterator, Sequence

import regex

from keras_transformer.core.clients import check_client
from keras_transformer.text import wrapping
from keras_transformer.text.grouping import group, grouped
from keras_transformer.text.segment import LINK, Part, has_words, is_code, merged, partners, text_of
from keras_transformer.text.sentences import SPACES

BREAKS = "\t\n\v\f\r\x1c\x1d\x1e\x85\u2028\u2029"  # The tab, and what `str.splitlines` splits at.
_WHITESPACE = regex.compile(f"[{SPACES}]+")
_DEEPEST_PAIR = 64


def gap_pattern(at_breaks: bool) -> str:
    """The SavedModel's RE2 pattern for edges and gaps. In Python it would take quadratic time."""
    edges = f"^[{SPACES}]+|[{SPACES}]+$"
    return f"{edges}|[{SPACES}]*[{BREAKS}][{SPACES}]*" if at_breaks else edges


def at_gaps(text: str) -> list[str]:
    """The text's pieces, of which every second is a gap: whitespace with a tab or a line break."""
    gaps = (x.span() for x in _WHITESPACE.finditer(text) if not set(x[0]).isdisjoint(BREAKS))
    cuts = [0, *itertools.chain.from_iterable(gaps), len(text)]
    return [text[start:stop] for start, stop in itertools.pairwise(cuts)]


def split(given: Sequence[Part], at_breaks: bool, unwraps: bool) -> list[list[Part]]:
    """Cut the parts into consecutive pieces, and drop nothing. Each piece with words is a run.

    No sentence continues from one run into the next. With `at_breaks`, a gap ends a run too. With
    `unwraps`, it does not if a sentence is wrapped there.
    """
    parts = grouped(_with_gaps(given, unwraps) if at_breaks else given)
    cuts, pieces = {0, len(parts)}, []
    for index in _breaks(parts):
        cuts |= {index, index + 1}
    # Two elements that touch, as <dt> and <dd> may, would merge their texts into one word.
    for index, (first, second) in enumerate(itertools.pairwise(parts), 1):
        if is_code(first, "close") and is_code(second, "open") and _touch(parts, index):
            cuts.add(index)
    for start, stop in itertools.pairwise(sorted(cuts | set(_around_cuts(parts, cuts)))):
        check_client()
        pieces += stripped(parts[start:stop], with_codes=True)
    return [piece for piece in pieces if piece]


def _with_gaps(parts: Sequence[Part], unwraps: bool) -> list[Part]:
    """The parts with a break in the place of each gap at which no sentence is wrapped."""
    lines: list[list[Part]] = [[]]
    gaps: list[str] = []
    for part in parts:
        first, *rest = at_gaps(part) if isinstance(part, str) else [part]
        lines[-1].append(first)
        for _ in rest[::2]:
            check_client("sentences")
        gaps += rest[::2]  # type: ignore[arg-type]
        lines += ([text] for text in rest[1::2])
    found = lines[0]
    for gap, line, is_wrap in zip(gaps, lines[1:], wrapping.wraps(lines, gaps), strict=True):
        found += [gap if unwraps and is_wrap else group("break", [gap]), *line]
    return merged(found)


def _breaks(parts: Sequence[Part]) -> Iterator[int]:
    """The indices of the breaks, and of the codes that must keep their order as breaks do.

    Those are the codes without a partner. So are links when all words are inside links, as in a
    navigation menu, because those words form no sentence.
    """
    pairs, links, outside, depth, link_end = partners(parts), [], [], 0, -1
    for index, part in enumerate(parts):
        depth += index in pairs and (1 if pairs[index] > index else -1)
        is_alone = is_code(part, "open", "close") and index not in pairs
        if is_alone or is_code(part, "break") or (index in pairs and depth > _DEEPEST_PAIR):
            yield index
        elif index > link_end and is_code(part, "open") and part.name == LINK:
            links += [index, link_end := pairs[index]]
        elif index > link_end:
            outside.append(part)
    yield from () if has_words(outside) else links


def _touch(parts: Sequence[Part], cut: int) -> bool:
    """Whether there is no space on either side of the codes around `cut`."""
    sides = reversed(parts[:cut]), parts[cut:]
    before, after = (next((x for x in side if isinstance(x, str)), "") for side in sides)
    return not (before[-1:].isspace() or after[:1].isspace())


def _around_cuts(parts: Sequence[Part], cuts: set[int]) -> Iterator[int]:
    """If a cut falls within a pair, also cut around both its codes."""
    cuts_so_far = list(itertools.accumulate(index in cuts for index in range(len(parts))))
    for index, partner in partners(parts).items():
        if cuts_so_far[index] != cuts_so_far[partner]:
            yield from (index, index + 1)


def stripped(parts: Sequence[Part], with_codes: bool = False) -> list[list[Part]]:
    """What stands before the words, the words, and what stands after them.

    The edges are whitespace. With `with_codes`, they also take codes that are no words, and any
    pair around all the words.
    """
    pieces = [x for part in parts for x in _at_edges(part)]
    pairs, start, stop = partners(pieces), 0, len(pieces)

    def is_edge(part: Part) -> bool:
        is_space = isinstance(part, str) and part.isspace()
        return is_space or (with_codes and is_code(part, "void", "picture", "break"))

    while start < stop:
        if is_edge(pieces[start]):
            start += 1
        elif is_edge(pieces[stop - 1]):
            stop -= 1
        elif with_codes and pairs.get(start) == stop - 1:
            start, stop = start + 1, stop - 1
        else:
            break
    return [merged(each) for each in (pieces[:start], pieces[start:stop], pieces[stop:])]


def _at_edges(part: Part) -> list[Part]:
    """A text's leading whitespace, its words and its trailing whitespace, if it has those."""
    words = part.strip() if isinstance(part, str) else ""
    return list(filter(None, text_of([part]).partition(words))) if words else [part]
