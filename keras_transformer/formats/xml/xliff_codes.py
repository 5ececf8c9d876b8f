"""The inline elements of XLIFF 1 and 2, as codes whose value is their spelling in the file."""

from collections.abc import Iterator

from keras_transformer.formats.document import VISIBLE, Code, Part
from keras_transformer.formats.xml import inline_codes
from keras_transformer.formats.xml.xml_source import XmlSource
from keras_transformer.formats.xml.xml_stream import Element, name_of
from keras_transformer.text import markup_items

_ENCLOSING = ("g", "mrk", "pc")
_STARTS, _ENDS = ("bx", "bpt", "sc", "sm"), ("ex", "ept", "ec", "em")


def parts_of(element: Element, source: XmlSource) -> Iterator[Part]:
    """The text and the codes within a source, or within one of its sentences."""
    yield element.text or ""
    for child in element:
        is_protected = child.get("mtype") == "protected" or child.get("translate") == "no"
        if name_of(child) in _ENCLOSING and not is_protected:
            start_tag, end_tag = source.tags(child)
            yield Code("open", start_tag, name_of(child))
            yield from parts_of(child, source)
            yield Code("close", end_tag, name_of(child))
        else:
            yield _code(child, source.whole(child))
        yield child.tail or ""


def _code(element: Element, spelling: str) -> Code:
    name = name_of(element)
    if name in _STARTS + _ENDS:
        key = element.get("startRef") or element.get("rid") or element.get("id")
        return Code("open" if name in _STARTS else "close", spelling, f"#{key}")
    if name in _ENCLOSING:
        return Code("word", spelling)
    if inline_codes.is_break(element) or name == "it":
        return Code("break", spelling)
    # Angular writes each start tag and end tag of the original HTML as a placeholder of its own.
    original = markup_items.mask(inline_codes.original_text(element))
    for tag in original.items if original.text == markup_items.MASK else ():
        if (tag.opens or tag.closes) and tag.name not in markup_items.VOID_TAGS:
            return Code("open" if tag.opens else "close", spelling, tag.name)
    if text := inline_codes.placeholder_text(element):
        return Code("word", spelling, text)
    return Code("void", spelling, VISIBLE if inline_codes.separates_words(element) else "")
