"""Search, scoring and attention on padded ids, for `Translator` and the SavedModel alike."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from keras_transformer.core.tokens import END_ID, PAD_ID, START_ID, UNKNOWN_ID
from keras_transformer.engines.loops import is_looping, longest_runs
from keras_transformer.engines.search_options import EXTRA_TOKENS
from keras_transformer.generation.options import GenerationOptions
from keras_transformer.generation.sampling import keras_nlp_sampler
from keras_transformer.generation.search import IMPOSSIBLE, Beams
from keras_transformer.generation.stepper import Sources
from keras_transformer.layers.cache import History
from keras_transformer.layers.common import Tensor
from keras_transformer.model.loss import cross_entropy, token_weights
from keras_transformer.model.target_generator import encoded, learned_length, stepper_of
from keras_transformer.model.transformer import Transformer
from keras_transformer.storage.published.t5_letters import writes_unknown_for_letters
from keras_transformer.text.tokenizer import Tokenizer

_MUST_END = 4  # The last row of the table of bans.


class Sentences(NamedTuple):
    """What a search only reads. Here and in `Progress`, each tensor has a row for each sentence."""

    may_write_unknown: Tensor
    longest_runs: Tensor
    sources: list[Sources]  # One for each model.


class Progress(NamedTuple):
    """What a search changes."""

    beams: Beams
    histories: list[History]  # One for each model.


class Report(NamedTuple):
    """How far each row's search has come."""

    entries_needed: Tensor  # The cache size for the next step, or 0 if the row's search is over.
    ids: Tensor  # (batch, beam, length): the finished hypotheses, best first
    scores: Tensor


def first_entries(length: Tensor, beam_size: int, maximum: Any = max) -> Tensor:
    """A cache size that holds most translations of sources that are padded to `length`."""
    return maximum(2 * length, 16 * beam_size)


