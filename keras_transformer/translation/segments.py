"""Translating segments: texts without layout, which may hold markup and several sentences."""

import collections
import itertools
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from keras_transformer.engines.search_options import SearchOptions
from keras_transformer.text import markup, projection, sentences
from keras_transformer.text.markup_items import MASK, Masked, mask
from keras_transformer.text.problems import GLOSSARY, MEMORY, Problem, Result, merged
from keras_transformer.text.units import replace_units, units
from keras_transformer.translation import checks
from keras_transformer.translation.combinations import combine
from keras_transformer.translation.glossary import Glossary
from keras_transformer.translation.memory import Memory
from keras_transformer.translation.repair import repair
from keras_transformer.translation.sentence_model import Hypothesis, SentenceModel

ESCAPED_SIGN = Problem(
    "placeholder", "the translation has &, < or >, which was written as an entity such as &amp;."
)


class Segment(NamedTuple):
    """A text to translate, the number of its line, and whether that line has printf arguments.

    `number` is what the model reads for the placeholder of a plural form's number.
    """

    text: Masked
    line: int
    is_format_string: bool = False
    number: int | None = None


class _Part(NamedTuple):
    """What the model takes at once: a sentence, or a piece of a sentence that is too long."""

    text: str
    space_before: bool
    placeholders: dict[str, str]  # The placeholder for each stand-in word in the text.


class _Work(NamedTuple):
    """A segment as it is prepared for the model."""

    segment: Segment
    marked: markup.MarkedLine | None  # None if markup is not kept.
    parts: list[_Part]
    problems: list[Problem]


_Translation = list[Hypothesis]  # A segment's translation has one hypothesis for each part.


