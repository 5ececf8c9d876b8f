"""The inline content of one Markdown block as a segment, and its translation as Markdown."""

import html
import itertools
import re
import string
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from keras_transformer.formats.document import Direction, Translations
from keras_transformer.formats.html import html_tokens
from keras_transformer.formats.html.pieces import Piece, with_labels_apart
from keras_transformer.formats.markdown.jsx import html_token
from keras_transformer.text.parsing import changes_markup, is_changed, parse_prose, spell
from keras_transformer.text.segment import (
    LINK,
    Code,
    Kind,
    Part,
    Segment,
    is_code,
    spelled,
    text_of,
)
from keras_transformer.text.syntaxes.tags import INLINE

_EMPHASIS = ("em", "strong", "s")
_TEXTS = ("text", "text_special", "softbreak")
_ESCAPES = str.maketrans({x: "\\" + x for x in "\\`*_[]~$#!"} | {"&": "&amp;", "<": "&lt;"})
_ESCAPES[ord("{")] = "&#123;"  # A template engine would not heed a backslash.
_IN_MDX = {ord("{"): "\\{", ord("<"): "&lt;"}
_STARTS_A_TAG = re.compile(r"\{(?=[{%#])")
Spell = Callable[[Translations], str]


class Context(NamedTuple):
    """What the blocks of one file share."""

    parser: MarkdownIt
    definitions: dict[str, Any]  # markdown-it's `env`, with the links and footnotes of the file.
    direction: Direction


class _Markup(NamedTuple):
    """A code's value: how to write it, and the type of its token, to check the result against."""

    spell: Spell
    type: str


class InlineText:
    """The content of a paragraph, a heading or a cell, or the description of an image."""

    def __init__(self, context: Context, content: str, place: str, is_paragraph: bool) -> None:
        self._context, self._content, self._place = context, content, place
        # Text that is no paragraph is checked as a heading, so a leading - does not start a list.
        self._frame = "" if is_paragraph else "# "
        self._inner: list[Segment] = []
        tokens = context.parser.parseInline(content, context.definitions)[0].children or []
        for before, token in itertools.pairwise(x for x in tokens if x.type != "text" or x.content):
            if token.type == "attributes" and before.nesting < 0:  # They belong to the emphasis.
                before.meta["spelling"] = before.markup + token.meta.pop("spelling")
        self._tokens, self._types = tokens, _types(tokens)
        parts = with_labels_apart([*self._parts(tokens)])
        self._text = text_of(parts)
        self._segment = parse_prose(parts, place)
        # A sign that the source has escaped stays so, or a template engine or MDX would run it.
        escaped = (x for x in tokens if x.type == "text_special" and x.content in ("{", "}", "<"))
        self._escapes = {ord("\xa0"): "&nbsp;"} | (
            _IN_MDX if context.parser.options["is_mdx"] else {}
        )
        self._escapes |= {ord(x.content): x.markup for x in escaped}
        self.segments = [self._segment, *self._inner]

    @property
    def plain(self) -> str:
        """The text that a reader sees, of which a heading's anchor is made."""
        return "".join(x.content for x in self._tokens if x.type in (*_TEXTS, "code_inline"))

    @property
    def tags(self) -> list[str]:
        """The tags of HTML within the text."""
        return [token.content for token in self._tokens if token.type == "html_inline"]

    def _parts(self, tokens: list[Token]) -> Iterator[Part]:
        """The tokens as texts and codes. Adjacent codes that stand for words become one code."""
        found = self._single_parts(tokens)
        for is_word, group in itertools.groupby(found, lambda x: x[1] or is_code(x[0], "word")):
            parts = [part for part, _ in group]
            yield from [Code("word", spelled(parts), value=_joined(parts))] if is_word else parts

    def _single_parts(self, tokens: list[Token]) -> Iterator[tuple[Part, bool]]:
        """Each token's part, and whether the token is within an element such as `<code>`."""
        direction, remaining = self._context.direction, enumerate(tokens, 1)
        elements = html_tokens.OpenElements(direction.source)
        for following, token in remaining:
            spelling = token.meta.get("spelling", token.markup or token.content)
            if token.type == "html_inline":
                piece = Piece(html_token(token.content), elements, direction, self._place)
                if piece.token.name == "option":
                    label = itertools.takewhile(lambda x: x.type in _TEXTS, tokens[following:])
                    piece.keep_value("".join(html.escape(x.content or " ") for x in label))
                self._inner += piece.segments.values()
                yield piece.code(_Markup(piece.spelling, token.type)), piece.is_kept
            elif token.type == "softbreak" and _is_between_blocks(
                tokens[following - 2 : following + 1]
            ):
                yield _fixed("break", "\n", token.type), elements.is_kept
            elif token.type in _TEXTS and not elements.is_kept:
                yield " " if token.type == "softbreak" else token.content, False
            elif token.type == "attributes" and not spelling:
                continue
            elif token.markup == "autolink":
                _, (_, last) = itertools.islice(remaining, 2)
                yield _fixed("word", last.meta["spelling"], token.type), elements.is_kept
            else:
                yield self._code(token, spelling), elements.is_kept

    def _code(self, token: Token, spelling: str) -> Code:
        if token.type == "image":
            text = InlineText(self._context, token.content, self._place, is_paragraph=False)
            self._inner += text.segments

            def write(translations: Translations) -> str:
                return f"![{text.spelling(translations, is_in_brackets=True)}{token.meta['tail']}"

            return Code("picture", spelling, value=_Markup(write, token.type))
        if token.nesting:
            spelling = token.meta.get("tail", "[") if token.tag == LINK else spelling
            return _fixed("open" if token.nesting > 0 else "close", spelling, token.type, token.tag)
        if token.type == "hardbreak":
            return _fixed("break", "\\\n" if spelling[0] == "\\" else "  \n", token.type)
        kinds: dict[str, Kind] = {"template_statement": "break", "footnote_ref": "picture"}
        return _fixed(kinds.get(token.type, "word"), spelling, token.type)

    def spelling(self, translations: Translations, is_in_brackets: bool = False) -> str:
        """The translation as Markdown, with no more escapes than it needs."""
        if not any(is_changed(segment, translations[segment]) for segment in self.segments):
            return self._content
        parts = spell(self._segment, translations[self._segment])
        could_end_brackets = is_in_brackets and not set(text_of(parts)).isdisjoint("[]`<\\")
        # Try plain text, then escaped text, and then emphasis as HTML tags. Markdown cannot write
        # some emphasis, such as **"this"**one.
        for escapes, as_html in ((could_end_brackets, False), (True, False), (True, True)):
            table = (_ESCAPES if escapes else {}) | self._escapes
            text = "".join(_spell(parts, translations, table, as_html)).strip(" ")
            tags = [len(_STARTS_A_TAG.findall(each)) for each in (text, self._content)]
            if tags[0] <= tags[1] and self._reads_as(text, parts, as_html):
                return text
        translations[self._segment].add(changes_markup(text))
        return self._content

    def _reads_as(self, text: str, parts: Sequence[Part], as_html: bool) -> bool:
        """Whether the parser finds the source's markup and the translation's words in `text`."""
        parser, definitions = self._context.parser, self._context.definitions
        if self._frame and "\n" in text:
            blocks = parser.parseInline(text, definitions)
        else:
            blocks = parser.parse(f"\n{self._frame}{text}", definitions)[1:-1]
        if [block.type for block in blocks] != ["inline"]:
            return False
        tokens = blocks[0].children or []
        # Any `lang` that was the source's language is now the target's.
        translated = self._context._replace(
            direction=Direction(self._context.direction.target, None)
        )
        found = InlineText(translated, blocks[0].content, "", False)._text  # noqa: SLF001
        expected = (
            "html_inline" if as_html and kind.partition("_")[0] in _EMPHASIS else kind
            for kind in self._types
        )
        has_the_words = "".join(found.split()) == "".join(text_of(parts).split())
        return has_the_words and _types(tokens) == sorted(expected)


