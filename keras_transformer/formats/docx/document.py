"""Word's DOCX. Translated paragraphs are rebuilt, and the archive's other files are copied."""

import io
import re
import zipfile
import zlib

from lxml import etree

from keras_transformer.core.errors import InputError, warn
from keras_transformer.formats.document import Direction, Document, Translations
from keras_transformer.formats.docx.paragraph import Paragraph
from keras_transformer.formats.docx.proofing import Proofing
from keras_transformer.formats.lines import decode_whole
from keras_transformer.formats.xml import xml_stream
from keras_transformer.formats.xml.xml_stream import Element, name_of, without_controls
from keras_transformer.text.parsing import is_changed, parse_prose, spell, spell_text
from keras_transformer.text.segment import Segment

MAX_UNPACKED_BYTES, MAX_XML_BYTES = 500_000_000, 100_000_000
# The end of the content type of each part with text, and what a user calls that part.
_TRANSLATED = {".main+xml": "the body", ".header+xml": "a header", ".footer+xml": "a footer"}
_TRANSLATED |= {".footnotes+xml": "the footnotes", ".endnotes+xml": "the endnotes"}
_TRANSLATED |= {".comments+xml": "the comments"}
_UNTRANSLATED = {".chart+xml": "charts", ".diagramData+xml": "SmartArt"}
# The attributes that describe a picture or a shape to those who cannot see it.
_DESCRIPTIONS = dict.fromkeys(["docPr", "cNvPr"], ("descr", "title")) | {"shape": ("alt", "title")}
# Word used to describe a picture by the name of its file.
_IS_A_FILE = re.compile(r"\.(?:png|jpe?g|gif|bmp|tiff?|svg|[ew]mf)$", re.IGNORECASE)
_DAMAGE = (zipfile.BadZipFile, zlib.error, KeyError, EOFError, NotImplementedError, RuntimeError)


class WordDocument(Document):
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
        self._paragraphs: list[tuple[str, Paragraph]] = []
        self._descriptions: dict[Segment, tuple[str, Element, str]] = {}
        self._proofing: Proofing | None = None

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
            for each in self._parse("[Content_Types].xml")
        }
        # Some programs give the body's type as the default for all XML files.
        listed.setdefault("/word/document.xml", listed.get("xml", ""))
        return {part: listed.get(f"/{part.lower()}", "") for part in self._archive.namelist()}

    def segments(self, direction: Direction) -> list[Segment]:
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
                    self._paragraphs.append((part, paragraph))
        if any(next(x.iter("{*}ins", "{*}del"), None) is not None for x in self._roots.values()):
            warn(
                f"{self.name} has tracked changes, which will not match the translated words. "
                "Accept or reject them first."
            )
        for suffix, what in _UNTRANSLATED.items():
            parts = (part for part, kind in self._types.items() if kind.endswith(suffix))
            if any(len(self._parse(part)) for part in parts):
                warn(f"{self.name} has {what}, whose text is not translated.")
        return [*(paragraph.segment for _, paragraph in self._paragraphs), *self._descriptions]

    def _find_descriptions(self, part: str, root: Element) -> None:
        for element in root.iter(*(f"{{*}}{name}" for name in _DESCRIPTIONS)):
            for name in filter(element.get, _DESCRIPTIONS[name_of(element)]):
                text = element.get(name, "")
                if not _IS_A_FILE.search(text):
                    segment = parse_prose(text, f"a picture in {self._labels[part]}")
                    self._descriptions[segment] = part, element, name

    def write(self, translations: Translations) -> bytes:
        """The archive with the parts whose text has changed."""
        roots, proofing = self._roots | self._styles, self._proofing
        changed = {part for part, root in roots.items() if proofing and proofing.replace_in(root)}
        for segment, (part, element, name) in self._descriptions.items():
            if is_changed(segment, translations[segment]):
                element.set(name, without_controls(spell_text(segment, translations[segment])))
                changed.add(part)
        for part, paragraph in self._paragraphs:
            if is_changed(paragraph.segment, translation := translations[paragraph.segment]):
                paragraph.write(spell(paragraph.segment, translation), proofing)
                changed.add(part)
        output = io.BytesIO()
        with zipfile.ZipFile(output, "w") as archive:
            for member in self._archive.infolist():
                if member.filename in changed:
                    root = roots[member.filename]
                    data = etree.tostring(root, encoding="UTF-8", standalone=True)
                else:
                    data = self._archive.read(member)
                archive.writestr(member, data)
        return output.getvalue()
