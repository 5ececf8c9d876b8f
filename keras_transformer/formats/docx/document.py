"""Word's DOCX. Translated paragraphs are rebuilt, and the archive's other files are copied."""

import io
import re
import zipfile
import zlib
from collections.abc import Sequence

from lxml import etree

from keras_transformer.core.errors import InputError, warn
from keras_transformer.formats.document import Direction, Translations
from keras_transformer.formats.docx.paragraph import Paragraph
from keras_transformer.formats.docx.proofing import Proofing
from keras_transformer.formats.lines import decode_whole
from keras_transformer.formats.units import Unit, UnitDocument
from keras_transformer.formats.xml import xml_stream
from keras_transformer.formats.xml.xml_stream import Element, name_of, without_controls
from keras_transformer.text.parsing import is_changed, parse_prose, spell
from keras_transformer.text.segment import Part, Segment, text_of

MAX_UNPACKED_BYTES, MAX_XML_BYTES = 500_000_000, 100_000_000
# The end of the content type of each part with text, and what a user calls that part.
_TRANSLATED = {".main+xml": "the body", ".header+xml": "a header", ".footer+xml": "a footer"}
_TRANSLATED |= {".footnotes+xml": "the footnotes", ".endnotes+xml": "the endnotes"}
COMMENTS = "the comments"
_TRANSLATED |= {".comments+xml": COMMENTS}
_UNTRANSLATED = {".chart+xml": "charts", ".diagramData+xml": "SmartArt"}
# The attributes that describe a picture or a shape to those who cannot see it.
_DESCRIPTIONS = dict.fromkeys(["docPr", "cNvPr"], ("descr", "title")) | {"shape": ("alt", "title")}
# Word used to describe a picture by the name of its file.
_IS_A_FILE = re.compile(r"\.(?:png|jpe?g|gif|bmp|tiff?|svg|[ew]mf)$", re.IGNORECASE)
TYPES = "[Content_Types].xml"
_DAMAGE = (zipfile.BadZipFile, zlib.error, KeyError, EOFError, NotImplementedError, RuntimeError)


