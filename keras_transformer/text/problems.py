"""A line's translation, and what may be wrong with it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from keras_transformer.core.errors import warn

MODEL, MEMORY, GLOSSARY = "model", "memory", "glossary"
_MOST_WARNINGS_FOR_A_TEST_SET = 5


class Problem(NamedTuple):
    """Something to check in a translation. docs/checking.md lists the kinds."""

    kind: str
    message: str


UNKEPT_MARKUP = Problem(
    "markup",
    "The text has tags, placeholders or addresses, which a model may lose. To keep them, "
    "pass --keep-markup, or in Python keep_markup=True.",
)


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


def merged(text: str, parts: Sequence[Result], *problems: Problem) -> Result:
    """The result for a text that was put together from `parts`, with any further problems."""
    origin = " and ".join(sorted({x for part in parts for x in part.origin.split(" and ") if x}))
    found = dict.fromkeys([*(each for part in parts for each in part.problems), *problems])
    return Result(text, sum((part.score for part in parts), 0.0), tuple(found), origin)


def warnings_for(results: Iterable[Result], first_line: int = 1) -> Iterator[str]:
    """A warning for each problem, which names its line. The hint about markup comes only once."""
    has_hinted = False
    for line, result in enumerate(results, first_line):
        for problem in result.problems:
            if problem == UNKEPT_MARKUP:
                yield from () if has_hinted else [problem.message]
                has_hinted = True
            elif problem.message.startswith("the line "):
                yield f"Line {line} {problem.message.removeprefix('the line ')}"
            else:
                yield f"Line {line}: {problem.message}"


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
