"""Greedy search, sampling and beam search (section 6.1) over a step function. It knows no model."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import keras
from keras import ops

from keras_transformer.core.config import penalty
from keras_transformer.layers.common import State, Tensor
from keras_transformer.layers.kernels import select, top_k

IMPOSSIBLE = float("-inf")
NO_TOKEN = -1
_BLOCK = 32


class Hypotheses(NamedTuple):
    """Token sequences, aligned on the right so that the last column holds the newest token."""

    ids: Tensor  # (batch, beam, width): NO_TOKEN, then the prompt, then the new tokens
    log_probs: Tensor  # (batch, beam, width): the model's log-probability of each new token
    scores: Tensor  # (batch, beam), best first
    lengths: Tensor  # (batch, beam): the number of new tokens

    def take(self, indices: Tensor) -> "Hypotheses":
        """The hypotheses at `indices`, `(batch, count)`."""
        return Hypotheses(*(select(field, indices) for field in self))

    def best(self, count: int) -> "Hypotheses":
        """The `count` hypotheses of each row with the highest scores."""
        return self.take(top_k(self.scores, count)[1])

    def new_tokens(self, length: Tensor | int) -> tuple[Tensor, Tensor]:
        """The new tokens' ids and log-probabilities, padded with 0 on the right to `length`."""
        width, lengths = ops.shape(self.ids)[2], self.lengths[:, :, None]
        columns = width - lengths + ops.arange(length, dtype="int32")
        is_token, columns = columns < width, ops.minimum(columns, width - 1)
        ids, log_probs = (ops.take_along_axis(each, columns, axis=2) for each in self[:2])
        return ops.where(is_token, ids, 0), ops.where(is_token, log_probs, 0.0)


class Beams(NamedTuple):
    """The state of each row's search. No row depends on another."""

    live: Hypotheses  # Their scores are sums of log-probabilities.
    finished: Hypotheses  # Their scores are divided by the length penalty.
    parents: Tensor  # (batch, beam): the previous step's hypothesis that each live one continues
    limits: Tensor  # (batch, 1): the most new tokens

    @classmethod
    def start(cls, prompts: Tensor, limits: Tensor, beam_size: int, room: Tensor | int) -> "Beams":
        """The state before the first step, with room for `room` new tokens.

        `prompts` are padded with `NO_TOKEN` on the left. A row whose limit is 0 is skipped.
        """
        ids = ops.pad(prompts, [(0, 0), (room, 0)], constant_values=NO_TOKEN)
        ids, limits = ops.tile(ids[:, None], (1, beam_size, 1)), limits[:, None]
        zeros = ops.zeros((ops.shape(prompts)[0], beam_size), "int32")
        empty = Hypotheses(
            ids, ops.zeros_like(ids, "float32"), ops.full_like(zeros, IMPOSSIBLE, "float32"), zeros
        )
        # Only the first hypothesis of a row starts alive, or the beam would fill with its copies.
        is_alive = ops.logical_and(ops.equal(ops.arange(beam_size), 0), limits > 0)
        return cls(
            empty._replace(scores=ops.where(is_alive, 0.0, empty.scores)), empty, zeros, limits
        )

    @property
    def tokens(self) -> Tensor:
        """`(batch, beam)`: the newest token of each live hypothesis."""
        return self.live.ids[:, :, -1]

    @property
    def index(self) -> Tensor:
        """`(batch, 1)`: the number of steps so far."""
        return self.live.lengths[:, :1]

    @property
    def is_last_step(self) -> Tensor:
        """`(batch, 1)`: whether the next token reaches the row's limit."""
        return self.index + 1 >= self.limits


# A rule changes the scores of the next token, which have shape (batch, beam, vocabulary).
Rule = Callable[[Beams, Tensor], Tensor]
# A step gives the logits of each live hypothesis's next token, and its own new state.
Step = Callable[[Beams, State], tuple[Tensor, State]]


