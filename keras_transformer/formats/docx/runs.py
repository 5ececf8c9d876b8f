"""Reading the runs of a Word paragraph as a flat list of texts and codes."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from keras_transformer.formats.xml.xml_stream import Element, name_of
from keras_transformer.text.segment import LINK, Code

PROPERTIES = ("pPr", "rPr", "sdtPr", "sdtEndPr", "smartTagPr", "customXmlPr")
_CONTAINERS = "ins moveTo smartTag customXml sdt sdtContent dir bdo".split()
# Word makes these again by itself, and they would not suit the new words.
_DROPPED = ("proofErr", "lastRenderedPageBreak", "softHyphen")
_BREAKS = ("br", "cr", "tab", "ptab", "instrText")
_WORDS = ("fldSimple", "oMath", "sym", "ruby", "t")
_VISIBLE = "drawing pict object AlternateContent footnoteReference endnoteReference".split()
# The styles that Word, LibreOffice and Pandoc give to code.
_CODE_STYLES = "HTMLCode HTMLPreformatted SourceText PreformattedText SourceCode VerbatimChar"


class InRun(NamedTuple):
    """An element within a run, such as a text or a tab, and the `w:rPr` of that run."""

    element: Element
    properties: Element | None

    @property
    def text(self) -> str:
        """The text of a `w:t`, or the hyphen of a `w:noBreakHyphen`."""
        return self.element.text or "" if name_of(self.element) == "t" else "-"


class Container(NamedTuple):
    """The value of the codes around the content of an element such as a hyperlink."""

    element: Element


# A text, or a code whose value is a `Container` or else a list of elements and `InRun`s.
Item = InRun | Code


def items_of(paragraph: Element) -> list[Item]:
    """The content of a `w:p` element."""
    return _with_fields(list(_items(paragraph)))


def has_code_style(properties: Element | None) -> bool:
    """Whether a paragraph's or a run's properties name a style for program code."""
    styles = () if properties is None else properties.iterchildren("{*}pStyle", "{*}rStyle")
    return any(_attribute(style, "val") in _CODE_STYLES.split() for style in styles)


def elements_of(items: Sequence[Item]) -> list[Element | InRun]:
    """The value of one code that stands for all these items."""
    lists = (item.value if isinstance(item, Code) else [item] for item in items)
    return list(itertools.chain.from_iterable(lists))


def _attribute(element: Element, name: str) -> str:
    return next((value for key, value in element.items() if key.endswith("}" + name)), "")


def _is_link(instruction: str) -> bool:
    return instruction.lstrip().upper().startswith("HYPERLINK")


def _content(parent: Element) -> Iterator[Element]:
    return (child for child in parent if name_of(child) not in PROPERTIES + _DROPPED)


def _items(parent: Element) -> Iterator[Item]:
    for child in _content(parent):
        name = name_of(child)
        is_link = name == "hyperlink" or _is_link(_attribute(child, "instr"))
        if name == "r":
            yield from _run_items(child)
        elif is_link or name in _CONTAINERS:
            yield Code("open", "", LINK if is_link else name, Container(child))
            yield from _items(child)
            yield Code("close", "", LINK if is_link else name, Container(child))
        elif name.endswith(("Start", "End")):  # These enclose a bookmark or a comment's range.
            key = name.removesuffix("Start").removesuffix("End") + _attribute(child, "id")
            yield Code("open" if name.endswith("Start") else "close", "", key, [child])
        else:
            yield Code("word" if name in _WORDS else "void", value=[child])


def _run_items(run: Element) -> Iterator[Item]:
    properties, vanish = run.find("{*}rPr"), run.find("{*}rPr/{*}vanish")
    is_hidden = vanish is not None and _attribute(vanish, "val") not in ("0", "false")
    for child in _content(run):
        name, content = name_of(child), InRun(child, properties)
        if name == "fldChar":  # The code's name is "begin", "separate" or "end".
            yield Code("break", " ", _attribute(child, "fldCharType"), [content])
        elif name in _BREAKS:
            yield Code("break", " ", name, [content])
        elif name in ("t", "noBreakHyphen") and not (is_hidden or has_code_style(properties)):
            yield content
        elif name in _VISIBLE and not is_hidden:
            yield Code("picture", value=[content])
        else:
            yield Code("word" if name in _WORDS and not is_hidden else "void", value=[content])


def _with_fields(items: list[Item]) -> list[Item]:
    """Make one word of each field, such as a page number, and a pair of codes of each link field.

    A field's runs are: begin, its instruction, separate, its present text, end. The marks of a
    field that spans paragraphs, as a table of contents does, stay as breaks.
    """
    found: list[Item] = []
    begins: list[int] = []
    for item in items:
        found.append(item)
        if isinstance(item, Code) and item.name == "begin":
            begins.append(len(found) - 1)
        elif isinstance(item, Code) and item.name == "end" and begins:
            start = begins.pop()
            found[start:] = _field(found[start:])
    return found


def _field(items: list[Item]) -> list[Item]:
    codes = [item for item in items if isinstance(item, Code)]
    if any(isinstance(code.value, Container) for code in codes):
        return items
    instruction = "".join(x.value[0].element.text or "" for x in codes if x.name == "instrText")
    middle = next((items.index(code) + 1 for code in codes if code.name == "separate"), 0)
    if middle and _is_link(instruction):
        start, end = elements_of(items[:middle]), elements_of(items[-1:])
        return [Code("open", "", LINK, start), *items[middle:-1], Code("close", "", LINK, end)]
    return [Code("word", value=elements_of(items))]
