"""From segments to their translations, whatever engine runs the model. Needs no Keras.

A segment is cut into runs at its breaks. `runs.py` cuts each run into sentences, and
`sentence_model.py` translates those.
"""

import collections
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from keras_transformer.core.errors import InputError
from keras_transformer.text import layout, parsing
from keras_transformer.text.grouping import ungrouped
from keras_transformer.text.segment import (
    MEMORY,
    MODEL,
    MOST_CODES,
    Problem,
    Segment,
    Translation,
    codes_in,
    has_words,
    located,
    text_of,
)
from keras_transformer.text.sentences import has_letters
from keras_transformer.text.tokenizer import check_sentences
from keras_transformer.translation.any_source import AnySource
from keras_transformer.translation.combinations import combine
from keras_transformer.translation.duplicates import Labels
from keras_transformer.translation.memory import AMBIGUOUS
from keras_transformer.translation.results import Result, made_of
from keras_transformer.translation.runs import Pipeline, Run


def translate_lines(
    pipeline: Pipeline, lines: Iterable[str], first_line: int = 1
) -> list[list[Result]]:
    """Each line's translations, best first. Errors and samples number lines from `first_line`."""
    segments = _segments(pipeline, lines, first_line)
    found = translate_segments(pipeline, segments, itertools.count(first_line))
    return [[_result(x, each) for each in own] for x, own in zip(segments, found, strict=True)]


def review_lines(
    pipeline: Pipeline, lines: Iterable[str], first_line: int = 1
) -> Callable[[Labels | None], list[Result]]:
    """Translate the lines, and return a function that compares their labels and gives the results.

    The chunks of a long file may be translated side by side. Their functions are then called in
    order, with the file's one `Labels`.
    """
    segments = _segments(pipeline, lines, first_line)
    found = [x for x, *_ in translate_segments(pipeline, segments, itertools.count(first_line))]

    def finish(labels: Labels | None) -> list[Result]:
        return list(map(_result, segments, with_distinct_labels(pipeline, segments, found, labels)))

    return finish


def review_with_sentences(
    pipeline: Pipeline, lines: Iterable[str]
) -> list[tuple[Result, Sequence[tuple[str, str]]]]:
    """Each line's result, and each of its sentences with that sentence's translation."""
    segments = _segments(pipeline, lines, 1)
    found = [best for best, *_ in translate_segments(pipeline, segments, itertools.count(1))]
    found = with_distinct_labels(pipeline, segments, found)
    return [(_result(x, own), own.sentences) for x, own in zip(segments, found, strict=True)]


def _segments(pipeline: Pipeline, lines: Iterable[str], first_line: int) -> list[Segment]:
    texts = check_sentences(lines, "sentences")
    segments = [parsing.parse_line(text, pipeline.keeps_markup) for text in texts]
    for number, segment in enumerate(segments, first_line):
        check_size(segment, f"Line {number}")
    return segments


def _result(segment: Segment, found: Translation) -> Result:
    text = parsing.spell_text(segment, found)
    problems = (problem for problem in found.problems if problem.kind != AMBIGUOUS.kind)
    return Result(text, found.score, located(problems, segment.text, text), found.origin)


def with_distinct_labels(
    pipeline: Pipeline,
    segments: Sequence[Segment],
    translations: Sequence[Translation],
    labels: Labels | None = None,
) -> list[Translation]:
    """The translations of one file, in which different labels differ or else have a problem."""
    found = list(translations)
    if pipeline.search.is_sampling or not pipeline.model.is_translation:
        return found
    labels = labels or Labels(pipeline.model.source_language)
    own = [labels.label(x.parts, y.parts) for x, y in zip(segments, found, strict=True)]
    # The user's own wording keeps its translation. Otherwise the likeliest label does.
    ranks = [each.score if each.origin == MODEL else math.inf for each in found]
    # A label on its own is too short for detecting its language, so `auto` skips this repair.
    repairs = pipeline.repairs and not pipeline.any_source
    losers = [i for i in labels.losers(own, ranks) if found[i].origin == MODEL and repairs]
    taken = {label.words: label.translated for index in losers if (label := own[index])}
    again = replace(pipeline, taken=taken, searched=None)
    repaired = translate_segments(again, [segments[index] for index in losers], losers)
    for index, (best, *_) in zip(losers, repaired, strict=True):
        if not best.problems:
            found[index] = best
            own[index] = labels.label(segments[index].parts, best.parts)
    for index, problem in labels.problems(own).items():
        if found[index].origin == MODEL:
            found[index] = replace(found[index], problems=(*found[index].problems, problem))
    return found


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
    if pipeline.any_source:
        return _by_language(pipeline, pipeline.any_source, numbered)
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


def _by_language(
    pipeline: Pipeline, any_source: AnySource, numbered: list[tuple[Segment, int]]
) -> list[list[Translation]]:
    """Translate each segment from its own language. One that has no pipeline is copied."""
    groups = collections.defaultdict(list)
    texts = [words_in(segment) for segment, _ in numbered]
    for index, (language, _) in enumerate(any_source.languages_of(texts)):
        groups[language].append(index)
    found: dict[int, list[Translation]] = {}
    for language, indices in groups.items():
        segments, lines = zip(*(numbered[index] for index in indices), strict=True)
        problem = any_source.problem_with(language)
        if problem or any_source.is_target(language):
            own = [[_copy(segment, problem)] for segment in segments]
        else:
            own = translate_segments(pipeline.for_source(language), segments, lines)
        found |= zip(indices, own, strict=True)
    return [found[index] for index in range(len(numbered))]


def words_in(segment: Segment) -> str:
    """The text from which to detect a segment's language."""
    return " ".join([text_of(segment.parts), *map(words_in, segment.branches)])


def _copy(segment: Segment, problem: Problem | None) -> Translation:
    branches = {branch: _copy(branch, None) for branch in segment.branches}
    problems = (problem,) if problem and has_letters(words_in(segment)) else ()
    return _joined(segment, [Translation(segment.parts, problems=problems)], branches)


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
