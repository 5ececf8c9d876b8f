"""Android's string resources, such as `res/values/strings.xml`."""

import bisect
from collections.abc import Iterator

import regex

from keras_transformer.core.errors import InputError
from keras_transformer.formats import prose
from keras_transformer.formats.catalogues import android_text, file_names
from keras_transformer.formats.catalogues.catalogue import Catalogue, Forms, on_one_line
from keras_transformer.formats.catalogues.entries import Entry, Key, Span, removals
from keras_transformer.formats.document import Direction
from keras_transformer.formats.source_text import Edit, SourceText
from keras_transformer.formats.units import TextDocument
from keras_transformer.formats.xml.xml_source import XmlSource
from keras_transformer.formats.xml.xml_stream import Element, children, name_of
from keras_transformer.text import parsing
from keras_transformer.text.plurals import Origin, Plurals
from keras_transformer.text.segment import Problem, Segment, Text, Translation, codes_in
from keras_transformer.text.syntaxes import printf

_COMMENTS = regex.compile(r"<!\[CDATA\[.*?\]\]>(*SKIP)(*FAIL)|<!--.*?-->", regex.DOTALL)
_ATTRIBUTE = regex.compile(r"""\s++([^\s=]++)\s*+=\s*+(?:"[^"]*+"|'[^']*+')""")
_ARGUMENT_WITHOUT_A_NUMBER = regex.compile(rf"(?!%\d++\$)(?:{printf.ARGUMENT})", regex.VERBOSE)
_REORDERED = Problem(
    "placeholder",
    "the source was kept, because its arguments changed places. Number them, as in %1$s.",
)
# An array with such a name holds a preference's stored values. The labels that users see are in
# another array.
_STORED_VALUES = regex.compile(r"(?:_|(?=[A-Z]))(?i:values|keys|tags|ids)$")
# These items of an array are numbers, sizes, colours and names in the program.
_NO_LABEL = regex.compile(r"\P{L}*+|[#\d-]\S*+|[a-zA-Z\d]*[a-z][A-Z]\w++|\w+[_.]\w[\w.]*+")