class Search(NamedTuple):
    """How tokens are chosen.

    `length_penalty` and `hypotheses_wanted` may be tensors, so changing them does not recompile.
    As in transformers, the rules see logits in greedy search and sampling, and log-probabilities
    in beam search.
    """

    end_ids: Sequence[int]
    length_penalty: Tensor | float
    hypotheses_wanted: Tensor | int = 1  # The number of finished hypotheses that each row needs.
    rules: Sequence[Rule] = ()
    # Takes the place of the argmax for a beam of 1. It gives the tokens, `(batch, 1)`.
    sample: Callable[[Beams, Tensor], Tensor] | None = None
    normalize: Callable[[Tensor], Tensor] = ops.log_softmax

    def run(
        self,
        step: Step,
        beams: Beams,
        state: State,
        goes_on: Callable[[Beams, State], Tensor] | None = None,
    ) -> tuple[Beams, State]:
        """Search while `goes_on` is true. By default, search until no row is open."""
        goes_on = goes_on or (lambda beams, state: ops.any(self.is_open(beams)))
        return ops.while_loop(goes_on, lambda *both: self.one_step(step, *both), (beams, state))

    def is_open(self, beams: Beams) -> Tensor:
        """`(batch,)`: whether each row is open, which means that its search must go on.

        A row is open while a live hypothesis could still rank among its `hypotheses_wanted` best.
        """
        # A sum of log-probabilities never rises. So no continuation can score more than the
        # present sum divided by the penalty for the greatest length.
        longest = penalty(ops.cast(beams.limits, "float32"), self.length_penalty)
        bound = beams.live.scores[:, :1] / longest
        unbeaten = ops.sum(ops.cast(beams.finished.scores >= bound, "int32"), axis=1)
        return ops.logical_and(unbeaten < self.hypotheses_wanted, bound[:, 0] > IMPOSSIBLE)

    def one_step(self, step: Step, beams: Beams, state: State) -> tuple[Beams, State]:
        """Add one token to each live hypothesis."""
        logits, state = step(beams, state)
        totals, parents, tokens, log_probs = self._candidates(beams, ops.cast(logits, "float32"))
        # Closed rows must not change while others go on, and NaN must not win a comparison.
        totals = ops.where(
            ops.logical_and(self.is_open(beams)[:, None], totals > IMPOSSIBLE), totals, IMPOSSIBLE
        )
        before = beams.live.take(parents)
        grown = Hypotheses(
            ops.concatenate([before.ids[:, :, 1:], tokens[:, :, None]], axis=2),
            ops.concatenate([before.log_probs[:, :, 1:], log_probs[:, :, None]], axis=2),
            totals,
            before.lengths + 1,
        )
        ends = beams.is_last_step
        for end_id in self.end_ids:
            ends = ops.logical_or(ends, ops.equal(tokens, end_id))

        beam_size = beams.parents.shape[1]
        scores = totals / penalty(ops.cast(grown.lengths, "float32"), self.length_penalty)
        ended = grown._replace(scores=ops.where(ends, scores, IMPOSSIBLE))
        pool = keras.tree.map_structure(
            lambda *both: ops.concatenate(both, axis=1), beams.finished, ended
        )
        live_scores, alive = top_k(ops.where(ends, IMPOSSIBLE, totals), beam_size)
        live = grown.take(alive)._replace(scores=live_scores)
        return Beams(live, pool.best(beam_size), select(parents, alive), beams.limits), state

    def _candidates(self, beams: Beams, logits: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The total, parent, token and log-probability of each continuation worth keeping."""
        _, beam_size, size = logits.shape
        log_probs = self.normalize(logits)
        scores = logits if beam_size == 1 else log_probs
        for rule in self.rules:
            scores = rule(beams, scores)
        flat = ops.reshape(log_probs, (-1, beam_size * size))
        if beam_size > 1:
            # Each hypothesis can end in `len(end_ids)` ways. One more candidate for each ensures
            # that at least `beam_size` candidates do not end.
            count = beam_size * min(1 + len(self.end_ids), size)
            totals, parents, tokens = best_continuations(beams.live.scores, scores, count)
            return totals, parents, tokens, select(flat, parents * size + tokens)
        tokens = self.sample(beams, scores) if self.sample else ops.argmax(scores, axis=-1)
        tokens = ops.cast(tokens, "int32")
        chosen, is_allowed = select(flat, tokens), select(scores[:, 0], tokens) > IMPOSSIBLE
        totals = ops.where(is_allowed, beams.live.scores + chosen, IMPOSSIBLE)
        return totals, ops.zeros_like(tokens), tokens, chosen


def best_continuations(so_far: Tensor, scores: Tensor, k: int) -> tuple[Tensor, Tensor, Tensor]:
    """The totals, parents and tokens of each row's `k` best sums of `so_far` and `scores`.

    The vocabulary is cut into blocks. The k best tokens must lie in the k blocks with the highest
    maxima, so only those blocks are sorted.
    """
    _, beam_size, size = scores.shape
    if size % _BLOCK:
        scores = ops.pad(scores, [(0, 0), (0, 0), (0, -size % _BLOCK)], constant_values=IMPOSSIBLE)
    per_hypothesis = scores.shape[-1] // _BLOCK
    count = beam_size * per_hypothesis
    blocks = ops.reshape(scores, (-1, count, _BLOCK))
    maxima = ops.reshape(ops.max(blocks, axis=-1), (-1, beam_size, per_hypothesis))
    _, chosen = top_k(ops.reshape(maxima + so_far[:, :, None], (-1, count)), min(k, count))

    totals = select(blocks, chosen) + select(so_far, chosen // per_hypothesis)[:, :, None]
    totals, places = top_k(ops.reshape(totals, (-1, min(k, count) * _BLOCK)), k)
    block = select(chosen, places // _BLOCK)
    tokens = ops.minimum(block % per_hypothesis * _BLOCK + places % _BLOCK, size - 1)
    return totals, block // per_hypothesis, tokens
