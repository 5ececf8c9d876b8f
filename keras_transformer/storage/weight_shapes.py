"""The weights that a config describes. They are checked before any memory is spent on a model."""

from collections.abc import Iterator, Mapping

import numpy as np

from keras_transformer.core.config import TransformerConfig
from keras_transformer.core.errors import InputError

Shapes = Iterator[tuple[str, tuple[int, ...]]]


def check_shapes(config: TransformerConfig, weights: Mapping[str, np.ndarray]) -> None:
    """Raise an error unless `weights` are exactly those of a `Transformer` with this config."""
    unexpected = set(weights)
    for name, shape in expected_shapes(config):
        if name not in weights:
            raise InputError(f"it describes {name}, which is not stored")
        _check_shape(name, weights[name], shape)
        unexpected.remove(name)
    if unexpected:
        raise InputError(f"it does not describe {min(unexpected)}, which is stored")


def check_embedding_shape(config: TransformerConfig, weights: Mapping[str, np.ndarray]) -> None:
    """Raise an error if the embedding table contradicts the config's vocabulary or width."""
    name, shape = next(expected_shapes(config))
    if name in weights:
        _check_shape(name, weights[name], shape)


def _check_shape(name: str, weight: np.ndarray, shape: tuple[int, ...]) -> None:
    if weight.shape != shape:
        raise InputError(f"{name} is stored with shape {weight.shape}, but needs {shape}")


def expected_shapes(config: TransformerConfig) -> Shapes:
    """Yield each weight's name and shape lazily, as a damaged config may claim a huge depth."""
    table = config.vocabulary_size, config.hidden_dim
    yield "embedding/embeddings", table
    if config.learned_positions:
        yield "embedding/position_embeddings", (config.max_length, config.hidden_dim)
    if not config.tie_embeddings:
        yield "output_embedding/embeddings", table
    if config.logit_bias:
        yield "embedding/bias" if config.tie_embeddings else "output_embedding/bias", table[:1]
    for stack, depth in config.depths.items():
        if config.relative_buckets:
            yield f"{stack}_relative_bias/table", (config.relative_buckets, config.num_heads)
        if config.normalize_first:
            yield from _norm(config, f"{stack}_norm")
        for index in range(depth):
            yield from _attention(config, f"{stack}_{index}/self_attention")
            if stack == "decoder":
                yield from _attention(config, f"{stack}_{index}/cross_attention")
            yield from _feed_forward(config, f"{stack}_{index}/feed_forward")


def _attention(config: TransformerConfig, name: str) -> Shapes:
    width, heads = (config.hidden_dim,), config.num_heads
    groups = config.num_key_value_heads or heads
    key, value = (size or config.hidden_dim // heads for size in (config.key_dim, config.value_dim))
    yield from _projection(config, f"{name}/query", width, (heads, key))
    yield from _projection(config, f"{name}/key", width, (groups, key))
    yield from _projection(config, f"{name}/value", width, (groups, value))
    yield from _projection(config, f"{name}/output", (heads, value), width)
    yield from _norm(config, f"{name}_residual/norm")


def _feed_forward(config: TransformerConfig, name: str) -> Shapes:
    width, inner = (config.hidden_dim,), (config.intermediate_dim,)
    for part in ("expand", "gate") if config.gated else ("expand",):
        yield from _projection(config, f"{name}/{part}", width, inner)
    yield from _projection(config, f"{name}/narrow", inner, width)
    yield from _norm(config, f"{name}_residual/norm")


def _projection(
    config: TransformerConfig, name: str, inputs: tuple[int, ...], outputs: tuple[int, ...]
) -> Shapes:
    yield f"{name}/kernel", (*inputs, *outputs)
    if config.use_bias:
        yield f"{name}/bias", outputs


def _norm(config: TransformerConfig, name: str) -> Shapes:
    for part in ("scale",) if config.normalization == "rms" else ("gamma", "beta"):
        yield f"{name}/{part}", (config.hidden_dim,)
