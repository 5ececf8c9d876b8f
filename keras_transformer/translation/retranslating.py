"""Repairing a sentence by translating it again: in clauses, or with words written in or hidden."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import regex

from keras_transformer.engines.search_options import SearchOptions
from keras_transformer.text import clauses, sentences
from keras_transformer.text.profiles import profile_of
from keras_transformer.text.segment import MODEL, Problem
from keras_transformer.text.stand_ins import stand_in_words
from keras_transformer.text.units import replace_units, units
from keras_transformer.translation import checks, lengths
from keras_transformer.translation.checks import Pair
from keras_transformer.translation.glossary import Term, missing_from
from keras_transformer.translation.inspection import inspected, with_text_checked
from keras_transformer.translation.ranking import best_of_beams, soundest
from keras_transformer.translation.sentence_model import Hypothesis, SentenceModel

_ROUNDS = 3
# A verb or an adjective of the glossary may make a translation this much less likely, in nats.
# Beyond that, the word does not fit its sentence.
_HIGHEST_COST_OF_A_TERM = 7.0
_TERSEST = 0.6  # As a share of the expected length.
_LOST_WORD = Problem("placeholder", "the translation leaves out a term or a name.")
_WORD = regex.compile(r"""[^\s.,;:!?"“”„()]+(?:[.,:][^\s.,;:!?"“”„()]+)*""")


class _Plan(NamedTuple):
    """How to change a sentence before it is translated again. Each round adds to the last plan."""

    written_in: frozenset[str] = frozenset()  # Terms to replace by their translations.
    hidden: frozenset[str] = frozenset()  # Terms and words to replace by stand-in words.
    drops_quotes: bool = False  # Whether to translate quotations apart, and without their quotes.
    halvings: int = 0  # How often to halve the sentence at a clause boundary.
    unfit: frozenset[str] = frozenset()  # Terms that were tried, and do not fit the sentence.


class _Clause(NamedTuple):
    """What the model translates in one try: the whole sentence, or a part of it."""

    pair: Pair  # The clause as it stands in the sentence.
    changed: str  # The text that the model reads.
    restored: dict[str, str]  # The text that replaces each stand-in word after translating.
    quotes: tuple[str, str] = ("", "")  # The quotes that were taken off the clause.


def retranslated(
    model: SentenceModel, pairs: Sequence[Pair], best: list[Hypothesis], options: SearchOptions
) -> list[Hypothesis]:
    """Translate each sentence that still has a problem again, by a new plan in each round."""
    plans, latest = dict.fromkeys(range(len(best)), _Plan()), dict(enumerate(best))
    asked: dict[int, list[list[_Clause]]] = {}  # What the model has read for each sentence so far.
    in_clauses = set()  # The sentences that were also translated clause by clause.
    for _ in range(_ROUNDS):
        tries = {}
        plans = {index: plan for index, plan in plans.items() if best[index].problems}
        for index, plan in list(plans.items()):
            plans[index] = _next_plan(plan, pairs[index], [best[index], latest[index]])
            parts = _clauses(plans[index], pairs[index])
            is_new = parts not in asked.setdefault(index, [_clauses(plan, pairs[index])])
            if is_new and all(model.fits(x.changed) for x in parts):
                tries[index] = parts
                asked[index].append(parts)
        found = iter(_translated(model, [x for parts in tries.values() for x in parts], options))
        for index, parts in tries.items():
            pair, joined = pairs[index], _joined(model, parts, [next(found) for _ in parts])
            latest[index] = with_text_checked(model, pair, joined)
            if unfit := _unfit_terms(model, pair, plan := plans[index], best[index], joined):
                written_in, unfit = plan.written_in - unfit, plan.unfit | unfit
                plans[index] = plan._replace(written_in=written_in, unfit=unfit)
                continue
            best[index] = soundest([best[index], latest[index]])
            if len(parts) > 1 and latest[index].kinds <= {"omission"}:
                in_clauses.add(index)
    # If translating clause by clause does not lengthen a translation, it is probably complete.
    return [
        replace(each, problems=()) if i in in_clauses and _is_terse(model, pairs[i], each) else each
        for i, each in enumerate(best)
    ]


def _translated(
    model: SentenceModel, parts: list[_Clause], options: SearchOptions
) -> list[Hypothesis]:
    """The soundest translation of each clause."""
    found = model.translate([part.changed for part in parts], options)
    beams = [[_restored(x, each) for each in beam] for x, beam in zip(parts, found, strict=True)]
    pairs = [part.pair for part in parts]
    firsts = inspected(model, pairs, [beam[0] for beam in beams])
    return best_of_beams(model, pairs, ([x, *y[1:]] for x, y in zip(firsts, beams, strict=True)))


def _is_terse(model: SentenceModel, pair: Pair, best: Hypothesis) -> bool:
    """Whether the translation's only problem is that it is a little short."""
    pair = pair._replace(translation=best.text, length_ratio=model.length_ratio)
    is_whole = best.kinds == {"omission"} and not any(checks.early_end(pair))
    return is_whole and lengths.length(best.text) >= _TERSEST * checks.expected_length(pair)


