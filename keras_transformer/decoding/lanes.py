"""Several batches of searches side by side, as a step's small products cannot keep a CPU busy."""

import concurrent.futures
import os

import keras

from keras_transformer import gpus
from keras_transformer.data.tokenizer import Ids
from keras_transformer.decoding.options import SearchOptions
from keras_transformer.decoding.scheduler import CompiledSearch, Hypotheses, Scheduler

_MOST_LANES = 4  # Each has a batch in memory.


def search_in_lanes(
    compiled: CompiledSearch,
    sources: list[Ids],
    options: SearchOptions,
    batch_size: int,
    limits: list[int] | None = None,
) -> list[Hypotheses]:
    """What one `Scheduler` would find. The sources are dealt out beforehand, so a run repeats."""
    count = _lane_count(len(sources) // (2 * batch_size), options)
    if count == 1:
        return Scheduler(compiled, sources, options, batch_size, limits).run()
    order = sorted(range(len(sources)), key=lambda index: -len(sources[index]))
    shares = [order[lane::count] for lane in range(count)]

    def scheduler(share: list[int]) -> Scheduler:
        own_limits = limits and [limits[index] for index in share]
        return Scheduler(compiled, [sources[i] for i in share], options, batch_size, own_limits)

    lanes = list(map(scheduler, shares))
    found: dict[int, Hypotheses] = {}
    with concurrent.futures.ThreadPoolExecutor(count) as pool:
        try:
            running = {pool.submit(x.run): share for x, share in zip(lanes, shares, strict=True)}
            for done in concurrent.futures.as_completed(running):
                found.update(zip(running[done], done.result(), strict=True))
        finally:  # After Ctrl-C or an error, the pool would wait for all the rest.
            for lane in lanes:
                lane.is_cancelled = True
    return [found[index] for index in range(len(sources))]


def _lane_count(most: int, options: SearchOptions) -> int:
    """torch's steps hold Python's lock, and a sampler's draws must come in one order."""
    backend = keras.backend.backend()
    if most < 2 or backend == "torch" or options.sampler or gpus.is_in_use(backend):
        return 1
    return min(most, os.cpu_count() or 1, _MOST_LANES)
