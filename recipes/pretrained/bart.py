"""Print BART's greedy summary of a text. Try hf://facebook/bart-large-cnn."""

from typing import Any

import keras
import numpy as np
from checkpoint import Checkpoint, command_line, learned_positions, load, table
from published_rules import greedy

import keras_transformer as kt


class BART(keras.Model):
    """The paper's encoder and decoder, with learned positions and a norm on the embeddings."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        config = checkpoint.config
        shape, self.max_length = (None, None, config["d_model"]), config["max_position_embeddings"]
        self.scale = config["d_model"] ** 0.5 if config.get("scale_embedding") else 1.0
        names = ["encoder.embed_tokens.weight", "decoder.embed_tokens.weight", "lm_head.weight"]
        if config.get("tie_word_embeddings", True):
            tables = [table(checkpoint.tensor("shared.weight", *names))] * 3
        else:
            tables = [table(checkpoint.tensor(name, "shared.weight")) for name in names]
        self.source_tokens, self.target_tokens, self.head = tables
        self.head_bias = checkpoint.weights.get("final_logits_bias", 0.0)

        def stack(side: str, block_type: type, *input_shapes: tuple[Any, ...]) -> tuple[Any, ...]:
            blocks = checkpoint.bart_blocks(side, block_type, input_shapes)
            positions = checkpoint.tensor(f"{side}.embed_positions.weight")[2:]  # Two are unused.
            norm = checkpoint.norm(f"{side}.layernorm_embedding")
            norm_layer = load(keras.layers.LayerNormalization(epsilon=1e-5), norm, shape)
            return learned_positions(positions), norm_layer, blocks

        encoder = stack("encoder", kt.TransformerEncoder, shape)
        self.source_positions, self.source_norm, self.encoder_blocks = encoder
        decoder = stack("decoder", kt.TransformerDecoder, shape, shape)
        self.target_positions, self.target_norm, self.blocks = decoder

    def encode(self, ids: Any) -> Any:
        """The encoder's output."""
        hidden = self.source_norm(self.source_positions(self.source_tokens(ids) * self.scale))
        for block in self.encoder_blocks:
            hidden = block(hidden)
        return hidden

    def embed(self, ids: Any, positions: Any = None) -> Any:
        """The first decoder block's input."""
        tokens = self.target_tokens(ids) * self.scale
        return self.target_norm(self.target_positions(tokens, positions=positions))

    def logits(self, hidden: Any) -> Any:
        """The logits for the last decoder block's output."""
        return keras.ops.add(self.head(hidden, reverse=True), self.head_bias)

    def call(self, source_ids: Any, target_ids: Any) -> Any:
        """The logits of each next target token."""
        memory, hidden = self.encode(source_ids), self.embed(target_ids)
        for block in self.blocks:
            hidden = block(hidden, memory)
        return self.logits(hidden)


if __name__ == "__main__":
    with command_line(__doc__, "text", generates=True) as options:
        checkpoint = Checkpoint(options.model, "bart")
        source = checkpoint.encode(options.text, checkpoint.config["max_position_embeddings"])
        model, start = BART(checkpoint), checkpoint.config["decoder_start_token_id"]
        print(greedy(model, checkpoint, [start], options.tokens, model.encode(np.array([source]))))