def _unfit_terms(
    model: SentenceModel, pair: Pair, plan: _Plan, before: Hypothesis, after: Hypothesis
) -> frozenset[str]:
    """The verbs and adjectives that were forced into the sentence, if it has no place for them."""
    written = [term for term in pair.terms if term.source in plan.written_in]
    forced = frozenset(term.source for term in written if _needs_inflecting(term, pair))
    if not forced:
        return forced
    labels = model.tokenizer.encode_labels([before.text, after.text])
    first, second = model.engine.log_probabilities(model.encode([pair.source]) * 2, labels)
    return forced if first - second > _HIGHEST_COST_OF_A_TERM * len(written) else frozenset()


def _needs_inflecting(term: Term, pair: Pair) -> bool:
    pattern = profile_of(pair.target_language).needs_inflecting
    return bool(pattern and not term.is_kept and regex.search(pattern, term.targets[0]))


def _next_plan(plan: _Plan, pair: Pair, tried: list[Hypothesis]) -> _Plan:
    """Add to the plan the next remedy for each problem of the translations so far."""
    missing = [
        term for each in tried for term in missing_from(each.text, pair.terms, pair.target_language)
    ]
    missing = [term for term in missing if term.source not in plan.unfit]
    # A model translates the sentence around a written-in term, and can inflect that term. A hidden
    # term cannot be inflected, so hiding is the last resort, and suits only a noun or a name.
    nouns = [term for term in missing if not _needs_inflecting(term, pair)]
    hidden = {x.source for x in nouns if x.is_kept or x.source in plan.written_in}
    lost = [text for hypothesis in tried for text in hypothesis.lost]
    lost += [code for each in tried for code in checks.missing_codes(pair.source, each.text)]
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
        plan.unfit,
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
    for span in sorted(spans, key=lambda span: span.start):
        text, target, start = span.source, span.written, span.start
        if start < done:
            continue
        if text in plan.hidden:
            stand_in = next(numbers if target[0].isdigit() else names)
            restored[stand_in], target = target, stand_in
        texts += [source[done:start], target]
        done = start + len(text)
    return _Clause(pair, "".join([*texts, source[done:]]), restored)


def _restored(clause: _Clause, hypothesis: Hypothesis) -> Hypothesis:
    """The hypothesis with the hidden texts in the places of their stand-in words."""
    counts = Counter(units(hypothesis.text))
    lost = [_LOST_WORD] * any(counts[word] != 1 for word in clause.restored)
    text = replace_units(hypothesis.text, clause.restored)
    return replace(hypothesis, text=text, problems=(*hypothesis.problems, *lost))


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