@dataclass(frozen=True)
class SegmentTranslator:
    """Splits segments into sentences, has those translated, and puts their markup back."""

    model: SentenceModel
    options: SearchOptions
    splits_sentences: bool
    keeps_markup: bool = False
    repairs: bool = False
    glossary: Glossary = field(default_factory=Glossary)
    memory: Memory = field(default_factory=Memory)

    def translate(self, segments: Sequence[Segment]) -> list[list[Result]]:
        """Each segment's translations, best first."""
        works = [self._prepare(segment, use_stand_ins=True) for segment in segments]
        found = self._search(works)
        # Where a model does not copy the stand-ins, it translates without them, and the
        # placeholders are placed by attention.
        failed = [i for i, work in enumerate(works) if not _copies_stand_ins(work, found[i])]
        for index in failed:
            works[index] = self._prepare(segments[index], use_stand_ins=False)
            works[index].problems.append(checks.MISPLACED)
        for index, again in zip(failed, self._search([works[i] for i in failed]), strict=True):
            found[index] = again

        to_align = [
            (part.text, hypothesis)
            for work, translations in zip(works, found, strict=True)
            for translation in translations
            for part, hypothesis in zip(work.parts, translation, strict=True)
            if _needs_alignment(work, hypothesis)
        ]
        alignments = self.model.align(to_align)
        return [
            [_result(work, translation, alignments) for translation in translations]
            for work, translations in zip(works, found, strict=True)
        ]

    def _prepare(self, segment: Segment, use_stand_ins: bool) -> _Work:
        marked, blocks = None, [(sentences.tidy(segment.text.text), False)]
        if self.keeps_markup:
            marked = markup.parse(
                segment.text, use_stand_ins, segment.is_format_string, segment.number
            )
            blocks = marked.blocks
        stand_ins = marked.stand_ins if marked else {}
        between, parts, problems = bool(sentences.separator(self.model.target_language)), [], []
        for block, space_before in blocks:
            texts, is_too_long = self._split(block, stand_ins)
            if is_too_long:
                message = (
                    f"the line is longer than the model's {self.model.engine.max_length} tokens; "
                    f"it was translated in {len(texts)} parts."
                )
                problems.append(Problem("too_long", message))
            spaces = itertools.chain([space_before], itertools.repeat(between))
            for text, space in zip(texts, spaces, strict=False):
                words = [word for word in units(text) if word in stand_ins] if stand_ins else []
                parts.append(_Part(text, space, {word: stand_ins[word][1] for word in words}))
        return _Work(segment, marked, parts, problems)

    def _split(self, block: str, stand_ins: Container[str]) -> tuple[list[str], bool]:
        """The texts that the model is to take, and whether one had to be cut to fit the model."""

        def fits(text: str) -> bool:
            return not sentences.has_letters(text) or self.model.fits(text)

        if not self.splits_sentences and fits(block):
            return [block], False
        # A mask after each stand-in keeps the splitter from taking "X." for an initial.
        marks = {word: word + MASK for word in units(block) if word in stand_ins}
        wanted = sentences.split_sentences(replace_units(block, marks), self.model.source_language)
        wanted = [each.replace(MASK, "") for each in wanted] if marks else wanted
        texts = [part for each in wanted for part in sentences.split_to_fit(each, fits)]
        return texts, len(texts) > (len(wanted) if self.splits_sentences else 1)

    def _search(self, works: Sequence[_Work]) -> list[list[_Translation]]:
        """Each segment's translations, best first."""
        known = [[self._without_model(part, work.marked) for part in work.parts] for work in works]
        pairs, keys, counts = [], [], collections.Counter[int]()
        for work, hypotheses in zip(works, known, strict=True):
            line = work.segment.line
            for part, hypothesis in zip(work.parts, hypotheses, strict=True):
                if hypothesis is None:
                    pairs.append(self._pair(part))
                    keys.append((abs(line), counts[line]))
                counts[line] += 1
        searched = iter(self._hypotheses(pairs, keys))
        choices = ([[each] if each else next(searched) for each in own] for own in known)
        return [combine(each, self.options) for each in choices]

    def _without_model(self, part: _Part, marked: markup.MarkedLine | None) -> Hypothesis | None:
        """The part's translation, if it is in the memory or has nothing to translate."""
        blank = dict.fromkeys(part.placeholders, "")
        if not sentences.has_letters(replace_units(part.text, blank) if blank else part.text):
            return Hypothesis(part.text)
        if target := self._from_memory(part, marked):
            return Hypothesis(target, origin=MEMORY)
        terms = self.glossary.find(part.text) if self.repairs else ()
        if len(terms) == 1 and terms[0].source == part.text:  # A term alone needs no inflecting.
            return Hypothesis(terms[0].targets[0], origin=GLOSSARY)
        return None

    def _from_memory(self, part: _Part, marked: markup.MarkedLine | None) -> str | None:
        target = self.memory.find(part.text, part.placeholders)
        if marked is None or not self.memory:
            return target
        escaped = part.text.translate(str.maketrans(marked.escapes))
        target = target or self.memory.find(escaped, part.placeholders)
        # The line's markup is put back later. A target with other markup does not suit the line.
        return markup.unescape(target) if target and not mask(target).items else None

    def _pair(self, part: _Part) -> checks.Pair:
        languages = self.model.source_language, self.model.target_language
        terms = [x for x in self.glossary.find(part.text) if x.source not in part.placeholders]
        stand_ins = tuple(part.placeholders)
        return checks.Pair(part.text, "", *languages, tuple(terms), stand_ins, self.keeps_markup)

    def _hypotheses(
        self, pairs: list[checks.Pair], keys: list[tuple[int, int]]
    ) -> list[list[Hypothesis]]:
        model, options, sources = self.model, self.options, [pair.source for pair in pairs]
        if self.repairs:
            options = replace(options, count=options.beam_size)
            return [[x] for x in repair(model, pairs, model.translate(sources, options), options)]
        found = zip(pairs, model.translate(sources, options, keys), strict=True)
        return [[model.checked(pair, each) for each in hypotheses] for pair, hypotheses in found]


def _copies_stand_ins(work: _Work, translations: list[_Translation]) -> bool:
    """Whether each translation has each stand-in word exactly once."""
    if not work.marked or not work.marked.stand_ins:
        return True
    counts = (collections.Counter(x for y in each for x in units(y.text)) for each in translations)
    return all(each[word] == 1 for each in counts for word in work.marked.stand_ins)


def _needs_alignment(work: _Work, hypothesis: Hypothesis) -> bool:
    return bool(work.marked and work.marked.root.children and hypothesis.origin)


def _result(
    work: _Work, translation: _Translation, alignments: Iterator[projection.Alignment]
) -> Result:
    if not any(hypothesis.origin for hypothesis in translation):
        return Result(str(work.segment.text))
    translated = [
        projection.Sentence(
            part.text,
            hypothesis.text,
            part.space_before,
            next(alignments) if _needs_alignment(work, hypothesis) else None,
        )
        for part, hypothesis in zip(work.parts, translation, strict=True)
    ]
    if work.marked is None:
        text = "".join(" " * each.space_before + each.translation for each in translated)
        return merged(text, translation, *work.problems)
    text, source = projection.project(work.marked, translated), str(work.segment.text)
    problems = list(work.problems)
    if "&" in text and not {"<", "&"} & set(source):  # The source may well be plain text.
        problems.append(ESCAPED_SIGN)
    return merged(text, translation, *problems)
