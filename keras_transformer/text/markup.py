"""Taking the markup out of a text, and noting where it stood.

A position in a text, called a place, is the number of non-space characters before it. Places stay
valid when the text is tidied and split into sentences.
"""

import html
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

import regex

from keras_transformer.formats.lines import resolve_word_boundaries
from keras_transformer.text import accelerators, icu, printf
from keras_transformer.text.markup_items import BLOCK_TAGS, MASK, VOID_TAGS, Item, Masked, partners
from keras_transformer.text.sentences import tidy

_ESCAPE = regex.compile(r"&#?\w{1,32};|%%|&&")
# These tags show something on the page, so they separate two words even without a space.
_VISIBLE_TAGS = ("img", "input", "embed")
_IS_A_NUMBER = regex.compile(
    r"^%[^%]*[difu]$|(?i:count|num|total|amount)|^\{+ *[n#] *\}|:[.\d]*[df]\}"
)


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
    """A text's words, and its markup.

    Attributes:
        blocks: Tidied texts to translate separately, each with whether a space preceded it.
        root: A span over the whole text. Its children are the outermost markup.
        stand_ins: Maps each stand-in word, which the model should copy, to its place and to the
            placeholder that it replaces.
        escapes: Maps each character that would be markup to how the translation must write it.
        accelerator: The access key that was taken out of the text, if any.
    """

    blocks: list[tuple[str, bool]]
    root: Span
    stand_ins: dict[str, tuple[int, str]]
    escapes: dict[str, str]
    accelerator: accelerators.Accelerator | None


def length(text: str) -> int:
    """The number of non-space characters, which is the unit in which places are counted."""
    return len(text) - text.count(" ")


def parse(
    line: Masked, use_stand_ins: bool, is_format_string: bool = False, count: int | None = None
) -> MarkedLine:
    """Separate a text from its markup.

    With `use_stand_ins`, each placeholder or address is replaced by a stand-in word, so that the
    sentence stays grammatical. `is_format_string` says that the text is part of a longer one that
    has printf arguments. In a plural form, `count` is the stand-in for the number that decides the
    form.
    """
    items, (raw, accelerator) = line.items, accelerators.take_out(line.text)
    texts = unescape(raw).split(MASK)
    counted, count_word = _counted(items, count, " ".join(texts))
    names, numbers = stand_in_words(" ".join([*texts, count_word]))
    pairs = partners(items)

    blocks, place = [[texts[0]]], length(tidy(texts[0]))
    opened, stand_ins = [Span("", 0, 0)], dict[str, tuple[int, str]]()
    for index, (item, before, after) in enumerate(zip(items, texts, texts[1:], strict=False)):
        partner = pairs.get(index)
        # Start a new block between adjacent elements, as in <title>..</title><note>..</note>, or
        # their texts would merge into one word.
        touches = index and not before and items[index - 1].closes and item.name and not item.closes
        is_alone = (item.opens or item.closes) and partner is None and item.name not in VOID_TAGS
        if item.kind == "break" or item.name in BLOCK_TAGS or touches or is_alone:
            blocks.append([""])
        elif item.name in _VISIBLE_TAGS:
            blocks[-1].append(MASK)
        if item.kind in ("placeholder", "verbatim") and use_stand_ins:
            if index == counted:
                word = count_word
            else:
                word = next(numbers if _IS_A_NUMBER.search(item.text) else names)
            stand_ins[word] = place, item.text
            blocks[-1].append(f"{MASK}{word}{MASK}")
            place += len(word)
        elif partner is not None and partner < index:
            span = opened.pop()
            span.stop, span.end_tag = place, item.text
        else:
            spaces = {"space_before": before[-1:].isspace(), "space_after": after[:1].isspace()}
            opened[-1].children.append(span := Span(item.text, place, place, "", [], **spaces))
            if partner is not None:
                opened.append(span)
        blocks[-1].append(after)
        place += length(tidy(after))
    opened[0].stop = place

    escapes = _escapes(raw, is_format_string or printf.has_arguments(str(line)))
    if accelerator and accelerator.sign == "&" and "&amp;" not in raw:
        escapes["&"] = "&&"
    return MarkedLine(list(_tidied(blocks)), opened[0], stand_ins, escapes, accelerator)


def _counted(items: list[Item], count: int | None, text: str) -> tuple[int | None, str]:
    """The index of the placeholder that decides a plural form, and the number to read for it."""
    found = [index for index, item in enumerate(items) if item.text == icu.SINGULAR_NUMBER]
    if found:
        count = 1
    else:
        placeholders = [index for index, item in enumerate(items) if item.kind == "placeholder"]
        numbers = [index for index in placeholders if _IS_A_NUMBER.search(items[index].text)]
        found = numbers or (placeholders if len(placeholders) == 1 else [])
    is_usable = found and count is not None and str(count) not in regex.findall(r"\w+", text)
    return (found[0], str(count)) if is_usable else (None, "")


def _tidied(blocks: list[list[str]]) -> Iterator[tuple[str, bool]]:
    """Each block's text, and whether a space precedes it.

    In `blocks`, a `MASK` marks a word boundary. There is one in place of each visible tag, and one
    on each side of a stand-in word, which the model could not copy if it touched another word.
    """
    has_space = False
    for texts in blocks:
        block = resolve_word_boundaries("".join(texts), MASK)
        has_space = has_space or block[:1].isspace()
        if text := tidy(block):
            yield text, has_space
            has_space = block[-1].isspace()


def unescape(text: str) -> str:
    """Replace each entity, `%%` and `&&` by the character that it stands for."""
    return _ESCAPE.sub(lambda match: _unescaped(match[0]), text)


def _unescaped(escape: str) -> str:
    return escape[0] if escape in ("%%", "&&") else html.unescape(escape).replace(MASK, "")


def _escapes(raw: str, is_format_string: bool) -> dict[str, str]:
    """How to write each sign that would be markup. A sign that the source has bare stays bare."""
    usual = {"&": "&amp;", "<": "&lt;", ">": "&gt;"} | ({"%": "%%"} if is_format_string else {})
    bare = _ESCAPE.sub("", raw)
    own = {_unescaped(escape): escape for escape in _ESCAPE.findall(raw)}
    signs = {x: own[x] for x in own if len(x) == 1 and x.isascii() and not x.isalnum() and x != " "}
    return {sign: escape for sign, escape in usual.items() if sign not in bare} | signs


def stand_in_words(text: str) -> tuple[Iterator[str], Iterator[str]]:
    """Endless supplies of names and of numbers that are not in `text`. Models tend to copy both."""
    taken = set(regex.findall(r"\w+", text)).__contains__
    names = itertools.chain("XYZQ", (f"X{number}" for number in itertools.count(1)))
    numbers = map(str, itertools.count(23, 14))
    return itertools.filterfalse(taken, names), itertools.filterfalse(taken, numbers)
