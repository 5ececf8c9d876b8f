"""Translating runs: texts without layout, which may hold codes and several sentences."""

import collections
import itertools
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from keras_transformer.core.clients import check_client
from keras_transformer.engines.search_options import SearchOptions
from keras_transformer.text import projection, sentences, wrapping
from keras_transformer.text.grouping import ungrouped
from keras_transformer.text.segment import (
    GLOSSARY,
    MEMORY,
    Code,
    Part,
    Problem,
    Segment,
    Translation,
    located,
    merged,
    plain,
    text_of,
)
from keras_transformer.text.sentences import BOUNDARY
from keras_transformer.text.stand_ins import Reading, reading_of
from keras_transformer.text.units import UNIT, replace_units, units
from keras_transformer.translation import checks
from keras_transformer.translation.any_source import AnySource
from keras_transformer.translation.combinations import combine
from keras_transformer.translation.glossary import Glossary
from keras_transformer.translation.inspection import inspected, with_text_checked
from keras_transformer.translation.memory import Memory
from keras_transformer.translation.repair import repair
from keras_transformer.translation.results import made_of
from keras_transformer.translation.sentence_model import Hypothesis, SentenceModel

_ENDS_OF_A_LABEL = ("", ":", "…", "...")


class Run(NamedTuple):
    """Some consecutive parts of a segment, and the number of that segment's line."""

    parts: list[Part]
    segment: Segment
    line: int


class _Sentence(NamedTuple):
    """What the model takes at once: a sentence, or a piece of a sentence that is too long."""

    text: str
    stand_ins: dict[str, Code]
    known: Hypothesis | None  # Its translation, if that needs no model.


class _Work(NamedTuple):
    """A run as it is prepared for the model."""

    run: Run
    reading: Reading
    sentences: list[_Sentence]
    problems: list[Problem]


_Choice = list[Hypothesis]  # One translation of a run, with a hypothesis for each sentence.