def _types(tokens: list[Token]) -> list[str]:
    return sorted(token.type for token in tokens if token.type not in _TEXTS)


def _is_between_blocks(tokens: list[Token]) -> bool:
    """Whether a line break lies between two tags that are not inline. MDX reads those by line."""
    tags = [html_token(x.content).name for x in tokens[::2] if x.type == "html_inline"]
    return len(tags) == 2 and INLINE.isdisjoint(tags) and all(tags)


def _fixed(kind: Kind, spelling: str, type: str, name: str = "") -> Code:
    return Code(kind, spelling, name, _Markup(lambda _: spelling, type))


def _joined(codes: list[Any]) -> _Markup:
    return _Markup(lambda found: "".join(code.value.spell(found) for code in codes), "")


def _spell(
    parts: Sequence[Part], translations: Translations, escapes: dict[int, str], as_html: bool
) -> Iterator[str]:
    for before, part in zip([None, *parts], parts, strict=False):
        if isinstance(part, Code):
            tag, _, side = part.value.type.partition("_")
            is_emphasis = as_html and tag in _EMPHASIS
            yield (
                f"<{'/' * (side == 'close')}{tag}>{part.text.lstrip('*_~')}"
                if is_emphasis
                else part.value.spell(translations)
            )
            continue
        text = part.translate(escapes)
        if before is None or (isinstance(before, Code) and before.value.type == "hardbreak"):
            text = text.lstrip(" ")
            rest = text.lstrip(string.digits)
            # At the start of a line, a sign such as `-`, or a number such as `1.`, starts a block.
            starts_a_block = rest[:1] in tuple(".)" if rest != text else "-+>=:|")
            if ord("*") in escapes and starts_a_block:
                text = f"{text.removesuffix(rest)}\\{rest}"
        yield text
