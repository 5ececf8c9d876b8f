"""Lists of ids in, results out: batching, and the compiled functions of `Inference`."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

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
        self._searches: dict[SearchOptions, Callable[..., Any]] = {}

    def search(
        self, sources: list[Ids], options: SearchOptions, batch_size: int
    ) -> list[list[tuple[Ids, float]]]:
        """Each source's hypotheses with their scores, best first."""
        if options not in self._searches:
            search = functools.partial(self.inference.search, options=options)
            self._searches[options] = self._compile(search)
        lengths = [len(ids) for ids in sources]
        found: list[list[tuple[Ids, float]]] = [[] for _ in sources]
        for indices, shape in bucketed_batches(
            lengths, batch_size, max([self.max_length, *lengths])
        ):
            seeds = draw_seeds(options.sampler, shape[1] + EXTRA_TOKENS) if options.sampler else []
            ids, scores = self._searches[options](pad([sources[i] for i in indices], shape), *seeds)
            for index, rows, row_scores in zip(indices, ids, scores.tolist(), strict=False):
                found[index] = [
                    (row[row != PAD_ID].tolist(), score)
                    for row, score in zip(rows, row_scores, strict=True)
                    if math.isfinite(score)
                ]
                if not found[index]:
                    raise InputError(
                        "The model's output is not finite. Use float32, or an earlier checkpoint."
                    )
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
