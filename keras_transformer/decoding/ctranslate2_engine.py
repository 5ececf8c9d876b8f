"""The pipeline's `Engine` for a CTranslate2 export. Needs no Keras."""

import collections
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from keras_transformer.config import penalty
from keras_transformer.converted_folder import ConvertedModel
from keras_transformer.data.tokenizer import Ids, Tokenizer
from keras_transformer.decoding.options import (
    BATCH_SIZE,
    EXTRA_TOKENS,
    SCORING_BATCH_SIZE,
    Keys,
    SearchOptions,
    is_loop,
)
from keras_transformer.errors import require
from keras_transformer.tokens import END_ID, UNKNOWN_ID


class CTranslate2Engine:
    """CTranslate2 runs its own beam search, whose hypotheses are then ranked by our score."""

    def __init__(self, folder: Path, model: ConvertedModel, tokenizer: Tokenizer) -> None:
        ctranslate2 = require("ctranslate2", str(folder), "ctranslate2", "ctranslate2")
        try:
            self._translator = ctranslate2.Translator(str(folder), device="auto")
        except (RuntimeError, ValueError) as error:
            raise model.damage_error(folder, error) from error
        self._tokenizer = tokenizer
        self.max_length, self.longest_pair = model.max_length, model.positions
        pieces = tokenizer.pieces(range(tokenizer.vocabulary_size))
        self._ids = {piece: index for index, piece in enumerate(pieces)}
        self._banned = [[pieces[index]] for index in tokenizer.banned_ids()]

    def up_to_date(self) -> "CTranslate2Engine":
        """This engine: an export never changes."""
        return self

    def limit(self, source_length: int) -> int:
        """The most tokens of a translation."""
        ratio = self._tokenizer.extension.length_ratio or 1
        return min(ratio * source_length + EXTRA_TOKENS, self.longest_pair)

    def search(
        self, sources: list[Ids], options: SearchOptions, batch_size: int, keys: Keys = ()
    ) -> list[list[tuple[Ids, float]]]:
        """Each source's hypotheses with their scores, best first."""
        # A call has one length limit. Grouping by length keeps that limit independent of the other
        # sentences.
        groups = collections.defaultdict(list)
        for index, ids in enumerate(sources):
            groups[len(ids).bit_length(), UNKNOWN_ID in ids].append(index)
        found = {}
        for (bits, has_unknown), indices in groups.items():
            results = self._translator.translate_batch(
                self._pieces([sources[index] for index in indices]),
                max_batch_size=batch_size,
                beam_size=options.beam_size,
                num_hypotheses=options.beam_size,
                length_penalty=0,
                disable_unk=not has_unknown,
                suppress_sequences=self._banned,
                max_input_length=0,
                max_decoding_length=self.limit(1 << bits),
                return_scores=True,
                return_end_token=True,
            )
            for index, result in zip(indices, results, strict=True):
                ranked = self._ranked(result, sources[index], options.length_penalty)
                found[index] = ranked[: options.count]
        return [found[index] for index in range(len(sources))]

    def _ranked(self, result: Any, source: Ids, length_penalty: float) -> list[tuple[Ids, float]]:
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
        results = self._translator.score_batch(
            *sides, max_batch_size=SCORING_BATCH_SIZE, max_input_length=0
        )
        totals = {index: sum(x.log_probs) for index, x in zip(fitting, results, strict=True)}
        return [totals.get(index, math.nan) for index in range(len(sources))]

    def attention(
        self, sources: list[Ids], labels: list[Ids]
    ) -> Iterator[tuple[int, list[np.ndarray]]]:
        """A pair's index with its cross attention alone, as one head of one layer."""
        results = self._translator.translate_batch(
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
