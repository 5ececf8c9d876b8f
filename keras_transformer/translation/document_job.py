"""Translating the segments of several documents, and counting what became of them."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from keras_transformer.formats.document import Direction, Document, Translations
from keras_transformer.text.segment import (
    MEMORY,
    MODEL,
    Problem,
    Segment,
    Translation,
    located,
    plain,
)
from keras_transformer.translation.pipeline import (
    check_size,
    translate_segments,
    with_distinct_labels,
)
from keras_transformer.translation.runs import Pipeline

_SEGMENTS_AT_ONCE = 2_048  # This bounds the memory that the hypotheses take.


class Flagged(NamedTuple):
    """A segment whose translation has problems. `place` is in the input file, as in "line 12"."""

    file: str
    place: str
    source: str
    problems: tuple[Problem, ...]

    def __str__(self) -> str:
        return f"{self.file}, {self.place}: {' '.join(map(str, self.problems))}"


@dataclass
class Summary:
    """What became of the segments of a file or a folder.

    Attributes:
        translated: How many the model translated, in whole or in part.
        reused: How many came from the memory.
        left_alone: How many had a translation already, were locked, or had no words.
        flagged: Those that have a problem, each with its `file`, `place`, `source` and `problems`.
        dropped: In an update, the (file, place, text) of what people wrote and is now gone.
    """

    translated: int = 0
    reused: int = 0
    left_alone: int = 0
    flagged: list[Flagged] = field(default_factory=list)
    dropped: list[tuple[str, str, str]] = field(default_factory=list)

    def __str__(self) -> str:
        return (
            f"Segments: {self.translated:,} translated, {self.reused:,} reused from the memory, "
            f"{self.left_alone:,} left alone, {len(self.flagged):,} flagged"
        )


# A function that translates consecutive segments, given the number of the first one.
Translate = Callable[[Sequence[Segment], int], list[Translation]]
# A function that applies `Translate` to all segments, and yields their translations in order.
Schedule = Callable[[Translate, list[Segment]], Iterable[Translation]]


def in_chunks(translate: Translate, segments: list[Segment]) -> Iterator[Translation]:
    """The default `Schedule`, which translates one chunk after another."""
    for start in range(0, len(segments), _SEGMENTS_AT_ONCE):
        yield from translate(segments[start : start + _SEGMENTS_AT_ONCE], start + 1)


class Job:
    """The translation of some documents. The constructor raises any error in their content.

    Each distinct sentence is searched only once. With `fuzzy`, all that the model wrote is marked
    as needing review. Without it, only the translations that have a problem are.
    """

    def __init__(
        self, documents: Sequence[Document], pipeline: Pipeline, fuzzy: bool = True
    ) -> None:
        self._pipeline, self._fuzzy, self.summary = replace(pipeline, searched={}), fuzzy, Summary()
        direction = Direction(pipeline.model.source_language, pipeline.model.target_language)
        self._segments: dict[Document, list[Segment]] = {}
        for document in documents:
            document.keeps_markup, document.neighbours = pipeline.keeps_markup, documents
            self._segments[document] = document.segments(direction)
            for segment in self._segments[document]:
                check_size(segment, f"{document.name}, {segment.place},")

    def outputs(self, schedule: Schedule = in_chunks) -> Iterator[bytes]:
        """Yield each translated document as soon as it is complete, and add it to `summary`."""
        every = [segment for segments in self._segments.values() for segment in segments]
        pending = iter(schedule(self._translate, every))
        for document, segments in self._segments.items():
            found = list(itertools.islice(pending, len(segments)))
            found = with_distinct_labels(self._pipeline, segments, found)
            translations = dict(zip(segments, found, strict=True))
            for segment, own in translations.items():
                own.is_draft = self._fuzzy and own.origin != MEMORY
                if document.keeps_sources and MODEL in own.origin:
                    own.near = self._pipeline.memory.near(segment)
            data = document.write(translations)  # The writer may find further problems.
            self._count(document, translations)
            yield data
        next(pending, None)  # This lets the schedule finish, and close its progress bar.

    def _translate(self, segments: Sequence[Segment], first: int) -> list[Translation]:
        found = translate_segments(self._pipeline, segments, itertools.count(first))
        return [best for best, *_ in found]

    def _count(self, document: Document, translations: Translations) -> None:
        summary = self.summary
        summary.left_alone += document.left_alone
        for segment, found in translations.items():
            summary.left_alone += not found.origin
            summary.reused += found.origin == MEMORY
            summary.translated += found.origin not in ("", MEMORY)
            if found.problems:
                problems = located(found.problems, segment.text, plain(found.parts))
                summary.flagged.append(
                    Flagged(document.name, segment.place, segment.text, problems)
                )
