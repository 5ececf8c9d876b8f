"""Which lines of subtitles form a sentence, and which only repeat a line of the cue before."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

import regex

from keras_transformer.formats.subtitles.cue_lines import CueLine
from keras_transformer.text.segment import codes_in, partners, text_of

_LONGEST_PAUSE = 2.0  # In seconds. No sentence continues after a longer gap between two cues.
_MOST_LINES = 12  # Text without punctuation is translated in groups of at most this many lines.
_STARTS_A_TURN = ("-", "–", "—", "♪", "♫", "<v", ">>", "&gt;&gt;")
_ENDS_A_SENTENCE, _CLOSERS = tuple(".!?…])。！？"), "\"'”’» "
_LONGEST_OVERLAP = 0.25  # In seconds. Cues that share less time are only timed carelessly.
_FEWEST_STAGGERED = 4  # Fewer overlaps than this never count as automatic captions.
_POSITION = regex.compile(r"\\(?:an?[13-9]|pos\()")  # As in {\an8}, which moves a cue to the top.


@dataclass(eq=False)
class Cue:
    """A cue's times in seconds, and the indices in the file of its first line and of its text."""

    start: float
    end: float
    first: int
    indices: list[int] = field(default_factory=list)
    lines: list["Line"] = field(default_factory=list)


@dataclass(eq=False)
class Line:
    """One line on the screen.

    Attributes:
        index: The index of the file's line that holds it.
        gap: What separates it from the cue's line above.
        original: In captions that roll, the line of an earlier cue that it repeats.
    """

    index: int
    cue: Cue
    gap: str
    content: CueLine
    original: "Line | None" = None


def sentences(cues: Sequence[Cue]) -> list[list[Line]]:
    """The runs of lines over which a sentence continues. A repeated line gets its `original`."""
    _find_originals(cues)
    apart, runs = _shown_at_once(cues), list[list[Line]]()
    for line in (x for cue in cues for x in _spoken(cue) if not x.original):
        above = runs[-1][-1] if runs and len(runs[-1]) < _MOST_LINES else None
        may_join = above and (above.cue is line.cue or apart.isdisjoint((above.cue, line.cue)))
        if above and may_join and _continues(above, line):
            runs[-1].append(line)
        else:
            runs.append([line])
    return runs


def _spoken(cue: Cue) -> list[Line]:
    return [line for line in cue.lines if line.content.parts]


def _find_originals(cues: Sequence[Cue]) -> None:
    """If the captions roll, set the `original` of each line that repeats an earlier one.

    Captions roll if some cue starts with the last lines of the cue before, and adds to them.
    """
    pairs, rolls = list[tuple[Line, Line]](), False
    for first, second in itertools.pairwise(cues):
        above, below = _spoken(first)[-_MOST_LINES:], _spoken(second)
        old, new = ([text_of(x.content.parts).split() for x in each] for each in (above, below))
        count = next((n for n in range(len(old), 0, -1) if old[-n:] == new[:n]), 0)
        if count and second.start - first.end <= _LONGEST_PAUSE:
            pairs += zip(above[-count:], below, strict=False)
            rolls = rolls or count < len(new)
    for earlier, later in pairs if rolls else ():
        later.original = earlier.original or earlier


def _shown_at_once(cues: Sequence[Cue]) -> set[Cue]:
    """The cues that share the screen with another, as a sign does with speech.

    In automatic captions, nearly every cue overlaps the next, although both hold the same speech.
    So in such a file, only the cues that start together count.
    """
    pairs, longest = [], None
    for cue in sorted(cues, key=lambda cue: cue.start):
        if longest and min(longest.end, cue.end) - cue.start > _LONGEST_OVERLAP:
            pairs.append((longest, cue))
        longest = cue if not longest or cue.end >= longest.end else longest
    together = [(x, y) for x, y in pairs if y.start - x.start <= _LONGEST_OVERLAP]
    is_staggered = len(pairs) - len(together) >= max(_FEWEST_STAGGERED, 0.6 * len(cues))
    return {cue for pair in (together if is_staggered else pairs) for cue in pair}


def _position(cue: Cue) -> list[str]:
    return _POSITION.findall(cue.lines[0].content.before)


def _continues(above: Line, line: Line) -> bool:
    """Whether `line` continues the sentence of the line above it."""
    before, text = text_of(above.content.parts).rstrip(_CLOSERS), text_of(line.content.parts)
    label, colon, _ = text.partition(": ")
    has_label = bool(colon) and label.isupper()  # As in "MARY: No."
    is_new_turn = has_label or any(sign in line.content.before for sign in _STARTS_A_TURN)
    is_same_voice = "<v" in line.content.before and line.content.before == above.content.before
    is_unfinished = not before.endswith(_ENDS_A_SENTENCE)
    if is_new_turn and not is_same_voice:
        return False
    if line.cue is above.cue:
        return line.index <= above.index + 1 and (is_unfinished or text[:1].islower())
    if _position(line.cue) != _position(above.cue):
        return False
    # A title such as "Chapter One" has no stop either, but ends in a capitalised word.
    breaks_off = is_unfinished and (
        before.endswith(",") or not before.rpartition(" ")[2][:1].isupper()
    )
    is_close = line.cue.start - above.cue.end <= _LONGEST_PAUSE
    has_lone_tags = any(
        len(partners(x.content.parts)) < len(codes_in(x.content.parts)) for x in (above, line)
    )
    return is_close and not has_lone_tags and (breaks_off or text[:1].islower())
