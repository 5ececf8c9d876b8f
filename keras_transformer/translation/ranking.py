"""Choosing the soundest among the translations of one sentence."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from keras_transformer.text.units import units
from keras_transformer.translation.checks import Pair
from keras_transformer.translation.inspection import inspected
from keras_transformer.translation.sentence_model import Hypothesis, SentenceModel

_FEWEST_RESTORED_WORDS = 2
# A problem that loses some or all of the sentence counts twice as much as any other.
_WEIGHTS = {"omission": 2, "loop": 2, "cut_off": 2, "invented": 2, "language": 2}


def best_of_beams(
    model: SentenceModel, pairs: Sequence[Pair], beams: Iterable[Sequence[Hypothesis]]
) -> list[Hypothesis]:
    """The soundest hypothesis of each beam, whose first hypothesis has been checked."""
    # Where the best hypothesis is invented, so are the others, and one might pass by chance.
    beams = [x if x[0].problems and "invented" not in x[0].kinds else x[:1] for x in beams]
    own = [pair for pair, beam in zip(pairs, beams, strict=True) for _ in beam[1:]]
    rest = iter(inspected(model, own, [each for beam in beams for each in beam[1:]]))
    return [soundest([beam[0], *itertools.islice(rest, len(beam) - 1)]) for beam in beams]


def soundest(hypotheses: Iterable[Hypothesis]) -> Hypothesis:
    """The first of the checked hypotheses with the least serious problems."""
    first, *others = hypotheses
    return min([first, *(_with_omissions_of(first, each) for each in others)], key=seriousness)


def seriousness(hypothesis: Hypothesis) -> tuple[int, float]:
    """A key that is lower for a sounder hypothesis. Of two invented ones, more gain is better."""
    weight = sum(_WEIGHTS.get(problem.kind, 1) for problem in hypothesis.problems)
    if "invented" not in hypothesis.kinds:
        return weight, -math.inf
    return weight, -hypothesis.gain if hypothesis.gain > 0 else 0


def _says_more(first: Hypothesis, other: Hypothesis) -> bool:
    """Whether `other` has clearly more words. A longer synonym restores nothing."""
    return len(units(other.text)) >= len(units(first.text)) + _FEWEST_RESTORED_WORDS


def _with_omissions_of(first: Hypothesis, other: Hypothesis) -> Hypothesis:
    """Copy the omission problems of `first` to `other`, unless `other` says more."""
    if _says_more(first, other) or "omission" in other.kinds or "invented" in first.kinds:
        return other
    omissions = [problem for problem in first.problems if problem.kind == "omission"]
    return replace(other, problems=(*other.problems, *omissions))
