"""Finding the tags, placeholders, code and addresses in a line."""

import html.entities
import itertools
from collections.abc import Iterator
from typing import Literal, NamedTuple

import regex
from lxml import etree

from keras_transformer.text import icu, printf

MOST_ITEMS, _DEEPEST = 2_000, 64
MASK = "\ufffc"  # Unicode's object replacement character.
JOINER = "\u2060"  # Between two tags, this invisible character says that their texts touch.
# Placeholders and verbatim items, such as code and addresses, take the place of a word in the
# sentence. A void is markup without text, and a break is a void that also ends a sentence.
Kind = Literal["placeholder", "verbatim", "void", "break", "tag"]

_ATTRIBUTES = r"""(?:\s(?:[^<>"']++|"[^"<]*+"|'[^'<]*+'|["'])*+)?"""
_ITEM = regex.compile(
    rf"""(?P<text>%%|&&|'[{{}}]')
    | (?P<braces>[$%\#]?\{{)
    | (?P<placeholder>
        {printf.ARGUMENT} | (?<!\d)%[-_]?[A-Za-z](?!\w) | (?<!\w)%\d\b
      | (?<![^\s"'(\[>]):[a-z_]\w++
      | %\(\w++\) | \[X\d++X\]  # Weblate sends each placeholder as [X12X].
      | \$t\([^()]{{1,200}}\) | (?<!\w)@(?:\.[a-z]++)?:\w++(?:\.\w++)*+
      | (?<![\w$])\$[A-Za-z_]\w++(?:\$(?![\w{{]))?
    )
    | (?P<verbatim>
        ``(?:[^`\n]|`(?!`))++`` | `[^`\n]++`(?<!\s`(?=\w))
      | \b(?:(?i:https?|s?ftp|file)://|www\.|mailto:)(?:[^\s<>"()]|\([^\s<>"()]*\))*
        (?:[^\s<>"().,;:!?'’”»\]]|\([^\s<>"()]*\))(?:(?<=&\#?\w{{1,32}});)?
      | (?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)++
      | \b[A-Z]:(?:\\[\w.$-]*[\w$-])++
    )
    | (?P<break>(?:\\[nrt])++ | &\#(?:9|10|13|x0?[9ADad]);)
    | &(?P<entity>\#?\w{{1,32}});
    | (?P<void>
        <!--(?:(?!-->|<!--).)*+--> | <!\[CDATA\[(?:(?!\]\]>|<!\[CDATA).)*+\]\]>
      | <\?(?:(?!\?>|<\?).)*+\?> | <[?!][^<>]++> | {MASK}
      | \x1b\[[\d;]*+m | [\x01-\x08\x0e-\x1b\x7f]
      | <(?P<script>(?i:script|style)){_ATTRIBUTES}>(?:(?!</?(?P=script)).)*+</(?P=script)>
    )
    | (?P<tag><(?P<closes>/)?(?P<name>[\p{{L}}_][\w:.-]*+|\d++(?=/?>)){_ATTRIBUTES}/?>)""",
    regex.VERBOSE | regex.DOTALL,
)
_MAY_HAVE_ITEMS = regex.compile(rf"[<{{%@`\\&$:{MASK}\x01-\x08\x0e-\x1b\x7f]|www\.|\[X")
# Letters that touch a placeholder belong to it, as in {width}px. Scripts without spaces are exempt.
_GLUED = r"[\p{Latin}\p{Greek}\p{Cyrillic}\d_]*"
_GLUED_AFTER, _GLUED_BEFORE = regex.compile(_GLUED), regex.compile(_GLUED, regex.REVERSE)
_JOINERS = ("", *"×:/.,*+-")
# The word that a tag touches on its left, with any punctuation after that word.
_TOUCHED = regex.compile(
    rf"(?P<word>{_GLUED}){JOINER}?(?:(?<=\w)[.,;:!?)”’]{{1,3}})?", regex.REVERSE
)
_IS_AN_ORDINARY_WORD = regex.compile(r"\p{L}\p{Ll}{2,}")
_LONGEST_INDEX = 12
_IS_PROTECTED = regex.compile(r"""(?i)\stranslate\s*=\s*["']?no\b|\sclass=[^=]*\bnotranslate\b""")
_CODE = ("code", "kbd", "samp", "var", "pre")
VOID_TAGS = "area base col embed img input link meta source track wbr br hr".split()
# A sentence never continues across one of these tags.
BLOCK_TAGS = """address article aside blockquote body br caption dd div dl dt figcaption footer h1
    h2 h3 h4 h5 h6 head header hr html item li nav ol option p para pre section table tbody td th
    thead title tr ul""".split()


class Item(NamedTuple):
    """One piece of markup. Only a tag has a name, which is in lower case."""

    text: str
    kind: Kind
    name: str = ""
    closes: bool = False

    @property
    def opens(self) -> bool:
        """Whether this is a start tag that may have an end tag."""
        return self.kind == "tag" and not self.closes and not self.text.endswith("/>")


class Masked(NamedTuple):
    """A text in which `MASK` stands for each item of markup."""

    text: str
    items: list[Item]

    def __str__(self) -> str:
        texts = self.text.split(MASK, len(self.items))
        items = [*(item.text for item in self.items), ""]
        return "".join(text + item for text, item in zip(texts, items, strict=True))

    def divided(self, texts: list[str]) -> Iterator["Masked"]:
        """Give each of `texts`, which together are this text, its own items."""
        start = 0
        for text in texts:
            yield Masked(text, self.items[start : (start := start + text.count(MASK))])


