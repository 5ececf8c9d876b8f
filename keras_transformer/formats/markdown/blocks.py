"""The blocks of a parsed Markdown page as units, each with its place in the file."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import regex
from markdown_it.token import Token

from keras_transformer.formats.document import Translations
from keras_transformer.formats.html import html_tokens
from keras_transformer.formats.html.fragment import HtmlFragment
from keras_transformer.formats.markdown import jsx
from keras_transformer.formats.markdown.anchors import Heading
from keras_transformer.formats.markdown.inline import Context, InlineText
from keras_transformer.formats.markdown.site_blocks import GRID
from keras_transformer.formats.source_text import SourceText
from keras_transformer.formats.units import COMMENT, Unit
from keras_transformer.text.parsing import is_changed, parse, spell_text
from keras_transformer.text.segment import Segment
from keras_transformer.text.syntaxes.dialects import HTML_ATTRIBUTE, HTML_IN_MARKDOWN

_ENDS_OF_RAW_TEXT = {"<script": "</script", "<style": "</style", "<!--": "-->"}
_LEAVES = {"fence": "code", "code_block": "code", "hr": "line"}
_LEAVES |= dict.fromkeys(["math_block", "math_block_label"], "code")
_MARKERS = regex.compile(r"(?:[ \t>]|(?:[-+*:]|\d{1,9}[.)])(?=[ \t]|$))*+")
_QUOTES = regex.compile(r"[ \t>]*+")
# This is the check box of a task, or the colon that starts a definition.
_BOX_OR_COLON = regex.compile(r"(?:(?:\[[ xX]\]|:)[ \t])?\s*+")
_NEXT_LINE = regex.compile(r"(?<=[\r\n])[ \t]*+>[ \t>]*+")
_BLANK_LINES = regex.compile(r"\n(?:[ \t]*+\n)++")
# MkDocs shows this attribute of a heading in the table of contents.
_TOC_LABEL = regex.compile(r'(?<=\bdata-toc-label=")[^"<]++(?=")')
_BRACES_AS_ENTITIES = {ord("{"): "&#123;", ord("}"): "&#125;"}


class _Text(NamedTuple):
    """A block's content as the parser gives it, and how to translate that."""

    kind: str
    content: str
    segments: Sequence[Segment] = ()
    spell: Callable[[Translations], str] | None = None
    plain: str = ""  # The text as a reader sees it.


class Target(NamedTuple):
    """A heading or a tab that a link may lead to.

    `start` is its unit's position in the file. A site generator makes its anchor from `title`.
    """

    start: int
    heading: Heading
    title: str


