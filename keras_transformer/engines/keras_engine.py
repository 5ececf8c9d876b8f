"""The `Engine` for Keras models, which runs the compiled functions of `Inference`."""

import sys
from collections.abc import Sequence

import keras
import numpy as np
from keras import ops

from keras_transformer.core import cpus, gpus
from keras_transformer.core.errors import InputError
from keras_transformer.engines import forks
from keras_transformer.engines.engine import Engine, Hypotheses, Pairs, Source
from keras_transformer.engines.inference import Inference
from keras_transformer.engines.keras_search import SMALL_BATCHES, BatchSearch
from keras_transformer.engines.scheduler import Scheduler
from keras_transformer.engines.search_options import SCORING_BATCH_SIZE, SearchOptions
from keras_transformer.generation.compiled import bucket, compile_with
from keras_transformer.model.transformer import Transformer
from keras_transformer.text.tokenizer import Ids, Tokenizer, pad

_LONGEST_PAIR = 1024
_MOST_LANES = 4  # Each lane needs memory for its batch.


class KerasEngine(Engine):
    """Runs one model or an ensemble. It pads each batch to one of a few compiled shapes."""

    def __init__(self, models: Sequence[Transformer], tokenizer: Tokenizer) -> None:
        for model in models:
            _check_match(model, tokenizer)
        forks.check_not_forked(backend := keras.backend.backend())
        self.models, self._tokenizer = models, tokenizer
        self.inference = inference = Inference(models, tokenizer)
        self.max_length = inference.max_length
        self.longest_pair = inference.last_position or max(_LONGEST_PAIR, inference.longest_output)
        # One batch's steps cannot keep all cores busy. But a GPU needs no second batch, and torch's
        # steps hold Python's global lock.
        has_one_lane = backend == "torch" or gpus.is_in_use(backend)
        self.scheduler = Scheduler(1 if has_one_lane else min(cpus.count(), _MOST_LANES))
        self._weights = [weight for model in models for weight in model.weights]
        self._batches = BatchSearch(inference)
        self._log_probability = compile_with(inference.log_probability)
        self._attention = compile_with(inference.attention)

    def limit(self, source_length: int) -> int:
        """The most tokens of a translation."""
        return min(self.inference.limit(source_length), self.inference.last_position or sys.maxsize)

    def up_to_date(self) -> "KerasEngine":
        """This engine, or a new one if the models have gained variables, as they do with LoRA."""
        forks.check_not_forked(keras.backend.backend())
        present = [weight for model in self.models for weight in model.weights]
        if list(map(id, present)) == list(map(id, self._weights)):
            return self
        return KerasEngine(self.models, self._tokenizer)

    def on_keras(self, purpose: str) -> "KerasEngine":
        """This engine."""
        return self

    def _search(self, options: SearchOptions, batch: list[Source], size: int) -> list[Hypotheses]:
        source_ids = pad(
            [ids for ids, _ in batch], _shape([x for x, _ in batch], size, self.max_length)
        )
        seeds = [seed for _, seed in batch if seed]
        found = self._batches.run(source_ids, options, seeds)[: len(batch)]
        if not all(found):
            raise InputError(
                "The model's output is not finite. Use float32, or an earlier checkpoint."
            )
        return found

    def _score(self, batch: Pairs) -> list[float]:
        totals = ops.convert_to_numpy(self._log_probability(*self._padded(batch)))
        return list(map(float, totals[: len(batch)]))

    def _attend(self, batch: Pairs) -> list[np.ndarray]:
        return [cross for _, _, cross in self.attention(batch)]

    def attention(self, batch: Pairs) -> list[list[np.ndarray]]:
        """The encoder, decoder and cross attention of each of a few pairs."""
        encoder, decoder, cross = map(ops.convert_to_numpy, self._attention(*self._padded(batch)))
        found, tag = [], self.inference.tag_length
        for row, (source, target) in enumerate(map(len, pair) for pair in batch):
            read, written = slice(source), slice(tag, target)
            maps = (encoder, read, read), (decoder, written, written), (cross, written, read)
            found.append([each[row, ..., queries, keys].copy() for each, queries, keys in maps])
            if tag:  # The start token and the tag count as one token.
                found[-1][1][..., 0] += decoder[row, ..., written, 0]
        return found

    def _padded(self, batch: Pairs) -> list[np.ndarray]:
        longer = [max(pair, key=len) for pair in batch]
        shape = _shape(longer, SCORING_BATCH_SIZE, self.longest_pair)
        if keras.backend.backend() == "torch":  # It compiles nothing, so padding is pure waste.
            shape = len(batch), max(map(len, longer))
        return [pad(side, shape) for side in zip(*batch, strict=True)]


def _shape(sentences: list[Ids], batch_size: int, longest: int) -> tuple[int, int]:
    """The compiled shape that holds the sentences."""
    rows = min([batch_size, *(size for size in SMALL_BATCHES if size >= len(sentences))])
    length = max(map(len, sentences))
    return rows, min(bucket(length), max(length, longest))


def _check_match(model: Transformer, tokenizer: Tokenizer) -> None:
    if not isinstance(model, Transformer) or not isinstance(tokenizer, Tokenizer):
        raise InputError(
            "Translator takes a keras_transformer.Transformer and a Tokenizer, but received "
            f"{type(model).__name__} and {type(tokenizer).__name__}. "
            "Tokenizer.load reads a SentencePiece model."
        )
    if (size := model.config.vocabulary_size) != tokenizer.vocabulary_size:
        raise InputError(
            f"The model has {size} ids but the tokenizer has {tokenizer.vocabulary_size}. "
            "Use the tokenizer that the model was trained with."
        )
