"""One paragraph of a Word document as a segment, and its runs rebuilt from a translation.

Word cuts text into runs at each change of formatting, and also at many invisible places. Runs that
look the same are read as one text. The paragraph's main formatting needs no code, and each other
formatting becomes a pair of codes.
"""

import copy
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lxml import etree

from keras_transformer.data.formats.xml_stream import Element, name_of
from keras_transformer.documents.document import LINK, Code, Part, Segment

_CONTAINERS = (
    "hyperlink",
    "ins",
    "moveTo",
    "smartTag",
    "customXml",
    "sdt",
    "sdtContent",
    "dir",
    "bdo",
)
_PROPERTIES = ("pPr", "rPr", "sdtPr", "sdtEndPr", "smartTagPr", "customXmlPr")
# Word makes these again by itself, and they would not suit the new words.
_DROPPED = ("proofErr", "lastRenderedPageBreak", "softHyphen")
_INVISIBLE_FORMATTING = ("lang", "noProof", "kern", "spacing", "szCs", "bCs", "iCs", "webHidden")
_BREAKS = ("br", "cr", "tab", "ptab", "fldChar", "instrText")
_WORDS = ("fldSimple", "oMath", "sym", "ruby")
# The styles that Word, LibreOffice and Pandoc give to code.
_CODE_STYLES = (
    "HTMLCode HTMLPreformatted SourceText PreformattedText SourceCode VerbatimChar".split()
)
_JOINER = "\u2060"  # The text pipeline ends a sentence between two pairs of tags that touch.


class _Text(NamedTuple):
    """A run's text, with its `w:t` element and the run's `w:rPr`."""

    text: str
    element: Element
    properties: Element | None


class _InRun(NamedTuple):
    """A run's content, such as a tab. It gets a run of its own when it is written."""

    element: Element
    properties: Element | None


class _Formatting(NamedTuple):
    """The value of the codes around text that has other than the paragraph's main formatting."""

    properties: Element | None


class _Container(NamedTuple):
    """The value of the codes around the content of an element such as a hyperlink."""

    element: Element


class Paragraph:
    """A `w:p` element. The value of any other code is the list of elements that it stands for."""

    def __init__(self, element: Element, place: str) -> None:
        self._element, self._namespace = element, element.tag.removesuffix("p")
        self.is_code = _style(element.find("{*}pPr"), "pStyle") in _CODE_STYLES
        items = _with_fields(list(_items(element)))
        texts = [item for item in items if isinstance(item, _Text)]
        lengths = Counter[bytes]()
        # Text that leaves a link must not keep a link's look, so text outside of links decides.
        for text in _outside_of_links(items) or texts:
            lengths[_look(text.properties)] += len(text.text)
        main = max(lengths, key=lengths.__getitem__, default=b"")
        self._main = next((x.properties for x in texts if _look(x.properties) == main), None)
        self.segment = Segment(list(_parts(items, main)), place)

    def write(self, parts: Sequence[Part]) -> None:
        """Replace the paragraph's content."""
        parents, formatting = [_emptied(self._element)], self._main
        for part in parts:
            if isinstance(part, str):
                self._add_run(parents[-1], part.replace(_JOINER, ""), formatting)
            elif isinstance(part.value, _Formatting):
                formatting = part.value.properties if part.kind == "open" else self._main
            elif not isinstance(part.value, _Container):
                parents[-1].extend(self._built(each) for each in part.value)
            elif parents[-1] is part.value.element:
                parents.pop()
            else:
                parents[-1].append(part.value.element)
                parents.append(_emptied(part.value.element))

    def _add_run(self, parent: Element, text: str, properties: Element | None) -> None:
        if text:
            element = etree.Element(f"{self._namespace}t")
            element.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
            element.text = text
            parent.append(self._built(_InRun(element, properties)))

    def _built(self, content: Element | _InRun) -> Element:
        if not isinstance(content, _InRun):
            return content
        run = etree.Element(f"{self._namespace}r")
        run.extend([] if content.properties is None else [copy.deepcopy(content.properties)])
        run.append(content.element)
        return run


_Item = _Text | Code


def _outside_of_links(items: list[_Item]) -> list[_Text]:
    found, depth = [], 0
    for item in items:
        if isinstance(item, Code):
            depth += (item.name == LINK) * (1 if item.kind == "open" else -1)
        elif not depth:
            found.append(item)
    return found


def _emptied(element: Element) -> Element:
    element[:] = [child for child in element if name_of(child) in _PROPERTIES]
    return element


