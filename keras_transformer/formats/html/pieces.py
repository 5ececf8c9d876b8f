"""Translating the attributes of one token of HTML, and making a code of it within a sentence."""

import html
from collections.abc import Iterator

import babel
import regex

from keras_transformer.core.languages import base_language
from keras_transformer.formats.document import Direction, Translations
from keras_transformer.formats.html.html_tokens import OpenElements, Token
from keras_transformer.formats.html.start_tags import spelled_value, with_attribute
from keras_transformer.text.parsing import is_changed, parse, spell_text
from keras_transformer.text.segment import (
    Code,
    Kind,
    Part,
    codes_in,
    has_words,
    is_code,
    partners,
    text_of,
)
from keras_transformer.text.syntaxes import dialects
from keras_transformer.text.syntaxes.tags import INLINE, PICTURES

SPACES = " \t\r\n\f"  # HTML's white space, which lacks the no-break space.
# This matches a double quote outside of a template's tag.
_BARE_QUOTE = regex.compile(r'\{[{%][^{}]*+\}(*SKIP)(*FAIL)|"')
_TEXT_ATTRIBUTES = """alt title placeholder label abbr summary aria-label aria-description
    aria-placeholder aria-roledescription aria-valuetext aria-braillelabel
    aria-brailleroledescription aria-colindextext aria-rowindextext""".split()
_TEXT_IN_META = ("title", "description", "keywords", "alt")  # Also after og: or twitter:.


class Piece:
    """A token as it is written into the translation, with any attributes to translate or set.

    Attributes:
        is_kept: Whether it belongs to an element whose text stays, such as `code`.
        is_code: Whether it is kept because of that element's name, and not because of a mark.
        segments: The segment of each attribute that holds text.
    """

    def __init__(
        self, token: Token, elements: OpenElements, direction: Direction, place: str
    ) -> None:
        self.token, self.place = token, place
        is_within_kept = elements.is_kept
        self.is_code, is_marked = elements.read(token)
        self.is_kept = self.is_code or is_marked
        is_marked = is_marked or (is_within_kept and self.is_kept)
        names = () if is_marked else _text_attributes(token)
        values = {name: spelled_value(token.spelling, name) for name in names}
        syntaxes = dialects.HTML_ATTRIBUTE
        self.segments = {x: parse(y, syntaxes, place, is_prose=True) for x, y in values.items()}
        self._values = dict(_language_attributes(token, direction)) if not is_marked else {}

    @property
    def may_change(self) -> bool:
        """Whether the tag has an attribute that a translation into any language may change."""
        tag = self.token
        has_a_language = not {"lang", "xml:lang"}.isdisjoint(tag.attributes)
        is_set = tag.kind == "start" and (has_a_language or tag.name in ("html", "option"))
        return is_set or bool(_text_attributes(tag))

    def keep_value(self, text: str) -> None:
        """Give an `option` without a value its source text as one, so that the form sends that."""
        tag = self.token
        # A framework may bind the value, as with `:value` or `[ngValue]`.
        has_a_value = any("value" in name for name in tag.attributes)
        is_bare = (tag.kind, tag.name) == ("start", "option") and not (has_a_value or self.is_kept)
        if is_bare and has_words(parse(text, dialects.HTML_TEXT).parts):
            quoted = _BARE_QUOTE.sub("&quot;", text.strip(SPACES))
            self._values["value"] = regex.sub(f"[{SPACES}]+", " ", quoted)

    def spelling(self, translations: Translations) -> str:
        """The token for the translated page."""
        found = ((name, segment, translations[segment]) for name, segment in self.segments.items())
        values = {name: spell_text(x, y) for name, x, y in found if is_changed(x, y)}
        tag = self.token.spelling
        for name, value in (values | self._values).items():
            tag = with_attribute(tag, name, value)
        return tag

    def code(self, value: object) -> Code:
        """The code for this tag or comment within a sentence."""
        token = self.token
        kinds: dict[str, Kind] = {"start": "open", "end": "close"}
        kind = kinds.get(token.kind, void(token)) if is_inline(token) else "break"
        return Code(kind, token.spelling, token.name, value)


def void(token: Token) -> Kind:
    """The kind of code for an element without text."""
    return "picture" if token.name in PICTURES else "void"


def is_inline(token: Token) -> bool:
    """Whether a sentence may continue across this tag or comment."""
    return token.kind == "other" or token.name in INLINE or _is_a_control(token.name)


def _is_a_control(name: str) -> bool:
    # A custom element's name has a hyphen, and only a component's name keeps its capital.
    return name in ("button", "label", "output") or "-" in name or name[:1].isupper()


def with_labels_apart(parts: list[Part]) -> list[Part]:
    """Have each button or custom element translated on its own, unless it is part of a sentence.

    Its tags become breaks for that. It is part of a sentence if there are words outside of such
    elements, and if either text follows it or its own text starts in lower case.
    """
    pairs, controls, outside, end = partners(parts), [], [], -1
    for index, part in enumerate(parts):
        if index > end and is_code(part, "open") and _is_a_control(part.name) and index in pairs:
            controls.append((index, end := pairs[index]))
        elif index > end:
            outside.append(part)
    is_a_sentence = has_words(outside)
    for start, stop in controls:
        is_followed = text_of(parts[stop + 1 : stop + 2]).strip()
        if not (is_a_sentence and (is_followed or text_of(parts[start:stop])[:1].islower())):
            for code in codes_in([parts[start], parts[stop]]):
                code.kind = "break"
    return parts


def _text_attributes(tag: Token) -> list[str]:
    attributes = tag.attributes
    if not attributes or tag.name in ("link", "style"):
        return []
    names = list(_TEXT_ATTRIBUTES)
    kind = attributes.get("type", "").lower() if tag.name == "input" else ""
    # A form sends the value of a submit button that has a name.
    if kind in ("button", "reset") or (kind == "submit" and not attributes.get("name")):
        names.append("value")
    meaning = attributes.get("name") or attributes.get("property", "")
    if tag.name == "meta" and meaning.lower().rpartition(":")[2] in _TEXT_IN_META:
        names.append("content")
    return list(filter(attributes.get, names))


def _language_attributes(tag: Token, direction: Direction) -> Iterator[tuple[str, str]]:
    if not direction.target or tag.kind != "start":
        return
    for name in ("lang", "xml:lang"):
        if name in tag.attributes or (tag.name, name) == ("html", "lang"):
            yield name, html.escape(direction.target.replace("_", "-"))
    language = base_language(direction.target)
    if tag.name == "html" and babel.localedata.exists(language):
        writing = babel.Locale(language).text_direction
        yield from [("dir", writing)] if writing != tag.attributes.get("dir", "ltr") else ()
