"""Lists of ids in, results out: batching, and the compiled functions of `Inference`."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np

from keras_transformer.data.tokenizer import Tokenizer, pad
from keras_transformer.decoding.compiled import bucketed_batches, compile_for_backend
from keras_transformer.decoding.inference import Inference
from keras_transformer.decoding.options import EXTRA_TOKENS, SCORING_BATCH_SIZE, SearchOptions
from keras_transformer.decoding.sampling import draw_seeds
from keras_transformer.errors import InputError
from keras_transformer.model.transformer import Transformer
from keras_transformer.tokens import PAD_ID

Ids = list[int]
FIRST_STEPS = 16
_LONGEST_PAIR = 1024


class Engine:
    """`max_length` limits a source to translate, and `longest_pair` both sides of a given pair."""

    def __init__(self, models: Sequence[Transformer], tokenizer: Tokenizer) -> None:
        self.inference = Inference(models, tokenizer)
        self.max_length: int = min(model.get_config()["max_length"] for model in models)
        self.longest_pair = self.inference.last_position or max(
            _LONGEST_PAIR, self.max_length + EXTRA_TOKENS
        )
        self._compile = functools.partial(
            compile_for_backend, [weight for model in models for weight in model.weights]
        )
        self._log_probability = self._compile(self.inference.log_probability)
        self._attention = self._compile(self.inference.attention)
        self._searches: dict[tuple[SearchOptions, int], Callable[..., Any]] = {}

    def search(
        self, sources: list[Ids], options: SearchOptions, batch_size: int
    ) -> list[list[tuple[Ids, float]]]:
        """Each source's hypotheses with their scores, best first."""
        # A fixed-size cache costs by its size, and few sentences need all of it. So they first get
        # a short one. A sampler does not: to draw the long ones again would favour short ones.
        is_short = keras.backend.backend() != "torch" and options.sampler is None
        found = self._search(
            sources, options, batch_size, FIRST_STEPS if is_short else EXTRA_TOKENS
        )
        rest = [index for index in range(len(sources)) if index not in found]
        again = self._search([sources[i] for i in rest], options, min(batch_size, 8), EXTRA_TOKENS)
        found |= {rest[place]: hypotheses for place, hypotheses in again.items()}
        if not all(found.get(index) for index in range(len(sources))):
            raise InputError(
                "The model's output is not finite. Use float32, or an earlier checkpoint."
            )
        return [found[index] for index in range(len(sources))]

    def _search(
        self, sources: list[Ids], options: SearchOptions, batch_size: int, extra_steps: int
    ) -> dict[int, list[tuple[Ids, float]]]:
        """Of those sources whose search ended within `extra_steps` beyond their padded length."""
        if (options, extra_steps) not in self._searches:
            search = functools.partial(
                self.inference.search, options=options, extra_steps=extra_steps
            )
            self._searches[options, extra_steps] = self._compile(search)
        lengths, found = [len(ids) for ids in sources], {}
        for indices, shape in bucketed_batches(
            lengths, batch_size, max([self.max_length, *lengths])
        ):
            seeds = draw_seeds(options.sampler, shape[1] + extra_steps) if options.sampler else []
            results = self._searches[options, extra_steps](
                pad([sources[i] for i in indices], shape), *seeds
            )
            for index, rows, scores, needs_more in zip(indices, *results, strict=False):
                if not needs_more:
                    pairs = zip(rows, scores.tolist(), strict=True)
                    found[index] = [
                        (ids[ids != PAD_ID].tolist(), x) for ids, x in pairs if math.isfinite(x)
                    ]
        return found

    def log_probabilities(self, sources: list[Ids], labels: list[Ids]) -> list[float]:
        """NaN for a pair that is too long."""
        totals = [math.nan] * len(sources)
        for indices, arrays in self._pair_batches(sources, labels):
            for index, total in zip(indices, self._log_probability(*arrays), strict=False):
                totals[index] = float(total)
        return totals

    def attention(
        self, sources: list[Ids], labels: list[Ids]
    ) -> Iterator[tuple[int, list[np.ndarray]]]:
        """A pair's index with its encoder, decoder and cross attention, in any order."""
        for indices, arrays in self._pair_batches(sources, labels):
            encoder, decoder, cross = self._attention(*arrays)
            for row, index in enumerate(indices):
                source, target = slice(len(sources[index])), slice(len(labels[index]))
                yield (
                    index,
                    [
                        encoder[row, ..., source, source].copy(),
                        decoder[row, ..., target, target].copy(),
                        cross[row, ..., target, source].copy(),
                    ],
                )

    def _pair_batches(
        self, sources: list[Ids], labels: list[Ids]
    ) -> Iterator[tuple[list[int], list[np.ndarray]]]:
        lengths = [max(map(len, pair)) for pair in zip(sources, labels, strict=True)]
        fitting = [index for index, length in enumerate(lengths) if length <= self.longest_pair]
        for group, shape in bucketed_batches(
            [lengths[index] for index in fitting], SCORING_BATCH_SIZE, self.longest_pair
        ):
            indices = [fitting[member] for member in group]
            yield indices, [pad([side[i] for i in indices], shape) for side in (sources, labels)]