def _style(properties: Element | None, name: str) -> str:
    style = None if properties is None else properties.find(f"{{*}}{name}")
    return "" if style is None else "".join(style.values())


def _look(properties: Element | None) -> bytes:
    """A value that is equal for runs that look the same."""
    visible = (
        x
        for x in (() if properties is None else properties)
        if name_of(x) not in _INVISIBLE_FORMATTING
    )
    settings = (
        (x.tag, [y for y in sorted(x.items()) if not y[0].endswith("hint")]) for x in visible
    )
    return repr([x for x in settings if x[1] or not x[0].endswith("rFonts")]).encode()


def _items(parent: Element) -> Iterator[_Item]:
    for child in (x for x in parent if name_of(x) not in _PROPERTIES + _DROPPED):
        name = name_of(child)
        if name == "r":
            yield from _run_items(child)
        elif name in _CONTAINERS:
            key = LINK if name == "hyperlink" else name
            yield Code("open", _Container(child), key)
            yield from _items(child)
            yield Code("close", _Container(child), key)
        elif name.endswith(("Start", "End")):  # These enclose a bookmark or a comment's range.
            key = next((value for key, value in child.items() if key.endswith("}id")), "")
            stem = name.removesuffix("Start").removesuffix("End")
            yield Code("open" if name.endswith("Start") else "close", [child], f"{stem} {key}")
        else:
            yield Code("word" if name in _WORDS else "void", [child])


def _run_items(run: Element) -> Iterator[_Item]:
    properties = run.find("{*}rPr")
    is_code = _style(properties, "rStyle") in _CODE_STYLES
    for child in (x for x in run if name_of(x) not in _PROPERTIES + _DROPPED):
        name, value = name_of(child), [_InRun(child, properties)]
        if name in ("t", "noBreakHyphen") and not is_code:
            yield _Text(child.text or "" if name == "t" else "-", child, properties)
        elif name in _BREAKS:
            yield Code("break", value, name + "".join(x for x in child.values() if x.isalpha()))
        else:
            yield Code("word" if name in (*_WORDS, "t") else "void", value)


def _with_fields(items: list[_Item]) -> list[_Item]:
    """Make one word of each field, such as a page number, and a pair of codes of each link field.

    A field's runs are: begin, its instruction, separate, its present text, end. The marks of a
    field that spans paragraphs, as a table of contents does, stay as breaks.
    """
    found: list[_Item] = []
    begins: list[int] = []
    for item in items:
        name = item.name if isinstance(item, Code) else ""
        found.append(item)
        if name.startswith("fldChar") and "begin" in name:
            begins.append(len(found) - 1)
        elif name.startswith("fldChar") and "end" in name and begins:
            start = begins.pop()
            found[start:] = _field(found[start:])
    return found


def _field(items: list[_Item]) -> list[_Item]:
    codes = [item for item in items if isinstance(item, Code)]
    if any(isinstance(code.value, _Container) for code in codes):
        return items
    instruction = "".join(
        x.value[0].element.text or "" for x in codes if x.name.startswith("instr")
    )
    middle = next((items.index(x) + 1 for x in codes if "separate" in x.name), 0)
    if middle and instruction.lstrip().upper().startswith("HYPERLINK"):
        start, end = _elements(items[:middle]), _elements(items[-1:])
        return [Code("open", start, LINK), *items[middle:-1], Code("close", end, LINK)]
    return [Code("word", _elements(items))]


def _elements(items: list[_Item]) -> list[Element | _InRun]:
    lists = (x.value if isinstance(x, Code) else [_InRun(x.element, x.properties)] for x in items)
    return list(itertools.chain.from_iterable(lists))


def _parts(items: list[_Item], main: bytes) -> Iterator[Part]:
    last: Part = ""
    for look, group in itertools.groupby(items, _group_of):
        own = list(group)
        if look is None:
            parts: list[Part] = [x for x in own if isinstance(x, Code)]
        elif look == "word":
            parts = [Code("word", _elements(own))]
        else:
            parts = ["".join(x.text for x in own if isinstance(x, _Text))]
            value = _Formatting(own[0].properties)  # type: ignore[union-attr]
            if look != main:
                parts = [Code("open", value, "r"), *parts, Code("close", value, "r")]
        for part in parts:
            yield from (
                [_JOINER] if getattr(last, "kind", "") == "close" and isinstance(part, Code) else []
            )
            yield (last := part)


def _group_of(item: _Item) -> bytes | str | None:
    """Adjacent texts that look the same are one text, and adjacent words are one word."""
    return (
        _look(item.properties)
        if isinstance(item, _Text)
        else "word"
        if item.kind == "word"
        else None
    )
