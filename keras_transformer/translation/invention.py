"""Telling whether a translation has anything to do with its source, by asking the model.

The measure is the gain: how much likelier the source makes the translation than a source without
words does, in nats for each token. An invented translation is nearly as likely without its source.
The idea is close to the source-contrastive decoding of Sennrich, Vamvas and Mohammadshahi (2024).
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import regex

from keras_transformer.text.segment import Problem
from keras_transformer.translation.sentence_model import Hypothesis, SentenceModel

INVENTED = Problem("invented", "the translation seems to have nothing to do with its source.")
# The words of the source are replaced by "...", but its dash and quotes stay. Otherwise an invented
# text would gain by copying those signs.
_WORDS = regex.compile(r"""(?s)\w.*?(?=["”“»]*$)""")
# A common sentence gains little even where it is right, but then the model is sure of it. So a
# translation whose mean log-probability is above this is spared the second pass.
_SURE = -0.5
_LEAST_GAIN = 2.2
# A person's translation gains less than the model's. Below this mean log-probability, its wording
# is unlike the model's, so the lowest limit applies.
_UNLIKE_THE_MODEL = -1.25
_LEAST_GAIN_OF_A_GIVEN_TEXT, _LEAST_GAIN_OF_A_FREE_WORDING = 1.5, 0.5
_LONGEST_ABBREVIATION = 4  # A person knows what "Wed" stands for, but the model does not.


def with_invention_checked(
    model: SentenceModel, hypotheses: Sequence[Hypothesis]
) -> list[Hypothesis]:
    """The hypotheses, with a `gain` where it is needed, and a problem where that is too low."""
    limits = list(map(_least_gain, hypotheses))
    wanted = {i: x.ids for i, x in enumerate(hypotheses) if x.ids and limits[i] > -math.inf}
    sources = model.encode([_WORDS.sub("...", hypotheses[i].source, count=1) for i in wanted])
    totals = model.engine.log_probabilities(sources, list(wanted.values()))
    checked = list(hypotheses)
    for (index, ids), total in zip(wanted.items(), totals, strict=True):
        each = checked[index]
        gain = each.mean_log_probability - total / len(ids)  # It is NaN if the text is too long.
        is_new = gain < limits[index] and INVENTED.kind not in each.kinds
        problems = (*each.problems, *[INVENTED] * is_new)
        checked[index] = replace(each, gain=gain, problems=problems)
    return checked


def _least_gain(hypothesis: Hypothesis) -> float:
    if hypothesis.mean_log_probability > _SURE:
        return -math.inf
    if hypothesis.origin:
        return _LEAST_GAIN
    if len(hypothesis.source) <= _LONGEST_ABBREVIATION:
        return -math.inf
    is_free = hypothesis.mean_log_probability < _UNLIKE_THE_MODEL
    return _LEAST_GAIN_OF_A_FREE_WORDING if is_free else _LEAST_GAIN_OF_A_GIVEN_TEXT
