"""The inline elements of TMX and XLIFF as codes, for documents, corpora and memories alike."""

import html
import itertools
import re
from collections.abc import Iterator

import regex

from keras_transformer.formats.xml.xml_source import XmlSource
from keras_transformer.formats.xml.xml_stream import Element, name_of
from keras_transformer.text.segment import Code, Part, Text, is_code, merged, partners, plain
from keras_transformer.text.syntaxes import tags
from keras_transformer.text.syntaxes.syntax import placeholder

_STARTS, _ENDS = ("bx", "bpt", "sc", "sm"), ("ex", "ept", "ec", "em")
# These elements hold the original document's markup, or nothing. Any other element encloses text.
_CODES = frozenset({*_STARTS, *_ENDS, "cp", "it", "ph", "ut", "x"})
_TAG = regex.compile(tags.TAG, regex.VERBOSE)
# Matches the content or attribute value of an inline code that stands for a line break or a tab.
_BREAK = re.compile(
    r"(xlf:|x-(html-)?)?(lb|br|pb|cb|tab|linebreak)|\s+|(\\[nrt])+|<br\W*>|\\(line|par|tab) ?", re.I
)
_BREAK_ATTRIBUTES = ("type", "ctype", "subType", "equiv", "equiv-text")
_FARTHEST = 50  # How many segments a marker is followed over. This keeps the time linear.
_VISIBLE_TYPES = ("image", "fnote", "enote")
_TYPES_OF_FORMATTING = ("fmt", "link", "index", *_VISIBLE_TYPES)


def content_of(element: Element, source: XmlSource | None = None) -> Text:
    """The element's text and codes. Given the `source`, each code's value is its spelling there."""
    protecting = _protecting(element)
    if protecting or len(element):
        return merged(_parts(element, source, protecting))
    return element.text or ""


def plain_text_of(element: Element) -> str:
    """The element's text with its placeholders, but without formatting or tracked deletions."""
    return plain(content_of(element))


def _parts(element: Element, source: XmlSource | None, protecting: set[str]) -> Iterator[Part]:
    """`protecting` has the keys of the open markers of XLIFF 2 that say `translate="no"`."""
    kept: list[Part] = []  # The parts since the first of those markers.
    for part in _marked_parts(element, source, protecting):
        if protecting or kept:
            kept.append(part)
        else:
            yield part
        if kept and not protecting:
            yield _one_word(kept, source)
            kept = []
    yield from [_one_word(kept, source)] if kept else ()


def _marked_parts(
    element: Element, source: XmlSource | None, protecting: set[str]
) -> Iterator[Part]:
    """The element's parts. `protecting` follows each marker, just before its code is yielded."""
    yield element.text or ""
    for child in element:
        name, spelling = name_of(child), source.whole(child) if source else None
        if name in _CODES:
            _follow(child, protecting)
            yield _code(child, spelling)
        elif child.get("mtype") == "x-sdl-deleted":
            yield Code("void", value=spelling)
        elif child.get("mtype") == "protected" or child.get("translate") == "no":
            yield Code("word", plain(merged(_parts(child, None, set()))), value=spelling)
        else:
            start_tag, end_tag = source.tags(child) if source else ("", "")
            yield Code("open", "", name + _key(child), start_tag)
            yield from _marked_parts(child, source, protecting)
            yield Code("close", "", name + _key(child), end_tag)
        yield child.tail or ""


def _follow(marker: Element, protecting: set[str]) -> None:
    if name_of(marker) == "sm" and marker.get("translate") == "no":
        protecting.add(_key(marker))
    elif name_of(marker) == "em":
        protecting.discard(_key(marker))


def _protecting(element: Element) -> set[str]:
    """The markers that an earlier segment of the same unit has left open."""
    found, segment = set[str](), element.getparent()
    if segment is None or segment.getprevious() is None or name_of(segment) != "segment":
        return found
    for earlier in reversed([*itertools.islice(segment.itersiblings(preceding=True), _FARTHEST)]):
        for side in earlier.iterchildren(element.tag):
            for marker in side.iter("{*}sm", "{*}em"):
                _follow(marker, found)
    return found


def _one_word(parts: list[Part], source: XmlSource | None) -> Code:
    """One code for protected parts. It must keep its place unless it holds whole pairs."""
    spellings = (html.escape(x, False) if isinstance(x, str) else x.value for x in parts)
    is_whole = len(partners(parts)) == sum(is_code(x, "open", "close") for x in parts)
    value = "".join(spellings) if source else None
    return Code("word" if is_whole else "break", plain(parts), value=value)


def _key(element: Element) -> str:
    """What the start and the end of a pair share, and its copy in the translation too."""
    return "#" + next(filter(None, map(element.get, ("startRef", "rid", "id", "i"))), "")


def _code(element: Element, spelling: str | None) -> Code:
    name, original = name_of(element), _original_text(element)
    if _is_break(element):
        return Code("break", "\n", value=spelling)
    if name in _STARTS + _ENDS:
        return Code("open" if name in _STARTS else "close", "", _key(element), spelling)
    if name in ("it", "ut"):
        return Code("break", value=spelling)
    # Angular writes each start tag and end tag of the original HTML as a placeholder of its own.
    tag = _TAG.fullmatch(original)
    if tag and tag["name"].lower() not in tags.VOID and not original.endswith("/>"):
        return Code("close" if tag["closes"] else "open", "", tag["name"].lower(), spelling)
    if name != "cp" and (text := _placeholder_text(element)):
        return placeholder(text, spelling)
    # XLIFF 2's `cp` is a character that XML forbids.
    is_visible = (
        name == "cp" or _type(element) in _VISIBLE_TYPES or original.lower().startswith("<img")
    )
    return Code("picture" if is_visible else "void", "", _key(element), spelling)


def _is_break(code: Element) -> bool:
    """Whether the code stands for a line break or a tab."""
    return any(map(_BREAK.fullmatch, filter(None, (code.text, *map(code.get, _BREAK_ATTRIBUTES)))))


def _type(code: Element) -> str | None:
    return code.get("ctype") or code.get("type")


def _original_text(code: Element) -> str:
    """What the original document has in the code's place, or "" if the file does not say."""
    return (
        code.text or code.get("equiv-text") or code.get("disp") or code.get("equiv", "")
    ).strip()


def _placeholder_text(code: Element) -> str | None:
    """The text for an `x` or `ph` that takes the place of a word, or None for any other code.

    A placeholder whose original text is unknown is written as its id in braces.
    """
    original, kind = _original_text(code), _type(code)
    if original.startswith(("<", "\\", "{\\")) or kind in _TYPES_OF_FORMATTING:
        return None
    previous = code.getprevious()
    before = (code.getparent().text if previous is None else previous.tail) or ""
    before, after = before[-1:], (code.tail or "")[:1]
    # A formatting code touches a word or a punctuation mark. A placeholder stands between spaces,
    # quotes or brackets.
    follows_a_gap = not before.strip() or (before in "\"'„“‘«([/=" and bool(after))
    stands_apart = follows_a_gap and not after.isalnum() and bool(before or after.isspace())
    if stands_apart or (original and not code.text):
        return original or f"{{{code.get('id') or code.get('x', '')}}}"
    return None
