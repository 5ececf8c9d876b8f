"""Lists of ids in, results out: batching, and the compiled functions of `Inference`."""

import math
import random
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace

import keras
import numpy as np
from keras import ops

from keras_transformer.core.errors import InputError
from keras_transformer.engines import forks
from keras_transformer.engines.inference import Inference
from keras_transformer.engines.keras_search import BatchSearch, bucketed_batches
from keras_transformer.engines.search_options import SCORING_BATCH_SIZE, Keys, SearchOptions
from keras_transformer.generation import sampling
from keras_transformer.generation.compiled import compile_with
from keras_transformer.model.transformer import Transformer
from keras_transformer.text.tokenizer import Ids, Tokenizer, pad

_LONGEST_PAIR = 1024


class KerasEngine:
    """The pipeline's `Engine` for Keras models."""

    def __init__(self, models: Sequence[Transformer], tokenizer: Tokenizer) -> None:
        forks.check_not_forked(keras.backend.backend())
        self.inference = inference = Inference(models, tokenizer)
        self._tokenizer = tokenizer
        self.max_length = inference.max_length
        self.longest_pair = inference.last_position or max(_LONGEST_PAIR, inference.longest_output)
        self._weights = [weight for model in models for weight in model.weights]
        self._batches = BatchSearch(inference)
        self.lane_count = self._batches.lanes.count
        self._log_probability = compile_with(inference.log_probability)
        self._attention = compile_with(inference.attention)

    def limit(self, source_length: int) -> int:
        """The most tokens of a translation."""
        return min(self.inference.limit(source_length), self.inference.last_position or sys.maxsize)

    def up_to_date(self) -> "KerasEngine":
        """This engine, or a new one if the models have gained variables, as they do with LoRA."""
        forks.check_not_forked(keras.backend.backend())
        present = [weight for model in self.inference.models for weight in model.weights]
        if list(map(id, present)) == list(map(id, self._weights)):
            return self
        return KerasEngine(self.inference.models, self._tokenizer)

    def check_sampler(self, sampler: object) -> None:
        """Refuse a keras-nlp sampler that cannot take the place of the beam."""
        sampling.check_keras_nlp_sampler(sampler, self._tokenizer.vocabulary_size)

    def search(
        self, sources: list[Ids], options: SearchOptions, batch_size: int, keys: Keys = ()
    ) -> list[list[tuple[Ids, float]]]:
        """Each source's hypotheses with their scores, best first. Samples are in no order."""
        if not options.is_sampling:
            found = self._batches.search(sources, options, batch_size, [])
        else:
            seed = options.sampling.seed
            if options.sampler is not None:
                seed = sampling.next_seed(options.sampler)
            seed = random.getrandbits(63) if seed is None else seed
            # Each sample is a search of its own, with a beam of 1.
            count, single = options.count, replace(options, beam_size=1, count=1)
            seeds = [[seed, *key, number] for key in keys for number in range(count)]
            repeated = [ids for ids in sources for _ in range(count)]
            samples = self._batches.search(repeated, single, batch_size, seeds)
            groups = (samples[start : start + count] for start in range(0, len(samples), count))
            found = [[each for sample in group for each in sample] for group in groups]
        if not all(found):
            raise InputError(
                "The model's output is not finite. Use float32, or an earlier checkpoint."
            )
        return found

    search_one_batch = search  # One batch always takes only one lane here.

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
            if keras.backend.backend() == "torch":  # It compiles nothing, so padding is pure waste.
                shape = len(group), lengths[group[0]]
            yield indices, [pad([side[i] for i in indices], shape) for side in (sources, labels)]
