"""Translating the segments of several documents, each distinct one once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from keras_transformer.formats.document import Direction, Document, Segment, Translation
from keras_transformer.text.problems import MEMORY, Problem, Result
from keras_transformer.text.sentences import has_letters
from keras_transformer.translation import pipeline
from keras_transformer.translation.coded_line import CodedLine
from keras_transformer.translation.segments import ESCAPED_SIGN, SegmentTranslator

_LINES_AT_ONCE = 2_048  # This bounds the memory that the hypotheses take.
_LOST_CODE = Problem("placeholder", "the markup could not be placed, so the source was kept.")
_AMBIGUOUS = Problem("memory", "the memory has several translations, and the last one was taken.")


class Flagged(NamedTuple):
    """A segment whose translation has problems. `place` is in the input file, as in "line 12"."""

    file: str
    place: str
    source: str
    problems: tuple[Problem, ...]

    def __str__(self) -> str:
        words = " ".join(self.source.split())
        start = words if len(words) <= 40 else words[:39] + "…"
        return (
            f"{self.file}, {self.place} ({start!r}): {' '.join(x.message for x in self.problems)}"
        )


@dataclass
class Summary:
    """What became of the segments of a file or a folder.

    Attributes:
        translated: How many the model translated, in whole or in part.
        reused: How many came from the memory.
        left_alone: How many had a translation already, were locked, or had no words.
        flagged: Those that have a problem, each with its `file`, `place`, `source` and `problems`.
    """

    translated: int = 0
    reused: int = 0
    left_alone: int = 0
    flagged: list[Flagged] = field(default_factory=list)

    def __str__(self) -> str:
        return (
            f"Segments: {self.translated:,} translated, {self.reused:,} reused from the memory, "
            f"{self.left_alone:,} left alone, {len(self.flagged):,} flagged"
        )


class Line(NamedTuple):
    """What the pipeline is given for a segment. Segments with equal lines are translated once."""

    text: str
    count: int | None  # type: ignore[assignment]


# A function that translates a run of lines, given the number of the first one.
Translate = Callable[[Sequence[Line], int], list[Result]]
# A function that applies `Translate` to all lines, and yields their results in order.
Schedule = Callable[[Translate, list[Line]], Iterable[Result]]


def in_chunks(translate: Translate, lines: list[Line]) -> Iterator[Result]:
    """The default `Schedule`, which translates one chunk after another."""
    for start in range(0, len(lines), _LINES_AT_ONCE):
        yield from translate(lines[start : start + _LINES_AT_ONCE], start + 1)


class Job:
    """The translation of some documents. The constructor raises any error in their content.

    With `fuzzy`, all that the model wrote is marked as needing review. Without it, only the
    translations that have a problem are.
    """

    def __init__(
        self, documents: Sequence[Document], translator: SegmentTranslator, fuzzy: bool = True
    ) -> None:
        self._translator, self._fuzzy, self.summary = translator, fuzzy, Summary()
        direction = Direction(translator.model.source_language, translator.model.target_language)
        self._segments = [(each, each.segments(direction)) for each in documents]
        self._lines: dict[Line, None] = {}
        for document, segments in self._segments:
            for segment in segments:
                place = f"{document.name}, {segment.place},"
                if (line := self._line(segment)[0]) and line not in self._lines:
                    pipeline.check_line(line.text, place, translator.keeps_markup)
                    self._lines[line] = None

    def _line(self, segment: Segment) -> tuple[Line | None, CodedLine | None]:
        if not has_letters(segment.text):
            return None, None
        coded = CodedLine(segment, self._translator.memory)
        return Line(coded.text, segment.count), coded

    def outputs(self, schedule: Schedule = in_chunks) -> Iterator[bytes]:
        """Yield each translated document as soon as it is complete, and add it to `summary`."""
        lines = list(self._lines)
        pending = zip(lines, schedule(self._translate, lines), strict=True)
        results: dict[Line | None, Result | None] = {None: None}
        for document, segments in self._segments:
            translations = {}
            for segment in segments:
                line, coded = self._line(segment)
                if line not in results:  # Results arrive in the order in which they are first used.
                    results.update([next(pending)])
                translations[segment] = self._translation(segment, coded, results[line])
                self._count(document, segment, results[line], translations[segment])
            self.summary.left_alone += document.left_alone
            yield document.write(translations)
        next(pending, None)  # This lets the schedule finish, and close its progress bar.

    def _translate(self, lines: Sequence[Line], first_line: int) -> list[Result]:
        texts, counts = [line.text for line in lines], [line.count for line in lines]
        found = pipeline.translate_lines(self._translator, texts, first_line, counts)
        return [best for best, *_ in found]

    def _translation(
        self, segment: Segment, coded: CodedLine | None, result: Result | None
    ) -> Translation:
        if coded is None or result is None:
            return Translation(segment.parts, segment.problems, needs_review=self._fuzzy)
        is_reused = result.origin == MEMORY
        # The spaces in a memory's entry are deliberate, so any difference in them is a change.
        is_same = result.text == coded.text if is_reused else coded.is_copy(result.text)
        parts = segment.parts if is_same else coded.parts(result.text)
        problems = [x for x in result.problems if not (coded.is_escaped and x == ESCAPED_SIGN)]
        problems += segment.problems if parts else [*segment.problems, _LOST_CODE]
        if is_reused and self._translator.memory.is_ambiguous(coded.text):
            problems.append(_AMBIGUOUS)
        needs_review = bool(problems) or (self._fuzzy and not is_reused)
        return Translation(parts or segment.parts, tuple(problems), is_reused, needs_review)

    def _count(
        self, document: Document, segment: Segment, result: Result | None, found: Translation
    ) -> None:
        # A result has no origin if the pipeline only copied the line.
        summary, is_copy = self.summary, result is None or not result.origin
        summary.left_alone += is_copy
        summary.reused += found.is_reused
        summary.translated += not (is_copy or found.is_reused)
        if found.problems:
            flagged = Flagged(document.name, segment.place, segment.text, found.problems)
            summary.flagged.append(flagged)
