"""The pipeline's `Engine` for a CTranslate2 export. Needs no Keras."""

import collections
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from keras_transformer.core.config import penalty
from keras_transformer.core.tokens import END_ID, UNKNOWN_ID
from keras_transformer.engines import forks
from keras_transformer.engines.ctranslate2_runtime import Runtime
from keras_transformer.engines.interface import Hypotheses
from keras_transformer.engines.search_options import (
    BATCH_SIZE,
    EXTRA_TOKENS,
    SCORING_BATCH_SIZE,
    Keys,
    SearchOptions,
    is_loop,
)
from keras_transformer.storage.converted_folder import ConvertedModel
from keras_transformer.storage.published.t5_letters import writes_unknown_for_letters
from keras_transformer.text.tokenizer import Ids, Tokenizer

_FEWEST_SENTENCES_FOR_A_CORE = 8  # A smaller batch spends most of its time reading the weights.


class CTranslate2Engine:
    """CTranslate2 runs its own beam search, whose hypotheses are then ranked by our score."""

    def __init__(self, folder: Path, model: ConvertedModel, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self.max_length, self.longest_pair = model.max_length, model.positions
        pieces = tokenizer.pieces(range(tokenizer.vocabulary_size))
        model.check_files(folder, pieces)
        self._runtime = Runtime(folder)
        self.lane_count = self._runtime.lanes.count
        self._ids = {piece: index for index, piece in enumerate(pieces)}
        self._banned = [[pieces[index]] for index in tokenizer.banned_ids()]

    def up_to_date(self) -> "CTranslate2Engine":
        """Return this engine, as an export never changes. Raise an error in a forked process."""
        forks.check_not_forked("ctranslate2")
        return self

    def limit(self, source_length: int) -> int:
        """The most tokens of a translation."""
        ratio = self._tokenizer.extension.length_ratio or 1
        return min(ratio * source_length + EXTRA_TOKENS, self.longest_pair)

    def search(
        self, sources: list[Ids], options: SearchOptions, batch_size: int, keys: Keys = ()
    ) -> list[Hypotheses]:
        """Each source's hypotheses with their scores, best first."""
        fills_all_cores = len(sources) >= _FEWEST_SENTENCES_FOR_A_CORE * self.lane_count
        if fills_all_cores:
            batch_size = min(batch_size, math.ceil(len(sources) / self.lane_count))
        return self._search(sources, options, batch_size, is_side_by_side=fills_all_cores)

    def search_one_batch(
        self, sources: list[Ids], options: SearchOptions, batch_size: int
    ) -> list[Hypotheses]:
        """Like `search` for at most `batch_size` sources, but leave the other lanes free."""
        is_large = len(sources) >= _FEWEST_SENTENCES_FOR_A_CORE
        return self._search(sources, options, batch_size, is_side_by_side=is_large)

    def _search(
        self, sources: list[Ids], options: SearchOptions, batch_size: int, is_side_by_side: bool
    ) -> list[Hypotheses]:
        runtime = self._runtime
        translator = (
            runtime.side_by_side() if is_side_by_side or runtime.is_busy else runtime.shared
        )

        def run(indices: list[int]) -> list[Hypotheses]:
            return self._search_batch(translator, [sources[index] for index in indices], options)

        return runtime.lanes.map(run, list(self._batches(sources, batch_size)))

    def _batches(self, sources: list[Ids], batch_size: int) -> Iterator[list[int]]:
        """The indices of each batch. The longest come first, so that the cores finish together."""
        # CTranslate2 bans the unknown token for a whole batch, so the sentences form two groups.
        groups = collections.defaultdict(list)
        for index in sorted(range(len(sources)), key=lambda index: -len(sources[index])):
            groups[self._may_write_unknown(sources[index])].append(index)
        for indices in groups.values():
            parts = np.array_split(indices, math.ceil(len(indices) / batch_size))
            yield from (part.tolist() for part in parts)

    def _may_write_unknown(self, source: Ids) -> bool:
        return writes_unknown_for_letters(self._tokenizer) or UNKNOWN_ID in source

    def _search_batch(
        self, translator: Any, sources: list[Ids], options: SearchOptions
    ) -> list[Hypotheses]:
        # Rounding the lengths up to a power of two gives most sentences of a batch one limit.
        limits = [self.limit(1 << len(source).bit_length()) for source in sources]
        results = translator.translate_batch(
            self._pieces(sources),
            beam_size=options.beam_size,
            num_hypotheses=options.beam_size,
            length_penalty=0,
            disable_unk=not self._may_write_unknown(sources[0]),
            suppress_sequences=self._banned,
            max_input_length=0,
            max_decoding_length=max(limits),
            return_scores=True,
            return_end_token=True,
        )
        # CTranslate2 takes one length limit for a batch. A sentence that has run past its own limit
        # is searched again alone, so that its translation does not depend on the other sentences.
        return [
            self._search_batch(translator, [source], options)[0]
            if max(map(len, result.hypotheses)) > limit
            else self._ranked(result, source, options.length_penalty)[: options.count]
            for source, result, limit in zip(sources, results, limits, strict=True)
        ]

    def _ranked(self, result: Any, source: Ids, length_penalty: float) -> Hypotheses:
        hypotheses: dict[tuple[int, ...], float] = {}
        for pieces, total in zip(result.hypotheses, result.scores, strict=True):
            ids = [index for piece in pieces if (index := self._ids[piece]) != END_ID]
            ids = ids[: self.limit(len(source)) - 1]
            while is_loop(ids[:-1], source):  # Our search would have ended the loop earlier.
                ids.pop()
            hypotheses.setdefault((*ids, END_ID), total / penalty(len(pieces), length_penalty))
        return sorted(((list(x), y) for x, y in hypotheses.items()), key=lambda each: -each[1])

    def log_probabilities(self, sources: list[Ids], labels: list[Ids]) -> list[float]:
        """The log-probability of each pair's labels, or NaN if the pair is too long."""
        pairs = enumerate(zip(sources, labels, strict=True))
        fitting = [index for index, pair in pairs if max(map(len, pair)) <= self.longest_pair]
        sides = (self._pieces([side[index] for index in fitting]) for side in (sources, labels))
        results = self._runtime.shared.score_batch(
            *sides, max_batch_size=SCORING_BATCH_SIZE, max_input_length=0
        )
        totals = {index: sum(x.log_probs) for index, x in zip(fitting, results, strict=True)}
        return [totals.get(index, math.nan) for index in range(len(sources))]

    def attention(
        self, sources: list[Ids], labels: list[Ids]
    ) -> Iterator[tuple[int, list[np.ndarray]]]:
        """Yield each pair's index and its cross attention, shaped as one layer with one head."""
        results = self._runtime.shared.translate_batch(
            self._pieces(sources),
            [self._tokenizer.pieces(ids) for ids in labels],
            max_batch_size=BATCH_SIZE,
            beam_size=1,
            max_input_length=0,
            max_decoding_length=max(map(len, labels), default=1),
            return_attention=True,
        )
        for index, result in enumerate(results):
            # CTranslate2 leaves out the end tokens.
            weights = np.array(result.attention[0], "float32")[: len(labels[index]) - 1]
            yield index, [np.pad(weights, [(0, 1), (0, 1)])[None, None]]

    def _pieces(self, sentences: list[Ids]) -> list[list[str]]:
        """The sentences' pieces without the end token, which CTranslate2 adds."""
        return [self._tokenizer.pieces(ids[:-1]) for ids in sentences]
