"""HTML pages and fragments. Tags keep their spelling, except where an attribute is translated."""

import html
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import babel

from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import base_language
from keras_transformer.formats.document import (
    VISIBLE,
    Code,
    Direction,
    Document,
    Part,
    Segment,
    Translations,
    is_changed,
    text_of,
)
from keras_transformer.formats.html.html_tokens import (
    INLINE,
    OpenElements,
    Token,
    UnreadableError,
    tokenize,
)
from keras_transformer.formats.html.start_tags import with_attribute
from keras_transformer.formats.source_text import SourceText
from keras_transformer.formats.xml.xml_stream import declared_encoding

_TEXT_ATTRIBUTES = ("alt", "title", "placeholder", "label", "aria-label", "aria-description")
_PICTURES = ("img", "picture", "svg")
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
        self.segments = {name: Segment([token.attributes[name]], place) for name in names}
        self._values = dict(_language_attributes(token, direction)) if not is_marked else {}

    def spelling(self, translations: Translations) -> str:
        """The token for the translated page."""
        changed = (each for each in self.segments.items() if is_changed(each[1], translations))
        values = {name: text_of(translations[segment].parts) for name, segment in changed}
        tag = self.token.spelling
        for name, value in (values | self._values).items():
            tag = with_attribute(tag, name, value)
        return tag

    def code(self, value: object) -> Code:
        """The code for this tag or comment within a sentence."""
        kind, name = self.token.kind, self.token.name
        if name == "br" or (name and name not in INLINE):
            return Code("break", value)
        if kind == "template":  # Only a tag that prints a value may move within its sentence.
            is_value = self.token.spelling.startswith(("{{", "<%="))
            return Code("word" if is_value else "break", value, self.token.spelling)
        if kind in ("start", "end"):
            return Code("open" if kind == "start" else "close", value, name)
        return _void(self.token, value)


def _void(token: Token, value: object) -> Code:
    return Code("void", value, VISIBLE if token.name in _PICTURES else "")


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
            yield name, direction.target.replace("_", "-")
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
        self, tokens: list[Token], elements: OpenElements, direction: Direction, first_line: int = 1
    ) -> None:
        pieces = [Piece(x, elements, direction, f"line {first_line + x.line - 1}") for x in tokens]
        self._runs = list(_runs(pieces))
        self.segments = [run.segment for run in self._runs if run.segment]
        self.segments += [segment for piece in pieces for segment in piece.segments.values()]

    def spelling(self, translations: Translations) -> str:
        """The translated HTML."""

        def spell(part: Part) -> str:
            if isinstance(part, str):
                return html.escape(part, quote=False).replace("\xa0", "&#160;")
            return "".join(piece.spelling(translations) for piece in part.value)

        return "".join(
            "".join(map(spell, translations[segment].parts))
            if segment and is_changed(segment, translations)
            else spell(Code("void", pieces))
            for pieces, segment in self._runs
        )


def _runs(pieces: list[Piece]) -> Iterator[_Run]:
    """Group the pieces into the runs between block tags."""
    run: list[tuple[Part, list[Piece]]] = []
    for part, own in [*_parts(pieces), (None, [])]:
        if part is not None:
            run.append((part, own))
            continue
        texts = [own[0] for part, own in run if isinstance(part, str) and part.strip()]
        segment = Segment([part for part, _ in run], texts[0].place) if texts else None
        yield _Run([piece for _, group in run for piece in group], segment)
        yield _Run(own, None)
        run = []


def _parts(pieces: Sequence[Piece]) -> Iterator[tuple[Part | None, list[Piece]]]:
    """Each part with the pieces that it stands for. A block's tag, which ends a run, has None."""
    for is_kept, group in itertools.groupby(pieces, lambda piece: piece.is_kept):
        own = list(group)
        if is_kept:
            first, last = own[0].token, own[-1].token
            has_text = any(x.token.text.strip() for x in own)
            is_inline = first.name in INLINE and last.name in INLINE
            code = Code("word", own) if has_text else _void(first, own)
            yield code if is_inline else None, own
            continue
        for piece in own:
            token = piece.token
            if token.kind == "text":
                yield token.text, [piece]
            else:
                is_inline = token.name in INLINE or token.kind in ("template", "other")
                yield piece.code([piece]) if is_inline else None, [piece]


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
