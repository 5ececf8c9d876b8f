"""Reading XML, whole or one unit at a time, without expanding entities or fetching anything."""

import itertools
import re
from collections.abc import Iterator, Mapping, Set
from pathlib import Path
from typing import Any

from lxml import etree

from keras_transformer.core.errors import InputError
from keras_transformer.formats.limits import MAX_NESTING, MAX_UNIT_SIZE
from keras_transformer.formats.lines import (
    decode,
    first_bytes,
    is_in_older_encoding,
    read_bytes,
)

Element = Any
XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_DECLARATION = re.compile(r"^\s*<\?xml[^>]*\?>")
_ENCODING = re.compile(rb"""<\?xml[^>]*encoding=["']([\w.-]+)""", re.IGNORECASE)
_SAFE_PARSING = {
    "resolve_entities": False,
    "load_dtd": False,
    "no_network": True,
    "remove_comments": True,
    "remove_pis": True,
}
# Trados embeds the whole original document in an SDLXLIFF file, so that element may be larger.
MAX_EMBEDDED_SIZE = 500_000_000


def name_of(element: Element) -> str:
    """The tag without its namespace."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def children(element: Element, name: str) -> list[Element]:
    """The direct children with that tag, in any namespace."""
    return [child for child in element if name_of(child) == name]


def without_controls(text: str) -> str:
    """The text with a space for each character that XML cannot hold, which a model may write."""
    return re.sub("[\0-\x08\v\f\x0e-\x1f\ufffe\uffff]", " ", text)


def declared_encoding(data: bytes) -> str | None:
    """The encoding that the XML declaration names, if there is one."""
    declaration = _ENCODING.match(data)
    return declaration[1].decode() if declaration else None


def parse(text: str, name: object) -> Element:
    """The root of a whole document, under the same rules as `units`. Errors start with `name`."""
    # The text is already decoded, so its declaration is blanked. Its lines keep their numbers.
    data = _DECLARATION.sub(lambda found: "\n" * found[0].count("\n"), text).encode()
    try:
        root = etree.fromstring(data, etree.XMLParser(**_SAFE_PARSING))
    except etree.XMLSyntaxError as error:
        raise _syntax_error(name, error) from error
    _refuse_entities(root, name)
    return root


def _syntax_error(name: object, error: etree.XMLSyntaxError) -> InputError:
    cause = " ".join(error.msg.split())
    return InputError(f"{name} is not well-formed XML: {cause}. Mend it there.")


def _refuse_entities(element: Element, name: object) -> None:
    for entity in element.iter(etree.Entity):
        raise InputError(
            f"{name}, line {entity.getparent().sourceline}: the entity {entity.text} is not "
            "expanded, for safety. Write its text in its place."
        )


def units(
    path: Path, names: Mapping[str, Set[str]], formats: str = "TMX, XLIFF or WMT XML"
) -> Iterator[tuple[str, Element]]:
    """Yield the root's tag name with each element whose tag is in `names[root]`.

    `formats` names the expected formats, for the error about any other root.
    """
    # This function enforces its own limits instead of libxml2's.
    parser = etree.XMLPullParser(("start", "end"), huge_tree=True, **_SAFE_PARSING)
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
                    _refuse_entities(element, path)
                    yield root, element
                    _free_memory(element)
                    size = 0
    except etree.XMLSyntaxError as error:
        raise _syntax_error(path, error) from error


def _free_memory(element: Element) -> None:
    element.clear()
    for finished in (element, *element.iterancestors()):
        while finished.getprevious() is not None and finished.getparent() is not None:
            del finished.getparent()[0]


def _blocks(path: Path) -> Iterator[bytes]:
    start = first_bytes(path, 2**16)
    if is_in_older_encoding(start, declared_encoding(start)):
        return read_bytes(path)
    texts = decode(read_bytes(path), path)
    return map(str.encode, itertools.chain([_DECLARATION.sub("", next(texts, ""))], texts))
