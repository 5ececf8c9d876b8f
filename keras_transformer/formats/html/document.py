"""HTML pages and fragments. Tags keep their spelling, except where an attribute is translated."""

import html
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import babel

from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import base_language
from keras_transformer.formats.document import Direction, Document, Translations
from keras_transformer.formats.html.html_tokens import (
    OpenElements,
    Token,
    UnreadableError,
    tokenize,
)
from keras_transformer.formats.html.start_tags import spelled_value, with_attribute
from keras_transformer.formats.source_text import SourceText
from keras_transformer.formats.xml.xml_stream import declared_encoding
from keras_transformer.text.parsing import is_changed, parse, spell, spell_text
from keras_transformer.text.segment import (
    Code,
    Kind,
    Part,
    Segment,
    codes_in,
    has_words,
    is_code,
    partners,
    text_of,
)
from keras_transformer.text.syntaxes import dialects
from keras_transformer.text.syntaxes.syntax import Syntaxes
from keras_transformer.text.syntaxes.tags import INLINE, PICTURES

_TEXT_ATTRIBUTES = ("alt", "title", "placeholder", "label", "aria-label", "aria-description")
_TEXT_IN_META = ("title", "description", "keywords", "alt")  # Also after og: or twitter:.


class Piece:
    """A token as it is written into the translation, with any attributes to translate or set.

    Attributes:
        is_kept: Whether it belongs to an element whose text stays, such as `code`.
        segments: The segment of each attribute that holds text.
    """

    def __init__(
        self, token: Token, elements: OpenElements, direction: Direction, place: str
    ) -> None:
        self.token, self.place = token, place
        is_within_kept = elements.is_kept
        self.is_kept, is_marked = elements.read(token)
        is_marked = is_marked or (is_within_kept and self.is_kept)
        names = [] if is_marked else filter(token.attributes.get, _text_attributes(token))
        values = {name: spelled_value(token.spelling, name) for name in names}
        syntaxes = dialects.HTML_ATTRIBUTE
        self.segments = {x: parse(y, syntaxes, place, is_prose=True) for x, y in values.items()}
        self._values = dict(_language_attributes(token, direction)) if not is_marked else {}

    def spelling(self, translations: Translations) -> str:
        """The token for the translated page."""
        found = ((name, segment, translations[segment]) for name, segment in self.segments.items())
        values = {name: spell_text(x, y) for name, x, y in found if is_changed(x, y)}
        tag = self.token.spelling
        for name, value in (values | self._values).items():
            tag = with_attribute(tag, name, value)
        return tag

    def code(self, value: object) -> Code:
        """The code for this tag or comment within a sentence."""
        token = self.token
        kinds: dict[str, Kind] = {"start": "open", "end": "close"}
        kind = kinds.get(token.kind, _void(token)) if _is_inline(token) else "break"
        return Code(kind, token.spelling, token.name, value)


def _void(token: Token) -> Kind:
    return "picture" if token.name in PICTURES else "void"


def _is_inline(token: Token) -> bool:
    return token.kind == "other" or token.name in INLINE or _is_a_control(token.name)


def _is_a_control(name: str) -> bool:
    return name in ("button", "label", "output") or "-" in name  # A custom element has a hyphen.


def with_labels_apart(parts: list[Part]) -> list[Part]:
    """Make breaks of the tags of each button or custom element that is no part of a sentence.

    It is part of one if there are words outside such elements, and if text follows it or its own
    text starts in lower case.
    """
    pairs, controls, outside, end = partners(parts), [], [], -1
    for index, part in enumerate(parts):
        if index > end and is_code(part, "open") and _is_a_control(part.name) and index in pairs:
            controls.append((index, end := pairs[index]))
        elif index > end:
            outside.append(part)
    is_a_sentence = has_words(outside)
    for start, stop in controls:
        is_followed = text_of(parts[stop + 1 : stop + 2]).strip()
        if not (is_a_sentence and (is_followed or text_of(parts[start:stop])[:1].islower())):
            for code in codes_in([parts[start], parts[stop]]):
                code.kind = "break"
    return parts


def _text_attributes(tag: Token) -> Iterator[str]:
    attributes = tag.attributes
    yield from _TEXT_ATTRIBUTES if tag.name not in ("link", "style") else ()
    if tag.name == "input" and attributes.get("type", "").lower() in ("button", "reset", "submit"):
        yield "value"
    meaning = attributes.get("name") or attributes.get("property", "")
    if tag.name == "meta" and meaning.lower().rpartition(":")[2] in _TEXT_IN_META:
        yield "content"


def _language_attributes(tag: Token, direction: Direction) -> Iterator[tuple[str, str]]:
    if not direction.target or tag.kind != "start":
        return
    for name in ("lang", "xml:lang"):
        if name in tag.attributes or (tag.name, name) == ("html", "lang"):
            yield name, html.escape(direction.target.replace("_", "-"))
    language = base_language(direction.target)
    if tag.name == "html" and babel.localedata.exists(language):
        writing = babel.Locale(language).text_direction
        yield from [("dir", writing)] if writing != tag.attributes.get("dir", "ltr") else ()


