"""Beam search over a step function of the user's own."""

from collections.abc import Callable

from keras import ops

from keras_transformer.core.config import SearchSettings
from keras_transformer.generation import rules
from keras_transformer.generation.search import Beams, Search
from keras_transformer.layers.common import State, Tensor


def beam_search(
    step: Callable[[Tensor, Tensor, Tensor, State], tuple[Tensor, State]],
    state: State,
    *,
    start_ids: Tensor,
    end_id: int,
    max_length: Tensor | int,
    limits: Tensor | None = None,
    beam_size: int = 4,
    length_penalty: float = 0.6,
    count: int = 1,
) -> tuple[Tensor, Tensor]:
    """Find each row's best sequences. No row's result depends on another row.

    Args:
        step: `step(tokens, parents, index, state)` gives `(log_probs, state)`. `tokens`, of shape
            `(batch, beam)`, stand at position `index`; `parents` says which of the previous
            step's hypotheses each continues. `log_probs` is `(batch, beam, vocabulary)`.
        state: Tensors, nested in any way, that the search only hands from step to step.
        start_ids: `(batch,)`: the first `tokens`.
        end_id: The token that finishes a hypothesis. It is forced at a row's limit.
        max_length: The most tokens of any hypothesis, its end included.
        limits: `(batch,)`: each row's own maximum length. A row whose limit is 0 is skipped.
        beam_size: Live hypotheses in each row. 1 is greedy search.
        length_penalty: alpha, at least 0, in the score log P / ((5 + length) / 6) ** alpha.
        count: Hypotheses to return for each row, at most `beam_size`.

    Returns:
        Ids, `(batch, count, max_length)` with 0 after the end, and scores, `(batch, count)`,
        best first. A score of minus infinity marks a place that no hypothesis filled.

    Example:
        >>> def step(tokens, parents, index, state):  # Token 2 is the likeliest after any other.
        ...     return ops.tile(ops.log(ops.array([[[0.1, 0.1, 0.8]]])), (1, 2, 1)), state
        >>> ids, _ = beam_search(step, (), start_ids=[1], end_id=2, max_length=3, beam_size=2)
        >>> ops.convert_to_numpy(ids).tolist()
        [[[2, 0, 0]]]
    """
    SearchSettings(beam_size, length_penalty).check_count(count)
    start_ids = ops.convert_to_tensor(ops.cast(start_ids, "int32"))
    limits = max_length if limits is None else ops.cast(limits, "int32")
    limits = ops.minimum(ops.zeros_like(start_ids) + limits, max_length)

    def next_log_probs(beams: Beams, state: State) -> tuple[Tensor, State]:
        return step(beams.tokens, beams.parents, beams.live.lengths[0, 0], state)

    ends_at_the_limit = rules.force(end_id, lambda beams: beams.is_last_step)
    search = Search([end_id], length_penalty, count, [ends_at_the_limit], normalize=lambda x: x)
    beams = Beams.start(start_ids[:, None], limits, beam_size, max_length)
    finished = search.run(next_log_probs, beams, state)[0].finished
    return finished.new_tokens(max_length)[0][:, :count], finished.scores[:, :count]
