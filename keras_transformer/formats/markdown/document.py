"""Markdown pages. The content of each block is replaced in its place, and all else stays."""

import functools
import itertools
from collections import defaultdict
from dataclasses import replace
from pathlib import PurePath
from typing import Any, NamedTuple

import regex
from markdown_it.token import Token

from keras_transformer.core.clients import Nodes
from keras_transformer.core.errors import InputError, warn
from keras_transformer.formats.document import Direction
from keras_transformer.formats.html.document import HtmlPage
from keras_transformer.formats.limits import MAX_NESTING
from keras_transformer.formats.markdown import front_matter
from keras_transformer.formats.markdown.anchors import (
    Heading,
    Links,
    explicit_anchors,
    usual_anchor,
    with_anchors,
)
from keras_transformer.formats.markdown.blocks import Blocks
from keras_transformer.formats.markdown.inline import Context
from keras_transformer.formats.markdown.parser import make_parser
from keras_transformer.formats.source_text import SourceText
from keras_transformer.formats.units import TextDocument, Unit

# These are the aliases of its imports, its own kind of fence, and keys of its front matter.
_SIGNS_OF_DOCUSAURUS = regex.compile(
    r"""\bfrom\ ["']@(?:theme|site|docusaurus)/ | ^\ *+`{3,}+\ *+mdx-code-block
    | ^sidebar_(?:label|position):""",
    regex.VERBOSE | regex.MULTILINE,
)


class _Site(NamedTuple):
    """What the pages of a job know of each other."""

    links: Links
    brace: str  # How an anchor in braces starts. It is empty if the generator may not read those.


class MarkdownPage(TextDocument):
    """A file in CommonMark or MDX, with the extensions of the usual site generators."""

    filler = TextDocument.filler + ">"

    def __init__(self, data: bytes, name: str) -> None:
        super().__init__(data, name)
        self.source = SourceText(data, name)
        # The parser reads a NUL as U+FFFD, and its texts must be found in these lines.
        self._lines = [x.rstrip("\r\n").replace("\0", "\ufffd") for x in self.source.lines]
        marks = [line.rstrip() for line in self._lines]
        has_toml = marks[:1] == ["+++"] and "+++" in marks[1:]
        self._body = marks.index("+++", 1) + 1 if has_toml else 0  # The line after front matter.
        self._parse(is_mdx=name.lower().endswith(".mdx"))
        if any(x.type == "fence" and x.info.strip() == "mdx-code-block" for x in self._tokens):
            self._parse(is_mdx=True)  # Docusaurus reads an .md file as MDX too.
        # The parser would silently skip a block that is nested too deeply.
        for token in (x for x in self._tokens if x.level > MAX_NESTING and x.map):
            place = f"{name}, line {(token.map or [0])[0] + 1}"
            raise InputError(f"{place}: nested more than {MAX_NESTING} deep. Flatten it.")
        for token in self._tokens[:1]:
            self._body = token.map[1] if token.type == "front_matter" and token.map else self._body
        self._values = (
            [*front_matter.units_of(self.source, self._body - 1, name)] if self._body else []
        )
        self._site: _Site | None = None

    def _parse(self, is_mdx: bool) -> None:
        self._parser = make_parser(is_mdx)
        self._definitions: dict[str, Any] = {}
        self._tokens: list[Token] = Nodes()
        text = "\n" * self._body + "\n".join(self._lines[self._body :])
        self._parser.block.parse(text, self._parser, self._definitions, self._tokens)

    def read_units(self, direction: Direction) -> list[Unit]:
        """The paragraphs, headings, cells and titles, and the blocks that are not translated."""
        blocks = Blocks(
            self.source, self._lines, Context(self._parser, self._definitions, direction)
        )
        units = [*self._values, *blocks.units(self._tokens)]
        units += list(blocks.other_lines(units, self._body))
        units.sort(key=lambda unit: unit.start)
        self.left_alone = blocks.left_alone
        if self.is_translation:
            return units
        for warning in blocks.warnings:
            warn(f"{self.name}, line {warning}")
        return self._with_anchors(units, blocks) if blocks.headings or blocks.tabs else units

    def _with_anchors(self, units: list[Unit], blocks: Blocks) -> list[Unit]:
        """The units, of which each heading keeps the anchors that are or may be linked to."""
        site, targets = self._site or self._read_site(), blocks.headings + blocks.tabs
        text = self._text_outside_of_code
        found = site.links.anchors(self.name, text, [x.title for x in targets])
        taken = {"", *itertools.chain(*found), *explicit_anchors(text)}
        for (_, heading, title), own in zip(blocks.headings, found, strict=False):
            # A plug-in or another site may link to any heading.
            usual = usual_anchor(title, self.site.generator) if self.site.generator else ""
            if usual not in taken and "#" not in heading.attributes:
                own.append(usual)
                taken.add(usual)
        anchors, finishes = defaultdict[int, list[str]](list), {}
        for index, ((start, heading, _), own) in enumerate(zip(targets, found, strict=True)):
            anchors[start] += own
            brace = site.brace if index < len(blocks.headings) else ""
            finishes[start] = functools.partial(with_anchors, heading, anchors[start], brace)
        return [replace(x, finish=finishes[x.start]) if x.start in finishes else x for x in units]

    def _read_site(self) -> _Site:
        """Find the links of all pages. The first page that needs them does this for the others."""
        pages = [x for x in dict.fromkeys([self, *self.neighbours]) if isinstance(x, MarkdownPage)]
        texts = {x.name: x.source.text for x in self.neighbours if isinstance(x, HtmlPage)}
        texts |= {str(x): x.read_text("utf-8", "replace") for x in self.site.copied_pages}
        texts |= {page.name: page._text_outside_of_code for page in pages}  # noqa: SLF001
        # Hugo drops HTML, so it needs the form `{#name}`. That is also safe in a site that already
        # uses it. Docusaurus reads it too, but MDX needs the brace escaped.
        has_braces = any(x._is_of_hugo or x._has_an_id_in_braces for x in pages)  # noqa: SLF001
        is_docusaurus = any(page._is_of_docusaurus for page in pages)  # noqa: SLF001
        site = _Site(Links(texts), "{#" if has_braces else "\\{#" if is_docusaurus else "")
        for page in pages:
            page._site = site  # noqa: SLF001
        return site

    @property
    def _text_outside_of_code(self) -> str:
        texts = [x.content for x in self._tokens if x.type not in ("fence", "code_block")]
        # Of two definitions with one name, CommonMark uses the first, and MkDocs the last.
        repeated = self._definitions.get("duplicate_refs", ())
        targets = [*self._definitions.get("references", {}).values(), *repeated]
        return "\n".join([*filter(None, texts), *(f"]: {each['href']}" for each in targets)])

    @property
    def _has_an_id_in_braces(self) -> bool:
        pairs = itertools.pairwise(self._tokens)
        headings = (Heading.of(x.content) for above, x in pairs if above.type == "heading_open")
        return any(x.attributes.lstrip().startswith(("{#", "{ #")) for x in headings)

    @property
    def _is_of_hugo(self) -> bool:
        contents = (x.content for x in self._tokens if x.type in ("kept", "inline"))
        has_shortcodes = any(x.startswith(("{{<", "{{%")) or "]({{<" in x for x in contents)
        is_a_section = PurePath(self.name).stem == "_index"
        return has_shortcodes or is_a_section or self.source.text.startswith("+++")

    @property
    def _is_of_docusaurus(self) -> bool:
        contents = (x.content for x in self._tokens if x.type in ("kept", "front_matter"))
        return any(map(_SIGNS_OF_DOCUSAURUS.search, contents))
