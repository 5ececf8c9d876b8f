"""What happens to a line before and after the model, whatever engine runs it. Needs no Keras.

A line is cut into segments at its tabs and line breaks. `segments.py` cuts each segment into
sentences, and `sentence_model.py` translates and checks those.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from keras_transformer.core.errors import InputError
from keras_transformer.text import icu, layout, markup_items, printf, sentences
from keras_transformer.text.markup_items import Masked
from keras_transformer.text.problems import MEMORY, UNKEPT_MARKUP, Problem, Result, merged
from keras_transformer.text.tokenizer import Tokenizer, check_sentences
from keras_transformer.translation.combinations import combine
from keras_transformer.translation.segments import Segment, SegmentTranslator

_DEEPEST_CHOICE = 8
_REORDERED = Problem(
    "placeholder",
    "the arguments changed places, so they were numbered, as in %2$s or {1}. Python's % operator "
    "does not accept %2$s.",
)


class Candidate(NamedTuple):
    """A translation, and its log-probability divided by the length penalty."""

    text: str
    score: float


class _Line(NamedTuple):
    """A line as it is prepared for translating."""

    number: int
    numbered: printf.Numbered
    masked: Masked
    problems: list[Problem]
    count: int | None = None  # type: ignore[assignment]


def splits_sentences(tokenizer: Tokenizer, asked: bool | None) -> bool:
    """Whether to split lines into sentences. The default is yes, unless a user set a prefix."""
    return not tokenizer.extension.keeps_lines_whole if asked is None else asked


def translate_lines(
    translator: SegmentTranslator,
    lines: Iterable[str],
    first_line: int = 1,
    counts: Sequence[int | None] = (),
) -> list[list[Result]]:
    """Each line's translations, best first. Errors and samples number lines from `first_line`.

    For a line that is a plural form, `counts` has a number that takes this form.
    """
    texts = enumerate(check_sentences(lines, "sentences"), first_line)
    prepared = [_prepare(translator, *each) for each in texts]
    for index, count in enumerate(counts):
        prepared[index] = prepared[index]._replace(count=count)
    return _translate(translator, prepared)


def check_line(text: str, place: str, keeps_markup: bool, depth: int = 0) -> None:
    """Raise the error that translating this line would raise. Its message starts with `place`."""
    if text.encode(errors="ignore").decode() != text:
        raise InputError(f"{place} is not valid Unicode. Remove the lone surrogate.")
    items = markup_items.mask(text).items if keeps_markup else []
    if len(items) > markup_items.MOST_ITEMS:
        raise InputError(
            f"{place} has over {markup_items.MOST_ITEMS:,} tags and placeholders. "
            "Put each paragraph on a line of its own."
        )
    for choice in (icu.parse(item.text) for item in items if icu.is_choice(item.text)):
        if depth == _DEEPEST_CHOICE:
            raise InputError(f"{place} nests over {depth} plurals and selects. Simplify it.")
        for branch in choice.branches:
            check_line(branch, place, keeps_markup, depth + 1)


def _prepare(translator: SegmentTranslator, number: int, text: str) -> _Line:
    if not translator.keeps_markup:
        hints = [UNKEPT_MARKUP] if markup_items.mask(text).items else []
        return _Line(number, printf.Numbered(text), Masked(text, []), hints)
    # Only one branch of a choice is ever formatted, so each branch is numbered on its own.
    stays = icu.has_choice(text) or translator.memory.find(text) is not None
    numbered = printf.Numbered(text) if stays else printf.number(text)
    masked = markup_items.mask(numbered.line)
    if len(masked.items) > markup_items.MOST_ITEMS or icu.has_choice(text):
        check_line(numbered.line, f"Line {number}", keeps_markup=True)
    return _Line(number, numbered, masked, [])


def _translate(translator: SegmentTranslator, lines: list[_Line]) -> list[list[Result]]:
    layouts = [_layout(translator, line.masked) for line in lines]
    known = [[_without_model(translator, text) for text in texts] for texts in layouts]
    segments = []
    for line, texts, results in zip(lines, layouts, known, strict=True):
        is_format_string = printf.has_arguments(line.numbered.line)
        wanted = (text for text, result in zip(texts, results, strict=True) if result is None)
        segments += [Segment(text, line.number, is_format_string, line.count) for text in wanted]
    found = _with_choices(translator, segments)
    return [
        _joined(translator, line, [[each] if each else next(found) for each in results])
        for line, results in zip(lines, known, strict=True)
    ]


def _layout(translator: SegmentTranslator, line: Masked) -> list[Masked]:
    """The line's texts and gaps. A text of several lines stays whole if the memory has it so."""
    is_known = "\n" in line.text and "\n" in (translator.memory.find(str(line)) or "")
    return list(line.divided(layout.split(line.text, translator.splits_sentences and not is_known)))


def _without_model(translator: SegmentTranslator, text: Masked) -> Result | None:
    """The result for a text that has nothing to translate, or that the memory holds."""
    if not sentences.has_letters(str(text)):
        return Result(str(text))
    target = translator.memory.find(str(text))
    return Result(target, origin=MEMORY) if target else None


def _joined(
    translator: SegmentTranslator, line: _Line, choices: list[list[Result]]
) -> list[Result]:
    """The line's translations, given those of each of its segments and gaps."""
    if not any(result.origin for results in choices for result in results):
        combinations = [[best for best, *_ in choices]]
    else:
        combinations = combine(choices, translator.options)
    found = []
    for parts in combinations:
        text, is_reordered = line.numbered.restore("".join(part.text for part in parts))
        result = merged(text, parts, *[_REORDERED] * is_reordered)
        hints = line.problems if result.origin not in ("", MEMORY) else []
        found.append(merged(text, [result], *hints))
    return found


def _with_choices(
    translator: SegmentTranslator, segments: Sequence[Segment]
) -> Iterator[list[Result]]:
    """Translate the segments, after the branches of any ICU plurals and selects in them."""
    choices = [
        {i: icu.parse(x.text) for i, x in enumerate(segment.text.items) if icu.is_choice(x.text)}
        for segment in segments
    ]
    if not any(choices):
        yield from translator.translate(segments)
        return
    branches = [
        _prepare(translator, segment.line, branch)
        for segment, own in zip(segments, choices, strict=True)
        for choice in own.values()
        for branch in choice.branches
    ]
    only_best = replace(translator, options=replace(translator.options, count=1))
    found = (best for best, *_ in _translate(only_best, branches))
    filled, inner = [], []
    for segment, own in zip(segments, choices, strict=True):
        items, results = list(segment.text.items), []
        for index, choice in own.items():
            results += (translated := [next(found) for _ in choice.branches])
            text = choice.with_branches([each.text for each in translated])
            items[index] = items[index]._replace(text=text)
        filled.append(segment._replace(text=segment.text._replace(items=items)))
        inner.append(results)
    for segment, results, outer in zip(segments, inner, translator.translate(filled), strict=True):
        texts = [x.text for x in outer]
        if results:
            texts = [icu.escape_apostrophes(text, str(segment.text)) for text in texts]
        yield [merged(text, [x, *results]) for text, x in zip(texts, outer, strict=True)]
