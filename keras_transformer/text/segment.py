"""A segment: text and typed codes, as they travel from a format's reader to the engine and back."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeGuard

from keras_transformer.text.sentences import BOUNDARY, has_letters, tidy, with_boundaries

if TYPE_CHECKING:
    from keras_transformer.text.syntaxes.syntax import Syntaxes

MOST_CODES = 2_000  # In one segment.
_LONGEST_QUOTATION = 80  # Of a sentence in a warning.
MODEL, MEMORY, GLOSSARY = "model", "memory", "glossary"  # Where a translation may come from.
LINK = "a"  # The name of the pair of codes around a link's text.
Kind = Literal["open", "close", "word", "number", "void", "picture", "break", "key", "escape"]
WORDS: tuple[Kind, ...] = ("word", "number")


@dataclass(eq=False)
class Code:
    """A piece of markup within a segment. Each comes back exactly once in the translation.

    Attributes:
        kind: "open" and "close" enclose words, as bold type does. A "word" or a "number" takes the
            place of a word in its sentence, as a placeholder does. A "void", such as a comment,
            stays beside its word. So does a "picture", which also separates the words on its sides.
            No sentence continues across a "break". A "key" is the sign before a menu's access key.
            An "escape", such as `&amp;`, exists only while a text is being parsed.
        text: How the code is spelled, if it has a spelling. A memory's entry is matched by this.
        name: An "open" pairs with a "close" of the same name. A choice is named after its
            variable. For any other code, the name is a label such as "placeholder".
        value: Whatever else a format needs in order to write the code again.
        example: For the number that decides a plural form, the number that the model reads.
        branches: For a plural or another choice, its branches and the syntax around them, in order.
    """

    kind: Kind
    text: str = ""
    name: str = ""
    value: Any = None
    example: str = ""
    branches: "tuple[str | Segment, ...]" = ()


Part = str | Code
Text = str | Sequence[Part]  # What a file holds: a string, or strings and the file's own codes.


class Problem(NamedTuple):
    """Something to check in a translation. docs/checking.md lists the kinds.

    `source` and `translation` are the sentence that has the problem. A check leaves them empty, and
    the pipeline fills them in.
    """

    kind: str
    message: str
    source: str = ""
    translation: str = ""

    def __str__(self) -> str:
        if not self.source:
            return self.message
        return f"{self.message} {_shortened(self.source)!r} → {_shortened(self.translation)!r}"


def _shortened(sentence: str) -> str:
    words = " ".join(sentence.split())
    return words if len(words) <= _LONGEST_QUOTATION else words[: _LONGEST_QUOTATION - 1] + "…"


def located(problems: Iterable[Problem], source: str, translation: str) -> tuple[Problem, ...]:
    """The problems, with this sentence in each one that names none yet."""
    own = (x if x.source else x._replace(source=source, translation=translation) for x in problems)
    return tuple(dict.fromkeys(own))


@dataclass(frozen=True, eq=False)
class Segment:
    """A text that is translated as a whole, such as a line, a paragraph or a program's message.

    Attributes:
        parts: Its text, with all escapes resolved, and its codes.
        place: Where a user finds it in the file, as in "line 12".
        context: What tells it from other messages with the same text, as PO's `msgctxt` does.
        is_prose: True in a page, where tabs and line breaks are only spaces.
        problems: What the reader knows that a reviewer must check.
        syntaxes: The syntaxes in which it was read, and in which its translation is written.
        used: Those of the syntaxes that it uses, or that its file declares.
        escapes: Maps a regular expression for text that would become markup to its escaped form.
        spelling: The text as it was given. One surrogate character stands for each `inline` code.
        inline: The codes that the format had found before the syntaxes were applied.
    """

    parts: Sequence[Part]
    place: str = ""
    context: str = ""
    is_prose: bool = False
    problems: tuple[Problem, ...] = ()
    syntaxes: "Syntaxes" = ()
    used: "Syntaxes" = ()
    escapes: Mapping[str, str] = field(default_factory=dict)
    spelling: str = ""
    inline: Sequence[Code] = ()

    @property
    def text(self) -> str:
        """The text as a user would recognise it in a message."""
        return plain(self.parts) if self.is_prose or self.inline else self.spelling

    @property
    def branches(self) -> list["Segment"]:
        """The branches of its choices, without their own branches."""
        pieces = (piece for code in codes_in(self.parts) for piece in code.branches)
        return [piece for piece in pieces if isinstance(piece, Segment)]


class NearMatch(NamedTuple):
    """An entry of the memory whose source is `percent` like a segment, for a reviewer to see."""

    source: str
    target: str
    percent: int

    def __str__(self) -> str:
        return f"the memory has a {self.percent}% match: {self.source!r} → {self.target!r}"


@dataclass
class Translation:
    """A segment's translation.

    Attributes:
        branches: The translated parts of each branch of the segment's choices, at any depth.
        is_draft: Whether to ask for a review even if there is no problem.
        near: A similar entry of the memory, which a format for reviewers shows.
        sentences: Each sentence with its translation, without their formatting.
    """

    parts: Sequence[Part]
    score: float = 0.0
    problems: tuple[Problem, ...] = ()
    origin: str = ""
    branches: Mapping[Segment, Sequence[Part]] = field(default_factory=dict)
    is_draft: bool = False
    near: NearMatch | None = None
    sentences: Sequence[tuple[str, str]] = ()

    def add(self, problem: Problem) -> None:
        """Note a problem that the format's writer has met."""
        self.problems = tuple(dict.fromkeys([*self.problems, problem]))

    def notes(self, segment: Segment) -> list[str]:
        """A note for each problem. It quotes its sentence, unless that is the whole segment."""
        whole = tidy(plain(segment.parts))
        return [x.message if x.source == whole else str(x) for x in self.problems]

    @property
    def needs_review(self) -> bool:
        """Whether a person should look at it."""
        return self.is_draft or bool(self.problems)


