"""Making a text's n-best list from the n-best lists of its parts."""

import heapq
from collections.abc import Sequence
from typing import TypeVar

from keras_transformer.engines.search_options import SearchOptions
from keras_transformer.text.segment import Translation
from keras_transformer.translation.results import Result

Choice = TypeVar("Choice", bound=Result | Translation)


def combine(choices: Sequence[Sequence[Choice]], options: SearchOptions) -> list[list[Choice]]:
    """The best ways to take one choice for each part, best first. The parts' scores add up."""
    if options.is_sampling:  # The first sample of each part goes together, then the second.
        samples = [[own[index % len(own)] for own in choices] for index in range(options.count)]
        return sorted(samples, key=lambda sample: -sum(each.score for each in sample))
    totals, steps = [0.0], []
    for own in choices:
        sums = [(x + y.score, index, y) for index, x in enumerate(totals) for y in own]
        steps.append(heapq.nlargest(options.count, sums, key=lambda each: each[0]))
        totals = [total for total, _, _ in steps[-1]]
    combinations = []
    for index in range(len(totals)):
        backwards, parent = [], index
        for step in reversed(steps):
            _, parent, choice = step[parent]
            backwards.append(choice)
        combinations.append(backwards[::-1])
    return combinations