class WordDocument(UnitDocument):
    """A DOCX file.

    python-docx would write every part anew and does not reach footnotes, so lxml reads the parts.
    """

    def __init__(self, data: bytes, name: str) -> None:
        super().__init__(data, name)
        try:
            self._archive = zipfile.ZipFile(io.BytesIO(data))
            self._check_size(self._archive.namelist(), MAX_UNPACKED_BYTES, "files")
            self._types = self._content_types()
            self._labels = {
                part: label
                for suffix, label in _TRANSLATED.items()
                for part, kind in self._types.items()
                if kind.endswith(suffix) and "word" in kind
            }
            self._check_size(list(self._labels), MAX_XML_BYTES, "text")
            self._roots = {part: self._parse(part) for part in self._labels}
            styles = (x for x, kind in self._types.items() if kind.endswith("ml.styles+xml"))
            self._styles = {part: self._parse(part) for part in styles}
            if "the body" not in self._labels.values() or self._archive.testzip():
                raise zipfile.BadZipFile
        except _DAMAGE as error:
            raise InputError(
                f"{name} is damaged, has a password, or is no Word document. Open it in Word or "
                "LibreOffice, and save it as DOCX without a password."
            ) from error
        self._paragraphs: dict[Unit, tuple[str, Paragraph]] = {}
        self._descriptions: dict[Unit, tuple[str, Element, str]] = {}
        self._changed: dict[str, Element] = {}  # The root of each part that is to be written anew.
        self._proofing: Proofing | None = None
        members = (x for x in self._archive.infolist() if not x.filename.startswith("docProps/"))
        self.frame = " ".join(str(member.CRC) for member in members)

    def _check_size(self, parts: list[str], limit: int, what: str) -> None:
        # `zipfile` never unpacks more than the size that a member declares.
        if sum(self._archive.getinfo(part).file_size for part in parts) > limit:
            raise InputError(f"{self.name} unpacks to over {limit:,} bytes of {what}. Split it.")

    def _parse(self, part: str) -> Element:
        self._check_size([part], MAX_XML_BYTES, "text")
        name = f"{self.name} ({part})"
        return xml_stream.parse(decode_whole(self._archive.read(part), name)[0], name)

    def _content_types(self) -> dict[str, str]:
        """The content type of each file in the archive."""
        listed = {
            (each.get("PartName") or each.get("Extension", "")).lower(): each.get("ContentType", "")
            for each in self._parse(TYPES)
        }
        # Some programs give the body's type as the default for all XML files.
        listed.setdefault("/word/document.xml", listed.get("xml", ""))
        return {part: listed.get(f"/{part.lower()}", "") for part in self._archive.namelist()}

    def read_units(self, direction: Direction) -> list[Unit]:
        """Each paragraph with text, in tables and text boxes too, and pictures' descriptions."""
        self._proofing = Proofing(direction.source, direction.target) if direction.target else None
        for part, root in self._roots.items():
            self._find_descriptions(part, root)
            elements = root.iter(f"{{{etree.QName(root).namespace}}}p")
            for number, element in enumerate(elements, 1):
                paragraph = Paragraph(element, f"paragraph {number} of {self._labels[part]}")
                if paragraph.segment.text.strip() and paragraph.is_code:
                    self.left_alone += 1
                elif paragraph.segment.text.strip():
                    kind = "remark" if self._labels[part] == COMMENTS else "paragraph"
                    self._paragraphs[_unit(kind, paragraph.segment)] = part, paragraph
        if not self.is_translation:
            self._warn_of_what_stays()
        return [*self._paragraphs, *self._descriptions]

    def _warn_of_what_stays(self) -> None:
        if any(next(x.iter("{*}ins", "{*}del"), None) is not None for x in self._roots.values()):
            warn(
                f"{self.name} has tracked changes, which will not match the translated words. "
                "Accept or reject them first."
            )
        for suffix, what in _UNTRANSLATED.items():
            parts = (part for part, kind in self._types.items() if kind.endswith(suffix))
            if any(len(self._parse(part)) for part in parts):
                warn(f"{self.name} has {what}, whose text is not translated.")

    def _find_descriptions(self, part: str, root: Element) -> None:
        for element in root.iter(*(f"{{*}}{name}" for name in _DESCRIPTIONS)):
            for name in filter(element.get, _DESCRIPTIONS[name_of(element)]):
                text = element.get(name, "")
                if not _IS_A_FILE.search(text):
                    segment = parse_prose(text, f"a picture in {self._labels[part]}")
                    self._descriptions[_unit("description", segment)] = part, element, name

    def wording(self, unit: Unit) -> str:
        """The unit's text, without its formatting."""
        return unit.segments[0].text

    def place(self, unit: Unit) -> str:
        """The number of the paragraph, and the part that it is in."""
        return unit.segments[0].place

    def write(self, translations: Translations) -> bytes:
        """The archive with the parts whose text has changed."""
        for unit in self.units:
            self._translate(unit, translations)
        return self._archived()

    def _translate(self, unit: Unit, translations: Translations) -> None:
        (segment,) = unit.segments
        if is_changed(segment, translations[segment]):
            self._put(unit, spell(segment, translations[segment]))

    def _put(self, unit: Unit, parts: Sequence[Part]) -> None:
        if unit in self._descriptions:
            part, element, name = self._descriptions[unit]
            element.set(name, without_controls(text_of(parts)))
        else:
            part, paragraph = self._paragraphs[unit]
            paragraph.write(parts, self._proofing)
        self._changed[part] = self._roots[part]

    def _archived(self) -> bytes:
        for part, root in (self._roots | self._styles).items():
            if self._proofing and self._proofing.replace_in(root):
                self._changed[part] = root
        changed = {
            part: etree.tostring(root, encoding="UTF-8", standalone=True)
            for part, root in self._changed.items()
        }
        output = io.BytesIO()
        with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as archive:
            for member in self._archive.infolist():
                archive.writestr(
                    member, changed.pop(member.filename, None) or self._archive.read(member)
                )
            for part, data in changed.items():
                archive.writestr(part, data)
        return output.getvalue()


def _unit(kind: str, segment: Segment) -> Unit:
    """A unit of a Word document has no span, because the document is no single text."""
    return Unit(kind, 0, 0, (0, 0), [segment])
