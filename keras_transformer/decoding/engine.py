"""Lists of ids in, results out: batching, and the compiled functions of `Inference`."""

import functools
import math
import sys
from collections.abc import Iterator, Sequence

import keras
import numpy as np

from keras_transformer.data.tokenizer import Ids, Tokenizer, pad
from keras_transformer.decoding.compiled import bucketed_batches, compile_for_backend
from keras_transformer.decoding.inference import Inference
from keras_transformer.decoding.options import SCORING_BATCH_SIZE, SearchOptions
from keras_transformer.decoding.sampling import draw_seeds
from keras_transformer.errors import InputError
from keras_transformer.model.transformer import Transformer
from keras_transformer.tokens import PAD_ID

FIRST_STEPS = 16
_LONGEST_PAIR = 1024


class KerasEngine:
    """The pipeline's `Engine` for Keras models."""

    def __init__(self, models: Sequence[Transformer], tokenizer: Tokenizer) -> None:
        self.inference = inference = Inference(models, tokenizer)
        self.max_length = inference.max_length
        self.longest_pair = inference.last_position or max(_LONGEST_PAIR, inference.longest_output)
        self._weights = [weight for model in models for weight in model.weights]
        jit = functools.partial(compile_for_backend, self._weights)
        self._log_probability = jit(inference.log_probability)
        self._attention = jit(inference.attention)
        self._compiled_search = functools.cache(
            lambda **fixed: jit(functools.partial(inference.search, **fixed))
        )

    def limit(self, source_length: int) -> int:
        """The most tokens of a translation."""
        return min(self.inference.limit(source_length), self.inference.last_position or sys.maxsize)

    def is_current(self) -> bool:
        """Whether the models have just the variables that were compiled. LoRA adds others."""
        present = [weight for model in self.inference.models for weight in model.weights]
        return list(map(id, present)) == list(map(id, self._weights))

    def search(
        self, sources: list[Ids], options: SearchOptions, batch_size: int
    ) -> list[list[tuple[Ids, float]]]:
        """Each source's hypotheses with their scores, best first."""
        # A fixed cache costs time by its size, and few sentences fill it, so the first pass gets a
        # short one. Not in sampling: drawing the long ones again would favour short translations.
        is_short = keras.backend.backend() != "torch" and options.sampler is None
        first_steps = FIRST_STEPS if is_short else None
        found = self._search(sources, options, batch_size, first_steps)
        rest = [index for index in range(len(sources)) if index not in found]
        again = self._search([sources[i] for i in rest], options, min(batch_size, 8), None)
        found |= {rest[place]: hypotheses for place, hypotheses in again.items()}
        if not all(found.get(index) for index in range(len(sources))):
            raise InputError(
                "The model's output is not finite. Use float32, or an earlier checkpoint."
            )
        return [found[index] for index in range(len(sources))]

    def _search(
        self, sources: list[Ids], options: SearchOptions, batch_size: int, extra_steps: int | None
    ) -> dict[int, list[tuple[Ids, float]]]:
        """The results of the searches that are not broken off after `extra_steps`."""
        search = self._compiled_search(options=options, extra_steps=extra_steps)
        lengths, found = [len(ids) for ids in sources], {}
        longest = max([self.max_length, *lengths])
        for indices, shape in bucketed_batches(lengths, batch_size, longest):
            steps = self.inference.limit(shape[1])
            seeds = draw_seeds(options.sampler, steps) if options.sampler else []
            results = search(pad([sources[i] for i in indices], shape), *seeds)
            for index, rows, scores, needs_more in zip(indices, *results, strict=False):
                if not needs_more:
                    pairs = zip(rows, scores.tolist(), strict=True)
                    found[index] = [
                        (ids[ids != PAD_ID].tolist(), x) for ids, x in pairs if math.isfinite(x)
                    ]
        return found

    def log_probabilities(self, sources: list[Ids], labels: list[Ids]) -> list[float]:
        """The log-probability of each pair's labels, or NaN if the pair is too long."""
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
                source, target = len(sources[index]), len(labels[index])
                maps = (encoder, source, source), (decoder, target, target), (cross, target, source)
                yield (
                    index,
                    [each[row, ..., :queries, :keys].copy() for each, queries, keys in maps],
                )

    def _pair_batches(
        self, sources: list[Ids], labels: list[Ids]
    ) -> Iterator[tuple[list[int], list[np.ndarray]]]:
        lengths = [max(map(len, pair)) for pair in zip(sources, labels, strict=True)]
        fitting = [index for index, length in enumerate(lengths) if length <= self.longest_pair]
        lengths = [lengths[index] for index in fitting]
        for group, shape in bucketed_batches(lengths, SCORING_BATCH_SIZE, self.longest_pair):
            indices = [fitting[member] for member in group]
            yield indices, [pad([side[i] for i in indices], shape) for side in (sources, labels)]
