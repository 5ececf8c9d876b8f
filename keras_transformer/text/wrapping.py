"""Joining the lines over which a program's message wraps a sentence, and wrapping it again."""

import textwrap
from typing import NamedTuple

from keras_transformer.text import markup_items

_SHORTEST_WRAPPED_LINE = 30  # A shorter line is more likely an item of a list than a wrapped one.


class Wrapping(NamedTuple):
    """How a message was wrapped. Markup counts as one character, and is never cut."""

    width: int
    indents: dict[int, str]  # For each joined line, the indentation of its continuation lines.

    def wrap(self, translation: str) -> str:
        """Wrap the translation of each line that was joined."""
        masked = markup_items.mask(translation)
        lines = masked.text.split("\n")
        for index in self.indents.keys() & range(len(lines)):
            lines[index] = textwrap.fill(
                lines[index],
                self.width,
                subsequent_indent=self.indents[index],
                expand_tabs=False,
                replace_whitespace=False,
                break_long_words=False,
                break_on_hyphens=False,
            )
        return str(masked._replace(text="\n".join(lines)))


def unwrap(message: str) -> tuple[str, Wrapping | None]:
    """The message with each wrapped sentence on one line, and how to wrap its translation."""
    masked = markup_items.mask(message)
    lines = masked.text.split("\n")
    joined, indents = [lines[:1]], dict[int, str]()
    for line in lines[1:]:
        if _continues(joined[-1], line):
            indents.setdefault(len(joined) - 1, line.removesuffix(line.lstrip()))
            joined[-1].append(line.lstrip())
        else:
            joined.append([line])
    if not indents:
        return message, None
    text = "\n".join(map(" ".join, joined))
    return str(masked._replace(text=text)), Wrapping(max(map(len, lines)), indents)


def _continues(above: list[str], line: str) -> bool:
    """Whether `line` continues the lines above it. The items of a list start in lower case too."""
    last = above[-1].strip(" ")
    is_unfinished = len(last) >= _SHORTEST_WRAPPED_LINE and last[-1] not in ".:;!?\r"
    is_a_sentence = not above[0].lstrip()[:1].islower()
    return (
        is_unfinished and is_a_sentence and line.lstrip()[:1].islower() and "  " not in line.strip()
    )
