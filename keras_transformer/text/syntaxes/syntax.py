"""What a syntax of placeholders is, and the reader that applies a list of them to a text."""

import functools
import string
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import regex

from keras_transformer.text.segment import (
    MOST_CODES,
    Code,
    Kind,
    Part,
    Problem,
    Segment,
    codes_in,
    is_code,
    merged,
    text_of,
)

Match: TypeAlias = regex.Match[str]
Read = Callable[[Match, "Reader"], Sequence[Part]]
# The names of three classes of codes. A program fills in a placeholder. An opaque placeholder may
# also stand for a tag. A literal, such as an address, is no markup, but must not be translated.
PLACEHOLDER, OPAQUE, LITERAL = "placeholder", "opaque", "literal"
_SIGNS = frozenset(string.punctuation + "\xa0")
_NAMES_A_NUMBER = regex.compile(
    r"^%[^%]*(?:[difu]|<PRI\w+>)$|(?i:count|num|total|amount)|^\{+ *n *\}|:[.\d]*[df]\}"
)


@dataclass(frozen=True, eq=False)
class Syntax:
    """One way of writing codes within a text.

    Attributes:
        pattern: A verbose regular expression for one code, or for a pair with its content.
        read: Turns a match into parts, whose spellings together are the matched text.
        escapes: Maps each pattern that this syntax would read as markup to its safe spelling.
        finish: Revises the parts of the whole text, for a rule that needs to see them all.
        is_declared: Whether the file says that the text has this syntax. A declared syntax always
            escapes. Any other escapes only if the source uses it, and never a sign that the source
            leaves bare.
        is_doubtful: Whether its codes also occur in prose, as %5 does in Turkish. A translation may
            then have such text, unless its source uses the syntax.
    """

    pattern: str
    read: Read
    escapes: Mapping[str, str] = field(default_factory=dict)
    finish: Callable[[list[Part]], list[Part]] | None = None
    is_declared: bool = False
    is_doubtful: bool = False


Syntaxes = tuple[Syntax, ...]


def as_code(kind: Kind, name: str = "") -> Read:
    """A `read` function that makes one code of the whole match."""
    return lambda match, _: [Code(kind, match[0], name)]


def placeholder(text: str, value: object = None) -> Code:
    """The code for a placeholder. Its spelling tells whether it stands for a number."""
    return Code("number" if _NAMES_A_NUMBER.search(text) else "word", text, PLACEHOLDER, value)


def as_placeholder(match: Match, _: object = None) -> list[Part]:
    """A `read` function for placeholders. A doubled sign, such as `%%`, is an escape."""
    text = match[0]
    return [Code("escape", text, value=text[0]) if text == 2 * text[0] else placeholder(text)]


def as_pair(name: str) -> Read:
    """A `read` function that encloses the group `inner` in a pair of codes."""

    def read(match: Match, reader: "Reader") -> list[Part]:
        start, stop = (index - match.start() for index in match.span("inner"))
        opening, closing = (
            Code("open", match[0][:start], name),
            Code("close", match[0][stop:], name),
        )
        return [opening, *reader.scan(match["inner"]), closing]

    return read


def set_count(parts: Sequence[Part], count: int, *, is_certain: bool = True) -> None:
    """Give a plural form's number the example that the model is to read for it.

    With `is_certain`, a single placeholder of any kind is taken for the number.
    """
    numbers = [part for part in parts if is_code(part, "number")]
    others = [code for code in codes_in(parts) if is_certain and code.name == PLACEHOLDER]
    for code in numbers[:1] or (others if len(others) == 1 else []):
        code.example = str(count)


class Reader:
    """Reads one text. Where two syntaxes match, the leftmost match wins, and then the first syntax.

    Attributes:
        inline: The format's own codes, for which the text has marks.
        depth: How many choices enclose the text.
        problems: What the syntaxes could not read.
    """

    def __init__(self, syntaxes: Syntaxes, inline: Sequence[Code] = (), depth: int = 0) -> None:
        self.syntaxes, self.inline, self.depth = syntaxes, inline, depth
        self.problems: list[Problem] = []
        self._origins: dict[Code, Syntax] = {}

    def segment(self, text: str) -> Segment:
        """The segment with this spelling."""
        found = self.scan(text)
        count = sum(code.kind != "escape" for code in codes_in(found))
        for syntax in self.syntaxes if 0 < count <= MOST_CODES else ():
            found = self._note(syntax, syntax.finish(found)) if syntax.finish else found
        seen = set(map(self._origins.get, codes_in(found)))
        used = tuple(each for each in self.syntaxes if each.is_declared or each in seen)
        return Segment(
            merged(part.value if is_code(part, "escape") else part for part in found),
            problems=tuple(self.problems),
            syntaxes=self.syntaxes,
            used=used,
            escapes=_escapes(found, used),
            spelling=text,
            inline=self.inline,
        )

    def branch(self, text: str, *more: Syntax) -> Segment:
        """Read a branch of a choice, which may have further syntaxes."""
        syntaxes = tuple(dict.fromkeys((*more, *self.syntaxes)))
        segment = Reader(syntaxes, self.inline, self.depth + 1).segment(text)
        self.problems += segment.problems
        return segment

    def scan(self, text: str) -> list[Part]:
        """The text's parts, with its escapes as codes. The search ends at too many codes."""
        found: list[Part] = []
        done = count = 0
        for match in _any_of(self.syntaxes).finditer(text) if self.syntaxes else ():
            syntax = next(x for i, x in enumerate(self.syntaxes) if match[f"_{i}"] is not None)
            found += [text[done : match.start()], *self._note(syntax, syntax.read(match, self))]
            done, count = match.end(), count + (not is_code(found[-1], "escape"))
            if count > MOST_CODES:
                break
        return merged([*found, text[done:]])

    def _note(self, syntax: Syntax, parts: Sequence[Part]) -> list[Part]:
        """Remember that this syntax has made the new codes among the parts."""
        for code in codes_in(parts):
            self._origins.setdefault(code, syntax)
        return list(parts)


def _escapes(found: list[Part], used: Syntaxes) -> dict[str, str]:
    """A sign keeps the escape that the source gave it. The syntaxes escape the other signs."""
    own = (part for part in found if is_code(part, "escape") and part.value in _SIGNS)
    escapes = {regex.escape(code.value): code.text for code in own}
    for syntax in used:
        for pattern, spelling in syntax.escapes.items():
            if syntax.is_declared or not regex.search(pattern, text_of(found)):
                escapes.setdefault(pattern, spelling)
    return escapes


@functools.cache
def _any_of(syntaxes: Syntaxes) -> regex.Pattern[str]:
    """A pattern with a group for each syntax, which is named after its index."""
    groups = (f"(?P<_{index}>{each.pattern})" for index, each in enumerate(syntaxes))
    return regex.compile("|".join(groups), regex.VERBOSE | regex.DOTALL)
