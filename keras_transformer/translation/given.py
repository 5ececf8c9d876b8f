"""Checking the translations that somebody else has made."""

from collections.abc import Iterator, Sequence

from keras_transformer.core.config import penalty
from keras_transformer.formats.document import Bitext
from keras_transformer.text import parsing, sentences, shielding
from keras_transformer.text.grouping import tags_in
from keras_transformer.text.segment import (
    WORDS,
    Code,
    Problem,
    Text,
    has_words,
    is_code,
    located,
    plain,
)
from keras_transformer.text.stand_ins import stand_in_words
from keras_transformer.text.syntaxes import arguments, dialects
from keras_transformer.text.units import replace_units
from keras_transformer.translation.checks import Pair
from keras_transformer.translation.duplicates import Labels
from keras_transformer.translation.inspection import inspected
from keras_transformer.translation.results import Result
from keras_transformer.translation.runs import Pipeline
from keras_transformer.translation.sentence_model import Hypothesis

_TOO_LONG = Problem("too_long", "the pair is too long for the model, so only its form was checked.")
_EMPTY = Problem("omission", "the translation is empty.")


def bitext_of(source: Text, target: Text, keeps_markup: bool, place: str = "") -> Bitext:
    """A pair of lines, or of a corpus's texts with their inline codes."""
    if not isinstance(source, str) or not isinstance(target, str):
        first, second = (parsing.parse(x, dialects.LINE, place) for x in (source, target))
        return Bitext(first, second)
    own = parsing.parse_line(source, keeps_markup, place)
    if own.syntaxes:
        return Bitext(own, parsing.parse(target, own.syntaxes, place))
    return Bitext(own, parsing.parse_line(target, keeps_markup, place))


def check_bitexts(
    pipeline: Pipeline, bitexts: Sequence[Bitext], labels: Labels | None = None
) -> list[Result]:
    """A result for each given translation. `labels` holds those of the file's earlier chunks."""
    model = pipeline.model
    labels = labels or Labels(model.source_language, trusts_synonyms=True)
    split = [_sentence_pairs(pipeline, bitext) for bitext in bitexts]
    pairs = [pair for own, _ in split for pair in own]
    checked = iter(inspected(model, pairs, _scored(pipeline, pairs)))
    duplicates = labels.problems([labels.label(x.source.parts, x.target.parts) for x in bitexts])
    results = []
    for index, (bitext, (own, spellings)) in enumerate(zip(bitexts, split, strict=True)):
        problems, score = list[Problem](), 0.0
        for pair, hypothesis in zip(own, checked, strict=False):
            texts = (replace_units(text, spellings) for text in (pair.source, pair.translation))
            problems += located(hypothesis.problems, *texts)
            score += hypothesis.score
        source, target = bitext.source, bitext.target
        if source.text.strip() and not target.text.strip():
            problems.append(_EMPTY)
        else:
            problems += [*bitext.problems, *markup_problems(bitext)]
        problems += [duplicates[index]] if index in duplicates and model.is_translation else []
        results.append(Result(target.text, score, located(problems, source.text, target.text)))
    return results


def markup_problems(bitext: Bitext) -> Iterator[Problem]:
    """The placeholders and tags that only one side has."""
    source, target = bitext.source, bitext.target
    yield from (x for x in target.problems if x not in source.problems)
    wanted, names = (arguments.names_in(x) - bitext.optional for x in (source, target))
    for own, verb in ((wanted - names, "lacks"), (names - wanted, "adds")):
        if own:
            listed = ", ".join(sorted(map(arguments.shown, own)))
            yield Problem("placeholder", f"the translation {verb} the placeholder {listed}.")
    if tags_in(source) != tags_in(target):
        yield Problem("placeholder", "the translation has other tags than its source.")


def _sentence_pairs(pipeline: Pipeline, bitext: Bitext) -> tuple[list[Pair], dict[str, str]]:
    """The pairs that the model reads, and the placeholder for each stand-in word in them.

    The two texts are paired by sentence if they have equally many, and else they stay whole.
    """
    source, target, model = bitext.source, bitext.target, pipeline.model
    if not has_words(source.parts) or not target.text.strip():
        return [], {}
    names, stand_ins = stand_in_words(f"{source.text} {target.text}")[0], dict[str, str]()

    def stand_in(code: Code) -> str:
        if code.text not in stand_ins:
            stand_ins[code.text] = next(names)
        return sentences.BOUNDARY + stand_ins[code.text] + sentences.BOUNDARY

    first, second = (
        sentences.tidy(plain([stand_in(x) if is_code(x, *WORDS) else x for x in each.parts]))
        for each in (source, target)
    )
    languages = model.source_language, model.target_language
    sides = [
        sentences.split_sentences(*each) for each in zip((first, second), languages, strict=True)
    ]
    if not pipeline.splits_sentences or len(sides[0]) != len(sides[1]):
        sides = [[first], [second]]
    pairs = [
        Pair(text, translation, *languages, pipeline.glossary.find(text))
        for text, translation in zip(*sides, strict=True)
        if sentences.has_letters(text)
    ]
    return pairs, {word: text for text, word in stand_ins.items()}


def _scored(pipeline: Pipeline, pairs: Sequence[Pair]) -> list[Hypothesis]:
    """Each given translation as a hypothesis. One that is too long to score has no ids."""
    model, tokenizer = pipeline.model, pipeline.model.tokenizer
    labels = tokenizer.encode([shielding.shield(pair.translation, tokenizer) for pair in pairs])
    sources = model.encode([pair.source for pair in pairs])
    totals = model.engine.log_probabilities(sources, model.tagged(labels))
    return [
        Hypothesis(
            pair.translation,
            total / penalty(len(ids), pipeline.search.length_penalty),
            ids=ids,
            source=pair.source,
            mean_log_probability=total / len(ids),
        )
        if total <= 0
        else Hypothesis(pair.translation, problems=(_TOO_LONG,))
        for pair, ids, total in zip(pairs, labels, totals, strict=True)
    ]
