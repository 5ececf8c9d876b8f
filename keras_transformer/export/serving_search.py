"""`Inference`'s search within a graph: finished rows leave, and the cache grows as it fills."""

from typing import Any

import tensorflow as tf

from keras_transformer.engines.inference import Inference, Report, first_entries
from keras_transformer.engines.keras_search import SMALL_BATCHES
from keras_transformer.engines.search_options import BATCH_SIZE, SearchOptions
from keras_transformer.generation.compiled import bucket
from keras_transformer.generation.options import GenerationOptions
from keras_transformer.layers.common import State, Tensor, resize

_ENTRIES_IN_A_STAGE = 24
_SHORTEST_XLA_LENGTH = 32


def xla_shapes(max_length: int) -> tuple[list[int], list[int]]:
    """The batch sizes and the source lengths for which XLA compiles the search."""
    lengths = (max(bucket(length), _SHORTEST_XLA_LENGTH) for length in range(1, max_length + 1))
    return [*SMALL_BATCHES, BATCH_SIZE], sorted({min(each, max_length) for each in lengths})


class GraphSearch:
    """Searches in stages. With XLA, the first stage is compiled, and plain ops finish the rest."""

    def __init__(self, inference: Inference, options: SearchOptions, use_xla: bool) -> None:
        self._inference, self._options = inference, options
        shapes = (None, None), (None, inference.tag_length), ()
        inputs = [tf.TensorSpec(shape, "int32") for shape in shapes]

        def traced(function: Any, **more: bool) -> Any:
            return tf.function(function, input_signature=inputs, autograph=False, **more)

        self._compiled_stage = traced(self._first_stage, jit_compile=True) if use_xla else None
        # `search(source_ids, tags, count)` gives ids, `(batch, beam, longest output)`, and scores.
        self.search = traced(self._search)

    def _search(self, source_ids: Tensor, tags: Tensor, count: Tensor) -> list[Tensor]:
        inference, beam_size = self._inference, self._options.beam_size
        batch = tf.shape(source_ids)[0]

        def results(report: Report) -> list[Tensor]:
            ids = resize(report.ids, 2, inference.longest_output)
            return [
                tf.ensure_shape(ids, (None, beam_size, inference.longest_output)),
                report.scores,
            ]

        def stage(
            needed: Tensor, rows: Tensor, search: State, found: list[Tensor]
        ) -> tuple[Any, ...]:
            kept = tf.cast(tf.where(needed)[:, 0], "int32")
            rows, entries = tf.gather(rows, kept), tf.reduce_max(needed) + _ENTRIES_IN_A_STAGE
            search = inference.regroup(search, kept, entries=entries)
            # Dropping a row copies all other rows, so a stage runs until an eighth have finished.
            search, report = self._advance(search, (7 * tf.size(rows) - 1) // 8, count)
            pairs = zip(found, results(report), strict=True)
            found = [tf.tensor_scatter_nd_update(old, rows[:, None], new) for old, new in pairs]
            return report.entries_needed, rows, search, found

        if self._compiled_stage:
            padded = self._in_xla_shape(source_ids)
            search, report = self._compiled_stage(
                padded, resize(tags, 0, tf.shape(padded)[0]), count
            )
        else:
            search = inference.start(source_ids, tags, beam_size=beam_size)
            if inference.tag_length:  # The loop needs a cache whose size is not a constant.
                search = inference.regroup(search, tf.range(batch), entries=tf.shape(source_ids)[1])
            nothing = search[1].beams.finished
            report = Report(
                tf.fill((batch,), beam_size + inference.tag_length), nothing.ids, nothing.scores
            )
        rows = tf.range(tf.size(report.entries_needed))
        start = report.entries_needed, rows, search, results(report)
        # A cache's axis of entries may start with size 0, and no other axis does. Declaring such an
        # axis as unknown lets the loop enlarge the cache.
        shapes = tf.nest.map_structure(lambda x: tf.TensorShape(n or None for n in x.shape), start)
        *_, found = tf.while_loop(
            lambda needed, *_: tf.reduce_any(needed > 0), stage, start, shapes
        )
        return [each[:batch] for each in found]

    def _first_stage(self, source_ids: Tensor, tags: Tensor, count: Tensor) -> tuple[State, Report]:
        (batch, length), beam_size = tf.unstack(tf.shape(source_ids)), self._options.beam_size
        entries = first_entries(length, beam_size, tf.maximum)
        search = self._inference.start(source_ids, tags, beam_size=beam_size)
        search = self._inference.regroup(search, tf.range(batch), entries=entries)
        return self._advance(search, batch // 8, count)

    def _advance(self, search: State, may_stay_open: Tensor, count: Tensor) -> tuple[State, Report]:
        sentences, progress = search
        options, inputs = GenerationOptions(length_penalty=self._options.length_penalty).split()
        inputs |= {"count": count, "may_stay_open": may_stay_open}
        progress, report = self._inference.advance(progress, sentences, inputs, options=options)
        return (sentences, progress), report

    def _in_xla_shape(self, source_ids: Tensor) -> Tensor:
        for axis, sizes in enumerate(xla_shapes(self._inference.max_length)):
            place = tf.searchsorted(sizes, [tf.shape(source_ids)[axis]])[0]
            source_ids = resize(source_ids, axis, tf.gather(sizes, place))
        return source_ids
