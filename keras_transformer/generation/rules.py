"""Rules that change the scores of the next token. Each means what it means in transformers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from keras import ops

from keras_transformer.core.errors import InputError
from keras_transformer.generation.search import IMPOSSIBLE, NO_TOKEN, Beams, Rule
from keras_transformer.layers.common import Tensor

# Says which hypotheses a rule applies to, as `(batch, beam)` or `(batch, 1)`.
Condition = Callable[[Beams], Tensor]


def ban(ids: Sequence[int], when: Condition | None = None) -> Rule:
    """Make these tokens impossible, always or only `when` a condition holds."""
    banned = ops.convert_to_tensor([[ids]], "int32")

    def rule(beams: Beams, scores: Tensor) -> Tensor:
        is_banned = _is_among(banned, scores.shape[-1])
        if when:
            is_banned = ops.logical_and(is_banned, when(beams)[:, :, None])
        return ops.where(is_banned, IMPOSSIBLE, scores)

    return rule


def force(token: int, when: Condition) -> Rule:
    """Make every other token impossible `when` a condition holds."""

    def rule(beams: Beams, scores: Tensor) -> Tensor:
        is_other = ops.not_equal(ops.arange(scores.shape[-1], dtype="int32"), token)
        return ops.where(ops.logical_and(when(beams)[:, :, None], is_other), IMPOSSIBLE, scores)

    return rule


def minimum_length(end_ids: Sequence[int], new_tokens: Tensor) -> Rule:
    """Ban the end tokens until a hypothesis has this many new tokens."""
    return ban(end_ids, lambda beams: ops.cast(beams.index, "float32") < new_tokens)


def repetition_penalty(penalty: Tensor) -> Rule:
    """Lower the score of each token that is in the prompt or the output (arXiv 1909.05858)."""

    def rule(beams: Beams, scores: Tensor) -> Tensor:
        lowered = ops.where(scores < 0, scores * penalty, scores / penalty)
        return ops.where(_is_among(beams.live.ids, scores.shape[-1]), lowered, scores)

    return rule


def no_repeated_ngrams(size: int) -> Rule:
    """Ban each token that would complete an n-gram that is already in the prompt or the output."""

    def rule(beams: Beams, scores: Tensor) -> Tensor:
        followers = ids = beams.live.ids
        padded = ops.pad(ids, [(0, 0), (0, 0), (size, 0)], constant_values=NO_TOKEN)
        # Keep each earlier token whose `size - 1` predecessors equal the last `size - 1` tokens.
        # Generating that token now would repeat an n-gram.
        for back in range(1, size):
            earlier, newest = padded[:, :, size - back : -back], padded[:, :, -back][:, :, None]
            is_match = ops.logical_and(ops.equal(earlier, newest), earlier > NO_TOKEN)
            followers = ops.where(is_match, followers, NO_TOKEN)
        return ops.where(_is_among(followers, scores.shape[-1]), IMPOSSIBLE, scores)

    return rule


@dataclass(frozen=True)
class Positional:
    """A published checkpoint's rules for certain positions, which count the prompt's tokens too.

    Equal rules compare as equal, so a second search with them is not compiled again.

    Attributes:
        end_ids, min_length: No end token comes before a sequence has this length.
        banned_first: The tokens that may not be the first new one.
        forced_second: If any, the only tokens that may follow a prompt of one token.
        forced_last: If any, the only tokens allowed at the last step that `max_new_tokens` permits.
    """

    end_ids: tuple[int, ...] = ()
    min_length: int = 0
    banned_first: tuple[int, ...] = ()
    forced_second: tuple[int, ...] = ()
    forced_last: tuple[int, ...] = ()

    def __call__(self, beams: Beams, scores: Tensor) -> Tensor:
        """Apply the rules. A forced token is allowed even if another rule has banned it."""
        length = ops.sum(ops.cast(beams.live.ids > NO_TOKEN, "int32"), axis=2)
        if self.end_ids and self.min_length:
            scores = ban(self.end_ids, lambda _: length < self.min_length)(beams, scores)
        if self.banned_first:
            scores = ban(self.banned_first, lambda _: ops.equal(beams.index, 0))(beams, scores)
        forced = (self.forced_second, ops.equal(length, 1)), (self.forced_last, beams.is_last_step)
        for ids, applies in (each for each in forced if each[0]):
            is_allowed = _is_among(ops.convert_to_tensor([[ids]], "int32"), scores.shape[-1])
            # As in transformers, a single forced token gets a score of 0. If several are allowed,
            # they keep their own scores.
            only = ops.where(is_allowed, scores if len(ids) > 1 else 0.0, IMPOSSIBLE)
            scores = ops.where(applies[:, :, None], only, scores)
        return scores


def users_rule(function: Callable[[Tensor, Tensor], Tensor]) -> Rule:
    """Wrap `function(ids, logits)`, whose arguments have one row for each hypothesis."""

    def rule(beams: Beams, scores: Tensor) -> Tensor:
        ids = ops.reshape(beams.live.ids, (-1, ops.shape(beams.live.ids)[2]))
        changed = function(ids, ops.reshape(scores, (-1, scores.shape[-1])))
        if changed is None or changed.shape[-1] != scores.shape[-1]:
            raise InputError("Each of the `rules` must return logits of the shape that it got.")
        return ops.reshape(ops.cast(changed, "float32"), ops.shape(scores))

    return rule


def _is_among(ids: Tensor, vocabulary_size: int) -> Tensor:
    """`(batch, beam, vocabulary)`: which tokens occur in the ids `(batch, beam, length)`."""
    batch, beam_size, _ = ops.shape(ids)
    width = vocabulary_size + 1  # The first column takes `NO_TOKEN`.
    rows = ops.reshape(ops.arange(batch * beam_size, dtype="int32"), (batch, beam_size, 1))
    places = ops.reshape(rows * width + ids - NO_TOKEN, (-1, 1))
    counts = ops.scatter(
        places, ops.ones_like(places[:, 0], "float32"), (batch * beam_size * width,)
    )
    return ops.reshape(counts, (batch, beam_size, width))[:, :, 1:] > 0
