"""Finding a sound translation of a sentence whose best hypothesis has a problem.

First the rest of the n-best list is checked. Then the sentence is translated again, in clauses or
with a changed source. Neither step needs anything from the search, so both work on every engine.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import regex

from keras_transformer.engines.search_options import SearchOptions
from keras_transformer.text import clauses, sentences
from keras_transformer.text.segment import MODEL, Problem
from keras_transformer.text.stand_ins import stand_in_words
from keras_transformer.text.units import replace_units, units
from keras_transformer.translation.checks import Pair
from keras_transformer.translation.glossary import Term, missing_from
from keras_transformer.translation.sentence_model import Hypothesis, SentenceModel

_ROUNDS, _FEWEST_RESTORED_WORDS = 3, 2
# A problem that loses part of the sentence counts twice as much as any other.
_WEIGHTS = {"omission": 2, "loop": 2, "cut_off": 2}
_LOST_WORD = Problem("placeholder", "the translation leaves out a term or a name.")
_WORD = regex.compile(r"""[^\s.,;:!?"“”„()]+(?:[.,:][^\s.,;:!?"“”„()]+)*""")


class _Plan(NamedTuple):
    """How to change a sentence before it is translated again. Each round adds to the last plan."""

    written_in: frozenset[str] = frozenset()  # Terms to replace by their translations.
    hidden: frozenset[str] = frozenset()  # Terms and words to replace by stand-in words.
    drops_quotes: bool = False  # Whether to translate quotations apart, and without their quotes.
    halvings: int = 0  # How often to halve the sentence at a clause boundary.


class _Clause(NamedTuple):
    """What the model translates in one try: the whole sentence, or a part of it."""

    pair: Pair  # The clause as it stands in the sentence.
    changed: str  # The text that the model reads.
    restored: dict[str, str]  # The text that replaces each stand-in word after translating.
    quotes: tuple[str, str] = ("", "")  # The quotes that were taken off the clause.


def repair(
    model: SentenceModel,
    pairs: Sequence[Pair],
    found: list[list[Hypothesis]],
    options: SearchOptions,
) -> list[Hypothesis]:
    """The soundest translation of each sentence, given the hypotheses of its first search."""
    best = [
        _soundest(model.checked(pair, each) for each in hypotheses)
        for pair, hypotheses in zip(pairs, found, strict=True)
    ]
    plans = dict.fromkeys(range(len(best)), _Plan())
    latest = dict(enumerate(best))
    for _ in range(_ROUNDS):
        tries = {}
        plans = {index: plan for index, plan in plans.items() if best[index].problems}
        for index, plan in list(plans.items()):
            plans[index] = _next_plan(plan, pairs[index], [best[index], latest[index]])
            parts = _clauses(plans[index], pairs[index])
            is_new = parts != _clauses(plan, pairs[index])
            if is_new and all(model.fits(x.changed) for x in parts):
                tries[index] = parts
        searched = iter(model.translate([x.changed for y in tries.values() for x in y], options))
        for index, parts in tries.items():
            texts = [_soundest(_restored(model, x, y) for y in next(searched)) for x in parts]
            latest[index] = model.checked(pairs[index], _joined(model, parts, texts))
            best[index] = _soundest(iter([best[index], latest[index]]))
    return best


def _soundest(hypotheses: Iterator[Hypothesis]) -> Hypothesis:
    """The first hypothesis without a problem, or else the first with the least serious ones."""
    seen: list[Hypothesis] = []
    for hypothesis in hypotheses:
        seen.append(_with_omissions_of(seen[0], hypothesis) if seen else hypothesis)
        if not seen[-1].problems:
            return seen[-1]
    return min(seen, key=lambda each: sum(_WEIGHTS.get(x.kind, 1) for x in each.problems))


def _with_omissions_of(first: Hypothesis, other: Hypothesis) -> Hypothesis:
    """Copy the omission problems of `first` to `other`, unless `other` has clearly more words.

    A synonym can be long enough to pass the check of length, and yet restores nothing.
    """
    omissions = [problem for problem in first.problems if problem.kind == "omission"]
    says_more = len(units(other.text)) >= len(units(first.text)) + _FEWEST_RESTORED_WORDS
    if says_more or any(problem.kind == "omission" for problem in other.problems):
        return other
    return replace(other, problems=(*other.problems, *omissions))


def _next_plan(plan: _Plan, pair: Pair, tried: list[Hypothesis]) -> _Plan:
    """Add to the plan the next remedy for each problem of the translations so far."""
    missing = [term for each in tried for term in missing_from(each.text, pair.terms)]
    # A model translates the sentence around a written-in term, and can inflect that term. A hidden
    # term cannot be inflected, so hiding is the last resort.
    hidden = {x.source for x in missing if x.is_kept or x.source in plan.written_in}
    lost = [text for hypothesis in tried for text in hypothesis.lost]
    for word in _WORD.findall(pair.source):
        # A stand-in can take the place of a name or a number, but not of a word to translate.
        if any(text in word for text in lost) and not regex.search(r"^\P{L}*\p{Ll}{3}", word):
            hidden.add(word)
    kinds = {problem.kind for hypothesis in tried for problem in hypothesis.problems}
    has_quotes = regex.search('["“„«]', pair.source)
    changed = _Plan(
        plan.written_in | {term.source for term in missing},
        plan.hidden | hidden,
        plan.drops_quotes or bool(has_quotes and "untranslated" in kinds),
        plan.halvings,
    )
    needs_clauses = kinds - {"term", "character", "untranslated"} or changed == plan
    return changed._replace(halvings=plan.halvings + bool(needs_clauses))


def _clauses(plan: _Plan, pair: Pair) -> list[_Clause]:
    texts = _cut(pair.source, clauses.at_quotations) if plan.drops_quotes else [pair.source]
    for _ in range(plan.halvings):
        texts = [half for text in texts for half in _cut(text, clauses.halve)]
    found, start = [], 0
    for whole in texts:
        opening, text, closing = clauses.unquoted(whole) if plan.drops_quotes else ("", whole, "")
        start = pair.source.index(text, start)
        inside = [x for x in pair.terms if start <= x.start <= start + len(text) - len(x.source)]
        terms = tuple(term._replace(start=term.start - start) for term in inside)
        stand_ins = tuple(word for word in pair.stand_ins if word in units(text))
        clause = _changed(plan, pair._replace(source=text, terms=terms, stand_ins=stand_ins))
        if closing and text[-1].isalnum():  # A model is less apt to invent text for a sentence.
            clause = clause._replace(changed=clause.changed + ".")
        found.append(clause._replace(quotes=(opening, closing)))
        start += len(text)
    return found


def _cut(text: str, cut: Callable[[str], list[str]]) -> list[str]:
    parts = cut(text)
    return parts if all(map(sentences.has_letters, parts)) else [text]


def _changed(plan: _Plan, pair: Pair) -> _Clause:
    """Write the plan's terms into the clause, and put stand-in words for what the plan hides."""
    source, restored = pair.source, {}
    names, numbers = stand_in_words(source)
    spans = [term for term in pair.terms if term.source in plan.written_in]
    for word in _WORD.finditer(source):
        if word[0] in plan.hidden and not set(units(word[0])) & set(pair.stand_ins):
            spans.append(Term(word[0], (word[0],), word.start()))
    texts, done = [], 0
    for text, (target, *_), start in sorted(spans, key=lambda span: span.start):
        if start < done:
            continue
        if text in plan.hidden:
            stand_in = next(numbers if target[0].isdigit() else names)
            restored[stand_in], target = target, stand_in
        texts += [source[done:start], target]
        done = start + len(text)
    return _Clause(pair, "".join([*texts, source[done:]]), restored)


