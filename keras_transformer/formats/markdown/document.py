"""Markdown pages. The content of each block is replaced in its place, and all else stays."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from markdown_it.token import Token

from keras_transformer.core.errors import InputError, warn
from keras_transformer.formats.document import Direction, Document, Translations
from keras_transformer.formats.html import html_tokens
from keras_transformer.formats.html.document import HtmlFragment
from keras_transformer.formats.limits import MAX_NESTING
from keras_transformer.formats.markdown.directives import Directives
from keras_transformer.formats.markdown.front_matter import FrontMatter
from keras_transformer.formats.markdown.inline import Context, InlineText, html_token
from keras_transformer.formats.markdown.parser import make_parser
from keras_transformer.formats.source_text import Edit, SourceText
from keras_transformer.text.segment import Segment
from keras_transformer.text.syntaxes.dialects import HTML_IN_MARKDOWN

_ENDS_OF_RAW_TEXT = {"<script": "</script", "<style": "</style", "<!--": "-->"}
_STARTS_OF_ANCHORS = ("{#", "{ #", "{: #", 'id="', 'name="')


class _Block(NamedTuple):
    """A block's content, and its place in the file."""

    text: InlineText | HtmlFragment
    content: str
    start: int
    stop: int
    escapes: dict[int, str]  # What a line break, or a cell's bar, is written as in this block.


