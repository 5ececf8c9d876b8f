"""Lists of ids in, results out: batching, and the compiled functions of `Inference`."""

import math
import sys
from collections.abc import Iterator, Sequence

import numpy as np
from keras import ops

from keras_transformer.data.tokenizer import Ids, Tokenizer, pad
from keras_transformer.decoding import sampling
from keras_transformer.decoding.compiled import bucketed_batches, compile_for_backend
from keras_transformer.decoding.inference import Inference
from keras_transformer.decoding.lanes import search_in_lanes
from keras_transformer.decoding.options import SCORING_BATCH_SIZE, SearchOptions
from keras_transformer.decoding.scheduler import CompiledSearch
from keras_transformer.errors import InputError
from keras_transformer.model.transformer import Transformer

_LONGEST_PAIR = 1024


class KerasEngine:
    """The pipeline's `Engine` for Keras models."""

    def __init__(self, models: Sequence[Transformer], tokenizer: Tokenizer) -> None:
        self.inference = inference = Inference(models, tokenizer)
        self._tokenizer = tokenizer
        self.max_length = inference.max_length
        self.longest_pair = inference.last_position or max(_LONGEST_PAIR, inference.longest_output)
        self._weights = [weight for model in models for weight in model.weights]
        self.compiled_search = CompiledSearch(inference, self._weights)
        self._log_probability = compile_for_backend(self._weights, inference.log_probability)
        self._attention = compile_for_backend(self._weights, inference.attention)

    def limit(self, source_length: int) -> int:
        """The most tokens of a translation."""
        return min(self.inference.limit(source_length), self.inference.last_position or sys.maxsize)

    def up_to_date(self) -> "KerasEngine":
        """A new engine if the models have other variables than were compiled, as LoRA adds."""
        present = [weight for model in self.inference.models for weight in model.weights]
        if list(map(id, present)) == list(map(id, self._weights)):
            return self
        return KerasEngine(self.inference.models, self._tokenizer)

    def check_sampler(self, sampler: object) -> None:
        """Refuse one that cannot take the place of the beam."""
        sampling.check_sampler(sampler, self._tokenizer.vocabulary_size)

    def search(
        self, sources: list[Ids], options: SearchOptions, batch_size: int
    ) -> list[list[tuple[Ids, float]]]:
        """Each source's hypotheses with their scores, best first."""
        found = search_in_lanes(self.compiled_search, sources, options, batch_size)
        if not all(found):
            raise InputError(
                "The model's output is not finite. Use float32, or an earlier checkpoint."
            )
        return found

    def log_probabilities(self, sources: list[Ids], labels: list[Ids]) -> list[float]:
        """The log-probability of each pair's labels, or NaN if the pair is too long."""
        totals = [math.nan] * len(sources)
        for indices, arrays in self._pair_batches(sources, labels):
            found = ops.convert_to_numpy(self._log_probability(*arrays))
            for index, total in zip(indices, found, strict=False):
                totals[index] = float(total)
        return totals

    def attention(
        self, sources: list[Ids], labels: list[Ids]
    ) -> Iterator[tuple[int, list[np.ndarray]]]:
        """A pair's index with its encoder, decoder and cross attention, in any order."""
        for indices, arrays in self._pair_batches(sources, labels):
            encoder, decoder, cross = map(ops.convert_to_numpy, self._attention(*arrays))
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
