"""Exporting a model in CTranslate2's format. Needs no Keras."""

import json
from collections.abc import Container
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from keras_transformer.core import files
from keras_transformer.core.config import TransformerConfig
from keras_transformer.core.errors import InputError
from keras_transformer.core.sinusoids import sinusoid_table
from keras_transformer.core.tokens import END_ID
from keras_transformer.engines.ctranslate2_library import import_ctranslate2
from keras_transformer.engines.search_options import EXTRA_TOKENS
from keras_transformer.storage.converted_folder import (
    KEY,
    SOURCE_TOKENIZER,
    TOKENIZER,
    ConvertedModel,
)
from keras_transformer.storage.model_folder import Arrays, StoredModel

_ACTIVATIONS = {"relu": "RELU", "gelu": "GELU", "silu": "SWISH", "swish": "SWISH"}
_ACTIVATIONS["gelu_tanh"] = "GELUTanh"
_POSITIONS = 1024  # CTranslate2's default limit on its input.
_LONGEST = 2**16  # The export holds a table of positions, which must fit in memory.


def export_ctranslate2(
    model: StoredModel, destination: Path, quantization: str | None, overwrite: bool
) -> None:
    """Write the model with its tokenizer, or refuse what CTranslate2 cannot compute."""
    ctranslate2 = import_ctranslate2("This format")
    config = model.config
    if feature := inexpressible(model):
        raise InputError(
            f"CTranslate2 cannot express {feature}. Export it with --format saved-model."
        )
    if not ConvertedModel.holds_only_an_export(destination):
        files.refuse_to_overwrite(destination, "It is no earlier export: choose another folder.")
    elif not overwrite:
        files.refuse_to_overwrite(destination, "Choose another folder, or pass --overwrite.")

    spec = ctranslate2.specs.TransformerSpec.from_config(
        tuple(config.depths.values()),
        config.num_heads,
        pre_norm=config.normalize_first,
        activation=ctranslate2.specs.Activation[_ACTIVATIONS[config.activation]],
        relative_attention_bias=bool(config.relative_buckets),
        ffn_glu=config.gated,
        rms_norm=config.normalization == "rms",
        # Markup is placed by the mean cross attention of this layer's heads. The second-to-last
        # layer is preferred, because the last attends less to single words. With two layers the
        # last is still better than the first, whose queries have not seen the source.
        alignment_layer=depth - 2 if (depth := config.depths["decoder"]) > 2 else depth - 1,
        alignment_heads=config.num_heads,
    )
    _set_weights(spec, model.weights, config)
    pieces = model.tokenizer.pieces(range(model.tokenizer.vocabulary_size))
    spec.register_source_vocabulary(pieces)
    spec.register_target_vocabulary(pieces)
    spec.config.add_source_eos = True
    spec.config.layer_norm_epsilon = config.layer_norm_epsilon
    spec.config.add_attribute("source_prefix", model.tokenizer.pieces(model.tokenizer.prefix_ids))
    if config.fairseq:
        spec.config.decoder_start_token = pieces[END_ID]
    if directions := model.tokenizer.directions:
        tag = model.tokenizer.pieces(model.tokenizer.target_tag_ids)
        spec.config.add_attribute("target_prefix", tag)
        spec.config.add_attribute("directions", json.loads(directions.to_json()))
    metadata = model.source, model.target, model.synthetic, model.search, config.max_length
    positions = len(_positions(model.weights, config))
    corpus_facts = model.length_ratio, model.reads_lines_whole
    spec.config.add_attribute(KEY, asdict(ConvertedModel(*metadata, positions, *corpus_facts)))
    spec.validate()
    spec.optimize(quantization=quantization)
    with files.atomic_folder(destination) as scratch:
        spec.save(str(scratch))
        ConvertedModel.add_checksum(scratch)
        model.tokenizer.save(scratch / TOKENIZER)
        if source_model := model.tokenizer.extension.source_model:
            (scratch / SOURCE_TOKENIZER).write_bytes(source_model)
        # Check that the export loads before it replaces the destination.
        ctranslate2.Translator(str(scratch))


