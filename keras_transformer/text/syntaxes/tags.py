"""HTML and XML within a text, and what is known of HTML's elements."""

import html
import html.entities
from dataclasses import replace

import regex

from keras_transformer.text.segment import Code, Kind, Part, is_code, partners, spelled
from keras_transformer.text.syntaxes.syntax import Match, Syntax

VOID = frozenset("area base br col embed hr img input link meta param source track wbr".split())
# A sentence never continues across the tags of these elements.
BLOCKS = frozenset(
    """address article aside blockquote body br caption dd div dl dt figcaption footer h1 h2 h3 h4
    h5 h6 head header hr html item li nav ol option p para pre section table tbody td th thead
    title tr ul""".split()
)
# A sentence continues across the tags of these elements.
INLINE = frozenset(
    """a abbr acronym b bdi bdo big cite code data del dfn em font i img ins kbd mark math picture
    q s samp small source span strike strong sub sup svg time tt u var wbr""".split()
)
NOT_PROSE = frozenset("code kbd math pre samp script style svg textarea tt var".split())
PICTURES = frozenset("embed img input picture svg".split())
_IS_PROTECTED = regex.compile(r"""(?i)\stranslate\s*=\s*["']?no\b|\sclass=[^=]*\bnotranslate\b""")
_ICON = regex.compile(
    r"""^<\w++-icon[\s>]
    | \sclass(?:Name)?\s*=[^=]*?(?<![\w-])(?:material-icons?|(?:material|google)-symbols?)\b""",
    regex.VERBOSE,
)
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", r"(?<=\]\])>": "&gt;"}  # XML forbids ]]>.
# Without a value among its attributes, a tag must not touch a word, or "a<b and c>d" would be one.
TAG = r"""(?!(?<=\w)<\w++(?:\ \w++)++>)
    <(?P<closes>/)?(?P<name>[\p{L}_][\w:.-]*+|\d++(?=/?>))
    (?:\s(?:[^<>"']++|"[^"<]*+"|'[^'<]*+'|["'])*+)?/?>"""


def is_an_icon(start_tag: str) -> bool:
    """Whether a font draws an icon from the name within this element."""
    return ("icon" in start_tag or "symbols" in start_tag) and bool(_ICON.search(start_tag))


def _tag(match: Match, _: object) -> list[Part]:
    name = (match["name"] or "").lower()
    kind: Kind = "close" if match["closes"] else "open"
    if not name or name in VOID or match[0].endswith("/>"):
        kind = "break" if name in BLOCKS else "picture" if name in PICTURES else "void"
    return [Code(kind, match[0], name)]


def _with_elements(parts: list[Part]) -> list[Part]:
    """Make one code of each element whose text stays, and breaks of the tags of blocks."""
    pairs, found, index = partners(parts), list[Part](), 0
    while index < len(parts):
        part, stop = parts[index], pairs.get(index, index) + 1
        if is_code(part, "open", "close") and part.text.startswith("<"):
            is_block, is_paired = part.name in BLOCKS, stop > index + 1
            if is_paired and is_an_icon(part.text):
                part, index = Code("picture", spelled(parts[index:stop])), stop - 1
            elif is_paired and (part.name in NOT_PROSE or _IS_PROTECTED.search(part.text)):
                kind: Kind = "void" if part.name in ("script", "style") else "word"
                part, index = (
                    Code("break" if is_block else kind, spelled(parts[index:stop])),
                    stop - 1,
                )
            elif is_block:
                part = replace(part, kind="break")
            elif part.kind == "open" and not is_paired and part.name not in INLINE:
                # Alone, <file> is a word that stays, and <No name> is text.
                word = part.text if " " in part.text else replace(part, kind="word")
                part = part if "=" in part.text else word
        found.append(part)
        index += 1
    return found


def _entity(match: Match, _: object) -> list[Part]:
    """An entity that only a document's own DTD defines is a word. A line break stays one."""
    text, sign = match[0], html.unescape(match[0])
    if text.endswith(";") and text[1] != "#" and text[1:] not in html.entities.html5:
        return [Code("word", text)]
    if sign in ("\t", "\n", "\r"):
        return [Code("break", text)]
    return [text if sign == text else Code("escape", text, value=sign)]


TAGS = Syntax(
    rf"""{TAG} | <!--(?:(?!-->|<!--).)*+--> | <!\[CDATA\[(?:(?!\]\]>|<!\[CDATA).)*+\]\]>
    | <\?(?:(?!\?>|<\?).)*+\?> | <[?!][^<>]++>""",
    _tag,
    _ESCAPES,
    _with_elements,
)
ENTITIES = Syntax(r"&\#?\w{1,32};", _entity, _ESCAPES)
# In a page, a browser also accepts an entity without its semicolon.
PAGE_ENTITIES = Syntax(r"&\#?\w{1,32};?", _entity, _ESCAPES | {"\xa0": "&#160;"}, is_declared=True)
ATTRIBUTE_ENTITIES = replace(PAGE_ENTITIES, escapes={**PAGE_ENTITIES.escapes, '"': "&quot;"})
