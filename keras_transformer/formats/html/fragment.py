"""Cutting some HTML into units: the runs between its block tags, and what else may change."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from keras_transformer.formats.document import Direction, Translations
from keras_transformer.formats.html.html_tokens import OpenElements, Token
from keras_transformer.formats.html.pieces import SPACES, Piece, is_inline, void, with_labels_apart
from keras_transformer.formats.source_text import Edit, edited
from keras_transformer.formats.units import COMMENT, Unit
from keras_transformer.text.parsing import parse, spell
from keras_transformer.text.segment import Code, Part, Segment
from keras_transformer.text.syntaxes import dialects
from keras_transformer.text.syntaxes.syntax import Syntaxes
from keras_transformer.text.syntaxes.tags import is_an_icon


class _Stretch(NamedTuple):
    """A run of text and inline tags, a block's tag, or a block of code, with its span."""

    kind: str
    pieces: list[Piece]
    start: int
    stop: int


class HtmlFragment:
    """Some HTML, which starts on `first_line` of its file, within `elements`.

    Attributes:
        units: The units, whose spans count from the start of the fragment. An element in another
            language is cut like any other, so that a page and its translation have the same units.
    """

    def __init__(
        self,
        tokens: list[Token],
        elements: OpenElements,
        direction: Direction,
        first_line: int = 1,
        syntaxes: Syntaxes = dialects.HTML_TEXT,
    ) -> None:
        pieces = [Piece(x, elements, direction, f"line {first_line + x.line - 1}") for x in tokens]
        self._text, self._syntaxes = _spelled(pieces), syntaxes
        self.units = list(self._units(list(_stretches(pieces))))
        self.segments = [segment for unit in self.units for segment in unit.segments]

    def spelling(self, translations: Translations) -> str:
        """The translated HTML."""
        edits = (Edit(x.start, x.stop, x.spell(translations)) for x in self.units if x.spell)
        return edited(self._text, edits)

    def _units(self, stretches: list[_Stretch]) -> Iterator[Unit]:
        for index, stretch in enumerate(stretches):
            kind, pieces, start, stop = stretch
            if kind == "text":
                yield from self._run(stretch, _element(stretches[max(index - 1, 0) : index + 2]))
            elif kind == "code" or pieces[0].may_change:
                source = self._text[start:stop]
                if pieces[0].token.name == "option" and index + 1 < len(stretches):
                    label = _spelled(stretches[index + 1].pieces)
                    pieces[0].keep_value(label if stretches[index + 1].kind == "text" else "")
                    source += label
                outer = _element(stretches[index : index + 3]) or (start, stop)
                write = functools.partial(_spelling, pieces)
                yield Unit(kind, start, stop, outer, _attributes(pieces), write, source=source)

    def _run(self, run: _Stretch, element: tuple[int, int] | None) -> Iterator[Unit]:
        text = self._text[run.start : run.stop]
        content, start = text.strip(SPACES), run.stop - len(text.lstrip(SPACES))
        tokens = [piece.token for piece in run.pieces]
        if all(is_a_comment(x) or not x.spelling.strip(SPACES) for x in tokens):
            stops = itertools.accumulate(len(token.spelling) for token in tokens)
            for token, stop in zip(tokens, stops, strict=True):
                span = run.start + stop - len(token.spelling), run.start + stop
                yield from [Unit(COMMENT, *span, span)] if is_a_comment(token) else ()
            return
        parts = with_labels_apart(list(_parts(run.pieces)))
        for index, strip in ((0, str.lstrip), (-1, str.rstrip)):
            if isinstance(part := parts[index], str):
                parts[index] = strip(part, SPACES)
        texts = (x for x in run.pieces if x.token.kind == "text" and not x.is_kept)
        first = next((piece for piece in texts if piece.token.spelling.strip()), None)
        own = [parse(parts, self._syntaxes, first.place, is_prose=True)] if first else []

        def write(translations: Translations) -> str:
            found = spell(own[0], translations[own[0]]) if own else parts
            texts = (x if isinstance(x, str) else _spelling(x.value, translations) for x in found)
            return "".join(texts).strip(SPACES)  # A kept text may have white space at its edges.

        span, segments = (start, start + len(content)), own + _attributes(run.pieces)
        source = " ".join(content.split())
        yield Unit("text", *span, element or span, segments, write, source=source)


def is_a_comment(token: Token) -> bool:
    """Whether the token is a comment, and not a declaration or PHP code."""
    return token.spelling.startswith("<!--")


def _spelled(pieces: Sequence[Piece]) -> str:
    return "".join(piece.token.spelling for piece in pieces)


def _spelling(pieces: Sequence[Piece], translations: Translations) -> str:
    return "".join(piece.spelling(translations) for piece in pieces)


def _attributes(pieces: Sequence[Piece]) -> list[Segment]:
    return [segment for piece in pieces for segment in piece.segments.values()]


def _element(stretches: list[_Stretch]) -> tuple[int, int] | None:
    """The span of the stretches, if they are a start tag, a run and the matching end tag."""
    if [each.kind for each in stretches] != ["tag", "text", "tag"]:
        return None
    first, last = stretches[0].pieces[0].token, stretches[2].pieces[0].token
    is_whole = (first.kind, last.kind, first.name) == ("start", "end", last.name)
    return (stretches[0].start, stretches[2].stop) if is_whole else None


def _stretches(pieces: list[Piece]) -> Iterator[_Stretch]:
    position = 0
    for kind, group in itertools.groupby(_kinds(pieces), lambda pair: pair[0]):
        groups = [own for _, own in group]
        for own in [list(itertools.chain(*groups))] if kind == "text" else groups:
            start, position = position, position + len(_spelled(own))
            yield _Stretch(kind, own, start, position)


def _kinds(pieces: list[Piece]) -> Iterator[tuple[str, list[Piece]]]:
    """Each element of code and each other piece, with the kind of stretch that it belongs to."""
    for is_code, group in itertools.groupby(pieces, lambda piece: piece.is_code):
        own = list(group)
        if is_code:
            yield "text" if is_inline(own[0].token) and is_inline(own[-1].token) else "code", own
            continue
        for piece in own:
            token = piece.token
            is_in_a_run = token.kind == "text" or is_inline(token) or token.name == "br"
            yield "text" if is_in_a_run else "tag", [piece]


def _parts(pieces: Sequence[Piece]) -> Iterator[Part]:
    """The parts of a run. Each code's value is the pieces that it stands for."""
    for is_kept, group in itertools.groupby(pieces, lambda piece: piece.is_kept):
        if not is_kept:
            yield from (x.token.spelling if x.token.kind == "text" else x.code([x]) for x in group)
            continue
        own = list(group)
        first = own[0].token
        has_text = any(x.token.kind == "text" and x.token.spelling.strip() for x in own)
        if "text" in (first.kind, own[-1].token.kind):  # The kept element is larger than the run.
            yield Code("break", _spelled(own), value=own)
        elif is_an_icon(first.spelling):
            yield Code("picture", _spelled(own), value=own)
        else:
            yield Code("word" if has_text else void(first), _spelled(own), value=own)
