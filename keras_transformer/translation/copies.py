"""Telling whether a short text that came back unchanged should have been translated.

"Undo" should, whereas "Status" is German too, and "Berlin" is a name.
"""

from collections.abc import Sequence

import regex

from keras_transformer.engines.search_options import SearchOptions
from keras_transformer.text.capitals import is_a_name
from keras_transformer.text.profiles import profile_of
from keras_transformer.text.segment import Problem
from keras_transformer.translation.checks import Pair, is_short, words_of
from keras_transformer.translation.sentence_model import SentenceModel

# Acronyms, codes and words such as "GitHub" are the same in most languages.
_ORDINARY_WORD = regex.compile(r"(?<![\w./@-])\p{L}\p{Ll}++(?![\w/@-]|\.\w)")
_SHORTEST_WORD = 3
_COPIED = Problem("untranslated", "the text came back untranslated.")


def copied_labels(model: SentenceModel, pairs: Sequence[Pair]) -> list[tuple[Problem, ...]]:
    """For each pair, a problem if it is a short copy with words that the target language lacks."""
    words = {i: own for i, pair in enumerate(pairs) if (own := _copied_words(model, pair))}
    # A model may copy a lone word, but translate the same word inside a phrase. If the word comes
    # back even then, the target language has it too.
    phrase, profile = profile_of(model.source_language).phrase, profile_of(model.target_language)
    phrases = {i: phrase.format(" ".join(x).lower()) for i, x in words.items()}
    phrases = {index: text for index, text in phrases.items() if model.fits(text)}
    found, foreign = model.translate(list(phrases.values()), SearchOptions()), set()
    for index, (best, *_) in zip(phrases, found, strict=True):
        stems = (profile.stem(word.casefold()) for word in words[index])
        if not all(stem in "".join(words_of(best.text)) for stem in stems):
            foreign.add(index)
    return [(_COPIED,) * (index in foreign) for index in range(len(pairs))]


def _copied_words(model: SentenceModel, pair: Pair) -> list[str]:
    """The ordinary words of a short text that came back unchanged. A name has none."""
    is_copy = is_short(pair.source) and words_of(pair.source) == words_of(pair.translation)
    if not is_copy or not pair.changes_language:
        return []
    in_terms = {word for term in pair.terms for word in words_of(term.source)}
    words = [x for x in _ORDINARY_WORD.findall(pair.source) if x.casefold() not in in_terms]
    has_a_word = any(len(word) >= _SHORTEST_WORD for word in words)
    return words if has_a_word and not any(is_a_name(x, model.tokenizer) for x in words) else []
