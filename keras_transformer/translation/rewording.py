"""Repairing invented translations and labels, by giving the model the source in other forms.

A model that invents a text for a short sentence often translates it well as an item of a list.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import regex

from keras_transformer.engines.search_options import SearchOptions
from keras_transformer.text.capitals import capitalised
from keras_transformer.text.profiles import profile_of
from keras_transformer.translation.checks import Pair, Words, words_of
from keras_transformer.translation.inspection import inspected
from keras_transformer.translation.ranking import seriousness
from keras_transformer.translation.sentence_model import Hypothesis, SentenceModel

_STOP = regex.compile(r"(?<![.!])[.!]$")
_QUOTES = '"“”„«»「」'
_DASH = regex.compile(r"^[-–—•]+ ?")


def _without_stop(source: str) -> str:
    return _STOP.sub("", source)


def _with_other_end(source: str) -> str:
    return source + "." if source[-1].isalnum() else _without_stop(source)


def _as_item(source: str) -> str:
    return f"- {source}"


def _quoted(source: str) -> str:
    return source if set(source) & set(_QUOTES) else f'"{source}"'


def _in_lower_case(source: str) -> str:
    return " ".join(x.lower() if x[1:].islower() else x for x in source.split(" "))


# The form that mends most translations comes first.
_FORMS: tuple[Callable[[str], str], ...] = (
    lambda source: _as_item(_without_stop(source)),
    _as_item,
    _quoted,
    _with_other_end,
)
_FORMS_OF_A_LABEL = (_as_item, _quoted, _in_lower_case, _with_other_end)


def repair_invented(
    model: SentenceModel, pairs: Sequence[Pair], best: list[Hypothesis], options: SearchOptions
) -> list[Hypothesis]:
    """Translate other forms of each source until one has no problem. Else keep the soundest."""
    best, tried = list(best), {(index, pair.source) for index, pair in enumerate(pairs)}
    for form in _FORMS:
        sources = {i: form(x.source) for i, x in enumerate(pairs) if best[i].problems}
        sources = {i: x for i, x in sources.items() if (i, x) not in tried and model.fits(x)}
        tried.update(sources.items())
        found = model.translate(list(sources.values()), replace(options, count=1))
        own = [pairs[index] for index in sources]
        restored = [_restored(model, x.source, y[0]) for x, y in zip(own, found, strict=True)]
        for index, hypothesis in zip(sources, _checked(model, own, restored), strict=True):
            best[index] = min(best[index], hypothesis, key=seriousness)
    return best


def repair_labels(
    model: SentenceModel,
    pairs: Sequence[Pair],
    beams: Sequence[Sequence[Hypothesis]],
    options: SearchOptions,
) -> list[Hypothesis | None]:
    """For each label, a sound translation on which two forms of its source agree, if there is one.

    The checks find few mistakes in a label, and would pass "Und nicht" for "Undo". A model's wild
    guesses differ from form to form, whereas a right translation turns up again.
    """
    forms = [
        [x for x in dict.fromkeys(form(pair.source) for form in _FORMS_OF_A_LABEL) if model.fits(x)]
        for pair in pairs
    ]
    forms = [[x for x in own if x != pair.source] for own, pair in zip(forms, pairs, strict=True)]
    searched = iter(model.translate([text for own in forms for text in own], options))
    agreed: list[tuple[int, Hypothesis]] = []
    for index, (pair, own, beam) in enumerate(zip(pairs, forms, beams, strict=True)):
        others = [next(searched) for _ in own]
        # One word can tell two labels apart, so there the forms must agree on every word.
        gist = words_of if pair.taken else _longest_word
        votes = Counter(x for each in (beam, *others) for x in {gist(y.text) for y in each})
        tops = [_restored(model, pair.source, each[0]) for each in others]
        tops = [top for top in tops if not _keeps_a_word(pair.source, top.text)]
        agreed += [(index, top) for top in tops if votes[gist(top.text)] > 1]
    checked = _checked(model, [pairs[index] for index, _ in agreed], [x for _, x in agreed])
    found: list[Hypothesis | None] = [None] * len(pairs)
    for (index, _), hypothesis in zip(agreed, checked, strict=True):
        if not found[index] and not hypothesis.problems:
            found[index] = hypothesis
    return found


def _checked(
    model: SentenceModel, pairs: Sequence[Pair], hypotheses: Sequence[Hypothesis]
) -> list[Hypothesis]:
    """Check the hypotheses, and drop their ids, which still encode the added dash or quotes."""
    return [replace(each, ids=[]) for each in inspected(model, pairs, hypotheses)]


def _keeps_a_word(source: str, translation: str) -> bool:
    """Whether the translation still has an ordinary word of the source, and so is half done."""
    words = {word.casefold() for word in regex.findall(r"\b\p{L}\p{Ll}{2,}\b", source)}
    return not words.isdisjoint(words_of(translation))


def _longest_word(text: str) -> Words:
    return (max(words_of(text), key=len, default=""),)


def _restored(model: SentenceModel, source: str, hypothesis: Hypothesis) -> Hypothesis:
    """The translation with the dash, the quotes, the stop and the capital of the real source."""
    text = hypothesis.text
    if not set(source) & set(_QUOTES):
        # French sets spaces inside its quotes.
        text = regex.sub(rf"[{_QUOTES}]", "", regex.sub(r"«\s(.*?)\s»", r"\1", text))
    dash = _DASH.match(source)
    text = (dash[0] if dash else "") + regex.sub(r"^[-–—• ]+", "", text).strip()
    if source[-1].isalnum():
        text = regex.sub(r" ?[.!。]$", "", text)
    elif (stop := _STOP.search(source)) and regex.search(r"[\w)]$", text):
        profile = profile_of(model.target_language)
        text += (stop[0] if profile.has_spaces else "。") * profile.has_stops
    return replace(hypothesis, text=capitalised(text) if source[0].isupper() else text)
