"""Cutting HTML into tokens that keep their spelling, and tracking what is not to be translated."""

import html.parser
import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import regex

from keras_transformer.core.clients import Nodes
from keras_transformer.core.languages import base_language
from keras_transformer.text.syntaxes.tags import BLOCKS, NOT_PROSE, VOID, is_an_icon

# The end tag of each of these elements is optional, and these start tags imply it.
_ENDED_BY = {"li": {"li"}, "option": {"option"}, "tr": {"tr"}}
_ENDED_BY |= {name: {"dt", "dd"} for name in ("dt", "dd")}
_ENDED_BY |= {name: {"td", "th", "tr"} for name in ("td", "th")}
_ENDED_BY["p"] = set(BLOCKS) - {"br"}
_ENDED_BY["option"].add("optgroup")
# These are the names of MDX components whose content is code.
_SHOWS_CODE = regex.compile(r"(?:[A-Z][a-z]++)?(?:Code(?:Block)?|Pre|Kbd|Math|Mermaid)$")


Kind = Literal["start", "end", "void", "text", "other"]
_Attributes = Sequence[tuple[str, str | None]]


class Token(NamedTuple):
    """A tag, a text, or something else, such as a comment.

    A void tag has no end tag.
    """

    kind: Kind
    spelling: str
    line: int  # Counted from 1.
    name: str = ""  # A tag's name in lower case.
    attributes: Mapping[str, str] = {}


class UnreadableError(ValueError):
    """The HTML has a tag, a comment or a script that never ends. The argument is its line.

    Attributes:
        start: Where it starts in the text, or None if the fault is not that the text ends in it.
    """

    def __init__(self, line: int, start: int | None = None) -> None:
        super().__init__(line)
        self.start = start


class _Tokenizer(html.parser.HTMLParser):
    """Python's parser reports positions, which lxml does not, so the page can keep its bytes."""

    def __init__(self) -> None:
        super().__init__()
        self.found: list[tuple[tuple[int, int], Token]] = Nodes()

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
        # The parser reports a lone < as a text of its own, so adjacent texts are joined.
        if not self.found or self.found[-1][1].kind != "text":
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
        # A script that does not end begins at its start tag, which the parser has reported.
        is_unreported = parser.rawdata and not parser.cdata_elem
        opening = (
            x for x, y in reversed(parser.found) if y.kind == "start" or not parser.cdata_elem
        )
        line, column = parser.getpos() if is_unreported else next(opening)
        raise UnreadableError(line, line_starts[line - 1] + column)
    spans = itertools.pairwise([0, *starts[1:]])
    return [
        x._replace(spelling=text[a:b]) for (_, x), (a, b) in zip(parser.found, spans, strict=False)
    ]


def _with_php_blanked(text: str) -> str:
    """The text with a space for each > within PHP code, at which the parser would end that code."""
    first, *rest = text.split("<?")
    parts = (each.partition("?>") for each in rest)
    return "<?".join([first, *(x.replace(">", " ") + y + z if y else x for x, y, z in parts)])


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

        Return whether its element holds code or an icon's name, and whether the author has marked
        it as not to be translated, with `translate`, a class or `lang`.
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
        return element.is_code, element.is_marked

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
        is_code = tag.name in NOT_PROSE or is_an_icon(tag.spelling) or _SHOWS_CODE.match(tag.name)
        return _Element(tag.name, is_marked, parent.is_code or bool(is_code))
