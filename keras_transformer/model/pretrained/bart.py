"""BART: the paper's encoder and decoder, with learned positions and a norm on the embeddings."""

from collections.abc import Iterator
from typing import Any, ClassVar

import keras
import numpy as np

from keras_transformer.generation.compiled import is_traced
from keras_transformer.generation.generator import Generated
from keras_transformer.generation.prompts import padded_ids
from keras_transformer.generation.search import NO_TOKEN
from keras_transformer.layers.common import Tensor, serializable
from keras_transformer.layers.decoder import TransformerDecoder
from keras_transformer.layers.encoder import TransformerEncoder
from keras_transformer.layers.positions import PositionalEncoding
from keras_transformer.model.pretrained.base import (
    Inputs,
    attention_names,
    built,
    check_length,
    layer_norm,
    table,
    token_inputs,
)
from keras_transformer.model.pretrained.decoding import PretrainedDecoder
from keras_transformer.model.pretrained.graph_layers import PaddingMask
from keras_transformer.model.pretrained.settings import Settings

_PROJECTIONS = "q_proj k_proj v_proj out_proj"


def stack_names(stack: str) -> dict[str, str]:
    """The entries of `names` for the "encoder" or the "decoder". Whisper has the same names."""
    ours, theirs = f"{stack}_{{}}", f"{stack}.layers.{{}}"
    return {
        f"{stack}_positions": f"{stack}.embed_positions",
        **attention_names(f"{ours}/self_attention", f"{theirs}.self_attn", _PROJECTIONS),
        **attention_names(f"{ours}/cross_attention", f"{theirs}.encoder_attn", _PROJECTIONS),
        f"{ours}/self_attention_residual/norm": f"{theirs}.self_attn_layer_norm",
        f"{ours}/cross_attention_residual/norm": f"{theirs}.encoder_attn_layer_norm",
        f"{ours}/feed_forward/expand": f"{theirs}.fc1",
        f"{ours}/feed_forward/narrow": f"{theirs}.fc2",
        f"{ours}/feed_forward_residual/norm": f"{theirs}.final_layer_norm",
        # BART has this norm after the embeddings, and Whisper after the last block.
        f"{stack}_norm": f"{stack}.layernorm_embedding {stack}.layer_norm",
    }


def stack_layers(
    settings: Settings, stack: str, length: int, **options: Any
) -> Iterator[keras.Layer]:
    """The positions, the dropout, the norm and the blocks of the "encoder" or the "decoder"."""
    width, is_encoder = settings["d_model"], stack == "encoder"
    dropouts = {
        x: settings.get(x, 0.0) for x in ("dropout", "attention_dropout", "activation_dropout")
    }
    yield built(
        PositionalEncoding(learned_positions=True, max_length=length, name=f"{stack}_positions"),
        width,
    )
    yield keras.layers.Dropout(dropouts["dropout"], name=f"{stack}_dropout")
    yield layer_norm(f"{stack}_norm", width, 1e-5)
    for index in range(settings[f"{stack}_layers"]):
        block = (TransformerEncoder if is_encoder else TransformerDecoder)(
            settings[f"{stack}_ffn_dim"],
            settings[f"{stack}_attention_heads"],
            activation=settings.activation("activation_function"),
            name=f"{stack}_{index}",
            **dropouts,
            **options,
        )
        yield built(block, width) if is_encoder else built(block, width, width)


@serializable
class BART(PretrainedDecoder):
    """Maps the ids and padding masks of a source and a target to the decoder's hidden states."""

    names: ClassVar[dict[str, str]] = {
        "embedding": "decoder.embed_tokens shared encoder.embed_tokens lm_head",
        "source_embedding": "encoder.embed_tokens shared",
        "output_embedding": "lm_head",
        "embedding/bias": "final_logits_bias",
        "output_embedding/bias": "final_logits_bias",
        **stack_names("encoder"),
        **stack_names("decoder"),
    }

    @classmethod
    def make_layers(cls, settings: Settings) -> Iterator[keras.Layer]:
        """The layers."""
        size, width = settings["vocab_size"], settings["d_model"]
        is_tied = settings.get("tie_word_embeddings", True)
        scale = width**0.5 if settings.get("scale_embedding") else 1.0
        yield table("embedding", size, width, scale=scale, logit_bias=is_tied)
        if not is_tied:
            yield table("source_embedding", size, width, scale=scale)
            yield table("output_embedding", size, width, logit_bias=True)
        for stack in ("encoder", "decoder"):
            yield from stack_layers(settings, stack, settings["max_position_embeddings"])
        yield PaddingMask(name="masking")

    @classmethod
    def converted(cls, path: str, tensor: np.ndarray) -> np.ndarray:
        """BART never uses the first two rows of its positions."""
        is_positions = path.endswith("/position_embeddings")
        return tensor[2:] if is_positions else super().converted(path, tensor)

    def make_inputs(self) -> Any:
        """The ids and the masks."""
        sides, kinds = ("encoder", "decoder"), ("token_ids", "padding_mask")
        return token_inputs(*(f"{side}_{kind}" for side in sides for kind in kinds))

    def call(self, inputs: Inputs, training: bool | None = None, mask: Any = None) -> Tensor:
        """The decoder's hidden states. On symbolic inputs, this makes the functional graph."""
        encoded = self._encode(inputs["encoder_token_ids"], inputs["encoder_padding_mask"])
        return self._decode(inputs["decoder_token_ids"], inputs["decoder_padding_mask"], **encoded)

    def _encode(self, ids: Tensor, mask: Tensor) -> Inputs:
        """The encoder's output and its mask, by the names that the decoder's blocks take."""
        check_length(ids.shape[1], self.max_length)
        layers = self._named
        hidden = getattr(layers, "source_embedding", layers.embedding)(ids)
        hidden = layers.encoder_positions(hidden, segment_ids=mask)
        hidden = layers.encoder_dropout(layers.encoder_norm(hidden))
        for block in self._blocks("encoder"):
            hidden = block(hidden, padding_mask=mask)
        return {"encoder_sequence": hidden, "encoder_padding_mask": mask}

    def _embed(self, ids: Tensor, positions: Tensor | None, **where: Tensor) -> Tensor:
        layers = self._named
        hidden = layers.decoder_positions(layers.embedding(ids), positions=positions, **where)
        return layers.decoder_dropout(layers.decoder_norm(hidden))

    def _end(self, hidden: Tensor) -> Tensor:
        return hidden

    def generate(
        self,
        prompts: Any,
        *,
        max_new_tokens: int | None = None,
        padding_mask: Tensor | None = None,
        **options: Any,
    ) -> Generated:
        """Generate a target for each source in `prompts`, under the checkpoint's rules.

        The sources are lists of ids, or an array with a `padding_mask` or with the checkpoint's own
        padding id. The other arguments are as in `PretrainedDecoder.generate`.
        """
        sources = padded_ids(prompts, padding_mask, padding_id=self.settings.get("pad_token_id"))
        library: Any = keras.ops if is_traced(sources) else np
        if not is_traced(sources):
            if not len(sources):
                return Generated([], [])
            check_length((sources > NO_TOKEN).sum(axis=1).max(), self.max_length)
            sources = sources[:, : self.max_length]
        encoded = self._encode(library.maximum(sources, 0), sources > NO_TOKEN)
        start = library.full_like(sources[:, :1], self.settings["decoder_start_token_id"])
        return self._continue(start, max_new_tokens, options | encoded)
