"""Searching one batch in stages, between which the batch shrinks or its caches grow."""

import functools
import math

import keras
import numpy as np
from keras import ops

from keras_transformer.core.progress import announce
from keras_transformer.engines.engine import Hypotheses
from keras_transformer.engines.inference import Inference, first_entries
from keras_transformer.engines.search_options import SearchOptions
from keras_transformer.generation.compiled import bucket, compile_with
from keras_transformer.generation.options import GenerationOptions

SMALL_BATCHES = (1, 8)
_SHORTEST_TO_SHRINK = 64


class BatchSearch:
    """Runs the compiled search of an `Inference`. A search's state stays on the device."""

    def __init__(self, inference: Inference) -> None:
        self._inference = inference
        self._compiled = functools.lru_cache(maxsize=64)(compile_with)
        self._shapes: set[tuple[int, ...]] = set()  # The batches that have been compiled.

    def run(
        self, source_ids: np.ndarray, options: SearchOptions, seeds: list[list[int]]
    ) -> list[Hypotheses]:
        """Each row's hypotheses, best first. Sampling needs a seed for each source."""
        inference, (size, length) = self._inference, source_ids.shape
        self._announce_compiling(size, length, options.beam_size)
        sampling = vars(options.sampling)
        fixed, inputs = GenerationOptions(length_penalty=options.length_penalty, **sampling).split()
        inputs["count"] = np.int32(options.count)
        if seeds:
            inputs["draws"] = np.zeros((size, inference.limit(length)), "float32")
            for draws, seed in zip(inputs["draws"], seeds, strict=False):
                np.random.default_rng(seed).random(dtype="float32", out=draws)
        # torch can trace a step, but neither a loop nor the random state of keras-nlp's samplers.
        # Tracing pays off only for a batch of one sentence. A larger batch shrinks as its rows
        # finish, and each new shape would need a new trace.
        by_steps = keras.backend.backend() == "torch" and size == 1 and options.sampler is None
        how = {"options": fixed, "sampler": options.sampler, "just_one_step": by_steps}
        advance = self._compiled(inference.advance, True, by_steps, **how)

        found: list[Hypotheses] = [[] for _ in source_ids]
        owners = kept = np.arange(size, dtype="int32")  # The sentence that each row searches.
        entries = bucket(first_entries(length, options.beam_size))
        tags = [np.full((size, 1), tag, "int32") for tag in options.target_tag]
        search = self._compiled(inference.start, beam_size=options.beam_size)(source_ids, *tags)
        while True:
            sentences, progress = self._compiled(inference.regroup, entries=entries)(search, kept)
            owners = owners[kept]
            if seeds:
                inputs["draws"] = inputs["draws"][kept]
            may_stay_open = _next_batch_size(len(owners), length)
            inputs["may_stay_open"] = np.int32(may_stay_open)
            has_few_open = is_full = False
            while not has_few_open and not is_full:  # Only `by_steps` needs more than one round.
                progress, report = advance(progress, sentences, inputs)
                needed, ids, scores = map(ops.convert_to_numpy, report)
                has_few_open = int(np.count_nonzero(needed)) <= may_stay_open
                is_full = needed.max() > entries
            for row, owner in enumerate(owners):
                found[owner] = _hypotheses(ids[row, : options.count], scores[row])
            if not needed.any():
                return found
            search, entries = (sentences, progress), 2 * entries if is_full else entries
            open_first = np.argsort(needed == 0, kind="stable").astype("int32")
            kept = open_first[:may_stay_open] if has_few_open else open_first

    def _announce_compiling(self, size: int, length: int, beam_size: int) -> None:
        if keras.backend.backend() != "torch" and (size, length, beam_size) not in self._shapes:
            self._shapes.add((size, length, beam_size))
            announce(f"Compiling the search for batches of {size} with up to {length} tokens")


def _next_batch_size(size: int, length: int) -> int:
    """The size to shrink the batch to, once no more than that many rows are unfinished.

    A result of 0 means that the batch does not shrink.
    """
    if keras.backend.backend() == "torch":  # torch compiles nothing, so a new shape is free.
        return 3 * size // 4
    # A batch of short sentences ends too soon after shrinking to repay compiling another shape.
    return SMALL_BATCHES[-1] if size > SMALL_BATCHES[-1] and length >= _SHORTEST_TO_SHRINK else 0


def _hypotheses(ids: np.ndarray, scores: np.ndarray) -> Hypotheses:
    found = zip(ids, scores.tolist(), strict=False)
    return [(np.trim_zeros(row, "b").tolist(), x) for row, x in found if math.isfinite(x)]