def _restored(model: SentenceModel, clause: _Clause, hypothesis: Hypothesis) -> Hypothesis:
    """The checked hypothesis, with the hidden texts in the places of their stand-in words."""
    counts = Counter(units(hypothesis.text))
    lost = [_LOST_WORD] * any(counts[word] != 1 for word in clause.restored)
    text = replace_units(hypothesis.text, clause.restored)
    restored = replace(hypothesis, text=text, problems=(*hypothesis.problems, *lost))
    return model.checked(clause.pair, restored)


def _joined(model: SentenceModel, parts: list[_Clause], found: list[Hypothesis]) -> Hypothesis:
    """Join the clauses. Their problems stay, as a check of the joined text could miss them."""
    separator = sentences.separator(model.target_language)
    texts = [each.text for each in found]
    if separator:  # Chinese and Japanese have their own punctuation, so the model's is kept.
        for index, part in enumerate(parts):
            if index < len(parts) - 1 or part.quotes[1]:
                texts[index] = clauses.ending_like(part.pair.source, texts[index])
    texts = [text.join(part.quotes) for part, text in zip(parts, texts, strict=True)]
    problems = tuple(dict.fromkeys(problem for each in found for problem in each.problems))
    lost = tuple(text for each in found for text in each.lost)
    score = sum(each.score for each in found)
    return Hypothesis(separator.join(texts), score, problems, MODEL, lost=lost)
