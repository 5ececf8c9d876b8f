"""Finding a sound translation of a sentence whose best hypothesis has a problem.

First the rest of the n-best list is checked. Then the sentence is translated again, in another
form or in clauses. No step needs anything from the search, so all work on every engine. A
replacement faces all the checks, and keeps any problem that they find.
"""

from collections.abc import Sequence
from typing import Any

from keras_transformer.engines.search_options import SearchOptions
from keras_transformer.translation import rewording
from keras_transformer.translation.checks import Pair, is_short, words_of
from keras_transformer.translation.inspection import inspected
from keras_transformer.translation.ranking import best_of_beams
from keras_transformer.translation.retranslating import retranslated
from keras_transformer.translation.sentence_model import Hypothesis, SentenceModel

_PROBLEMS_OF_LABELS = {"untranslated", "duplicate"}


def repair(
    model: SentenceModel,
    pairs: Sequence[Pair],
    found: list[list[Hypothesis]],
    options: SearchOptions,
) -> list[Hypothesis]:
    """The soundest translation of each sentence, given the hypotheses of its first search."""
    firsts = inspected(model, pairs, [hypotheses[0] for hypotheses in found])
    best = list(firsts)

    def part(values: Sequence[Any], indices: list[int]) -> list[Any]:
        return [values[index] for index in indices]

    flagged = [index for index, first in enumerate(firsts) if first.problems]
    if not flagged:  # Even with nothing to do, the steps below take milliseconds.
        return best
    labels = [
        i for i in flagged if is_short(pairs[i].source) and firsts[i].kinds & _PROBLEMS_OF_LABELS
    ]
    agreed = rewording.repair_labels(model, part(pairs, labels), part(found, labels), options)
    for index, hypothesis in zip(labels, agreed, strict=True):
        best[index] = hypothesis or best[index]

    others = sorted(set(flagged) - set(labels))
    beams = ([firsts[index], *found[index][1:]] for index in others)
    for index, each in zip(others, best_of_beams(model, part(pairs, others), beams), strict=True):
        best[index] = each

    invented = [index for index in others if _is_no_translation(pairs[index], best[index])]
    reworded = rewording.repair_invented(
        model, part(pairs, invented), part(best, invented), options
    )
    for index, hypothesis in zip(invented, reworded, strict=True):
        best[index] = hypothesis
    return retranslated(model, pairs, best, options)


def _is_no_translation(pair: Pair, hypothesis: Hypothesis) -> bool:
    """Whether the hypothesis is invented, or is a copy of the whole source."""
    is_copy = words_of(pair.source) == words_of(hypothesis.text)
    return "invented" in hypothesis.kinds or (is_copy and "untranslated" in hypothesis.kinds)
