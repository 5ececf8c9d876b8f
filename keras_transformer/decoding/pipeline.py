"""What happens to a line before and after the model, whatever engine runs it. Needs no Keras."""

import heapq
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from keras_transformer.config import penalty
from keras_transformer.data.lines import clean
from keras_transformer.data.tokenizer import Ids, Tokenizer, check_sentences
from keras_transformer.decoding.options import BATCH_SIZE, Keys, SearchOptions, is_loop
from keras_transformer.errors import InputError, check_at_least, warn
from keras_transformer.text import markup, projection, sentences, unknowns
from keras_transformer.text.capitals import ordinary_spelling
from keras_transformer.tokens import END_ID, UNKNOWN_ID


class Candidate(NamedTuple):
    """A translation, and its log-probability divided by the length penalty."""

    text: str
    score: float


Candidates = list[list[Candidate]]  # For each line, best first.


class Tokens(NamedTuple):
    """A sentence as the model saw or wrote it."""

    ids: Ids  # They include any task prefix, and the end token.
    pieces: list[str]  # The text of each id.


class Engine(Protocol):
    """Runs a model on lists of ids."""

    max_length: int  # The most tokens of a source to translate.
    longest_pair: int  # The most tokens of either side of a pair to score.

    def up_to_date(self) -> "Engine":
        """This engine, or a new one if its model has gained or lost variables."""

    def limit(self, source_length: int) -> int:
        """The most tokens of a translation."""

    def search(
        self, sources: list[Ids], options: SearchOptions, batch_size: int, keys: Keys = ()
    ) -> list[list[tuple[Ids, float]]]:
        """Each source's hypotheses with their scores, best first."""

    def log_probabilities(self, sources: list[Ids], labels: list[Ids]) -> list[float]:
        """The log-probability of each pair's labels, or NaN if the pair is too long."""

    def attention(
        self, sources: list[Ids], labels: list[Ids]
    ) -> Iterator[tuple[int, list[np.ndarray]]]:
        """A pair's index with its attention weights, cross attention last, in any order."""


class _Part(NamedTuple):
    """What the model takes at once: a sentence, or a piece of a sentence that is too long."""

    text: str
    space_before: bool
    spelling: str  # The text as the model reads it, with capitals made ordinary.
    ids: Ids  # Empty for a part that is copied and not translated.


class _Hypothesis(NamedTuple):
    part: _Part
    text: str
    score: float = 0.0
    ids: Ids = []  # noqa: RUF012  It is never changed.
    problem: str | None = None


_Translation = list[_Hypothesis]  # A line's translation has one hypothesis for each part.


