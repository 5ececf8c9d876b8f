"""An XML file as a tree, together with the place of each element in the file's text."""

from typing import NamedTuple
from xml.parsers import expat

from keras_transformer.core.errors import InputError
from keras_transformer.formats.source_text import SourceText
from keras_transformer.formats.xml import xml_stream
from keras_transformer.formats.xml.xml_stream import Element


class Span(NamedTuple):
    """An element's start tag runs up to `content_start`, and its end tag from `content_stop`."""

    start: int
    content_start: int
    content_stop: int
    stop: int


class XmlSource(SourceText):
    """lxml reads the tree. Writing that tree would respell the whole file, so edits use `spans`."""

    def __init__(self, data: bytes, name: str) -> None:
        super().__init__(data, name, xml_stream.declared_encoding(data))
        self.root = xml_stream.parse(self.text, name)
        self.spans = dict(zip(self.root.iter(), _spans(self.text, name), strict=True))

    def whole(self, element: Element) -> str:
        """The element as the file spells it."""
        return self.text[self.spans[element].start : self.spans[element].stop]

    def tags(self, element: Element) -> tuple[str, str]:
        """The element's start and end tag. For an element such as `<a/>`, they are made."""
        span = self.spans[element]
        start_tag = self.text[span.start : span.content_start]
        if span.content_stop < span.stop:
            return start_tag, self.text[span.content_stop : span.stop]
        return start_tag[:-2].rstrip() + ">", f"</{start_tag[1:-2].split()[0]}>"

    def space_before(self, element: Element) -> str:
        """The line break and the indentation before the element, if it has any."""
        start = stop = self.spans[element].start
        while start and self.text[start - 1] in " \t":
            start -= 1
        is_first_on_line = self.text[start - 1] in "\r\n"
        return self.newline + self.text[start:stop] if is_first_on_line else ""


def _spans(text: str, name: str) -> list[Span]:
    """Each element's span in document order. lxml knows only lines, so expat finds the tags."""
    spans: list[Span] = []
    opened: list[int] = []
    position, is_in_cdata = len(text) - len(text.lstrip()), False

    def on_token(token: str) -> None:
        nonlocal position, is_in_cdata
        start, position = position, position + len(token)
        if is_in_cdata or token == "<![CDATA[":
            is_in_cdata = token != "]]>"
        elif token == "<!ENTITY":
            raise InputError(f"{name} declares an entity. Write its text in each place of its use.")
        elif token.startswith("</"):
            index = opened.pop()
            spans[index] = spans[index]._replace(content_stop=start, stop=position)
        elif token[0] == "<" and token[1] not in "!?":
            opened.extend([] if token.endswith("/>") else [len(spans)])
            spans.append(Span(start, position, position, position))

    parser = expat.ParserCreate()
    parser.DefaultHandler = on_token  # Without other handlers, it gets each token as written.
    try:
        parser.Parse(text.lstrip(), True)
    except expat.ExpatError as error:
        raise InputError(f"{name} is not well-formed XML: {error}. Mend it there.") from error
    return spans
