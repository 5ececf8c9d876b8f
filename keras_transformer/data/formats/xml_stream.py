"""Reading XML one unit at a time, without expanding entities or fetching anything."""

import itertools
import re
from collections.abc import Iterator, Mapping, Set
from pathlib import Path
from typing import Any

from lxml import etree

from keras_transformer.data.formats.limits import MAX_NESTING, MAX_UNIT_SIZE, one_line
from keras_transformer.data.lines import decode, is_in_older_encoding, read_bytes
from keras_transformer.errors import InputError

Element = Any
XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_DECLARATION = re.compile(r"^\s*<\?xml[^>]*\?>")
_OLDER_ENCODING = re.compile(rb"""<\?xml[^>]*encoding=["'](?!utf)""", re.IGNORECASE)
# In TMX and XLIFF, these elements hold the original document's markup, which is not text.
_NATIVE_CODE = {"bpt", "ept", "ph", "it", "ut"}
# Matches the content or attribute value of an inline code that stands for a line break or a tab.
_BREAK = re.compile(
    r"(xlf:|x-(html-)?)?(lb|br|pb|cb|tab|linebreak)|\s+|(\\[nrt])+|<br\W*>|\\(line|par|tab) ?", re.I
)
_BREAK_ATTRIBUTES = ("type", "ctype", "subType", "equiv", "equiv-text")
# Trados embeds the whole original document in an SDLXLIFF file, so that element may be larger.
MAX_EMBEDDED_SIZE = 500_000_000


def name_of(element: Element) -> str:
    """The tag without its namespace."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def children(element: Element, name: str) -> list[Element]:
    """The direct children with that tag, in any namespace."""
    return [child for child in element if name_of(child) == name]


def text_of(element: Element) -> str:
    """The element's text, without inline tags or tracked deletions."""

    def parts(element: Element) -> Iterator[str]:
        if name_of(element) == "cp":  # XLIFF 2's form of a character that XML forbids.
            yield " "
        yield element.text or ""
        for child in element:
            if name_of(child) in (*_NATIVE_CODE, "x") and _is_break(child):
                yield "\n"
            elif name_of(child) not in _NATIVE_CODE and child.get("mtype") != "x-sdl-deleted":
                yield from parts(child)
            yield child.tail or ""

    return one_line("".join(parts(element)))


def _is_break(code: Element) -> bool:
    return any(map(_BREAK.fullmatch, filter(None, (code.text, *map(code.get, _BREAK_ATTRIBUTES)))))


def units(
    path: Path, names: Mapping[str, Set[str]], formats: str = "TMX, XLIFF or WMT XML"
) -> Iterator[tuple[str, Element]]:
    """Yield the root's tag name with each element whose tag is in `names[root]`.

    `formats` names the expected formats, for the error about any other root.
    """
    parser = etree.XMLPullParser(
        ("start", "end"),
        resolve_entities=False,
        load_dtd=False,
        no_network=True,
        remove_comments=True,
        remove_pis=True,
        huge_tree=True,  # This function enforces its own limits instead of libxml2's.
    )
    root, depth, size, limit = "", 0, 0, MAX_UNIT_SIZE
    try:
        for block in itertools.chain(_blocks(path), [None]):
            if block is None:
                parser.close()
            elif (size := size + len(block)) > limit:
                raise InputError(f"{path} has a unit of over {limit:,} bytes. Split it.")
            else:
                parser.feed(block)
            for event, element in parser.read_events():
                depth += 1 if event == "start" else -1
                root = root or name_of(element)
                if root not in names:
                    raise InputError(f"{path} is XML of the kind <{root}>. Give {formats}.")
                if depth > MAX_NESTING:
                    raise InputError(
                        f"{path}, line {element.sourceline}: nested more than {MAX_NESTING} deep. "
                        "Remove the inline tags there."
                    )
                if name_of(element) == "internal-file":
                    size, limit = 0, MAX_EMBEDDED_SIZE if event == "start" else MAX_UNIT_SIZE
                if event == "end" and name_of(element) in names[root]:
                    for entity in element.iter(etree.Entity):
                        raise InputError(
                            f"{path}, line {element.sourceline}: the entity {entity.text} is not "
                            "expanded, for safety. Write its text in its place."
                        )
                    yield root, element
                    _free_memory(element)
                    size = 0
    except etree.XMLSyntaxError as error:
        cause = " ".join(error.msg.split())
        raise InputError(f"{path} is not well-formed XML: {cause}. Mend it there.") from error


def _free_memory(element: Element) -> None:
    element.clear()
    for finished in (element, *element.iterancestors()):
        while finished.getprevious() is not None and finished.getparent() is not None:
            del finished.getparent()[0]


def _blocks(path: Path) -> Iterator[bytes]:
    if is_in_older_encoding(path, _OLDER_ENCODING):
        return read_bytes(path)
    texts = decode(read_bytes(path), path)
    return map(str.encode, itertools.chain([_DECLARATION.sub("", next(texts, ""))], texts))
