"""Running all checks on a batch of hypotheses: those of the text, and those that ask the model."""

from collections.abc import Sequence
from dataclasses import replace

from keras_transformer.core.clients import check_client
from keras_transformer.translation import checks
from keras_transformer.translation.checks import Pair
from keras_transformer.translation.copies import copied_labels
from keras_transformer.translation.invention import with_invention_checked
from keras_transformer.translation.sentence_model import Hypothesis, SentenceModel


def inspected(
    model: SentenceModel, pairs: Sequence[Pair], hypotheses: Sequence[Hypothesis]
) -> list[Hypothesis]:
    """Each hypothesis with all its problems. `pairs` describe their sources."""
    found = [with_text_checked(model, *each) for each in zip(pairs, hypotheses, strict=True)]
    if not found or not model.is_translation:
        return found
    pairs = [x._replace(translation=y.text) for x, y in zip(pairs, found, strict=True)]
    found = list(map(Hypothesis.with_new_kinds, found, copied_labels(model, pairs)))
    return with_invention_checked(model, found)


def with_text_checked(model: SentenceModel, pair: Pair, hypothesis: Hypothesis) -> Hypothesis:
    """The hypothesis with the problems that its text shows, which takes no run of the model."""
    check_client()
    pair = pair._replace(translation=hypothesis.text, length_ratio=model.length_ratio)
    own = checks.FOR_TRANSLATION if model.is_translation else checks.FOR_ANY_TASK
    known = hypothesis.kinds & {"loop"}
    found = (problem for check in own for problem in check(pair) if problem.kind not in known)
    return replace(hypothesis, problems=tuple(dict.fromkeys([*hypothesis.problems, *found])))
