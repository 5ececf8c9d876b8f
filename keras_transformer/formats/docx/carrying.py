"""Carrying paragraphs and comments over from an earlier translation of a Word document.

Word renumbers links, pictures and footnotes whenever it saves. So an old paragraph gives only its
words and its formatting, and takes all else from the paragraph of the new source.
"""

import copy
import posixpath
from collections import defaultdict
from collections.abc import Mapping

from lxml import etree

from keras_transformer.formats.docx.paragraph import Formatting, Paragraph
from keras_transformer.formats.docx.runs import Container, InRun
from keras_transformer.formats.xml.xml_stream import Element, name_of
from keras_transformer.text.segment import Code, Part, codes_in, partners

Targets = Mapping[str, str]  # The target of each relationship of a part, by its id.
_COMMENTS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/comments"


def relationships_of(part: str) -> str:
    """The name of the file that lists a part's links and pictures."""
    folder, name = posixpath.split(part)
    return posixpath.join(folder, "_rels", f"{name}.rels")


def with_codes_of(new: Paragraph, old: Paragraph, targets: tuple[Targets, Targets]) -> list[Part]:
    """The old paragraph's words and formatting, with the new one's links, pictures and marks.

    `targets` are those of the new document and of the old one, in that order.
    """
    parts, ours = old.parts, new.parts
    ends = {x[a]: x[b] for x in (parts, ours) for a, b in partners(x).items() if a < b}
    old_codes, new_codes = (
        [x for x in codes_in(side) if not _stands_alone(x) and x not in ends.values()]
        for side in (parts, ours)
    )
    mapping: dict[Part, Part] = {}
    # Two links may have changed their order in the translation. So codes are first matched by their
    # kind, element and target, and the rest then by their kind and element alone.
    for length in (3, 2):
        free = defaultdict(list)
        for code in (x for x in reversed(new_codes) if x not in mapping.values()):
            free[_identity(code, targets[0])[:length]].append(code)
        for code in (x for x in old_codes if x not in mapping):
            if rivals := free[_identity(code, targets[1])[:length]]:
                mapping[code] = rivals.pop()
    mapping |= {ends[x]: ends[y] for x, y in mapping.items() if x in ends and y in ends}
    found = [x if _stands_alone(x) else mapping.get(x) for x in parts]
    missing = [x for x in codes_in(ours) if not _stands_alone(x) and x not in mapping.values()]
    return [*filter(None, found), *missing]


def _stands_alone(part: Part) -> bool:
    """Whether the part means the same in any document, as text and bold type do."""
    if isinstance(part, str) or isinstance(part.value, Formatting):
        return True
    return part.kind == "break" and part.name in ("br", "cr", "tab", "")


def _identity(code: Code, targets: Targets) -> tuple[str, str, str]:
    first = code.value if isinstance(code.value, Container) else next(iter(code.value or ()), None)
    if first is None:
        return code.kind, code.text, ""
    element = first.element if isinstance(first, Container | InRun) else first
    values = (
        x
        for each in element.iter()
        for key, x in each.items()
        if key.endswith(("}id", "}embed", "}anchor"))
    )
    return code.kind, name_of(element), " ".join(targets.get(value, value) for value in values)


def own_copy(old: Element) -> Element:
    """A copy of a paragraph that a reviewer has added, with only its words and its formatting."""
    paragraph = Paragraph(element := copy.deepcopy(old), "")
    element.attrib.clear()
    element.tail = None
    for section in element.findall("{*}pPr/{*}sectPr"):
        section.getparent().remove(section)
    paragraph.write(list(filter(_stands_alone, paragraph.parts)), None)
    return element


def add_comment(comments: Element, old: Element, paragraph: Element) -> None:
    """Append a copy of a reviewer's comment to `comments`, and refer to it from the paragraph."""
    namespace = f"{{{etree.QName(old).namespace}}}"
    number = str(1 + max((int(x.get(f"{namespace}id", 0)) for x in comments), default=0))
    comment = etree.SubElement(comments, old.tag, {**old.attrib, f"{namespace}id": number})
    comment.extend(map(own_copy, old.iterfind("{*}p")))
    run = etree.SubElement(paragraph, f"{namespace}r")
    etree.SubElement(run, f"{namespace}commentReference", {f"{namespace}id": number})


def declare_comments(types: Element, relationships: Element, part: str, content_type: str) -> None:
    """List a new part for comments, which lies beside the document's body."""
    namespace = f"{{{etree.QName(types).namespace}}}"
    etree.SubElement(types, f"{namespace}Override", PartName=f"/{part}", ContentType=content_type)
    namespace, target = f"{{{etree.QName(relationships).namespace}}}", posixpath.basename(part)
    facts = {"Id": "rIdReviewersComments", "Type": _COMMENTS, "Target": target}
    etree.SubElement(relationships, f"{namespace}Relationship", facts)


def no_relationships() -> Element:
    """The root of a new list of relationships."""
    namespace = "http://schemas.openxmlformats.org/package/2006/relationships"
    return etree.Element(f"{{{namespace}}}Relationships", nsmap={None: namespace})
