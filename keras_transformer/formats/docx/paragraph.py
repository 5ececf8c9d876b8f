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

from keras_transformer.formats.docx import runs
from keras_transformer.formats.docx.proofing import Proofing
from keras_transformer.formats.docx.runs import Container, InRun, Item
from keras_transformer.formats.xml.xml_stream import Element, name_of, without_controls
from keras_transformer.text.parsing import parse_prose
from keras_transformer.text.segment import LINK, Code, Part, is_code

# Runs that differ only in these properties count as looking the same.
_MINOR_FORMATTING = ("lang", "noProof", "kern", "spacing", "szCs", "bCs", "iCs", "webHidden")


class Formatting(NamedTuple):
    """The value of the codes around text that has other than the paragraph's main formatting."""

    properties: Element | None


class Paragraph:
    """A `w:p` element, with its texts and codes as `parts`, and the `segment` made of those."""

    def __init__(self, element: Element, place: str) -> None:
        self.element, self._namespace = element, element.tag.removesuffix("p")
        self.is_code = runs.has_code_style(element.find("{*}pPr"))
        items = runs.items_of(element)
        # The text outside of links decides the main formatting. Otherwise, a long link would give
        # its look to all the words around it.
        texts = _outside_of_links(items) or [item for item in items if isinstance(item, InRun)]
        lengths = Counter[str]()
        for text in texts:
            lengths[_look(text)] += len(text.text.strip())
        main = max(lengths, key=lengths.__getitem__, default="")
        self._main = next((text.properties for text in texts if _look(text) == main), None)
        self.parts = list(_with_joiners(_parts(items, main)))
        self.segment = parse_prose(self.parts, place)

    def write(self, parts: Sequence[Part], proofing: Proofing | None) -> None:
        """Replace the paragraph's content. With `proofing`, the new text gets its language."""
        parents, formatting = [_emptied(self.element)], self._main
        for part in parts:
            if isinstance(part, str):
                own = proofing.set_in(formatting, self._namespace) if proofing else formatting
                self._add_text(parents[-1], without_controls(part), own)
            elif isinstance(part.value, Formatting):
                formatting = part.value.properties if part.kind == "open" else self._main
            elif not isinstance(part.value, Container):
                parents[-1].extend(self._run(x) if isinstance(x, InRun) else x for x in part.value)
            elif parents[-1] is part.value.element:
                parents.pop()
            else:
                parents[-1].append(part.value.element)
                parents.append(_emptied(part.value.element))

    def take_formatting_of(self, other: "Paragraph") -> None:
        """Use the other paragraph's main formatting from now on."""
        self._main = other._main  # noqa: SLF001

    def _add_text(self, parent: Element, text: str, properties: Element | None) -> None:
        if text:
            element = etree.Element(f"{self._namespace}t")
            element.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
            element.text = text
            parent.append(self._run(InRun(element, properties)))

    def _run(self, content: InRun) -> Element:
        run = etree.Element(f"{self._namespace}r")
        if content.properties is not None:
            run.append(copy.deepcopy(content.properties))
        run.append(content.element)
        return run


def _emptied(element: Element) -> Element:
    element[:] = [child for child in element if name_of(child) in runs.PROPERTIES]
    return element


def _outside_of_links(items: list[Item]) -> list[InRun]:
    found, depth = [], 0
    for item in items:
        if isinstance(item, InRun):
            found += [] if depth else [item]
        elif item.name == LINK:
            depth += 1 if item.kind == "open" else -1
    return found


def _look(text: InRun) -> str:
    """A value that is equal for texts that look the same."""
    settings = []
    for each in () if text.properties is None else text.properties:
        values = sorted(item for item in each.items() if not item[0].endswith("hint"))
        if name_of(each) not in _MINOR_FORMATTING and (values or name_of(each) != "rFonts"):
            settings.append((each.tag, values))
    return repr(settings)


def _parts(items: list[Item], main: str) -> Iterator[Part]:
    """Join adjacent texts that look the same, and adjacent codes that stand for words."""
    for key, group in itertools.groupby(
        items, lambda x: x.kind if isinstance(x, Code) else _look(x)
    ):
        own = list(group)
        texts = [item for item in own if isinstance(item, InRun)]
        text = "".join(each.text for each in texts)
        if key == "word":
            yield Code("word", value=runs.elements_of(own))
        elif not texts:
            yield from (item for item in own if isinstance(item, Code))
        elif key == main:
            yield text
        elif text.isspace() and len(text) > 1:  # This may be an underlined blank in a form.
            yield Code("break", " ", value=runs.elements_of(own))
        else:
            value = Formatting(texts[0].properties)
            yield from (Code("open", "", "r", value), text, Code("close", "", "r", value))


def _with_joiners(parts: Iterator[Part]) -> Iterator[Part]:
    """Put an empty code between two pairs that touch, so that the sentence does not end there."""
    for before, part in itertools.pairwise(["", *parts]):
        if is_code(before, "close") and is_code(part, "open"):
            yield Code("void", value=[])
        yield part
