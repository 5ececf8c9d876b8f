"""What an inline code of TMX or XLIFF stands for: a line break, a placeholder or formatting."""

import re
from typing import Any

# In TMX and XLIFF, these elements hold the original document's markup, which is not text.
NATIVE_CODE = frozenset({"bpt", "ept", "ph", "it", "ut", "x"})
# Matches the content or attribute value of an inline code that stands for a line break or a tab.
_BREAK = re.compile(
    r"(xlf:|x-(html-)?)?(lb|br|pb|cb|tab|linebreak)|\s+|(\\[nrt])+|<br\W*>|\\(line|par|tab) ?", re.I
)
_BREAK_ATTRIBUTES = ("type", "ctype", "subType", "equiv", "equiv-text")
_VISIBLE_TYPES = ("image", "fnote", "enote")
_TYPES_OF_FORMATTING = ("fmt", "link", "index", *_VISIBLE_TYPES)


def is_break(code: Any) -> bool:
    """Whether the code stands for a line break or a tab."""
    return any(map(_BREAK.fullmatch, filter(None, (code.text, *map(code.get, _BREAK_ATTRIBUTES)))))


def separates_words(code: Any) -> bool:
    """Whether the code stands for a picture, a footnote mark or an endnote mark."""
    return _type(code) in _VISIBLE_TYPES or original_text(code).lower().startswith("<img")


def _type(code: Any) -> str | None:
    return code.get("ctype") or code.get("type")


def original_text(code: Any) -> str:
    """What the original document has in the code's place, or "" if the file does not say."""
    return (
        code.text or code.get("equiv-text") or code.get("disp") or code.get("equiv", "")
    ).strip()


def placeholder_text(code: Any) -> str | None:
    """The text for an `x` or `ph` that takes the place of a word, or None for any other code.

    A placeholder whose original text is unknown is written as its id in braces.
    """
    original, kind = original_text(code), _type(code)
    if original.startswith(("<", "\\", "{\\")) or kind in _TYPES_OF_FORMATTING or is_break(code):
        return None
    previous = code.getprevious()
    before = (code.getparent().text if previous is None else previous.tail) or ""
    before, after = before[-1:], (code.tail or "")[:1]
    # A formatting code touches a word or a punctuation mark. A placeholder stands between spaces,
    # quotes or brackets.
    follows_a_gap = not before.strip() or (before in "\"'„“‘«([/=" and bool(after))
    stands_apart = follows_a_gap and not after.isalnum() and bool(before or after.isspace())
    if stands_apart or (original and not code.text):
        return original or f"{{{code.get('id') or code.get('x', '')}}}"
    return None
