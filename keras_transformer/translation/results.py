"""A line's translation as a user gets it, and the warnings about its problems."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from keras_transformer.core.errors import warn
from keras_transformer.text.segment import Part, Problem, Translation, merged

_MOST_WARNINGS_FOR_A_TEST_SET = 5


class Candidate(NamedTuple):
    """A translation, and its log-probability divided by the length penalty."""

    text: str
    score: float


@dataclass(frozen=True)
class Result:
    """A translation.

    Attributes:
        text: The translation itself.
        score: The log-probability of each sentence that the model translated, divided by the
            length penalty, and summed.
        problems: What the checks found, and repair did not mend.
        origin: "model", "memory" or "glossary", or several of them, as in "memory and model". It is
            empty for a text that was copied.
    """

    text: str
    score: float = 0.0
    problems: tuple[Problem, ...] = ()
    origin: str = ""

    def record(self) -> dict[str, Any]:
        """The text, the score and the problems, as values that JSON can hold."""
        problems = [problem._asdict() for problem in self.problems]
        return {"text": self.text, "score": self.score, "problems": problems}


def made_of(
    parts: Iterable[Part], pieces: Sequence[Result | Translation], *problems: Problem
) -> Translation:
    """The translation with these parts, and with the scores, problems and origins of its pieces."""
    origin = " and ".join(sorted({x for each in pieces for x in each.origin.split(" and ") if x}))
    found = dict.fromkeys([*(problem for each in pieces for problem in each.problems), *problems])
    sentences = [
        pair for each in pieces if isinstance(each, Translation) for pair in each.sentences
    ]
    score = sum((x.score for x in pieces), 0.0)
    return Translation(merged(parts), score, tuple(found), origin, sentences=sentences)


def warnings_for(results: Iterable[Result], first_line: int = 1) -> Iterator[str]:
    """A warning for each problem, which names its line."""
    for line, result in enumerate(results, first_line):
        for message in map(str, result.problems):
            rest = message.removeprefix("the line ")
            yield f"Line {line}: {message}" if rest == message else f"Line {line} {rest}"


def warn_briefly(results: Sequence[Result]) -> None:
    """Warn of the first problems in the translation of a test set, and count the others."""
    messages = list(warnings_for(results))
    for message in messages[:_MOST_WARNINGS_FOR_A_TEST_SET]:
        warn(message)
    if len(messages) > _MOST_WARNINGS_FOR_A_TEST_SET:
        count = sum(bool(result.problems) for result in results)
        warn(
            f"In all, {count:,} of {len(results):,} lines have a problem. "
            "`keras-transformer translate --no-repair --json` lists them."
        )
