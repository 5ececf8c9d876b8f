"""The anchors that translated headings need, so that the links to them still work.

Site generators make slightly different anchors of a heading. So a link is matched with a heading by
their letters and digits, and the heading gets the anchor as the link spells it.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePath, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

import regex

from keras_transformer.formats.sites import MKDOCS
from keras_transformer.text.syntaxes.verbatim import EMOJI_NAMES

# A target follows a link's text, a definition's name, an attribute's name, or Hugo's `ref`. The
# name of a Markdown file is a target even without those, as in front matter's related pages.
_LINK = regex.compile(
    r"""(?:\]\(\s*+<? | \]:\s*+<? | \b(?:href|to)=["']? | \b(?:rel)?ref\ ++["']
        | (?<![^\s"'\[])(?=[\w./-]+?\.mdx?\#))
    (?P<path>(?:\{[{%][^{}]*+\}++|[^\s\#"'<>(){}])*+)\#(?P<anchor>[\w%.:-]++)""",
    regex.VERBOSE,
)
_EXPLICIT = regex.compile(r"""(?:\{[^{}\#\n]*+\#|\s(?:id|name)=["']?)([\w.:-]++)""")
_HEADING = regex.compile(
    r"""(?P<anchors>(?:<a\ id="[^"]*+"></a>)*+)(?P<title>.*?)
    (?P<attributes>(?<!\s)\s*+\\?\{(?:[\ :]*+(?:[\#.]|[\w-]++=)|/\*)[^{}]*+\})?""",
    regex.VERBOSE | regex.DOTALL,
)
_REPEATED = regex.compile(r"(.*)[-_](\d{1,4})")
_EMOJI = regex.compile(EMOJI_NAMES.pattern, regex.VERBOSE)
_INDEXES = ("index", "_index", "readme")


class Heading(NamedTuple):
    """A heading's content in three parts, of which only the `title` is translated."""

    anchors: str  # Any empty `<a id="name">` elements before the title.
    title: str
    attributes: str  # Any braces after the title, as in {#name}.

    @classmethod
    def of(cls, content: str) -> "Heading":
        """Take the content apart."""
        return cls(*_HEADING.fullmatch(content).groups(""))


class Links:
    """The anchors that some pages link to. `pages` maps each file's name to its text."""

    def __init__(self, pages: Mapping[str, str]) -> None:
        names = {_page_name(PurePath(name)) for name in pages}
        self._within: dict[str, set[str]] = defaultdict(set)
        self._by_page: dict[str | None, set[str]] = defaultdict(set)
        for name, text in pages.items():
            for path, anchor in _LINK.findall(text) if "#" in text else ():
                anchor = unquote(anchor)
                if "//" in path or not regex.fullmatch(r"[\w.:-]+", anchor):
                    continue
                if not path:
                    self._within[name].add(anchor)
                    continue
                target = _page_name(PurePosixPath(unquote(path).partition("?")[0]))
                # A page may set its own address, so a link to an unknown name may lead to any.
                self._by_page[target if target in names else None].add(anchor)
        self._to_any: dict[str, set[str]] = defaultdict(set)
        for anchor in self._by_page[None]:
            repeated = _REPEATED.fullmatch(anchor)
            for key in {_key(anchor), _key(repeated[1] if repeated else anchor)}:
                self._to_any[key].add(anchor)

    def anchors(self, name: str, text: str, titles: Sequence[str]) -> list[list[str]]:
        """For each of a page's headings, the anchors that it needs. `titles` have no markup."""
        by_key: dict[str, list[int]] = defaultdict(list)
        for index, title in enumerate(titles):
            for key in _keys(title):
                by_key[key].append(index)
        wanted = self._within[name] | self._by_page[_page_name(PurePath(name))]
        wanted = wanted.union(*(self._to_any.get(key, ()) for key in by_key))
        found: list[list[str]] = [[] for _ in titles]
        for anchor in sorted(wanted - explicit_anchors(text) if wanted else ()):
            indices, repeated = by_key.get(_key(anchor), []), _REPEATED.fullmatch(anchor)
            indices = [i for i in indices if _slug(titles[i]) == anchor] or indices
            if not indices and repeated:  # The second of two equal headings has -1 or _1.
                indices = by_key.get(_key(repeated[1]), [])[int(repeated[2]) :]
            for index in indices[:1]:
                found[index].append(anchor)
        return found


def explicit_anchors(text: str) -> set[str]:
    """The anchors that a text sets itself, in braces or in a tag."""
    return set(_EXPLICIT.findall(text))


def usual_anchor(title: str, generator: str) -> str:
    """The anchor that a generator makes of a title, which has no markup, by its default rule."""
    title = _EMOJI.sub("", title)
    if generator != MKDOCS:
        return _slug(title.strip())
    plain = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode()
    return regex.sub(r"[-\s]+", "-", regex.sub(r"[^\w\s-]", "", plain).strip().lower())


def with_anchors(source: Heading, anchors: Sequence[str], brace: str, content: str) -> str:
    """A translated heading with its source's own anchors, and with those that links need.

    An anchor is an empty element, which works wherever HTML does. If a `brace` is given, the first
    anchor has the form `{#name}` instead, and starts with that spelling of `{#`.
    """
    # An unchanged heading needs no anchor, because the generator makes the old one again. That does
    # not hold for an anchor that also depends on the headings above, such as `setup-1`.
    if content == "".join(source) and all(_key(x) in _keys(source.title) for x in anchors):
        return content
    before, title, after = Heading.of(content)
    after = source.attributes if "#" in source.attributes and "#" not in after else after
    for anchor in [*_EXPLICIT.findall(source.anchors + source.attributes), *anchors]:
        if anchor in _EXPLICIT.findall(before + title + after):
            continue
        if brace and not after:
            after = f" {brace}{anchor}}}"
        else:
            before += f'<a id="{anchor}"></a>'
    return before + title + after


def _page_name(path: PurePath) -> str:
    """The name by which a link's address is matched with a file.

    It has no suffix, and no leading number such as that of `02-setup.md`. It is empty for an index.
    """
    name = path.stem.lower() if path.suffix[1:].isalpha() else path.name.lower()
    return "" if name in _INDEXES else regex.sub(r"^[\d_.-]+(?=\D)", "", name)


def _key(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).lower()))


def _keys(title: str) -> set[str]:
    """The letters and digits that an anchor of this title may have.

    Some generators leave out the names of icons, and the letters that are not ASCII.
    """
    keys = {_key(title), _key(_EMOJI.sub("", title))}
    return keys | {key.encode("ascii", "ignore").decode() for key in keys}


def _slug(title: str) -> str:
    return regex.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
