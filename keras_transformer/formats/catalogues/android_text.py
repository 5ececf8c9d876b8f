"""The text of an Android string, with the quotes, escapes and spaces that aapt2 reads."""

from collections.abc import Iterator, Sequence
from xml.sax.saxutils import escape

import regex

from keras_transformer.formats.catalogues.entries import utf16_escapes, with_pairs_joined
from keras_transformer.formats.xml.xml_source import XmlSource
from keras_transformer.formats.xml.xml_stream import Element, name_of
from keras_transformer.text.segment import Code, Kind, Part, merged
from keras_transformer.text.syntaxes import tags
from keras_transformer.text.syntaxes.syntax import placeholder

_TOKEN = regex.compile(r'\\u[0-9a-fA-F]{4}|\\.?|"|[ \t\r\n]++|[^\\" \t\r\n]++', regex.DOTALL)
# aapt2 collapses and trims runs of spaces, and takes a string that starts with @ or ? for a
# reference.
_UNSAFE = regex.compile(r"""[\\"'\p{Cc}\ufffe\uffff]|(?<= ) |(?![ \xa0])\p{Z}""")
_SPELLINGS = {"\n": "\\n", "\t": "\\t", **{sign: f"\\{sign}" for sign in "\\\"'"}}


class _Reader:
    """Reads one string. A quotation may continue across a placeholder, but not across a style."""

    def __init__(self, source: XmlSource) -> None:
        self._source, self._is_quoted = source, False

    def parts(self, element: Element, is_outermost: bool = False) -> Iterator[Part]:
        texts = [element.text or "", *(child.tail or "" for child in element)]
        if is_outermost:
            texts[0] = texts[0].lstrip(" \t\r\n")
            texts[-1] = texts[-1].rstrip(" \t\r\n")
        yield self._text(texts[0])
        for child, tail in zip(element, texts[1:], strict=True):
            yield from self._inline(child)
            yield self._text(tail)

    def _inline(self, element: Element) -> Iterator[Part]:
        name, whole = name_of(element), self._source.whole(element)
        if name == "g":  # This is xliff:g, whose content must not be translated.
            text = "".join(x if isinstance(x, str) else x.text for x in self.parts(element))
            yield placeholder(text, whole) if text else Code("void", value=whole)
            return
        self._is_quoted, is_block = False, name in tags.BLOCKS
        if len(element) or element.text:
            start_tag, end_tag = self._source.tags(element)
            yield Code("break" if is_block else "open", "", name, start_tag)
            yield from self.parts(element)
            yield Code("break" if is_block else "close", "", name, end_tag)
        else:
            kind: Kind = "break" if is_block else "void"
            yield Code(kind, "", name, whole)
        self._is_quoted = False

    def _text(self, spelling: str) -> str:
        pieces = []
        for token in _TOKEN.findall(spelling):
            if token == '"':
                self._is_quoted = not self._is_quoted
            elif token[0] != "\\":
                pieces.append(" " if token[0] in " \t\r\n" and not self._is_quoted else token)
            elif len(token) > 2:
                pieces.append(chr(int(token[2:], 16)))
            else:
                pieces.append({"n": "\n", "t": "\t"}.get(token[1:], token[1:]))
        return with_pairs_joined("".join(pieces))


def read(element: Element, source: XmlSource) -> list[Part]:
    """The string's text and its inline elements. Each code's value is its spelling."""
    return merged(_Reader(source).parts(element, is_outermost=True))


def write(parts: Sequence[Part], in_cdata: bool) -> str:
    """The content of a string with these parts. It needs no quotes around it."""
    pieces = []
    for index, part in enumerate(parts):
        if not isinstance(part, str):
            pieces.append(part.value)
            continue
        text = _UNSAFE.sub(lambda sign: _SPELLINGS.get(sign[0]) or utf16_escapes(sign[0]), part)
        if index == 0 and text[0] in " @?":
            text = ("\\u0020" if text[0] == " " else f"\\{text[0]}") + text[1:]
        if index == len(parts) - 1 and text[-1] == " ":
            text = text[:-1] + "\\u0020"
        is_safe = in_cdata and "]]>" not in text
        pieces.append(f"<![CDATA[{text}]]>" if is_safe else escape(text))
    return "".join(pieces)