class Inference:
    """Runs one model, or an ensemble in which each token gets the mean of their probabilities."""

    def __init__(self, models: Sequence[Transformer], tokenizer: Tokenizer) -> None:
        self.models = models
        self._steppers = list(map(stepper_of, models))
        self.max_length = min(model.config.max_length for model in models)
        self._length_ratio = tokenizer.extension.length_ratio or 1
        self.tag_length = int(tokenizer.tags_the_decoder)
        self._has_unknowns = tokenizer.has_unknowns
        self._writes_unknown_for_letters = writes_unknown_for_letters(tokenizer)
        self.longest_output = self.limit(self.max_length)
        self.last_position = min(filter(None, map(learned_length, models)), default=None)
        self._bans = ops.convert_to_tensor(_table_of_bans(tokenizer))

    def limit(self, source_length: Tensor | int) -> Tensor | int:
        """The most tokens of a translation."""
        return self._length_ratio * source_length + EXTRA_TOKENS

    def start(
        self, source_ids: Tensor, tags: Tensor | None = None, *, beam_size: int
    ) -> tuple[Sentences, Progress]:
        """Encode the sources, and skip rows of padding. `regroup` must then enlarge the caches.

        `tags`, `(batch, 1)`, name the targets' languages, for a model that takes them so.
        """
        lengths = ops.sum(ops.cast(ops.not_equal(source_ids, PAD_ID), "int32"), axis=1)
        limits = ops.where(lengths > 0, self.limit(lengths), 0)
        if self.last_position:
            limits = ops.minimum(limits, self.last_position)
        prompts = ops.full_like(lengths, START_ID)[:, None]
        if self.tag_length:
            prompts = ops.concatenate([prompts, tags], axis=1)
        members = zip(self.models, self._steppers, strict=True)
        started = [x.start(prompts, encoded(model, source_ids), beam_size) for model, x in members]
        sources, histories = map(list, zip(*started, strict=True))
        beams = Beams.start(prompts, limits, beam_size, self.limit(ops.shape(source_ids)[1]))
        has_unknown = ops.any(ops.equal(source_ids, UNKNOWN_ID), axis=1, keepdims=True)
        is_allowed = ops.logical_or(has_unknown, self._writes_unknown_for_letters)
        may_write_unknown = ops.cast(is_allowed, "int32") * int(self._has_unknowns)
        sentences = Sentences(may_write_unknown, longest_runs(source_ids), sources)
        return sentences, Progress(beams, [each.resized(self.tag_length) for each in histories])

    def regroup(
        self, search: tuple[Sentences, Progress], rows: Tensor, *, entries: Tensor | int
    ) -> tuple[Sentences, Progress]:
        """Keep only these rows, and pad or cut their caches to `entries` entries."""
        sentences, progress = keras.tree.map_structure(lambda x: ops.take(x, rows, axis=0), search)
        histories = [each.resized(entries) for each in progress.histories]
        return sentences, progress._replace(histories=histories)

    def advance(
        self,
        progress: Progress,
        sentences: Sentences,
        inputs: dict[str, Tensor],
        *,
        options: GenerationOptions,
        sampler: Any = None,
        just_one_step: bool = False,
    ) -> tuple[Progress, Report]:
        """Search until enough rows are finished, or until an open row's cache is full.

        `options` and `inputs` come from `GenerationOptions.split`. The inputs also hold the `count`
        of hypotheses to find and the number of rows that `may_stay_open`.
        """

        def apply_bans(beams: Beams, scores: Tensor) -> Tensor:
            is_loop = is_looping(beams.live.ids, sentences.longest_runs)
            usual_row = 2 * sentences.may_write_unknown + ops.minimum(beams.index, 1)
            rows = ops.where(ops.logical_or(beams.is_last_step, is_loop), _MUST_END, usual_row)
            return scores + ops.take(self._bans, rows, axis=0)

        def step(beams: Beams, histories: list[History]) -> tuple[Tensor, list[History]]:
            members = zip(self._steppers, sentences.sources, histories, strict=True)
            results = [
                each.next_token(beams, sources, history) for each, sources, history in members
            ]
            logits, histories = map(list, zip(*results, strict=True))
            if len(logits) == 1:
                return logits[0], histories
            return _log_mean(list(map(ops.log_softmax, logits))), histories

        search = dataclasses.replace(options, end_ids=(END_ID,)).search(inputs)
        search = search._replace(hypotheses_wanted=inputs["count"], rules=[apply_bans])
        if sampler is not None:
            search = search._replace(sample=keras_nlp_sampler(inputs["draws"], sampler))

        def entries_needed(beams: Beams, histories: list[History]) -> Tensor:
            return ops.where(search.is_open(beams), histories[0].entries_needed(), 0)

        def goes_on(beams: Beams, histories: list[History]) -> Tensor:
            needed = entries_needed(beams, histories)
            has_room = ops.max(needed) <= ops.shape(histories[0].positions)[1]
            open_rows = ops.sum(ops.cast(needed > 0, "int32"))
            return ops.logical_and(has_room, open_rows > inputs["may_stay_open"])

        run = search.one_step if just_one_step else functools.partial(search.run, goes_on=goes_on)
        progress = Progress(*run(step, *progress))
        finished = progress.beams.finished
        ids, _ = finished.new_tokens(ops.shape(finished.ids)[2] - 1)
        return progress, Report(entries_needed(*progress), ids, finished.scores)

    def log_probability(self, source_ids: Tensor, labels: Tensor) -> Tensor:
        """`(batch,)`: log P(labels | source)."""
        logits = (x.decode(_shifted(labels), *encoded(x, source_ids)) for x in self.models)
        each = [-cross_entropy(labels, member_logits) for member_logits in logits]
        return ops.sum((_log_mean(each) * token_weights(labels))[:, self.tag_length :], axis=1)

    def attention(self, source_ids: Tensor, labels: Tensor) -> list[Tensor]:
        """The first model's encoder, decoder and cross attention weights."""
        model, source_mask = self.models[0], ops.not_equal(source_ids, PAD_ID)
        memory, encoder = model.encode(source_ids, return_attention_scores=True)
        target_ids = _shifted(labels)
        _, *decoder = model.decode(target_ids, memory, source_mask, return_attention_scores=True)
        return [ops.cast(weights, "float32") for weights in (encoder, *decoder)]


def _table_of_bans(tokenizer: Tokenizer) -> np.ndarray:
    """What is added to the tokens' scores in each situation, so that one sum applies all bans.

    Rows 0 and 2 are for the first token, and rows 1 and 3 for later ones. Rows 2 and 3 are for a
    translation that may hold the unknown token, as when its source does. Row 4 allows only the end
    token.
    """
    table = np.zeros((_MUST_END + 1, tokenizer.vocabulary_size), "float32")
    table[:, tokenizer.banned_ids()] = IMPOSSIBLE
    table[[0, 2], END_ID] = IMPOSSIBLE  # A sentence never translates to nothing.
    table[[0, 1], UNKNOWN_ID] = IMPOSSIBLE
    table[_MUST_END] = np.where(np.arange(table.shape[1]) == END_ID, 0, IMPOSSIBLE)
    return table


def _shifted(labels: Tensor) -> Tensor:
    return ops.pad(labels[:, :-1], [(0, 0), (1, 0)], constant_values=START_ID)


def _log_mean(log_probs: Sequence[Tensor]) -> Tensor:
    if len(log_probs) == 1:
        return log_probs[0]
    return ops.logsumexp(ops.stack(list(log_probs)), axis=0) - math.log(len(log_probs))