@dataclass(frozen=True)
class TextPipeline:
    """Tidies, splits and tokenises lines for an engine, and turns its results back into lines."""

    engine: Engine
    tokenizer: Tokenizer
    source_language: str | None
    target_language: str | None
    batch_size: int = BATCH_SIZE
    split_sentences: bool | None = None

    @property
    def splits_lines(self) -> bool:
        """Whether to split lines into sentences. The default is yes, unless a user set a prefix."""
        default = not self.tokenizer.extension.keeps_lines_whole
        return default if self.split_sentences is None else self.split_sentences

    def search(
        self,
        lines: Iterable[str],
        options: SearchOptions,
        keep_markup: bool = False,
        first_line: int = 1,
    ) -> list[list[Candidate]]:
        """Each line's candidates, best first. Warnings count lines from `first_line`."""
        check_at_least(1, batch_size=self.batch_size)
        numbered = dict(enumerate(check_sentences(lines, "sentences"), first_line))
        results = {n: [Candidate(x if clean(x) else "", 0.0)] for n, x in numbered.items()}
        numbered = {n: line for n, line in numbered.items() if sentences.has_letters(line)}
        marked = _parse_markup(numbered, keep_markup)
        blocks = {
            number: marked[number].blocks if number in marked else [(sentences.tidy(line), False)]
            for number, line in numbered.items()
        }
        found = self._translate(blocks, options)
        # Where a model does not copy the placeholders' stand-ins, it translates without them.
        for number, line in marked.items():
            if not all(projection.copies_stand_ins(line, _joined(x)) for x in found[number]):
                marked[number] = markup.parse(numbered[number], use_stand_ins=False)
        changed = {n: x.blocks for n, x in marked.items() if x.blocks != blocks[n]}
        found |= self._translate(changed, options, warns=False)

        aligned = self._aligned([x for n in marked for each in found[n] for x in each])
        for number, translations in found.items():
            for problem in dict.fromkeys(x.problem for x in translations[0] if x.problem):
                warn(f"Line {number}: {problem}")
            texts = [
                projection.project(marked[number], [next(aligned) for _ in each])
                if number in marked
                else _joined(each)
                for each in translations
            ]
            if any(hypothesis.ids for hypothesis in translations[0]):
                results[number] = list(map(Candidate, texts, map(_total, translations)))
        return list(results.values())

    def _translate(
        self, blocks: dict[int, list[tuple[str, bool]]], options: SearchOptions, warns: bool = True
    ) -> dict[int, list[_Translation]]:
        """Each line's best translations, given its texts and whether a space precedes each."""
        parts = {
            n: [x for block in own for x in self._parts(*block, n * warns)]
            for n, own in blocks.items()
        }
        sources = [part.ids for own in parts.values() for part in own if part.ids]
        keys = [(abs(n), i) for n, own in parts.items() for i, part in enumerate(own) if part.ids]
        searched = iter(self.engine.search(sources, options, self.batch_size, keys))
        found = {}
        for number, own in parts.items():
            choices = [
                [self._hypothesis(part, *each) for each in next(searched)]
                if part.ids
                else [_Hypothesis(part, part.text)]
                for part in own
            ]
            combine = _sampled_combinations if options.is_sampling else _best_combinations
            found[number] = combine(choices, options.count)
        return found

    def _parts(self, text: str, space_before: bool, line: int) -> Iterator[_Part]:
        def encoded(text: str, space_before: bool) -> _Part:
            if not sentences.has_letters(text):
                return _Part(text, space_before, text, [])
            spelling = ordinary_spelling(text, self.tokenizer)
            return _Part(text, space_before, spelling, self.tokenizer.encode_sources([spelling])[0])

        def fits(text: str) -> bool:
            return len(encoded(text, False).ids) <= self.engine.max_length

        is_whole = not self.splits_lines and fits(text)
        wanted = [text] if is_whole else sentences.split_sentences(text, self.source_language)
        texts = [part for each in wanted for part in sentences.split_to_fit(each, fits)]
        if line and len(texts) > (len(wanted) if self.splits_lines else 1):
            warn(
                f"Line {line} is longer than the model's {self.engine.max_length} tokens; "
                f"it was translated in {len(texts)} parts."
            )
        between = bool(sentences.separator(self.target_language))
        return map(encoded, texts, itertools.chain([space_before], itertools.repeat(between)))

    def _hypothesis(self, part: _Part, ids: Ids, score: float) -> _Hypothesis:
        pieces, problem = self.tokenizer.pieces(ids[:-1]), None
        if UNKNOWN_ID in part.ids:
            source = self._own_tokens(part.ids, part.spelling)
            pieces, lost = unknowns.carry_over(*source, ids[:-1], pieces)
            if lost:
                texts = ", ".join(repr(x.strip(unknowns.SPACE)) for x in dict.fromkeys(lost))
                problem = (
                    f"the model has no piece for {texts}, and the translation leaves that out."
                )
        if is_loop(ids[:-1], part.ids):
            problem = "the translation kept repeating itself, and was ended there. Check it."
        elif len(ids) >= self.engine.limit(len(part.ids)):
            problem = "the translation did not end, and was cut off at its length limit. Check it."
        return _Hypothesis(part, self.tokenizer.join(pieces).strip(), score, ids, problem)

    def _own_tokens(self, ids: Ids, text: str) -> Tokens:
        """A source's tokens without its prefix and its end token."""
        return Tokens(ids[len(self.tokenizer.prefix_ids) : -1], self.tokenizer.split(text, True))

    def _target_pieces(self, source: Tokens, ids: Ids) -> list[str]:
        return unknowns.fill_gaps(*source, ids[:-1], self.tokenizer.pieces(ids[:-1]))[0]

    def _aligned(self, hypotheses: list[_Hypothesis]) -> Iterator[projection.Sentence]:
        """Add the cross attention to each hypothesis, in groups that keep memory small."""
        for start in range(0, len(hypotheses), 8 * self.batch_size):
            group = hypotheses[start : start + 8 * self.batch_size]
            run = [each for each in group if each.ids]
            maps = self.engine.attention([x.part.ids for x in run], [x.ids for x in run])
            own = np.s_[..., :-1, len(self.tokenizer.prefix_ids) : -1]
            links = {id(run[index]): projection.links(cross[own]) for index, (*_, cross) in maps}
            for each in group:
                sentence = projection.Sentence(each.part.text, each.text, each.part.space_before)
                if each.ids:
                    source = self._own_tokens(each.part.ids, each.part.spelling)
                    sides = source.pieces, self._target_pieces(source, each.ids)
                    sentence = projection.Sentence(*sentence[:3], *sides, links[id(each)])
                yield sentence

    def score(
        self, sources: Iterable[str], targets: Iterable[str], length_penalty: float, first_line: int
    ) -> list[float]:
        """Each pair's log-probability, divided by the length penalty."""
        check_at_least(0, length_penalty=length_penalty)
        sources = list(map(sentences.tidy, check_sentences(sources, "sources")))
        pairs = enumerate(zip(sources, _cleaned(targets, len(sources)), strict=True), first_line)
        parts = [(line, *each) for line, pair in pairs for each in self._paired(line, *pair)]
        spellings = [ordinary_spelling(source, self.tokenizer) for _, source, _ in parts]
        source_ids = self.tokenizer.encode_sources(spellings)
        labels = self.tokenizer.encode([target for _, _, target in parts])
        longest, scores = self.engine.longest_pair, [0.0] * len(sources)
        totals = self.engine.log_probabilities(source_ids, labels)
        for (line, _, _), total, *pair in zip(parts, totals, source_ids, labels, strict=True):
            if (length := max(map(len, pair))) > longest:
                warn(f"Line {line} has {length} tokens, above the {longest} that can be scored.")
            elif any(UNKNOWN_ID in ids for ids in pair):
                warn(
                    f"Line {line} has text that the model has no piece for, and scores as unknown."
                )
            scores[line - first_line] += total / penalty(len(pair[1]), length_penalty)
        return scores

    def _paired(self, line: int, source: str, target: str) -> list[tuple[str, str]]:
        """The sentence pairs whose scores add up to the score of a line."""
        sources = sentences.split_sentences(source, self.source_language)
        if not self.splits_lines or len(sources) < 2:
            return [(source, target)]
        targets = sentences.split_sentences(target, self.target_language)
        if len(sources) != len(targets):
            warn(
                f"Line {line} has {len(sources)} sentences, but its target has {len(targets)}. "
                "The line is scored whole."
            )
            return [(source, target)]
        return [
            pair for pair in zip(sources, targets, strict=True) if sentences.has_letters(pair[0])
        ]

    def encode_unsplit(
        self, sources: Iterable[str], targets: Iterable[str] | None, options: SearchOptions
    ) -> tuple[list[Tokens], list[Tokens]]:
        """The tokens of pairs that fit the model whole. `targets` default to the translations."""
        tokenizer = self.tokenizer
        sources = list(map(sentences.tidy, check_sentences(sources, "sources")))
        source_ids = tokenizer.encode_sources(sources)
        _check_lengths(source_ids, "Source", self.engine.max_length)
        own = list(map(self._own_tokens, source_ids, sources))
        if targets is None:
            found = zip(sources, self.engine.search(source_ids, options, BATCH_SIZE), strict=True)
            labels = [best[0][0] if text else [END_ID] for text, best in found]
            pieces = list(map(self._target_pieces, own, labels))
        else:
            targets = _cleaned(targets, len(sources))
            labels, pieces = tokenizer.encode(targets), [tokenizer.split(x, False) for x in targets]
            _check_lengths(labels, "Target", self.engine.longest_pair)
        prefix, end = tokenizer.pieces(tokenizer.prefix_ids), tokenizer.pieces([END_ID])
        return (
            list(map(Tokens, source_ids, (prefix + each.pieces + end for each in own))),
            list(map(Tokens, labels, (each + end for each in pieces))),
        )


