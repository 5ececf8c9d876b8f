"""Turning a run of text and codes into the plain text that a model reads.

A position in a text, called a place, is the number of non-space characters before it. Places stay
valid when the text is tidied and split into sentences.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import regex

from keras_transformer.text.segment import WORDS, Code, Part, is_code, merged, text_of
from keras_transformer.text.sentences import BOUNDARY, tidy, with_boundaries


@dataclass
class Span:
    """A pair of codes and the range between them, or a single code without `end`."""

    code: Code | None
    start: int
    stop: int
    end: Code | None = None
    children: list["Span"] = field(default_factory=list)
    space_before: bool = False
    space_after: bool = False


class Reading(NamedTuple):
    """What the model reads for a run, and where the run's codes stood.

    Attributes:
        text: The tidy text.
        root: A span over the whole text. Its children are the outermost codes.
        stand_ins: Maps each stand-in word, which the model should copy, to its place and its code.
        access_key: The code of the run's access key, and the letter after it, if it has one.
    """

    text: str
    root: Span
    stand_ins: dict[str, tuple[int, Code]]
    access_key: tuple[Code, str] | None = None


def length(text: str) -> int:
    """The number of non-space characters, which is the unit in which places are counted."""
    return len(text) - text.count(" ")


def reading_of(run: Sequence[Part], use_stand_ins: bool) -> Reading:
    """Separate a run's text from its codes, whose pairs must all be closed.

    With `use_stand_ins`, a name or a number takes the place of each code that is a word, so that
    the sentence stays grammatical.
    """
    root, stand_ins = Span(None, 0, 0), dict[str, tuple[int, Code]]()
    if len(run) == 1:
        return Reading(tidy(text_of(run)), root, stand_ins)
    keys = [(x, text_of([y])[:1]) for x, y in itertools.pairwise(run) if is_code(x, "key")]
    parts = merged(part for part in run if not is_code(part, "key"))
    words = " ".join(part for part in parts if isinstance(part, str))
    examples = {x.example: x for x in reversed(parts) if is_code(x, *WORDS) and x.example}
    own_words = {code: x for x, code in examples.items() if x not in regex.findall(r"\w+", words)}
    names, numbers = stand_in_words(" ".join([words, *examples]))

    texts, place, opened = [], 0, [root]
    for before, part, after in zip(["", *parts], parts, [*parts[1:], ""], strict=False):
        if isinstance(part, str):
            texts.append(part)
            place += length(tidy(part))
        elif part.kind in WORDS and use_stand_ins:
            word = own_words.get(part) or next(numbers if part.kind == "number" else names)
            stand_ins[word] = place, part
            texts.append(BOUNDARY + word + BOUNDARY)  # A model could not copy half of a word.
            place += len(word)
        elif part.kind == "close":
            span = opened.pop()
            span.stop, span.end = place, part
        else:
            span = Span(part, place, place)
            span.space_before = text_of([before])[-1:].isspace()
            span.space_after = text_of([after])[:1].isspace()
            opened[-1].children.append(span)
            opened += [span] * (part.kind == "open")
            texts.append(BOUNDARY * (part.kind in ("picture", *WORDS)))
    root.stop = place
    return Reading(tidy(with_boundaries("".join(texts))), root, stand_ins, next(iter(keys), None))


def stand_in_words(text: str) -> tuple[Iterator[str], Iterator[str]]:
    """Endless supplies of names and of numbers that are not in `text`. Models tend to copy both."""
    taken = set(regex.findall(r"\w+", text)).__contains__
    names = itertools.chain("XYZQ", (f"X{number}" for number in itertools.count(1)))
    numbers = map(str, itertools.count(23, 14))
    return itertools.filterfalse(taken, names), itertools.filterfalse(taken, numbers)