class MarkdownPage(Document):
    """A file in CommonMark, with tables, footnotes, formulas, admonitions and front matter."""

    def __init__(self, data: bytes, name: str) -> None:
        super().__init__(data, name)
        self._source = SourceText(data, name)
        # The parser reads a NUL as U+FFFD, and its texts must be found in these lines.
        self._lines = [x.rstrip("\r\n").replace("\0", "\ufffd") for x in self._source.lines]
        lines, marks = list(self._lines), [line.rstrip() for line in self._lines]
        if marks[:1] == ["+++"] and "+++" in marks[1:]:  # Hugo's front matter in TOML stays whole.
            lines[: marks.index("+++", 1) + 1] = [""] * (marks.index("+++", 1) + 1)
        anchors = _explicit_anchors(self._source.text)
        self._context = Context(make_parser(), {}, Direction(None, None), anchors)
        self._tokens = self._context.parser.parse("\n".join(lines), self._context.definitions)
        # The parser would skip such a block without a word.
        for token in (x for x in self._tokens if x.level > MAX_NESTING and x.map):
            place = f"{name}, line {(token.map or [0])[0] + 1}"
            raise InputError(f"{place}: nested more than {MAX_NESTING} deep. Flatten it.")
        self._front_matter = [
            FrontMatter(self._source, token.map[1] - 1, name)
            for token in self._tokens[:1]
            if token.type == "front_matter" and token.map
        ]
        self._blocks: list[_Block] = []
        self._directives = Directives()
        # The line of the latest cell of a table, and the column at which that cell ends.
        self._last_cell = (0, 0)

    def segments(self, direction: Direction) -> list[Segment]:
        """The paragraphs, headings and cells, the text in HTML, and the descriptions of images."""
        self._context = self._context._replace(direction=direction)
        elements = html_tokens.OpenElements(direction.source)
        for opening, token in zip([None, *self._tokens], self._tokens, strict=False):
            is_paragraph = opening is not None and opening.type == "paragraph_open"
            if not token.content or (not is_paragraph and self._directives.skips(token.content)):
                continue
            if token.type == "html_block":
                self._blocks += self._html_block(token, elements)
            elif token.type == "inline" and opening and not elements.is_kept:
                self._blocks += self._inline_blocks(opening, token)
            elif token.type == "inline":
                self.left_alone += 1
                for child in (x for x in token.children or () if x.type == "html_inline"):
                    elements.read(html_token(child.content))  # The kept element may end here.
        if self._directives.end:
            warn(f"{self.name}: {self._directives.end} is missing, so the last part stays.")
        owners = [*self._front_matter, *(block.text for block in self._blocks)]
        return [segment for owner in owners for segment in owner.segments]

    def _html_block(self, token: Token, elements: html_tokens.OpenElements) -> Iterator[_Block]:
        assert token.map
        content, first = token.content.strip(), token.map[0]
        try:
            tokens = html_tokens.tokenize(content)
        except html_tokens.UnreadableError:
            warn(f"{self.name}, line {first + 1}: a tag does not end, so its block stays as it is.")
            # Markdown ends a block at a blank line, even within a script.
            for start, end in _ENDS_OF_RAW_TEXT.items():
                if content.rfind(start) > content.rfind(end):
                    self._directives.end = end
            return
        text = HtmlFragment(tokens, elements, self._context.direction, first + 1, HTML_IN_MARKDOWN)
        yield self._block_in_lines(text, content, first)

    def _inline_blocks(self, opening: Token, token: Token) -> Iterator[_Block]:
        assert token.map
        content, first = token.content, token.map[0]
        line, kind = self._lines[first], opening.type.removesuffix("_open")
        if kind in ("th", "td"):
            spelling = content.replace("|", "\\|")
            column = line.index(spelling, self._last_cell[1] if self._last_cell[0] == first else 0)
            self._last_cell = first, column + len(spelling)
            yield self._block_in_a_line(content, first, column, {ord("|"): "\\|"})
        elif kind == "admonition_title":
            with contextlib.suppress(ValueError):  # A title without quotes names the kind of box.
                yield self._block_in_a_line(content, first, line.rindex(f'"{content}"') + 1, {})
        elif opening.markup.startswith("#"):
            title, brace, attributes = content.rpartition("{")
            has_id = brace and attributes.lstrip(" :").startswith(("#", ".")) and "}" in attributes
            column = line.index(content, line.index(opening.markup) + len(opening.markup))
            yield self._block_in_a_line(title.rstrip() if has_id else content, first, column, {})
        else:
            # The parser drops a paragraph's first lines if they hold only no-break spaces.
            while not self._lines[first].rstrip().endswith(content.partition("\n")[0].strip()):
                first += 1
            for number, text in self._directives.prose_in(content):
                inline = InlineText(self._context, text, f"line {first + number + 1}", True)
                yield self._block_in_lines(inline, text, first + number)

    def _block_in_a_line(
        self, content: str, line: int, column: int, escapes: dict[int, str]
    ) -> _Block:
        text = InlineText(self._context, content, f"line {line + 1}", is_paragraph=False)
        start = self._source.starts[line] + column
        return _Block(text, content, start, start + len(content.translate(escapes)), escapes)

    def _block_in_lines(self, text: InlineText | HtmlFragment, content: str, first: int) -> _Block:
        """Locate the content in the file, where each line may have a prefix such as `> `."""
        own, starts = content.split("\n"), self._source.starts
        lines = self._lines[first : first + len(own)]
        start = starts[first] + lines[0].rindex(own[0].strip())
        stop = starts[first + len(own) - 1] + len(lines[-1].rstrip())
        # The marks of a quotation and the indentation of a list are repeated after a line break.
        marks = [
            x.rstrip().removesuffix(y.rstrip())
            for x, y in zip(lines, own, strict=True)
            if y.strip()
        ]
        indent = marks[1] if len(marks) > 1 and not marks[1].strip("> \t") else ""
        return _Block(text, content, start, stop, {ord("\n"): self._source.newline + indent})

    def write(self, translations: Translations) -> bytes:
        """The translated page. A paragraph that was wrapped over lines becomes one line."""
        edits = [edit for each in self._front_matter for edit in each.edits(translations)]
        for block in self._blocks:
            if (text := block.text.spelling(translations)) != block.content:
                edits.append(Edit(block.start, block.stop, text.translate(block.escapes)))
        return self._source.with_edits(edits)


def _explicit_anchors(text: str) -> set[str]:
    """The names in `{#name}` and `id="name"`, and the empty name of a link to the page's top."""
    starts = (rest[:200] for start in _STARTS_OF_ANCHORS for rest in text.split(start)[1:])
    return {"", *("".join(itertools.takewhile(lambda x: x not in '}" ', each)) for each in starts)}