class Blocks:
    """Reads the tokens of one page. `lines` are the page's lines as the parser has read them.

    Attributes:
        headings, tabs: What a link may lead to.
        left_alone: How many texts are marked as not to be translated, or cannot be.
        warnings: Messages for the user, each of which starts with a line's number.
    """

    def __init__(self, source: SourceText, lines: list[str], context: Context) -> None:
        self._source, self._lines, self._context = source, lines, context
        self._elements = html_tokens.OpenElements(context.direction.source)
        self._last_cell = (0, 0)  # The line of a table's latest cell, and the column of its end.
        # While a script, a style or a comment continues in later blocks, this holds the text that
        # will end it, and the line on which it began.
        self._raw_text = ("", 0)
        self.headings, self.tabs = list[Target](), list[Target]()
        self.left_alone, self.warnings = 0, list[str]()

    def units(self, tokens: Sequence[Token]) -> Iterator[Unit]:
        """A unit for each block that holds no other blocks, such as a paragraph or some code."""
        for opening, token in zip([None, *tokens], tokens, strict=False):
            if not token.map or token.nesting or token.type == "front_matter":
                continue
            if end := self._raw_text[0]:
                self._raw_text = ("", 0) if end in token.content else self._raw_text
            elif token.type in ("html_block", "tags"):
                yield self._html(token, *token.map)
            elif token.type == "label":
                yield self._label(token, token.map[0])
            elif token.type != "inline":
                yield self._leaf(token.info if token.type == "kept" else "", token, *token.map)
            elif token.content and opening:
                yield from self._inline(opening, token.content, token.map[0])
        if end := self._raw_text[0]:
            self.warnings.append(f"{self._raw_text[1]}: {end} is missing, so the last part stays.")

    def other_lines(self, units: Sequence[Unit], body: int) -> Iterator[Unit]:
        """A unit for each line outside of `units`, unless it has only markers such as `>` or `-`.

        These lines are the definitions of links, and the front matter. `body` is the index of the
        first line after the front matter.
        """
        spans = iter(sorted(unit.outer for unit in units))
        span = next(spans, None)
        for index, line in enumerate(self._lines):
            position = self._source.starts[index]
            while span and span[1] <= position:
                span = next(spans, None)
            if (span and span[0] <= position) or not line.strip():
                continue
            column = _MARKERS.match(line).end() if index >= body else 0
            if column < len(line):
                kind = COMMENT if index < body and line.lstrip().startswith("#") else "line"
                stop = position + len(line.rstrip())
                yield Unit(kind, position + column, stop, self._outer(index, index))

    def _outer(self, first: int, last: int) -> tuple[int, int]:
        return self._source.starts[first], self._source.starts[last] + len(self._lines[last])

    def _leaf(self, kind: str, token: Token, first: int, stop: int) -> Unit:
        last = min(stop, len(self._lines)) - 1
        while last > first and not self._lines[last].strip():
            last -= 1
        if kind == GRID:
            self.left_alone += 1
            self.warnings.append(
                f"{first + 1}: this table stays as it is, because its columns have fixed widths. "
                "Write it as a pipe table to have it translated."
            )
        markers = _QUOTES if token.type in ("hr", "code_block") else _MARKERS
        outer = self._outer(first, last)
        start = outer[0] + markers.match(self._lines[first]).end()
        return Unit(kind or _LEAVES.get(token.type, "code"), start, outer[1], outer)

    def _html(self, token: Token, first: int, stop: int) -> Unit:
        content = token.content.strip()
        try:
            tokens = _tags(content) if token.type == "tags" else html_tokens.tokenize(content)
        except html_tokens.UnreadableError:
            # Markdown ends a block at a blank line, even within a script.
            for start, end in _ENDS_OF_RAW_TEXT.items():
                if content.rfind(start) > content.rfind(end):
                    self._raw_text = end, first + 1
            self.warnings.append(f"{first + 1}: a tag does not end, so its block stays as it is.")
            return self._leaf("html", token, first, stop)
        direction = self._context.direction
        text = HtmlFragment(tokens, self._elements, direction, first + 1, HTML_IN_MARKDOWN)

        def write(translations: Translations) -> str:
            # A new blank line would end the block.
            found = text.spelling(translations)
            return found if _BLANK_LINES.search(content) else _BLANK_LINES.sub("\n", found)

        is_comment = content.startswith("<!--") and all(x.kind == COMMENT for x in text.units)
        kind = COMMENT if is_comment else "html"
        return self._in_lines(_Text(kind, content, text.segments, write), first)

    def _label(self, token: Token, line: int) -> Unit:
        column = len(self._lines[line].rstrip()) - token.meta["from_the_end"]
        before = self._lines[line][:column]
        if before.lstrip(" \t>").startswith("==="):
            # A tab's anchor is made of its title, with or without that of the heading above.
            text, heading = self._titled("label", token.content, line, False)
            start, above = self._source.starts[line] + column, [x.title for x in self.headings[-1:]]
            self.tabs += (Target(start, heading, f"{x} {text.plain}") for x in ["", *above])
            return self._in_a_line(text, line, column, {})
        text = self._prose("label", token.content, line, is_in_brackets=before.endswith("["))
        return self._in_a_line(
            text, line, column, {ord('"'): "&quot;"} if '="' in before[-2:] else {}
        )

    def _inline(self, opening: Token, content: str, first: int) -> Iterator[Unit]:
        line = self._lines[first]
        if opening.type in ("th_open", "td_open"):
            spelling = content.replace("|", "\\|")
            column = line.index(spelling, self._last_cell[1] if self._last_cell[0] == first else 0)
            self._last_cell = first, column + len(spelling)
            text = self._prose("cell", content, first)
            yield self._in_a_line(text, first, column, {ord("|"): "\\|"})
            return
        # The parser drops a paragraph's first lines if they hold only no-break spaces.
        while content.partition("\n")[0].strip() not in self._lines[first]:
            first += 1
        if opening.type == "heading_open":
            yield self._heading(opening, content, first)
            return
        for piece in regex.split(r"\n(?=: )", content) if "\n: " in content else [content]:
            start = _BOX_OR_COLON.match(piece).end()
            if words := piece[start:].strip():
                index = first + piece.count("\n", 0, start)
                yield self._in_lines(self._prose("paragraph", words, index, not start), index)
            first += piece.count("\n") + 1

    def _prose(
        self,
        kind: str,
        content: str,
        line: int,
        starts_a_line: bool = False,
        is_in_brackets: bool = False,
    ) -> _Text:
        text = InlineText(self._context, content, f"line {line + 1}", starts_a_line)
        if not self._elements.is_kept:
            write = functools.partial(text.spelling, is_in_brackets=is_in_brackets)
            return _Text(kind, content, text.segments, write, text.plain)
        self.left_alone += 1
        for tag in text.tags:
            self._elements.read(jsx.html_token(tag))  # The kept element may end here.
        return _Text(kind, content, plain=text.plain)

    def _titled(
        self, kind: str, content: str, line: int, starts_a_line: bool
    ) -> tuple[_Text, Heading]:
        """A text that may have anchors before its title, and attributes after it."""
        heading = Heading.of(content)
        title = self._prose(kind, heading.title, line, starts_a_line)
        found = _TOC_LABEL.search(heading.attributes) if title.spell else None
        place = f"line {line + 1}"
        label = parse(found[0], HTML_ATTRIBUTE, place, is_prose=True) if found else None

        def write(translations: Translations) -> str:
            text = title.spell(translations) if title.spell else title.content
            attributes = heading.attributes
            if label and is_changed(label, translations[label]):
                words = spell_text(label, translations[label]).translate(_BRACES_AS_ENTITIES)
                attributes = _TOC_LABEL.sub(lambda _: words, attributes, count=1)
            return heading.anchors + text + attributes

        segments = [*title.segments, label] if label else title.segments
        return title._replace(content=content, segments=segments, spell=write), heading

    def _heading(self, opening: Token, content: str, first: int) -> Unit:
        line, is_underlined = self._lines[first], not opening.markup.startswith("#")
        text, heading = self._titled("heading", content, first, is_underlined)
        if is_underlined:
            last = first + content.count("\n") + 1
            unit = replace(self._in_lines(text, first), outer=self._outer(first, last))
        else:
            column = line.index(content, line.index(opening.markup) + len(opening.markup))
            unit = self._in_a_line(text, first, column, {})
        self.headings.append(Target(unit.start, heading, text.plain))
        return unit

    def _in_a_line(self, text: _Text, line: int, column: int, escapes: dict[int, str]) -> Unit:
        start = self._source.starts[line] + column
        span = start, start + len(text.content.translate(escapes))
        return self._unit(text, span, self._outer(line, line), escapes)

    def _in_lines(self, text: _Text, first: int) -> Unit:
        """Locate the content in the file, where each line may have a prefix such as `> `."""
        own, starts = text.content.split("\n"), self._source.starts
        lines, last = self._lines[first : first + len(own)], first + len(own) - 1
        column = lines[0].rindex(own[0].strip())
        # The marks of a quotation and the indentation of a list are repeated after a line break.
        pairs = zip(lines, own, strict=True)
        marks = [x.rstrip().removesuffix(y.rstrip()) for x, y in pairs if y.strip()]
        indent = marks[1] if len(marks) > 1 and not marks[1].strip("> \t") else ""
        span = starts[first] + column, starts[last] + len(lines[-1].rstrip())
        escapes = {ord("\n"): self._source.newline + indent}
        finish = (
            functools.partial(_requoted, lines[0][:column]) if text.kind == "paragraph" else str
        )
        return self._unit(text, span, self._outer(first, last), escapes, finish)

    def _unit(
        self,
        text: _Text,
        span: tuple[int, int],
        outer: tuple[int, int],
        escapes: dict[int, str],
        finish: Callable[[str], str] = str,
    ) -> Unit:
        """The unit for a text. `escapes` say how a line break or a cell's bar is written there."""

        def write(translations: Translations) -> str:
            found = text.spell(translations) if text.spell else text.content
            is_same = found == text.content
            return self._source.text[slice(*span)] if is_same else found.translate(escapes)

        source = " ".join(text.content.replace("  \n", "\\\n").split())
        return Unit(text.kind, *span, outer, text.segments, write, source=source, finish=finish)


def _tags(content: str) -> list[html_tokens.Token]:
    """The tokens of a block that has only tags, whose attributes may hold JavaScript."""
    tokens, done = [], 0
    for tag in jsx.tags_at(content, 0, len(content)):
        tokens += [
            html_tokens.Token("text", content[done : tag.start()], 1),
            jsx.html_token(tag[0]),
        ]
        done = tag.end()
    return [*tokens, html_tokens.Token("text", content[done:], 1)]


def _requoted(markers: str, content: str) -> str:
    """Fit the later lines of a wrapped paragraph to the `markers` before its first line.

    An update may move a reviewer's paragraph out of a quotation. Its lines then lose their `>`.
    """

    def marks(found: regex.Match[str]) -> str:
        is_deeper = found[0].count(">") > markers.count(">") and not found[0].startswith("    ")
        return regex.sub(r"[^>\t]", " ", markers) if is_deeper else found[0]

    return _NEXT_LINE.sub(marks, content) if ">" in content else content