def is_code(part: object, *kinds: Kind) -> TypeGuard[Code]:
    """Whether the part is a code of one of these kinds."""
    return isinstance(part, Code) and part.kind in kinds


def codes_in(parts: Iterable[Part]) -> list[Code]:
    """The parts that are codes."""
    return [part for part in parts if isinstance(part, Code)]


def text_of(parts: Iterable[Part]) -> str:
    """The text without any code."""
    return "".join(part for part in parts if isinstance(part, str))


def spelled(parts: Iterable[Part]) -> str:
    """The text with the spelling of each code."""
    return "".join(part if isinstance(part, str) else part.text for part in parts)


def has_words(parts: Iterable[Part]) -> bool:
    """Whether there is anything to translate."""
    return has_letters(text_of(parts))


def plain(text: Text) -> str:
    """The text with its placeholders and line breaks, but without its formatting."""
    if isinstance(text, str):
        return text

    def shown(code: Code) -> str:
        if code.kind == "break":
            return code.text if code.text.isspace() else " " * bool(code.text)
        return BOUNDARY if code.kind == "picture" else code.text * (code.kind in WORDS)

    return with_boundaries("".join(x if isinstance(x, str) else shown(x) for x in text))


def merged(parts: Iterable[Part]) -> list[Part]:
    """The parts with adjacent texts joined, and without empty texts."""
    groups = itertools.groupby(filter(None, parts), lambda part: isinstance(part, str))
    return [x for is_text, group in groups for x in ([text_of(group)] if is_text else group)]


def partners(parts: Sequence[Part]) -> dict[int, int]:
    """Map the index of each code in a properly nested pair to the index of its partner."""
    found: dict[int, int] = {}
    opened: list[tuple[str, int]] = []
    by_name: dict[str, list[int]] = {}
    for index, part in enumerate(parts):
        if is_code(part, "open"):
            by_name.setdefault(part.name, []).append(index)
            opened.append((part.name, index))
        elif is_code(part, "close") and by_name.get(part.name):
            start = by_name[part.name][-1]
            while opened and opened[-1][1] >= start:  # Any code opened since then stays unpaired.
                by_name[opened.pop()[0]].pop()
            found |= {start: index, index: start}
    return found
