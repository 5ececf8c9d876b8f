"""Cutting HTML into tokens that keep their spelling, and tracking what is not to be translated."""

import html.parser
import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from keras_transformer.core.languages import base_language
from keras_transformer.text.markup_items import BLOCK_TAGS

VOID = frozenset("area base br col embed hr img input link meta param source track wbr".split())
# A sentence continues across the tags of these elements.
INLINE = frozenset(
    """a abbr acronym b bdi bdo big br cite code data del dfn em font i img ins kbd mark math
    picture q s samp small source span strike strong sub sup svg time tt u var wbr""".split()
)
_NOT_PROSE = frozenset("code kbd math pre samp script style svg textarea tt var".split())
# The end tag of each of these elements is optional, and these start tags imply it.
_ENDED_BY = {"li": {"li"}, "option": {"option"}, "tr": {"tr"}}
_ENDED_BY |= {name: {"dt", "dd"} for name in ("dt", "dd")}
_ENDED_BY |= {name: {"td", "th", "tr"} for name in ("td", "th")}
_ENDED_BY["p"] = set(BLOCK_TAGS) - {"br"}
_TEMPLATE_TAGS = {"{{": "}}", "{%": "%}", "{#": "#}", "<%": "%>"}


Kind = Literal["start", "end", "void", "text", "template", "other"]
_Attributes = Sequence[tuple[str, str | None]]


class Token(NamedTuple):
    """A tag, a text, a template's tag, or something else, such as a comment.

    A void tag has no end tag.
    """

    kind: Kind
    spelling: str
    line: int  # Counted from 1.
    name: str = ""  # A tag's name in lower case.
    attributes: Mapping[str, str] = {}

    @property
    def text(self) -> str:
        """The text with its entities resolved. It is empty for a token that is no text."""
        return html.unescape(self.spelling) if self.kind == "text" else ""


class UnreadableError(ValueError):
    """The HTML has a tag, a comment or a script that never ends. The argument is its line."""


class _Tokenizer(html.parser.HTMLParser):
    """Python's parser reports positions, which lxml does not, so the page can keep its bytes."""

    def __init__(self) -> None:
        super().__init__()
        self.found: list[tuple[tuple[int, int], Token]] = []

    def _add(self, kind: Kind, name: str = "", attributes: _Attributes = ()) -> None:
        values = {key: value or "" for key, value in reversed(attributes)}
        position = self.getpos()
        self.found.append((position, Token(kind, "", position[0], name, values)))

    def handle_starttag(self, tag: str, attrs: _Attributes) -> None:
        self._add("void" if tag in VOID else "start", tag, attrs)

    def handle_startendtag(self, tag: str, attrs: _Attributes) -> None:
        self._add("void", tag, attrs)

    def handle_endtag(self, tag: str) -> None:
        self._add("end", tag)

    def handle_data(self, data: str) -> None:
        if (
            not self.found or self.found[-1][1].kind != "text"
        ):  # A lone < comes as a text of its own.
            self._add("text")

    def handle_comment(self, data: str) -> None:
        self._add("other")

    handle_decl = handle_pi = unknown_decl = handle_comment  # type: ignore[assignment]


def tokenize(text: str) -> list[Token]:
    """The tokens, whose spellings together are the text."""
    # The parser is never closed, because `close` takes quadratic time on unfinished tags. Instead,
    # a last comment makes it finish the text, and shows that it has read everything before.
    parser, lines = _Tokenizer(), text.split("\n")
    try:
        parser.feed(_with_php_blanked(text) + "<!---->")
    except (AssertionError, ValueError) as error:  # A faulty `<![`, or an endless `&#999...`.
        raise UnreadableError(parser.getpos()[0]) from error
    line_starts = [0, *itertools.accumulate(len(line) + 1 for line in lines)]
    starts = [line_starts[line - 1] + column for (line, column), _ in parser.found]
    if starts[-1:] != [len(text)]:
        raise UnreadableError(
            parser.found[-1][1].line if not parser.rawdata else parser.getpos()[0]
        )
    spans = itertools.pairwise([0, *starts[1:]])
    tokens = (
        x._replace(spelling=text[a:b]) for (_, x), (a, b) in zip(parser.found, spans, strict=False)
    )
    return [each for token in tokens for each in _split_at_template_tags(token)]


def _with_php_blanked(text: str) -> str:
    """The text with a space for each > within PHP code, at which the parser would end that code."""
    first, *rest = text.split("<?")
    parts = (each.partition("?>") for each in rest)
    return "<?".join([first, *(x.replace(">", " ") + y + z if y else x for x, y, z in parts)])


def _split_at_template_tags(token: Token) -> Iterator[Token]:
    """Cut tags such as `{{ name }}` out of a text, so that they keep their spelling."""
    text, done, line = token.spelling, 0, token.line
    tags = {x: y for x, y in _TEMPLATE_TAGS.items() if token.kind == "text" and x in text}
    for start in range(len(text)) if tags else ():
        if start < done or (opening := text[start : start + 2]) not in tags:
            continue
        if (end := text.find(tags[opening], start + 2)) < 0:
            del tags[opening]
            continue
        yield token._replace(spelling=text[done:start], line=line)
        yield Token("template", text[start : end + 2], line)
        line += text.count("\n", done, end)
        done = end + 2
    yield token._replace(spelling=text[done:], line=line)


class _Element(NamedTuple):
    name: str
    is_marked: bool  # True under translate="no", or in another language than the source's.
    is_code: bool


class OpenElements:
    """Follows a page's tags, to tell whether the text at the present position must stay."""

    def __init__(self, source_language: str | None, is_kept: bool = False) -> None:
        self._language = source_language and base_language(source_language)
        self._stack, self._counts = [_Element("", is_kept, False)], Counter[str]()

    @property
    def is_kept(self) -> bool:
        """Whether a text here stays as it is."""
        return self._stack[-1].is_marked or self._stack[-1].is_code

    def read(self, token: Token) -> tuple[bool, bool]:
        """Move past a token.

        Return whether its element's text stays, and whether the author asked for that with
        `translate`, a class or `lang`.
        """
        element = self._stack[-1]
        if token.kind == "end" and self._counts[token.name]:
            while (element := self._pop()).name != token.name:
                pass
        elif token.kind in ("start", "void"):
            while token.name in _ENDED_BY.get(self._stack[-1].name, ()):
                self._pop()
            element = self._element(token)
            if token.kind == "start":
                self._stack.append(element)
                self._counts[token.name] += 1
        return element.is_marked or element.is_code, element.is_marked

    def _pop(self) -> _Element:
        self._counts[self._stack[-1].name] -= 1
        return self._stack.pop()

    def _element(self, tag: Token) -> _Element:
        parent, attributes = self._stack[-1], tag.attributes
        translate = attributes.get("translate", "inherit").lower()
        # The root's language is often a template's default, so it marks nothing.
        language = attributes.get("lang") if tag.name not in ("html", "body") else None
        is_marked = (
            translate == "no"
            or "notranslate" in attributes.get("class", "").split()
            or bool(language and self._language and base_language(language) != self._language)
            or (parent.is_marked and translate not in ("yes", ""))
        )
        return _Element(tag.name, is_marked, parent.is_code or tag.name in _NOT_PROSE)