def mask(line: str) -> Masked:
    """Find the line's items. The search ends when there are more than `MOST_ITEMS`."""
    if not _MAY_HAVE_ITEMS.search(line):
        return Masked(line, [])
    texts, items, done = [], [], 0
    for start, item in _with_indices(line, list(_with_protected_elements(line, _scan(line)))):
        texts.append(line[done:start])
        items.append(item)
        done = start + len(item.text)
    return Masked(MASK.join([*texts, line[done:]]), items)


def _scan(line: str) -> list[tuple[int, Item]]:
    """Each item with its position in the line."""
    found: list[tuple[int, Item]] = []
    closing_braces, is_xml = icu.closing_braces(line), "<" in line and _is_well_formed(line)
    position = done = 0
    while len(found) <= MOST_ITEMS and (match := _ITEM.search(line, position)):
        start, position = match.span()
        kind = _kind(match)
        if match["braces"]:
            if (closing := closing_braces.get(position - 1)) is None:
                continue
            position = closing + 1
            kind = "verbatim" if icu.is_choice(line, match.end() - 1) else "placeholder"
        text = line[start:position]
        # In XML, braces or backticks that enclose half of an element are ordinary text.
        if kind in ("placeholder", "verbatim") and is_xml and not _is_well_formed(text):
            position = start + 1
        elif kind:
            if kind == "placeholder":
                start = _GLUED_BEFORE.match(line, done, start).start()
                position = _GLUED_AFTER.match(line, position).end()
                if found and found[-1][1].kind == kind and line[done:start] in _JOINERS:
                    start = found.pop()[0]
            name = (match["name"] or "").lower()
            found.append((start, Item(line[start:position], kind, name, bool(match["closes"]))))
            done = position
    return found


def _kind(match: regex.Match[str]) -> Kind | None:
    """The kind of item that `_ITEM` has matched, or None if the match is text."""
    if name := match["entity"]:  # An entity that only the document's own DTD defines is verbatim.
        return None if name[0] == "#" or f"{name};" in html.entities.html5 else "verbatim"
    kinds: tuple[Kind, ...] = ("placeholder", "verbatim", "void", "break", "tag")
    return next((kind for kind in kinds if match[kind]), None)


def _with_protected_elements(
    line: str, found: list[tuple[int, Item]]
) -> Iterator[tuple[int, Item]]:
    """Make one item of each element that holds code or is marked as not to be translated."""
    ends = partners([item for _, item in found])
    index = 0
    while index < len(found):
        start, item = found[index]
        if item.opens and index in ends and (item.name in _CODE or _IS_PROTECTED.search(item.text)):
            last_start, last = found[index := ends[index]]
            text = line[start : last_start + len(last.text)]
            item = Item(text, "break" if item.name in BLOCK_TAGS else "verbatim")
        yield start, item
        index += 1


def _with_indices(line: str, found: list[tuple[int, Item]]) -> list[tuple[int, Item]]:
    """Make one item of each exponent, index or footnote mark that touches a word.

    Without its tags, `10<sup>3</sup>` would read as 103. Such a formula is kept whole. A mark on an
    ordinary word, as in `this<sup>1</sup>`, becomes a void, so that the word is translated.
    """
    ends, index, done = partners([item for _, item in found]), 0, 0
    result: list[tuple[int, Item]] = []
    while index < len(found):
        start, item = found[index]
        last = ends.get(index, index) if item.opens and item.name not in BLOCK_TAGS else index
        stop = found[last][0] + len(found[last][1].text)
        pairs = itertools.pairwise(found[index : last + 1])
        inner = "".join(line[at + len(each.text) : end] for (at, each), (end, _) in pairs)
        left = _TOUCHED.match(line, done, start)
        right = _GLUED_AFTER.match(
            line, stop, found[last + 1][0] if found[last + 1 : last + 2] else None
        )
        continues = bool(result) and start == done and result[-1][1].kind == "verbatim"
        if (left[0] or right[0] or continues) and _is_an_index(item, inner, left[0] + right[0]):
            word = left["word"] or right[0]
            is_mark = not (left[0] and right[0]) and _IS_AN_ORDINARY_WORD.fullmatch(word)
            if is_mark or (left[0] == JOINER and not continues):
                item = Item(line[start:stop], "void")
            else:
                start = result.pop()[0] if continues else left.start()
                item = Item(line[start : right.end()], "verbatim")
            index = last
        result.append((start, item))
        index, done = index + 1, start + len(item.text)
    return result


def _is_an_index(tag: Item, text: str, touched: str) -> bool:
    """Whether the text within a tag is an index or a mark, and no part of the word it touches."""
    if not 0 < len(text) <= _LONGEST_INDEX or text != text.strip():
        return False
    is_short = len(text) == 1 and len(touched) == 1 and touched != JOINER  # As in x to the n.
    return tag.name in ("sub", "sup") or is_short or not any(map(str.isalpha, text))


def partners(items: list[Item]) -> dict[int, int]:
    """Map the index of each tag in a properly nested pair to the index of its partner."""
    found: dict[int, int] = {}
    opened: list[tuple[str, int]] = []
    for index, item in enumerate(items):
        if item.closes and any(item.name == name for name, _ in opened):
            while (last := opened.pop())[0] != item.name:
                pass
            found |= {index: last[1], last[1]: index}
        elif item.opens and len(opened) < _DEEPEST:
            opened.append((item.name, index))
    return found


def _is_well_formed(text: str) -> bool:
    """Whether the text's tags would be well-formed XML within an element."""
    # Ampersands and colons are taken out, so that undeclared entities and namespaces are accepted.
    plain = text.replace("&", "").replace(":", "-")
    try:
        etree.fromstring(f"<line>{plain}</line>")
    except (etree.XMLSyntaxError, ValueError):
        return False
    return True