def _parse_markup(lines: dict[int, str], keep_markup: bool) -> dict[int, markup.MarkedLine]:
    """Parse each line's markup. If `keep_markup` is off, only warn."""
    counts = {number: count for number, line in lines.items() if (count := markup.count(line))}
    if counts and not keep_markup:
        warn(
            "The text has tags, placeholders or addresses, which a model may lose. To keep them, "
            "pass --keep-markup, or in Python keep_markup=True."
        )
        return {}
    for number in (number for number in counts if counts[number] > markup.MOST_SPANS):
        raise InputError(
            f"Line {number} has over {markup.MOST_SPANS:,} tags and placeholders. "
            "Put each paragraph on a line of its own."
        )
    return {number: markup.parse(lines[number], use_stand_ins=True) for number in counts}


def _cleaned(targets: Iterable[str], count: int) -> list[str]:
    cleaned = [clean(each) for each in check_sentences(targets, "targets")]
    if count != len(cleaned):
        raise InputError(f"There are {count} sources but {len(cleaned)} targets.")
    return cleaned


def _check_lengths(side: list[Ids], name: str, limit: int) -> None:
    for number, ids in enumerate(side, 1):
        if len(ids) > limit:
            raise InputError(
                f"{name} {number} has {len(ids)} tokens, above the limit of {limit}. "
                "Give one sentence at a time."
            )


def _joined(translation: _Translation) -> str:
    return "".join(" " * each.part.space_before + each.text for each in translation)


def _total(translation: _Translation) -> float:
    return sum(each.score for each in translation)


def _sampled_combinations(choices: list[list[_Hypothesis]], count: int) -> list[_Translation]:
    """The first sample of each part of a line, then the second, and so on, sorted by score."""
    samples = [[own[number % len(own)] for own in choices] for number in range(count)]
    return sorted(samples, key=_total, reverse=True)


def _best_combinations(choices: list[list[_Hypothesis]], count: int) -> list[_Translation]:
    """The best ways to take one hypothesis for each part of a line. Their scores add up."""
    totals, steps = [0.0], []
    for own in choices:
        sums = [(x + y.score, index, y) for index, x in enumerate(totals) for y in own]
        steps.append(heapq.nlargest(count, sums, key=lambda each: each[0]))
        totals = [total for total, _, _ in steps[-1]]
    translations = []
    for index in range(len(totals)):
        backwards, parent = [], index
        for step in reversed(steps):
            _, parent, hypothesis = step[parent]
            backwards.append(hypothesis)
        translations.append(backwards[::-1])
    return translations