def inexpressible(model: StoredModel) -> str | None:
    """Name a feature of the model that CTranslate2 cannot compute, if there is one."""
    if model.user_class:
        return f"the class {model.user_class.name}"
    config = model.config
    head_dim = config.hidden_dim / config.num_heads
    is_even = (config.key_dim or head_dim) == (config.value_dim or head_dim)
    allowed: dict[str, Container[object]] = {
        "key_dim": (None, head_dim, *[config.key_dim] * is_even),
        "value_dim": (None, head_dim, *[config.value_dim] * is_even),
        "activation": tuple(_ACTIVATIONS),
        "rotary": (None,),
        "num_key_value_heads": (None, config.num_heads),
        "max_length": range(_LONGEST + 1),
    }
    for name, values in allowed.items():
        if getattr(config, name) not in values:
            return f"this model's {name}={getattr(config, name)!r}"
    return None


def _set_weights(spec: Any, weights: Arrays, config: TransformerConfig) -> None:
    def set_linear(linear: Any, *names: str) -> None:
        """Stack the named projections of one input into one (outputs, inputs) matrix."""
        kernels = [weights[f"{name}/kernel"] for name in names]
        inputs = np.prod(kernels[0].shape[: 2 if names[0].endswith("/output") else 1])
        linear.weight = np.ascontiguousarray(
            np.concatenate([x.reshape(inputs, -1).T for x in kernels])
        )
        if config.use_bias:
            linear.bias = np.concatenate([weights[f"{name}/bias"].ravel() for name in names])

    def set_norm(norm: Any, name: str) -> None:
        if config.normalization == "rms":
            norm.gamma = weights[f"{name}/scale"]
        else:
            norm.gamma, norm.beta = weights[f"{name}/gamma"], weights[f"{name}/beta"]

    def set_attention(attention: Any, name: str, *groups: str) -> None:
        for linear, group in zip(attention.linear, groups, strict=True):
            set_linear(linear, *(f"{name}/{part}" for part in group.split()))
        set_norm(attention.layer_norm, f"{name}_residual/norm")
        attention.queries_scale = weights[f"{name}/query/kernel"].shape[-1] ** -0.5

    table = weights["embedding/embeddings"]
    spec.encoder.embeddings[0].weight = spec.decoder.embeddings.weight = table
    output = "embedding" if config.tie_embeddings else "output_embedding"
    spec.decoder.projection.weight = weights[f"{output}/embeddings"]
    if config.logit_bias:
        spec.decoder.projection.bias = weights[f"{output}/bias"]
    for side in ("encoder", "decoder"):
        stack = getattr(spec, side)
        if not config.relative_buckets:
            stack.position_encodings.encodings = _positions(weights, config)
        if config.normalize_first:
            set_norm(stack.layer_norm, f"{side}_norm")
        for index, layer in enumerate(stack.layer):
            name = f"{side}_{index}"
            set_attention(
                layer.self_attention, f"{name}/self_attention", "query key value", "output"
            )
            if config.relative_buckets:
                layer.self_attention.relative_attention_bias = weights[
                    f"{side}_relative_bias/table"
                ]
                distance = np.int32(config.relative_max_distance)
                layer.self_attention.relative_attention_max_distance = distance
            if side == "decoder":
                set_attention(
                    layer.attention, f"{name}/cross_attention", "query", "key value", "output"
                )
            activated = "gate" if config.gated else "expand"
            set_linear(layer.ffn.linear_0, f"{name}/feed_forward/{activated}")
            if config.gated:
                set_linear(layer.ffn.linear_0_noact, f"{name}/feed_forward/expand")
            set_linear(layer.ffn.linear_1, f"{name}/feed_forward/narrow")
            set_norm(layer.ffn.layer_norm, f"{name}/feed_forward_residual/norm")


def _positions(weights: Arrays, config: TransformerConfig) -> np.ndarray:
    """The table of position encodings.

    Sinusoids are exported as a table too, because CTranslate2's built-in ones are laid out
    differently from the paper's.
    """
    if config.learned_positions:
        return weights["embedding/position_embeddings"]
    length = max(_POSITIONS, 2 * config.max_length) + EXTRA_TOKENS
    return sinusoid_table(length, config.hidden_dim, config.fairseq)
