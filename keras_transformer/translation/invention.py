"""Telling whether a translation has anything to do with its source, by asking the model.

The model scores the translation twice: with its source, and with a source without words. The gain
is the first score minus the second, in nats for each token. An invented translation gains little.
The idea is close to the source-contrastive decoding of Sennrich, Vamvas and Mohammadshahi (2024).
"""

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
# A person's translation gains less than the model's, so it has lower limits: one for each token,
# and one for the whole text.
_LEAST_GAIN_OF_A_GIVEN_TEXT, _LEAST_TOTAL_OF_A_GIVEN_TEXT = 0.5, 8.0
# A stock phrase has a mean log-probability above this even without a source. It may well be another
# model's invention, so it must gain more.
_STOCK_PHRASE, _LEAST_GAIN_OF_A_STOCK_PHRASE = -2.7, 1.5
_LONGEST_ABBREVIATION = 4  # A person knows what "Wed" stands for, but the model does not.


def with_invention_checked(
    model: SentenceModel, hypotheses: Sequence[Hypothesis]
) -> list[Hypothesis]:
    """The hypotheses, with a `gain` where it is needed, and a problem where that is too low."""
    wanted = {index: each.ids for index, each in enumerate(hypotheses) if _is_doubtful(each)}
    sources = model.encode([_WORDS.sub("...", hypotheses[i].source, count=1) for i in wanted])
    totals = model.engine.log_probabilities(sources, model.tagged(wanted.values()))
    checked = list(hypotheses)
    for (index, ids), total in zip(wanted.items(), totals, strict=True):
        each, without_source = checked[index], total / len(ids)
        gain = each.mean_log_probability - without_source  # It is NaN if the text is too long.
        is_invented = gain < _least_gain(each, without_source)
        checked[index] = replace(each, gain=gain).with_new_kinds([INVENTED] * is_invented)
    return checked


def _is_doubtful(hypothesis: Hypothesis) -> bool:
    """Whether the hypothesis needs the second pass. One without an origin is a person's."""
    is_abbreviation = not hypothesis.origin and len(hypothesis.source) <= _LONGEST_ABBREVIATION
    return bool(hypothesis.ids) and hypothesis.mean_log_probability <= _SURE and not is_abbreviation


def _least_gain(hypothesis: Hypothesis, without_source: float) -> float:
    if hypothesis.origin:
        return _LEAST_GAIN
    is_stock = without_source > _STOCK_PHRASE
    least = _LEAST_GAIN_OF_A_STOCK_PHRASE if is_stock else _LEAST_GAIN_OF_A_GIVEN_TEXT
    return max(least, _LEAST_TOTAL_OF_A_GIVEN_TEXT / len(hypothesis.ids))