class AndroidStrings(Catalogue):
    """A `<resources>` file. An entry's `detail` is its text with its inline codes.

    Android takes whatever a translation lacks from the default resources. So the translation leaves
    out what is not to be translated. A copy would override later changes to the default, and
    variants such as those in `values-night`.
    """

    counts_any_argument = True

    def decode(self) -> SourceText:
        """The file's text."""
        return XmlSource(self.data, self.name)

    def scan(self) -> tuple[list[Entry], list[Span]]:
        """The strings, and the items of plurals and arrays."""
        source = self.source
        if not isinstance(source, XmlSource):
            source = XmlSource(source.text.encode(), self.name)
        self._xml, self._unwanted, entries = source, list[Element](), list[Entry]()
        for element in source.root if source.root.tag == "resources" else ():
            own = [self._entry(*each) for each in _strings_in(element)]
            is_wanted = own and _is_for_translation(element, own)
            entries += own if is_wanted or self.is_translation else []
            entries += [self._other_resource(element)] if self.is_translation and not own else []
            self._unwanted += [] if is_wanted else [element]
        starts, comments = [entry.start for entry in entries], []
        for found in _COMMENTS.finditer(source.text):
            index = bisect.bisect_right(starts, found.start())
            if not index or entries[index - 1].stop <= found.start():
                comments.append(found.span())
        return entries, comments

    def _entry(self, key: Key, element: Element) -> Entry:
        span, parts = self._xml.spans[element], android_text.read(element, self._xml)
        text = "".join(part if isinstance(part, str) else part.value for part in parts)
        is_reference = (element.text or "").lstrip().startswith(("@", "?")) and not len(element)
        is_message = not (is_reference and regex.fullmatch(r"[@?][\w*+:./]++", text))
        outer = span.start, span.stop
        return Entry(key, *span[1:3], outer, text, is_message, detail=parts)

    def _other_resource(self, element: Element) -> Entry:
        """An entry for another resource that a reviewer has added, such as a `<dimen>`."""
        span, key = self._xml.spans[element], ("string", f"@{element.tag}/{element.get('name')}")
        outer = span.start, span.stop
        return Entry(key, *outer, outer, self._xml.whole(element), is_message=False)

    def encode_update(self, text: str, earlier: TextDocument) -> bytes:
        """The file, with the attributes that a reviewer gave the root, such as `xmlns:tools`."""
        assert isinstance(earlier, AndroidStrings), "An update keeps its format."
        theirs = earlier._xml.tags(earlier._xml.root)[0]
        ours = self._xml.tags(self._xml.root)[0]
        known = {found[1] for found in _ATTRIBUTE.finditer(ours)}
        added = "".join(x[0] for x in _ATTRIBUTE.finditer(theirs) if x[1] not in known)
        return self.encode(text.replace(ours, f"{ours[:-1]}{added}>", 1))

    def has_messages(self, is_named_by_user: bool) -> bool:
        """Whether there is a string to translate. In a folder, it must also look like text."""
        texts = [entry.text for entry in self.messages()]
        is_likely = file_names.suggests_texts(self.name) or prose.share_of_phrases(texts) > 1 / 2
        return bool(texts) and (is_named_by_user or is_likely)

    def reshape(self, direction: Direction) -> Iterator[Edit]:
        """Leave out the other resources, and give each string an end tag."""
        source = self._xml
        if source.root.tag != "resources":
            raise InputError(f"{self.name} has no <resources>. Give a file such as strings.xml.")
        self.left_alone += sum(len(list(_strings_in(element))) for element in self._unwanted)
        spans = map(source.spans.__getitem__, self._unwanted)
        yield from removals(source.text, ((span.start, span.stop) for span in spans))
        for entry in (each for each in self.entries if each.stop == each.outer[1]):
            name = regex.match(r"<([^\s/]++)", source.text, pos=entry.outer[0])[1]
            yield Edit(entry.stop - 2, entry.stop, f"></{name}>")

    def origins(self, forms: Forms, plurals: Plurals) -> dict[str, Origin]:
        """Android's lint asks for all forms of the language, and for no others."""
        has_empty_element = any(entry.stop == entry.outer[1] for entry in forms.values())
        if forms["other"].key[0] != "plurals" or has_empty_element:
            return {}
        texts = {form: entry.text for form, entry in forms.items()}
        return plurals.origins(texts, has_rare_forms=True, kept=())

    def parts(self, entry: Entry) -> Text:
        """The string's text with its styles and placeholders."""
        return entry.detail

    def spelling(self, entry: Entry, segment: Segment, translation: Translation) -> str:
        """The translation, in a CDATA section if the source has one."""
        content = self.source.text[entry.start : entry.stop]
        # An argument within an inline element cannot be given a number, so it must keep its place.
        before, after = (
            [code for code in codes_in(parts) if _ARGUMENT_WITHOUT_A_NUMBER.search(code.text)]
            for parts in (segment.parts, translation.parts)
        )
        if before != after and any(code in segment.inline for code in before):
            translation.add(_REORDERED)
            return content
        return android_text.write(parsing.spell(segment, translation), "<![CDATA[" in content)

    def quote(self, entry: Entry, text: str) -> str:
        """The content of a string without inline elements."""
        return android_text.write([text] if text else [], in_cdata=False)

    def comment(self, text: str) -> str:
        """A comment that holds the text. XML allows no two hyphens in it."""
        return f"<!-- {regex.sub('-(?=-)', '- ', on_one_line(text))} -->"


def _strings_in(element: Element) -> Iterator[tuple[Key, Element]]:
    """The elements of a resource that hold its texts, each with its key."""
    kind = element.get("type") if element.tag == "item" else name_of(element)
    key = (kind, element.get("name", ""), *filter(None, [element.get("product")]))
    if kind == "string":
        yield key, element
    elif kind in ("plurals", "string-array", "array"):
        for index, item in enumerate(children(element, "item")):
            yield (*key, item.get("quantity", str(index))), item


def _is_for_translation(element: Element, entries: list[Entry]) -> bool:
    if "false" in (element.get("translatable"), element.getparent().get("translatable")):
        return False
    if element.tag not in ("array", "string-array"):
        return True
    texts = [entry.text for entry in entries if entry.is_message]
    if _STORED_VALUES.search(element.get("name", "")):
        return any(" " in text for text in texts)
    return not all(map(_NO_LABEL.fullmatch, texts))
