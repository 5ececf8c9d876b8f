"""Noticing a sentence that is wrapped over the lines of one text, and wrapping its translation."""

import bisect
import itertools
from collections.abc import Iterator, Sequence

import regex

from keras_transformer.text.segment import Part, merged, plain, spelled

_LONG_LINE, _VERY_LONG_LINE, _TERMINAL_WIDTH = 30, 50, 79  # In characters.
_DEEPEST_INDENT = 8  # A deeper one lines up with the first line's text, as in a help text.
_WRAP = regex.compile(r"(?<! ) *+\r?\n *+")
_ENDS_A_SENTENCE = regex.compile(r"""[.!?]["'”’»)]?$""")
_ENDS_IN_A_SMALL_WORD = regex.compile(r".{12} \p{Ll}{1,3}$")  # Such as "the" or "on".


def wraps(lines: Sequence[Sequence[Part]], gaps: Sequence[str]) -> Iterator[bool]:
    """For each gap between two lines, whether a sentence continues across it.

    The items of a list may start in lower case too. So a sentence must start with a capital, and
    its lines must be long, or else end in a full stop.
    """
    texts = [plain(line) for line in lines] if gaps else []
    is_open = [
        bool(_WRAP.fullmatch(gap) and above[-1:].strip(".:;!?") and "  " not in below)
        for gap, above, below in zip(gaps, texts, texts[1:], strict=False)
    ]
    has_a_stop = [bool(_ENDS_A_SENTENCE.search(text)) for text in texts]
    for index in reversed(range(len(gaps))):
        has_a_stop[index] = has_a_stop[index + 1] if is_open[index] else has_a_stop[index]
    is_wrap = False
    for index, (above, below) in enumerate(itertools.pairwise(texts)):
        is_a_sentence = is_wrap or not (above[:1].islower() or above[:1] in "-*•")
        if below[:1].islower():
            goes_on = len(above) >= _LONG_LINE or has_a_stop[index]
        else:
            is_cut = len(above) >= _VERY_LONG_LINE or _ENDS_IN_A_SMALL_WORD.search(above)
            goes_on = bool(is_cut and has_a_stop[index] and regex.match(r"[\p{L}%{$]", below))
        yield (is_wrap := is_open[index] and is_a_sentence and goes_on)


def wrapped_like(source: Sequence[Part], translation: Sequence[Part]) -> list[Part]:
    """Wrap the translation into as many lines as the source has. Lines are never cut within a code.

    It takes more lines only if they would be wider than both the source and a terminal.
    """
    gaps = [gap for part in source if isinstance(part, str) for gap in _WRAP.findall(part)]
    if not gaps:
        return list(translation)
    words: list[list[Part]] = [[]]
    for part in translation:
        first, *rest = part.split(" ") if isinstance(part, str) else [part]
        words[-1].append(first)
        words += ([word] for word in rest)
    lengths = [len(spelled(word)) for word in words]

    indent = len(gaps[-1].partition("\n")[2])
    start = indent if indent > _DEEPEST_INDENT else 0

    def line_starts(width: int) -> list[int]:
        starts, column = [], start + lengths[0]
        for index, length in enumerate(lengths[1:], 1):
            is_full = column + 1 + length > width
            starts += [index] * is_full
            column = indent + length if is_full else column + 1 + length
        return starts

    width = max(map(len, (" " * start + spelled(source)).splitlines()))
    if len(line_starts(width)) != len(gaps):
        widths = range(max(width, _TERMINAL_WIDTH))
        width = bisect.bisect(widths, False, key=lambda each: len(line_starts(each)) <= len(gaps))
    between = {word: gaps[min(i, len(gaps) - 1)] for i, word in enumerate(line_starts(width))}
    spaced = ([between.get(index, " ") * bool(index), *word] for index, word in enumerate(words))
    return merged(part for word in spaced for part in word)
