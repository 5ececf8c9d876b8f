"""The choices of ICU's MessageFormat, such as `{n, plural, one {# file} other {# files}}`."""

from collections.abc import Iterator
from typing import NamedTuple

import regex

_HEAD = regex.compile(r"\{\s*+[\w.-]++\s*+,\s*+(?P<kind>plural|selectordinal|select)\s*+,")
# In a plural's branch, # stands for the number. While the branch is translated, it is written as a
# placeholder. In a singular branch, the model reads that placeholder as 1.
NUMBER, SINGULAR_NUMBER = "{#}", "{#1}"
_NUMBER = regex.compile(r"\{#1?\}|(?<![&'])#")
# An apostrophe before a brace or a # would quote that sign, unless the apostrophe is doubled.
_QUOTING_APOSTROPHE = regex.compile(r"(?<!')'(?=[{#]|$)")


class Choice(NamedTuple):
    """A choice as its branches' texts, and the syntax before, between and after them."""

    syntax: list[str]
    branches: list[str]
    is_plural: bool

    def with_branches(self, translations: list[str]) -> str:
        """The choice with these translations of its branches."""
        texts = []
        for branch, text in zip(self.branches, translations, strict=True):
            text = escape_apostrophes(text, branch)
            texts.append(_NUMBER.sub("#", text) if self.is_plural else text)
        return "".join(x + y for x, y in zip(self.syntax, [*texts, ""], strict=True))


def is_choice(text: str, start: int = 0) -> bool:
    """Whether a choice begins at `start`."""
    return bool(_HEAD.match(text, start))


def has_choice(text: str) -> bool:
    """Whether there is a choice anywhere in the text."""
    return bool(_HEAD.search(text))


def parse(text: str) -> Choice:
    """Take apart a choice, whose braces must be balanced."""
    is_plural = _HEAD.match(text)["kind"] != "select"
    syntax, branches, done = [], [], 0
    for start, stop in _branches(text):
        syntax.append(text[done:start])
        is_singular = syntax[-1].strip("{} \t\n").replace(",", " ").split()[-1:] in (
            ["one"],
            ["=1"],
        )
        number = SINGULAR_NUMBER if is_singular else NUMBER
        branches.append(_NUMBER.sub(number, text[start:stop]) if is_plural else text[start:stop])
        done = stop
    return Choice([*syntax, text[done:]], branches, is_plural)


def _branches(text: str) -> Iterator[tuple[int, int]]:
    closing, position = closing_braces(text), 0
    while (start := text.find("{", position + 1)) >= 0:
        position = closing[start]
        yield start + 1, position


def escape_apostrophes(translation: str, source: str) -> str:
    """Double each apostrophe that would start a quotation, unless the source has one too."""
    if _QUOTING_APOSTROPHE.search(source):
        return translation
    return _QUOTING_APOSTROPHE.sub("''", translation)


def closing_braces(text: str) -> dict[int, int]:
    """Map the position of each opening brace that is closed to that of its closing brace."""
    found, opened = {}, []
    for brace in regex.finditer("[{}]", text):
        if brace[0] == "{":
            opened.append(brace.start())
        elif opened:
            found[opened.pop()] = brace.start()
    return found