class _Run(NamedTuple):
    """Consecutive pieces. They have a segment if they are text and inline tags."""

    pieces: list[Piece]
    segment: Segment | None


class HtmlFragment:
    """The segments of some HTML, which starts on `first_line` of its file, within `elements`."""

    def __init__(
        self,
        tokens: list[Token],
        elements: OpenElements,
        direction: Direction,
        first_line: int = 1,
        syntaxes: Syntaxes = dialects.HTML_TEXT,
    ) -> None:
        pieces = [Piece(x, elements, direction, f"line {first_line + x.line - 1}") for x in tokens]
        self._runs = list(_runs(pieces, syntaxes))
        self.segments = [run.segment for run in self._runs if run.segment]
        self.segments += [segment for piece in pieces for segment in piece.segments.values()]

    def spelling(self, translations: Translations) -> str:
        """The translated HTML."""

        def spelled(part: Part) -> str:
            if isinstance(part, str):
                return part
            return "".join(piece.spelling(translations) for piece in part.value)

        return "".join(
            "".join(map(spelled, spell(x, translations[x]) if x else [Code("void", value=pieces)]))
            for pieces, x in self._runs
        )


def _runs(pieces: list[Piece], syntaxes: Syntaxes) -> Iterator[_Run]:
    """Group the pieces into the runs between block tags."""
    run: list[tuple[Part, list[Piece]]] = []
    for part, own in [*_parts(pieces), (None, [])]:
        if part is not None:
            run.append((part, own))
            continue
        texts = [own[0] for part, own in run if isinstance(part, str) and part.strip()]
        parts, segment = with_labels_apart([part for part, _ in run]), None
        if texts:
            segment = parse(parts, syntaxes, texts[0].place, is_prose=True)
        yield _Run([piece for _, group in run for piece in group], segment)
        yield _Run(own, None)
        run = []


def _parts(pieces: Sequence[Piece]) -> Iterator[tuple[Part | None, list[Piece]]]:
    """Each part with the pieces that it stands for. A block's tag, which ends a run, has None."""
    for is_kept, group in itertools.groupby(pieces, lambda piece: piece.is_kept):
        own = list(group)
        if is_kept:
            first, last = own[0].token, own[-1].token
            has_text = any(x.token.kind == "text" and x.token.spelling.strip() for x in own)
            text = "".join(piece.token.spelling for piece in own)
            code = Code("word" if has_text else _void(first), text, value=own)
            yield code if _is_inline(first) and _is_inline(last) else None, own
            continue
        for piece in own:
            if piece.token.kind == "text":
                yield piece.token.spelling, [piece]
            else:
                is_in_a_run = _is_inline(piece.token) or piece.token.name == "br"
                yield piece.code([piece]) if is_in_a_run else None, [piece]


class HtmlText(Document):
    """A page or a fragment that is given as a string. Its translation is written in UTF-8."""

    def __init__(self, text: str, name: str) -> None:
        self.name = name
        try:
            self._tokens = tokenize(text)
        except UnreadableError as error:
            raise InputError(
                f"{name}, line {error}: a tag, a comment or a script does not end. End it, or "
                "write < as &lt;."
            ) from error

    def segments(self, direction: Direction) -> list[Segment]:
        """The text between block tags, the title, and the attributes that hold text."""
        self._fragment = HtmlFragment(self._tokens, OpenElements(direction.source), direction)
        return self._fragment.segments

    def write(self, translations: Translations) -> bytes:
        """The translated HTML."""
        return self._encode(self._fragment.spelling(translations))

    def _encode(self, text: str) -> bytes:
        return text.encode()


class HtmlPage(HtmlText):
    """An HTML file, which keeps its encoding."""

    def __init__(self, data: bytes, name: str) -> None:
        declared = declared_encoding(data) or _declared_charset(data)
        self._source = SourceText(data, name, declared)
        super().__init__(self._source.text, name)
        # A browser has to guess the encoding of a page that declares none, so it must stay ASCII.
        is_page = any(token.name == "html" for token in self._tokens if token.kind == "start")
        self._needs_ascii = is_page and data.isascii() and not declared

    def _encode(self, text: str) -> bytes:
        if self._needs_ascii:
            return text.encode("ascii", "xmlcharrefreplace")
        return self._source.encode(text)


def _declared_charset(data: bytes) -> str | None:
    """The charset of a `meta` tag, which HTML requires to be in the first 1,024 bytes."""
    start = data[:1024].decode("latin-1").lower()
    value = start.partition("<meta")[2].partition("charset=")[2].lstrip("\"' ")
    name = "".join(itertools.takewhile(lambda x: x.isalnum() or x in "-_", value))
    # Browsers read both of these as windows-1252, which has more characters.
    return "cp1252" if name in ("iso-8859-1", "us-ascii") else name or None
