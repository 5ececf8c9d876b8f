"""Letting a keras-nlp sampler choose each token of a search."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_transformer.decoding.search import IMPOSSIBLE
from keras_transformer.errors import InputError
from keras_transformer.layers.common import Tensor


def make_sampler(top_k: int | None, top_p: float | None, seed: int | None) -> Any:
    """The keras-nlp sampler for the flags `--top-k` and `--top-p`."""
    try:
        from keras_nlp import samplers
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "keras_nlp":
            problem = "Sampling needs keras-nlp. In a clone, run: pip install '.[keras-nlp]'"
        else:
            problem = f"keras-nlp cannot be imported with Keras {keras.version()}; it needs 3.15."
        raise InputError(problem) from error
    if top_p is None:
        return samplers.TopKSampler(top_k, seed=seed)
    return samplers.TopPSampler(top_p, k=top_k, seed=seed)


def check_sampler(sampler: Any, vocabulary_size: int) -> None:
    """Refuse a sampler that cannot choose among these tokens, one token at a time."""
    # Beam and contrastive samplers run loops of their own, and leave this method out.
    owner = getattr(getattr(sampler, "get_next_token", None), "__qualname__", "Sampler.")
    if owner.startswith("Sampler."):
        raise InputError(
            f"A {type(sampler).__name__} does not choose token by token. Pass a keras-nlp "
            "TopKSampler, TopPSampler, RandomSampler or GreedySampler."
        )
    if (getattr(sampler, "k", None) or 0) > vocabulary_size:
        raise InputError(f"Top-k is {sampler.k}, above the {vocabulary_size} tokens. Lower it.")


def draw_seeds(sampler: Any, steps: int) -> list[np.ndarray]:
    """The sampler's seed states for one search. Its own move on by `steps`, past that search's."""
    seeds = [np.array(state.numpy()) for state in sampler.variables]
    for state, seed in zip(sampler.variables, seeds, strict=True):
        state.assign(seed + np.array([0, steps], seed.dtype))
    return seeds


def keep_sampled_token(
    sampler: Any, seeds: list[Tensor], index: Tensor, log_probs: Tensor
) -> Tensor:
    """`(batch, 1, vocabulary)` in which only a sampled token is possible."""
    offset = ops.stack([ops.zeros_like(index), index])
    states = [seed + ops.cast(offset, seed.dtype) for seed in seeds]
    with keras.StatelessScope(list(zip(sampler.variables, states, strict=True))):
        tokens = sampler.get_next_token(sampler.compute_probabilities(log_probs[:, 0]))
    vocabulary = ops.arange(log_probs.shape[-1], dtype="int32")
    is_chosen = ops.equal(vocabulary, ops.cast(tokens, "int32")[:, None, None])
    return ops.where(is_chosen, log_probs, IMPOSSIBLE)
