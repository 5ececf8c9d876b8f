"""Taking tags, placeholders and addresses out of a line, and noting where they stood.

A position in a line, called a place, is the number of non-space characters before it. Places stay
valid when the text is tidied and split into sentences.
"""

import html
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

import regex

from keras_transformer.text.sentences import tidy

MOST_SPANS, _DEEPEST = 2_000, 64
_ATTRIBUTES = r"""(?:\s(?:[^<>"']++|"[^"<]*+"|'[^'<]*+'|["'])*+)?"""
_MARKUP = regex.compile(
    rf"""(?P<word>
        <(?P<verbatim>(?i:code|kbd|samp|var)){_ATTRIBUTES}>[^<]*+</(?P=verbatim)>
      | [$%#]?(?P<braces>\{{(?:[^{{}}]++|\{{(?:[^{{}}]++|\{{[^{{}}]*+\}})*+\}})*+\}})
      | (?<![\d%])%(?:\d+\$|\(\w+\))?[-+\#]?\d*(?:\.\d+)?(?:ll?|h|z)?[sdifuxXgecr@](?!\w)
      | (?<![\d%])%(?:\d+\$|\(\w+\))[sdif] | (?<![\w%])%\d\b
      | \b(?:(?i:https?|s?ftp|file)://|www\.|mailto:)(?:[^\s<>"()]|\([^\s<>"()]*\))*
        (?:[^\s<>"().,;:!?'’”»\]]|\([^\s<>"()]*\))
      | (?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)++
    )
    | (?P<void><!--.{{0,9999}}?--> | <!\[CDATA\[.{{0,9999}}?\]\]> | <[?!][^<>]++>
      | <(?P<script>(?i:script|style)){_ATTRIBUTES}>.{{0,9999}}?</(?P=script)>)
    | <(?P<closes>/)?(?P<name>\p{{L}}[\w:.-]*+|\d++(?=/?>)){_ATTRIBUTES}/?>""",
    regex.VERBOSE | regex.DOTALL,
)
_ENTITY = regex.compile(r"&#?\w+;")
_IS_A_NUMBER = regex.compile(r"^%.*[difu]$|(?i:count|num|total|amount)|^\{+ *n *\}|:[.\d]*[df]\}")
_VOID = "area base col embed img input link meta source track wbr br hr".split()
# Block-level tags: a sentence never continues across one of these.
_BLOCKS = """address article aside blockquote body br caption dd div dl dt figcaption footer h1 h2
    h3 h4 h5 h6 head header hr html item li nav ol option p para section table tbody td th thead
    title tr ul""".split()


@dataclass
class Span:
    """A pair of tags and the range between them, or a single item of markup without `end_tag`."""

    tag: str
    start: int
    stop: int
    end_tag: str = ""
    children: list["Span"] = field(default_factory=list)
    space_before: bool = False
    space_after: bool = False


@dataclass
class MarkedLine:
    """A line's words, and its markup.

    Attributes:
        blocks: Tidied texts to translate separately, each with whether a space preceded it.
        root: A span over the whole line. Its children are the outermost markup.
        stand_ins: Maps each stand-in word, which the model should copy, to its place and to the
            placeholder that it replaces.
        escapes: Maps each special character that the line wrote as an entity to that entity, so
            that the translation can use it too.
    """

    blocks: list[tuple[str, bool]]
    root: Span
    stand_ins: dict[str, tuple[int, str]]
    escapes: dict[str, str]


def count(line: str) -> int:
    """The number of tags, placeholders and addresses, up to one more than `MOST_SPANS`."""
    if not regex.search(r"[<{%@]|://|www\.", line):
        return 0
    return sum(1 for _ in itertools.islice(_MARKUP.finditer(line), MOST_SPANS + 1))


def length(text: str) -> int:
    """The number of non-space characters, which is the unit in which places are counted."""
    return len(text) - text.count(" ")


def parse(line: str, use_stand_ins: bool) -> MarkedLine:
    """Separate a line's text from its markup.

    With `use_stand_ins`, each placeholder or address is replaced by a stand-in word, so that the
    sentence stays grammatical.
    """
    found = list(_MARKUP.finditer(line))
    edges = [0, *(edge for each in found for edge in each.span()), len(line)]
    raw = [line[start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True)]
    entities = {html.unescape(x): x for text in raw for x in _ENTITY.findall(text)}
    texts = [_ENTITY.sub(lambda entity: html.unescape(entity[0]), text) for text in raw]
    names, numbers = _stand_in_words(" ".join(texts))
    partners = _partners(found)

    blocks, place = [texts[0]], length(tidy(texts[0]))
    opened, stand_ins = [Span("", 0, 0)], {}
    for index, (match, before, after) in enumerate(zip(found, texts, texts[1:], strict=False)):
        name, partner = (match["name"] or "").lower(), partners.get(index)
        # Start a new block between adjacent elements, as in <title>..</title><note>..</note>, or
        # their texts would merge into one word.
        touches = (
            index and not before and found[index - 1]["closes"] and name and not match["closes"]
        )
        is_alone = name and partner is None and name not in _VOID and not match[0].endswith("/>")
        if name in _BLOCKS or touches or is_alone:
            blocks.append("")
        if match["word"] and use_stand_ins:
            word = next(numbers if _IS_A_NUMBER.search(match[0]) else names)
            stand_ins[word] = place, match[0]
            is_glued = blocks[-1][-1:].isalnum(), after[:1].isalnum()
            blocks[-1] += " " * is_glued[0] + word + " " * is_glued[1]
            place += len(word)
        elif partner is not None and partner < index:
            span = opened.pop()
            span.stop, span.end_tag = place, match[0]
        else:
            spaces = {"space_before": before[-1:].isspace(), "space_after": after[:1].isspace()}
            opened[-1].children.append(span := Span(match[0], place, place, "", [], **spaces))
            if partner is not None:
                opened.append(span)
        blocks[-1] += after
        place += length(tidy(after))
    opened[0].stop = place

    tidied, has_space = [], False
    for block in blocks:
        has_space = has_space or block[:1].isspace()
        if text := tidy(block):
            tidied.append((text, has_space))
            has_space = block[-1].isspace()
    escapes = {x: entity for x, entity in entities.items() if x in ("&", "<", ">", '"')}
    return MarkedLine(tidied, opened[0], stand_ins, escapes)


def _partners(found: list[regex.Match[str]]) -> dict[int, int]:
    """Map the index of each tag in a properly nested pair to the index of its partner."""
    partners: dict[int, int] = {}
    opened: list[tuple[str, int]] = []
    for index, match in enumerate(found):
        name = (match["name"] or "").lower()
        if match["closes"]:
            if any(name == each for each, _ in opened):
                while (last := opened.pop())[0] != name:
                    pass
                partners |= {index: last[1], last[1]: index}
        elif name and not match[0].endswith("/>") and len(opened) < _DEEPEST:
            opened.append((name, index))
    return partners


def _stand_in_words(text: str) -> tuple[Iterator[str], Iterator[str]]:
    """Endless supplies of names and of numbers that are not in `text`. Models tend to copy both."""
    taken = set(regex.findall(r"\w+", text)).__contains__
    names = itertools.chain("XYZQ", (f"X{number}" for number in itertools.count(1)))
    numbers = map(str, itertools.count(23, 14))
    return itertools.filterfalse(taken, names), itertools.filterfalse(taken, numbers)
