"""GPT-2: pre-norm decoder blocks, with learned positions."""

from collections.abc import Iterator
from typing import ClassVar

import keras
import numpy as np

from keras_transformer.layers.common import serializable
from keras_transformer.layers.decoder import TransformerDecoder
from keras_transformer.layers.positions import PositionalEncoding
from keras_transformer.model.pretrained.base import (
    attention_names,
    built,
    layer_norm,
    table,
)
from keras_transformer.model.pretrained.decoding import PretrainedDecoder
from keras_transformer.model.pretrained.graph_layers import PaddingMask
from keras_transformer.model.pretrained.settings import Settings

_JOINED = ("query", "key", "value")


@serializable
class GPT2(PretrainedDecoder):
    """Maps `token_ids` and a `padding_mask` to hidden states."""

    names: ClassVar[dict[str, str]] = {
        "embedding": "wte lm_head",
        "output_embedding": "lm_head",
        "positions": "wpe",
        **attention_names("decoder_{}/self_attention", "h.{}.attn", "c_attn c_attn c_attn c_proj"),
        "decoder_{}/self_attention_residual/norm": "h.{}.ln_1",
        "decoder_{}/feed_forward/expand": "h.{}.mlp.c_fc",
        "decoder_{}/feed_forward/narrow": "h.{}.mlp.c_proj",
        "decoder_{}/feed_forward_residual/norm": "h.{}.ln_2",
        "decoder_norm": "ln_f",
    }

    @classmethod
    def make_layers(cls, settings: Settings) -> Iterator[keras.Layer]:
        """The layers."""
        width, heads = settings["n_embd"], settings["n_head"]
        epsilon = settings.get("layer_norm_epsilon", 1e-5)
        yield table("embedding", settings["vocab_size"], width)
        if not settings.get("tie_word_embeddings", True):
            yield table("output_embedding", settings["vocab_size"], width)
        length = settings["n_positions"]
        yield built(
            PositionalEncoding(learned_positions=True, max_length=length, name="positions"), width
        )
        yield keras.layers.Dropout(settings.get("embd_pdrop", 0.1), name="dropout")
        scale = (width // heads) ** -0.5 if settings.get("scale_attn_weights", True) else 1.0
        for index in range(settings["n_layer"]):
            depth = index + 1 if settings.get("scale_attn_by_inverse_layer_idx") else 1
            block = TransformerDecoder(
                settings.get("n_inner") or 4 * width,
                heads,
                dropout=settings.get("resid_pdrop", 0.1),
                attention_dropout=settings.get("attn_pdrop", 0.1),
                activation=settings.activation("activation_function"),
                layer_norm_epsilon=epsilon,
                normalize_first=True,
                attention_scale=scale / depth,
                name=f"decoder_{index}",
            )
            yield built(block, width)
        yield layer_norm("decoder_norm", width, epsilon)
        yield PaddingMask(name="masking")

    @classmethod
    def converted(cls, path: str, tensor: np.ndarray) -> np.ndarray:
        """GPT-2 stores its kernels as Keras does, with query, key and value side by side."""
        role = path.split("/")[-2]
        return np.split(tensor, 3, axis=-1)[_JOINED.index(role)] if role in _JOINED else tensor

    @property
    def max_length(self) -> int:
        """The most tokens that the model can read."""
        return self.settings["n_positions"]
