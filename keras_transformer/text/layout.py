"""A line's layout: its indentation, its trailing spaces, its tabs and its line breaks."""

import regex

from keras_transformer.text.sentences import SPACES

BREAKS = "\t\n\v\f\r\x1c\x1d\x1e\x85\u2028\u2029"  # The tab, and what `str.splitlines` splits at.


def gap_pattern(at_breaks: bool) -> str:
    """An RE2 pattern for the gaps that `split` finds. In Python it would take quadratic time."""
    edges = f"^[{SPACES}]+|[{SPACES}]+$"
    return f"{edges}|[{SPACES}]*[{BREAKS}][{SPACES}]*" if at_breaks else edges


_WHITESPACE = regex.compile(f"[{SPACES}]+")


def split(line: str, at_breaks: bool) -> list[str]:
    """Cut the line into texts and the gaps around them, which together are the whole line.

    A gap is whitespace at an edge of the line or, with `at_breaks`, whitespace that holds a tab or
    a line break.
    """
    cuts = [0]
    for gap in _WHITESPACE.finditer(line):
        is_break = at_breaks and not set(gap[0]).isdisjoint(BREAKS)
        if is_break or gap.start() == 0 or gap.end() == len(line):
            cuts += gap.span()
    spans = zip(cuts, [*cuts[1:], len(line)], strict=True)
    return [line[start:stop] for start, stop in spans if stop > start]
