"""The pipeline's `Engine` for a CTranslate2 export. Needs no Keras."""

import collections
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_transformer.core.config import penalty
from keras_transformer.core.tokens import END_ID, UNKNOWN_ID
from keras_transformer.engines import forks
from keras_transformer.engines.ctranslate2_runtime import Runtime
from keras_transformer.engines.engine import Engine, Hypotheses, Pairs, Source
from keras_transformer.engines.scheduler import Scheduler
from keras_transformer.engines.search_options import (
    BATCH_SIZE,
    EXTRA_TOKENS,
    SearchOptions,
    is_loop,
)
from keras_transformer.storage.converted_folder import ConvertedModel
from keras_transformer.storage.published.t5_letters import writes_unknown_for_letters
from keras_transformer.text.tokenizer import Ids, Tokenizer

_FEWEST_SENTENCES_FOR_A_CORE = 8  # A smaller batch spends most of its time reading the weights.


class CTranslate2Engine(Engine):
    """CTranslate2 runs its own beam search, whose hypotheses are then ranked by our score.

    With `in_int8`, it quantises the weights of a float32 export as it loads them.
    """

    batch_size = 64  # It drops finished sentences from a batch, so a large one wastes no work.
    _attention_batch_size = BATCH_SIZE

    def __init__(
        self, folder: Path, model: ConvertedModel, tokenizer: Tokenizer, in_int8: bool = False
    ) -> None:
        self._tokenizer, self.in_int8 = tokenizer, in_int8
        self.max_length, self.longest_pair = model.max_length, model.positions
        pieces = tokenizer.pieces(range(tokenizer.vocabulary_size))
        model.check_files(folder, pieces)
        self._runtime = Runtime(folder, in_int8)
        self.device = "CPU" if self._runtime.shared.device == "cpu" else "GPU"
        self.scheduler = Scheduler(self._runtime.lanes, _FEWEST_SENTENCES_FOR_A_CORE)
        self._ids = {piece: index for index, piece in enumerate(pieces)}
        self._banned = [[pieces[index]] for index in tokenizer.banned_ids()]
        self._tag_length = int(tokenizer.tags_the_decoder)

    def up_to_date(self) -> "CTranslate2Engine":
        """Return this engine, as an export never changes. Raise an error in a forked process."""
        forks.check_not_forked("ctranslate2")
        return self

    def limit(self, source_length: int) -> int:
        """The most tokens of a translation."""
        ratio = self._tokenizer.extension.length_ratio or 1
        return min(ratio * source_length + EXTRA_TOKENS, self.longest_pair)

    def _translator(self, batch: list[Any]) -> Any:
        """A batch gets all cores if it is the only work, and otherwise one core."""
        is_alone = self.scheduler.unfinished == len(batch)
        return self._runtime.shared if is_alone else self._runtime.side_by_side()

    def _search(self, options: SearchOptions, batch: list[Source], size: int) -> list[Hypotheses]:
        # CTranslate2 bans the unknown token for a whole batch, so the sentences form two groups.
        translator, groups = self._translator(batch), collections.defaultdict(list)
        for ids, _ in batch:
            groups[self._may_write_unknown(ids)].append(ids)
        found = {x: iter(self._search_batch(translator, own, options)) for x, own in groups.items()}
        return [next(found[self._may_write_unknown(ids)]) for ids, _ in batch]

    def _may_write_unknown(self, source: Ids) -> bool:
        return writes_unknown_for_letters(self._tokenizer) or UNKNOWN_ID in source

    def _search_batch(
        self, translator: Any, sources: list[Ids], options: SearchOptions
    ) -> list[Hypotheses]:
        # Rounding the lengths up to a power of two gives most sentences of a batch one limit.
        limits = [self.limit(1 << len(source).bit_length()) for source in sources]
        tag = self._tokenizer.pieces(options.target_tag)
        results = translator.translate_batch(
            self._pieces(sources),
            [tag] * len(sources) if tag else None,
            beam_size=options.beam_size,
            num_hypotheses=options.beam_size,
            length_penalty=0,
            disable_unk=not self._may_write_unknown(sources[0]),
            suppress_sequences=self._banned,
            max_input_length=0,
            min_decoding_length=1 + len(tag),
            max_decoding_length=max(limits) + len(tag),
            return_scores=True,
            return_end_token=True,
        )
        # CTranslate2 takes one length limit for a batch. A sentence that has run past its own limit
        # is searched again alone, so that its translation does not depend on the other sentences.
        return [
            self._search_batch(translator, [source], options)[0]
            if max(map(len, result.hypotheses)) > limit + len(tag)
            else self._ranked(result, source, options.length_penalty)[: options.count]
            for source, result, limit in zip(sources, results, limits, strict=True)
        ]

    def _ranked(self, result: Any, source: Ids, length_penalty: float) -> Hypotheses:
        hypotheses: dict[tuple[int, ...], float] = {}
        for written, total in zip(result.hypotheses, result.scores, strict=True):
            pieces = written[self._tag_length :]
            ids = [index for piece in pieces if (index := self._ids[piece]) != END_ID]
            ids = ids[: self.limit(len(source)) - 1]
            while is_loop(ids[:-1], source):  # Our search would have ended the loop earlier.
                ids.pop()
            hypotheses.setdefault((*ids, END_ID), total / penalty(len(pieces), length_penalty))
        return sorted(((list(x), y) for x, y in hypotheses.items()), key=lambda each: -each[1])

    def _score(self, batch: Pairs) -> list[float]:
        sides = map(self._pieces, zip(*batch, strict=True))
        results = self._translator(batch).score_batch(*sides, max_input_length=0)
        return [sum(result.log_probs[self._tag_length :]) for result in results]

    def _attend(self, batch: Pairs) -> list[np.ndarray]:
        """CTranslate2 gives the mean of one layer's heads, without the end tokens."""
        sources, labels = zip(*batch, strict=True)
        results = self._translator(batch).translate_batch(
            self._pieces(sources),
            list(map(self._tokenizer.pieces, labels)),
            beam_size=1,
            max_input_length=0,
            max_decoding_length=max(map(len, labels)),
            return_attention=True,
        )
        found = zip(results, labels, strict=True)
        first = self._tag_length
        weights = (np.array(x.attention[0], "float32")[first : len(ids) - 1] for x, ids in found)
        return [np.pad(each, [(0, 1), (0, 1)])[None, None] for each in weights]

    def _pieces(self, sentences: Sequence[Ids]) -> list[list[str]]:
        """The sentences' pieces without the end token, which CTranslate2 adds."""
        return [self._tokenizer.pieces(ids[:-1]) for ids in sentences]
