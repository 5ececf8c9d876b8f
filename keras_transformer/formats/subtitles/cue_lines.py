"""The lines of subtitles: their tags, and sharing a translation out among several of them."""

import html
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex

from keras_transformer.text.segment import Code, Part, codes_in, partners, text_of
from keras_transformer.text.units import UNIT

TAG = r"<[\w/][^<>]*+>|\{\\[^{}]*+\}|(?<!\b[A-Z]:)\\h"
_TAG = regex.compile(f"({TAG})")
# A dash or >> starts a speaker's turn, and musical notes enclose lyrics.
_SIGNS_AT_THE_END = "♪♫ \t"
_SIGNS_AT_EDGES = "-–—>" + _SIGNS_AT_THE_END
_PUNCTUATION_BONUS = 8  # A cut may move this many characters in order to follow a comma or a stop.


class CueLine(NamedTuple):
    """One line of a cue. The tags and signs of `before` and `after` stay at its edges."""

    before: str
    parts: list[Part]
    after: str


def parse_cue(lines: Sequence[str], has_entities: bool) -> list[CueLine]:
    """Split each line into its words and its edges. Tags around whole lines go to the edges."""
    rows = [list(_parts(line, has_entities)) for line in lines]
    flat = [part for row in rows for part in row]
    partner = {flat[index]: flat[other] for index, other in partners(flat).items()}

    def is_edge(part: Part) -> bool:
        return isinstance(part, Code) or not part.strip(_SIGNS_AT_EDGES)

    at_edges = {
        x for row in rows for way in (row, row[::-1]) for x in itertools.takewhile(is_edge, way)
    }

    def stays(part: Part) -> bool:
        return is_edge(part) and partner.get(part, part) in at_edges

    found = []
    for row in rows:
        start = len(list(itertools.takewhile(stays, row)))
        stop = len(row) - len(list(itertools.takewhile(stays, row[start:][::-1])))
        before, after = (spelling(edge, has_entities) for edge in (row[:start], row[stop:]))
        found.append(CueLine(before, row[start:stop], after))
    return found


def _parts(line: str, has_entities: bool) -> Iterator[Part]:
    r"""Split a line into tags such as `<i>` and `{\an8}`, words, and the signs around the words."""
    for index, piece in enumerate(_TAG.split(line)):
        if index % 2:
            yield _code(piece)
            continue
        text = html.unescape(piece) if has_entities else piece
        words = text.lstrip(_SIGNS_AT_EDGES).rstrip(_SIGNS_AT_THE_END)
        if words[:1].isdigit() and f"-{words}" in text:  # This dash is a minus sign.
            words = f"-{words}"
        yield from filter(None, text.partition(words) if words else [text])


def _code(tag: str) -> Code:
    if tag == "\\h":  # This is the hard space of ASS.
        return Code("picture", tag)
    name = "".join(itertools.takewhile(str.isalpha, tag.lstrip("</").lower()))
    if not name:
        return Code("void", tag)
    return Code("close" if tag.startswith("</") else "open", tag, f"<{name}>")


def spelling(parts: Sequence[Part], has_entities: bool) -> str:
    """The parts as they are written in the file. Only WebVTT has entities."""
    texts = (
        x.text if isinstance(x, Code) else html.escape(x, False) if has_entities else x
        for x in parts
    )
    return "".join(texts)


def share_out(parts: Sequence[Part], sources: Sequence[str]) -> list[list[Part]]:
    """Cut a translation between words into one share for each source, of a proportional length.

    A pair of tags that a cut divides is closed before the cut and opened again after it. If there
    are fewer words than sources, the last shares are empty.
    """
    words = _words(parts)
    ends = list(itertools.accumulate(len(text_of(word)) for word in words))
    source_ends = list(itertools.accumulate(len(source) + 1 for source in sources))
    cuts = [0]
    for index, source in enumerate(sources[:-1]):
        wanted = ends[-1] * source_ends[index] / source_ends[-1]

        def cost(cut: int, wanted: float = wanted, source: str = source) -> float:
            follows_a_sign = not text_of(words[cut - 1])[-1:].isalnum()
            # The bonus counts twice if the source is also cut after punctuation.
            bonus = (
                _PUNCTUATION_BONUS * (1 if source[-1:].isalnum() else 2) if follows_a_sign else 0
            )
            return abs(ends[cut - 1] - wanted) - bonus

        choices = range(cuts[-1] + 1, len(words) - (len(sources) - index - 2))
        cuts.append(min(choices, key=cost, default=min(cuts[-1] + 1, len(words))))
    closing = {parts[start]: parts[stop] for start, stop in partners(parts).items() if start < stop}
    shares, opened = [], list[Part]()
    for start, stop in itertools.pairwise([*cuts, len(words)]):
        own = [part for word in words[start:stop] for part in word]
        starts_with_a_space = bool(own) and isinstance(own[0], str) and own[0].isspace()
        share = [*opened, *(own[1:] if starts_with_a_space else own)]
        for code in codes_in(own):
            opened = (
                [*opened, code]
                if code in closing
                else [x for x in opened if closing[x] is not code]
            )
        shares.append([*share, *(closing[code] for code in reversed(opened))] if own else [])
    return shares


def _words(parts: Sequence[Part]) -> list[list[Part]]:
    """The runs of parts between which a line may end. Each starts with the space before it."""
    words: list[list[Part]] = [[]]
    for part in parts:
        if isinstance(part, Code):
            words[-1].append(part)
            continue
        for space, unit in UNIT.findall(part):
            is_space = unit == " "
            # Chinese and Japanese have no spaces, and may be cut before any of their characters.
            is_unspaced = len(unit) == 1 and unit.isalpha() and unit >= "\u3040" and unit < "\ua000"
            starts_a_word = is_space or is_unspaced or (space and unit not in "!?:;»")
            if starts_a_word and text_of(words[-1]).strip():
                words.append([])
            words[-1] += filter(None, (space, unit))
    return words
