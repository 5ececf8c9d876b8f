"""Drawing each token at random, by temperature, top-k and top-p or with a keras-nlp sampler.

All random numbers are drawn before the search, one for each row and step. So a compiled search
holds no random state, and a row's tokens do not depend on when other rows finish.
"""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_transformer.core.errors import InputError
from keras_transformer.generation.search import IMPOSSIBLE, Beams
from keras_transformer.layers import kernels
from keras_transformer.layers.common import Tensor

Sample = Callable[[Beams, Tensor], Tensor]
_LOWEST_TEMPERATURE = 1e-30  # A much lower one would be 0 in float32.


def sampler(
    draws: Tensor, temperature: Tensor | None, top_k: int | None, top_p: Tensor | None
) -> Sample:
    """A `Search.sample` function. `draws`, `(batch, steps)`, are uniform in [0, 1)."""

    def sample(beams: Beams, scores: Tensor) -> Tensor:
        scores = scores[:, 0]
        if temperature is not None:
            # With the best score at 0, a tiny temperature sends only the others to minus infinity.
            scores = scores - ops.max(scores, axis=-1, keepdims=True)
            scores = scores / ops.maximum(temperature, _LOWEST_TEMPERATURE)
        if top_k or top_p is not None:
            scores = ops.where(scores < _lowest_kept(scores, top_k, top_p), IMPOSSIBLE, scores)
        probabilities = ops.softmax(scores)
        # Rounding can make the cumulative sum rise at a token whose probability is 0. Setting the
        # sum to -1 there keeps that token from being drawn.
        sums = ops.where(probabilities > 0, ops.cumsum(probabilities, axis=-1), -1.0)
        target = kernels.select(draws, beams.index) * ops.max(sums, axis=-1, keepdims=True)
        return ops.argmax(ops.cast(sums >= target, "float32"), axis=-1)[:, None]

    return sample


def _lowest_kept(scores: Tensor, top_k: int | None, top_p: Tensor | None) -> Tensor:
    """`(batch, 1)`: the lowest score that top-k, and then top-p, keep."""
    size = scores.shape[-1]
    best, _ = kernels.top_k(scores, min(top_k or size, size))
    if top_p is not None:
        probabilities = ops.softmax(best)
        is_kept = ops.cumsum(probabilities, axis=-1) - probabilities < top_p
        best = ops.where(is_kept, best, best[:, :1])
    return ops.min(best, axis=-1, keepdims=True)


def keras_nlp_sampler(draws: Tensor, chooser: Any) -> Sample:
    """A `Search.sample` function that asks one of keras-nlp's samplers, seeded by the `draws`."""

    def sample(beams: Beams, scores: Tensor) -> Tensor:
        seed = ops.cast(ops.mean(kernels.select(draws, beams.index)) * 2**30, "int32")
        states = [(x, ops.cast(ops.stack([seed, seed]), x.dtype)) for x in chooser.variables]
        with keras.StatelessScope(states):
            return chooser.get_next_token(chooser.compute_probabilities(scores[:, 0]))[:, None]

    return sample


def next_seed(chooser: Any) -> int:
    """A seed from a keras-nlp sampler's state. The state advances, so the next seed differs."""
    seed = 0
    for state in chooser.variables:
        first, count = state.numpy().tolist()
        state.assign([first, count + 1])
        seed = abs(hash((seed, first, count)))
    return seed


def check_keras_nlp_sampler(chooser: Any, vocabulary_size: int) -> None:
    """Refuse a sampler that cannot choose among these tokens, one token at a time."""
    # Beam and contrastive samplers run their own loops, and inherit this method unimplemented.
    owner = getattr(getattr(chooser, "get_next_token", None), "__qualname__", "Sampler.")
    if owner.startswith("Sampler."):
        raise InputError(
            f"A {type(chooser).__name__} does not choose token by token. Pass a keras-nlp "
            "TopKSampler, TopPSampler, RandomSampler or GreedySampler."
        )
    if (getattr(chooser, "k", None) or 0) > vocabulary_size:
        raise InputError(f"Top-k is {chooser.k}, above the {vocabulary_size} tokens. Lower it.")
