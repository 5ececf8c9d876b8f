"""Cutting paragraphs into sentences, and sentences into parts that a model can take."""

import functools
import re
from collections.abc import Callable

from keras_transformer.languages import base_language

_SENTENCE_END = re.compile(r"""[.!?…]["'”“’»«)\]]*\s+|[。！？][」』”]*\s*""")
_OPENERS = "\"'„“‘«»([¿¡ "
_BREAKS_BEST_FIRST = (re.compile(r"[;:,]\s+|[，；、]"), re.compile(r"\s+"))


def split_sentences(text: str, language: str | None) -> list[str]:
    """Cut after end punctuation, unless an abbreviation precedes it or lower case follows."""
    sentences, start = [], 0
    for end in _SENTENCE_END.finditer(text):
        following = text[end.end() : end.end() + 8].lstrip(_OPENERS)[:1]
        if not following or following.islower():
            continue
        if end[0].rstrip() == ".":
            word = text[max(start, end.start() - 20) : end.start()].rpartition(" ")[2]
            word = word.lstrip(_OPENERS)
            always, before_numbers = _abbreviations(language)
            is_acronym = re.fullmatch(r"(\w\.)+\w", word)
            if is_acronym or word in always or (word in before_numbers and following.isdigit()):
                continue
        sentences.append(text[start : end.end()].strip())
        start = end.end()
    return [*sentences, text[start:]]


def split_to_fit(text: str, fits: Callable[[str], bool]) -> list[str]:
    """Halve the text, at a comma or else a space where there is one, until every part fits."""
    if len(text) < 2 or fits(text):
        return [text]
    middle = len(text) // 2
    cut = middle
    for pattern, margin in zip(_BREAKS_BEST_FIRST, (middle // 2, middle // 8), strict=True):
        places = [found.end() for found in pattern.finditer(text, margin, len(text) - margin - 1)]
        if places:
            cut = min(places, key=lambda place: abs(place - middle))
            break
    halves = (text[:cut].strip(), text[cut:].strip())
    return [part for half in halves if half for part in split_to_fit(half, fits)]


@functools.cache
def _abbreviations(language: str | None) -> tuple[set[str], set[str]]:
    """Moses's lists: those that never end a sentence, and those that do not before a number."""
    from sacremoses import MosesTokenizer

    moses = MosesTokenizer(lang=base_language(language or "en"))
    return set(moses.NONBREAKING_PREFIXES), set(moses.NUMERIC_ONLY_PREFIXES)
