"""From segments to their translations, whatever engine runs the model. Needs no Keras.

A segment is cut into runs at its breaks. `runs.py` cuts each run into sentences, and
`sentence_model.py` translates and checks those.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace

from keras_transformer.core.errors import InputError
from keras_transformer.text import layout, parsing
from keras_transformer.text.grouping import ungrouped
from keras_transformer.text.segment import (
    MEMORY,
    MOST_CODES,
    Segment,
    Translation,
    codes_in,
    has_words,
)
from keras_transformer.text.tokenizer import check_sentences
from keras_transformer.translation.combinations import combine
from keras_transformer.translation.memory import AMBIGUOUS
from keras_transformer.translation.results import Result, made_of
from keras_transformer.translation.runs import Pipeline, Run


def translate_lines(
    pipeline: Pipeline, lines: Iterable[str], first_line: int = 1
) -> list[list[Result]]:
    """Each line's translations, best first. Errors and samples number lines from `first_line`."""
    texts = check_sentences(lines, "sentences")
    segments = [parsing.parse_line(text, pipeline.keeps_markup) for text in texts]
    for number, segment in enumerate(segments, first_line):
        check_size(segment, f"Line {number}")

    def result(segment: Segment, found: Translation) -> Result:
        text = parsing.spell_text(segment, found)
        problems = tuple(problem for problem in found.problems if problem != AMBIGUOUS)
        return Result(text, found.score, problems, found.origin)

    translations = translate_segments(pipeline, segments, itertools.count(first_line))
    return [
        [result(x, each) for each in own] for x, own in zip(segments, translations, strict=True)
    ]


def check_size(segment: Segment, place: str) -> None:
    """Refuse a segment with too many codes. The error's message starts with `place`."""
    if len(codes_in(segment.parts)) > MOST_CODES and has_words(segment.parts):
        raise InputError(
            f"{place} has over {MOST_CODES:,} tags and placeholders. "
            "Put each paragraph on a line of its own."
        )
    for branch in segment.branches:
        check_size(branch, place)


def translate_segments(
    pipeline: Pipeline, segments: Sequence[Segment], lines: Iterable[int]
) -> list[list[Translation]]:
    """Each segment's translations, best first. The number of its line seeds its samples."""
    numbered = list(zip(segments, lines, strict=False))
    reused = list(map(pipeline.memory.whole, segments))
    pieces = [
        [Translation(known[0], 0.0, known[1], MEMORY)] if known else _pieces(pipeline, *each)
        for each, known in zip(numbered, reused, strict=True)
    ]
    runs = iter(pipeline.translate([x for own in pieces for x in own if isinstance(x, Run)]))
    branches = {
        branch: line
        for (segment, line), known in zip(numbered, reused, strict=True)
        for branch in (() if known else segment.branches)
    }
    inner: dict[Segment, list[Translation]] = {}
    if branches:
        only_best = replace(pipeline, search=replace(pipeline.search, count=1))
        found = translate_segments(only_best, list(branches), branches.values())
        inner = dict(zip(branches, found, strict=True))

    translations = []
    for segment, own in zip(segments, pieces, strict=True):
        choices = [next(runs) if isinstance(piece, Run) else [piece] for piece in own]
        if any(best.origin for best, *_ in choices):
            combinations = combine(choices, pipeline.search)
        else:
            combinations = [[best for best, *_ in choices]]
        best = {branch: inner[branch][0] for branch in segment.branches if branch in inner}
        translations.append([_joined(segment, each, best) for each in combinations])
    return translations


def _pieces(pipeline: Pipeline, segment: Segment, line: int) -> list[Run | Translation]:
    """The segment's runs, and the finished translation of whatever stands between them."""
    if not has_words(segment.parts):
        return [Translation(segment.parts)]
    at_breaks = pipeline.splits_sentences and not segment.is_prose
    unwraps = pipeline.keeps_markup or bool(segment.syntaxes)
    return [
        Run(parts, segment, line) if has_words(parts) else Translation(parts)
        for parts in layout.split(segment.parts, at_breaks, unwraps)
    ]


def _joined(
    segment: Segment, pieces: list[Translation], branches: dict[Segment, Translation]
) -> Translation:
    parts = ungrouped(part for piece in pieces for part in piece.parts)
    joined = made_of(parts, [*pieces, *branches.values()], *segment.problems)
    joined.branches = {
        branch: parts
        for own, translation in branches.items()
        for branch, parts in [(own, translation.parts), *translation.branches.items()]
    }
    return joined
