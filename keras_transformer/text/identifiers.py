"""Texts of a catalogue that a program reads, and that therefore stay."""

import regex

_IDENTIFIER = regex.compile(
    r"""(?:\.{0,2}|~)/[\w.~%/#?=&+-]++  # A path from a root.
    | [\w@-]{2,}+(?:[/.][\w@-]++)*\.[a-z]\w{1,15}+  # A file's name, or a key such as cart.empty.
    | [A-Za-z\d]++(?:_[A-Za-z\d]++){1,}+(?<!^[A-Z][a-z]*_[a-z]+) | [a-z]{2,}+(?:[A-Z][a-z\d]++)++
    | \#[\da-fA-F]{3,8}+ | \#[a-z][\w-]++""",
    regex.VERBOSE | regex.ASCII,
)


def is_identifier(text: str) -> bool:
    """Whether the whole text is a path, a colour, or a name in snake case or camel case."""
    return bool(_IDENTIFIER.fullmatch(text))