@dataclass(frozen=True)
class Pipeline:
    """A model, and how to translate with it.

    Attributes:
        searched: A cache of each sentence's hypotheses, or None for no cache.
        asks_the_model: Whether the checks may run the model again. Repair always does.
        taken: For the words of a label, the translation that it must not get.
        any_source: If the source is to be detected, the pipelines that do the work.
    """

    model: SentenceModel
    search: SearchOptions
    splits_sentences: bool
    keeps_markup: bool
    repairs: bool
    glossary: Glossary = field(default_factory=Glossary)
    memory: Memory = field(default_factory=Memory)
    searched: dict[checks.Pair, list[Hypothesis]] | None = None
    asks_the_model: bool = True
    taken: Mapping[checks.Words, checks.Words] = field(default_factory=dict)
    any_source: AnySource | None = None

    def translate(self, runs: Sequence[Run]) -> list[list[Translation]]:
        """Each run's translations, best first."""
        reused = [self._reused(run) for run in runs]
        works = [self._prepare(x, True) for x, known in zip(runs, reused, strict=True) if not known]
        found = self._search(works)
        # Where a model does not copy the stand-ins, it translates without them, and the
        # placeholders are placed by attention.
        failed = [i for i, work in enumerate(works) if not _copies_stand_ins(work, found[i])]
        for index in failed:
            works[index] = self._prepare(works[index].run, use_stand_ins=False)
            works[index].problems.append(checks.MISPLACED)
        for index, again in zip(failed, self._search([works[i] for i in failed]), strict=True):
            found[index] = again

        to_align = [
            (sentence.text, hypothesis)
            for work, choices in zip(works, found, strict=True)
            for choice in choices
            for sentence, hypothesis in zip(work.sentences, choice, strict=True)
            if work.reading.root.children and hypothesis.origin
        ]
        alignments, has_spaces = self.model.align(to_align), self._has_spaces

        def translation(work: _Work, choice: _Choice) -> Translation:
            check_client()
            if not any(hypothesis.origin for hypothesis in choice):
                return Translation(work.run.parts)
            translated = [
                projection.Sentence(
                    sentence.text,
                    each.text,
                    bool(index) and has_spaces,
                    next(alignments) if work.reading.root.children and each.origin else None,
                )
                for index, (sentence, each) in enumerate(zip(work.sentences, choice, strict=True))
            ]
            parts = self._laid_out(work.run, projection.project(work.reading, translated))
            texts = list(map(_with_placeholders, work.sentences, choice))
            pieces = [
                replace(x, problems=located(x.problems, *y)) if x.problems else x
                for x, y in zip(choice, texts, strict=True)
            ]
            return replace(made_of(parts, pieces, *work.problems), sentences=texts)

        results = ([translation(x, y) for y in own] for x, own in zip(works, found, strict=True))
        return [[known] if known else next(results) for known in reused]

    def for_whole_beams(self) -> "Pipeline":
        """A pipeline that gives the model's own n-best lists, and runs the model only for those."""
        search = replace(self.search, count=self.search.beam_size)
        return replace(self, search=search, repairs=False, asks_the_model=False)

    def detecting(self, any_source: AnySource) -> "Pipeline":
        """A pipeline with these options, which detects the language of each segment."""
        return replace(self, model=replace(self.model, source_language=None), any_source=any_source)

    def for_source(self, language: str) -> "Pipeline":
        """The pipeline with these options for one of the languages that this one detects."""
        assert self.any_source, "Only a pipeline that detects its source has others."
        own = self.any_source.pipeline_for(language)
        count = self.search.count  # Another model may have a smaller beam.
        count = count if own.search.is_sampling else min(count, own.search.beam_size)
        names = ("keeps_markup", "repairs", "searched", "asks_the_model", "taken")
        changed = {name: getattr(self, name) for name in names}
        return replace(own, search=replace(own.search, count=count), **changed)

    @property
    def _has_spaces(self) -> bool:
        return bool(sentences.separator(self.model.target_language))

    def _reused(self, run: Run) -> Translation | None:
        """The run's translation, if the memory has the run with its codes."""
        match = self.memory.find(run.parts, run.segment)
        if match and (parts := match.with_codes_of(run.parts, run.segment.is_prose)):
            return Translation(parts, 0.0, match.problems, MEMORY)
        return None

    def _prepare(self, run: Run, use_stand_ins: bool) -> _Work:
        reading = reading_of(run.parts, use_stand_ins)

        def sentence(text: str) -> _Sentence:
            check_client()
            words = units(text) if reading.stand_ins else []
            own = {word: reading.stand_ins[word][1] for word in words if word in reading.stand_ins}
            return _Sentence(text, own, self._without_model(text, own, run.segment))

        if (whole := sentence(reading.text)).known:
            return _Work(run, reading, [whole], [])
        texts, is_too_long = self._split(reading.text, reading.stand_ins)
        message = (
            f"the line is longer than the model's {self.model.engine.max_length} tokens; "
            f"it was translated in {len(texts)} parts."
        )
        found = [whole] if texts == [whole.text] else list(map(sentence, texts))
        return _Work(run, reading, found, [Problem("too_long", message)] * is_too_long)

    def _split(self, text: str, stand_ins: Container[str]) -> tuple[list[str], bool]:
        """The texts that the model is to take, and whether one had to be cut to fit the model."""

        def fits(text: str) -> bool:
            check_client()
            return not sentences.has_letters(text) or self.model.fits(text)

        if not self.splits_sentences and fits(text):
            return [text], False
        # A mark after each stand-in keeps the splitter from taking "X." for an initial.
        marks = {word: word + BOUNDARY for word in units(text) if word in stand_ins}
        wanted = sentences.split_sentences(replace_units(text, marks), self.model.source_language)
        for _ in wanted[1:]:
            check_client("sentences")
        wanted = [each.replace(BOUNDARY, "") for each in wanted] if marks else wanted
        texts = [part for each in wanted for part in sentences.split_to_fit(each, fits)]
        return texts, len(texts) > (len(wanted) if self.splits_sentences else 1)

    def _without_model(
        self, text: str, stand_ins: dict[str, Code], segment: Segment
    ) -> Hypothesis | None:
        """The text's translation, if it has no words, is in the memory, or is only a term."""
        parts: list[Part] = [text]
        if stand_ins:
            parts = merged(
                x for space, y in UNIT.findall(text) for x in (space, stand_ins.get(y, y))
            )
        if not sentences.has_letters(text_of(parts)):
            return Hypothesis(text)
        match = self.memory.find(parts, segment)
        if match and (target := match.with_stand_ins(stand_ins, segment.is_prose)):
            return Hypothesis(target, 0.0, match.problems, MEMORY)
        terms = self.glossary.find(text) if self.repairs else ()
        # A term alone needs no inflecting, even before the colon or the dots of a label.
        if len(terms) == 1 and text.removeprefix(terms[0].source) in _ENDS_OF_A_LABEL:
            return Hypothesis(terms[0].written + text[len(terms[0].source) :], origin=GLOSSARY)
        return None

    def _search(self, works: Sequence[_Work]) -> list[list[_Choice]]:
        """Each run's translations, best first."""
        pairs, keys, counts = [], [], collections.Counter[int]()
        languages = self.model.source_language, self.model.target_language
        for work in works:
            for text, stand_ins, known in work.sentences:
                check_client()
                if known is None:
                    terms = tuple(x for x in self.glossary.find(text) if x.source not in stand_ins)
                    pair = checks.Pair(text, "", *languages, terms, tuple(stand_ins))
                    own = checks.words_of(text_of(work.run.parts)) if self.taken else ()
                    pairs.append(pair._replace(taken=self.taken.get(own, ())))
                    keys.append((abs(work.run.line), counts[work.run.line]))
                counts[work.run.line] += 1
        if self.search.is_sampling:
            found = iter(self._hypotheses(pairs, keys))
        else:
            searched = {} if self.searched is None else self.searched
            new = [pair for pair in dict.fromkeys(pairs) if pair not in searched]
            searched.update(zip(new, self._hypotheses(new, []), strict=True))
            found = map(searched.__getitem__, pairs)
        choices = ([[x.known] if x.known else next(found) for x in y.sentences] for y in works)
        return [combine(each, self.search) for each in choices]

    def _hypotheses(
        self, pairs: list[checks.Pair], keys: list[tuple[int, int]]
    ) -> list[list[Hypothesis]]:
        model, search, sources = self.model, self.search, [pair.source for pair in pairs]
        if self.repairs:
            search = replace(search, count=search.beam_size)
            return [[x] for x in repair(model, pairs, model.translate(sources, search), search)]
        found = model.translate(sources, search, keys)
        # A sample is meant to be unlikely, so its probability says nothing about its source.
        if self.asks_the_model and not search.is_sampling:
            firsts = inspected(model, pairs, [own[0] for own in found])
        else:
            firsts = [with_text_checked(model, x, y[0]) for x, y in zip(pairs, found, strict=True)]
        return [
            [first, *(with_text_checked(model, pair, each) for each in own[1:])]
            for pair, first, own in zip(pairs, firsts, found, strict=True)
        ]

    def _laid_out(self, run: Run, parts: list[Part]) -> list[Part]:
        """The translation with the source's spacing, as far as that still applies."""
        if run.segment.syntaxes:
            if _words(parts) == _words(run.parts):  # A copy keeps the file's bytes.
                return run.parts
            # The model reads a no-break space as a plain one. It is restored between copied words.
            for joined in (word for word in text_of(run.parts).split(" ") if "\xa0" in word):
                for pair in itertools.pairwise(x.strip(".,;:!?()") for x in joined.split("\xa0")):
                    forms = " ".join(pair), "\xa0".join(pair), int(all(pair))
                    parts = [x.replace(*forms) if isinstance(x, str) else x for x in parts]
        is_wrapped = self.splits_sentences and not run.segment.is_prose
        return wrapping.wrapped_like(run.parts, parts) if is_wrapped else parts


def _with_placeholders(sentence: _Sentence, hypothesis: Hypothesis) -> tuple[str, str]:
    """The sentence and its translation, with the placeholders in the places of their stand-ins."""
    if not sentence.stand_ins:
        return sentence.text, hypothesis.text
    spellings = {word: plain(merged(ungrouped([x]))) for word, x in sentence.stand_ins.items()}
    return replace_units(sentence.text, spellings), replace_units(hypothesis.text, spellings)


def _words(parts: Sequence[Part]) -> list[Part]:
    return [
        x for part in merged(parts) for x in (part.split() if isinstance(part, str) else [part])
    ]


def _copies_stand_ins(work: _Work, choices: list[_Choice]) -> bool:
    """Whether each translation has each stand-in word exactly once."""
    counts = (collections.Counter(x for y in each for x in units(y.text)) for each in choices)
    words = work.reading.stand_ins
    return not words or all(each[word] == 1 for each in counts for word in words)
