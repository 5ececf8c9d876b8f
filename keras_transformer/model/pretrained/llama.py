"""Llama and Mistral: pre-norm blocks with RMS norms, SwiGLU, rotary positions, grouped queries."""

from collections.abc import Iterator
from typing import ClassVar

import keras
import numpy as np

from keras_transformer.core.errors import InputError
from keras_transformer.layers.common import Tensor, serializable
from keras_transformer.layers.decoder import TransformerDecoder
from keras_transformer.model.pretrained.base import attention_names, built, table
from keras_transformer.model.pretrained.decoding import PretrainedDecoder
from keras_transformer.model.pretrained.graph_layers import PaddingMask
from keras_transformer.model.pretrained.settings import Settings


@serializable
class Llama(PretrainedDecoder):
    """Maps `token_ids` and a `padding_mask` to hidden states."""

    names: ClassVar[dict[str, str]] = {
        "embedding": "embed_tokens lm_head",
        "output_embedding": "lm_head",
        **attention_names(
            "decoder_{}/self_attention", "layers.{}.self_attn", "q_proj k_proj v_proj o_proj"
        ),
        "decoder_{}/self_attention_residual/norm": "layers.{}.input_layernorm",
        "decoder_{}/feed_forward/gate": "layers.{}.mlp.gate_proj",
        "decoder_{}/feed_forward/expand": "layers.{}.mlp.up_proj",
        "decoder_{}/feed_forward/narrow": "layers.{}.mlp.down_proj",
        "decoder_{}/feed_forward_residual/norm": "layers.{}.post_attention_layernorm",
        "decoder_norm": "norm",
    }

    @classmethod
    def make_layers(cls, settings: Settings) -> Iterator[keras.Layer]:
        """The layers."""
        width, heads = settings["hidden_size"], settings["num_attention_heads"]
        head_dim, epsilon = settings.get("head_dim") or width // heads, settings["rms_norm_eps"]
        frequencies = _rotary_frequencies(settings, head_dim).tolist()
        yield table("embedding", settings["vocab_size"], width)
        if not settings.get("tie_word_embeddings") and _has_a_head(settings):
            yield table("output_embedding", settings["vocab_size"], width)
        for index in range(settings["num_hidden_layers"]):
            block = TransformerDecoder(
                settings["intermediate_size"],
                heads,
                attention_dropout=settings.get("attention_dropout", 0.0),
                activation=settings.activation("hidden_act"),
                layer_norm_epsilon=epsilon,
                normalize_first=True,
                key_dim=head_dim,
                value_dim=head_dim,
                normalization="rms",
                gated=True,
                use_bias=bool(settings.get("attention_bias") or settings.get("mlp_bias")),
                num_key_value_heads=settings.get("num_key_value_heads"),
                sliding_window=settings.get("sliding_window"),
                rotary=frequencies,
                name=f"decoder_{index}",
            )
            yield built(block, width)
        yield built(keras.layers.RMSNormalization(epsilon=epsilon, name="decoder_norm"), width)
        yield PaddingMask(name="masking")

    def _embed(self, ids: Tensor, positions: Tensor | None, **where: Tensor) -> Tensor:
        return self._named.embedding(ids)  # The attention layers apply the rotary positions.

    def _head(self) -> object:
        is_tied = self.settings.get("tie_word_embeddings")
        return super()._head() if is_tied or _has_a_head(self.settings) else None


def _has_a_head(settings: Settings) -> bool:
    return settings.is_for("CausalLM") or not settings.get("architectures")


def _rotary_frequencies(settings: Settings, key_dim: int) -> np.ndarray:
    """The rotary frequencies. A model that was adapted to longer texts has lower ones."""
    rope = Settings(settings.get("rope_parameters") or settings.get("rope_scaling") or {})
    base = rope.get("rope_theta") or settings.get("rope_theta", 10_000)
    frequencies = float(base) ** -(np.arange(0, key_dim, 2) / key_dim)
    kind = rope.get("rope_type") or rope.get("type") or "default"
    if kind in ("default", "dynamic"):  # The two differ only beyond the model's longest text.
        return frequencies
    if kind == "linear":
        return frequencies / rope["factor"]
    if kind == "llama3":
        # Llama 3 lowers only the frequencies that complete few turns within its original length.
        turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
        edges = rope["low_freq_factor"], rope["high_freq_factor"]
        return frequencies * np.interp(turns, edges, (1 / rope["factor"], 1))
    raise InputError(
        f"The checkpoint's rope_type is {kind!r}. Choose a model whose rope_type is "
        "default, linear, dynamic or llama3."
    )
