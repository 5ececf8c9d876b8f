"""Print GPT-2's greedy continuation of a text. Try hf://distilbert/distilgpt2."""

from typing import Any

import keras
import numpy as np
from checkpoint import Checkpoint, command_line, learned_positions, load, table
from published_rules import greedy

import keras_transformer as kt


class GPT2(keras.Model):
    """Pre-norm decoder blocks, with learned positions."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        config = checkpoint.config
        width, heads, epsilon = config["n_embd"], config["n_head"], config["layer_norm_epsilon"]
        shape, self.max_length = (None, None, width), config["n_positions"]
        self.tokens = table(checkpoint.tensor("wte.weight", "lm_head.weight"))
        self.positions = learned_positions(checkpoint.tensor("wpe.weight"))
        self.blocks = []
        for index in range(config["n_layer"]):
            scale = (width // heads) ** -0.5 if config.get("scale_attn_weights", True) else 1.0
            depth = index + 1 if config.get("scale_attn_by_inverse_layer_idx") else 1
            block = kt.TransformerDecoder(
                config.get("n_inner") or 4 * width,
                heads,
                activation=checkpoint.activation("activation_function"),
                layer_norm_epsilon=epsilon,
                kernel_initializer="zeros",
                normalize_first=True,
                attention_scale=scale / depth,
            )
            # These kernels are stored as Keras has them, with query, key and value side by side.
            joined, *rest = (
                [checkpoint.tensor(f"h.{index}.{part}.{kind}") for kind in ("weight", "bias")]
                for part in "attn.c_attn attn.c_proj ln_1 mlp.c_fc mlp.c_proj ln_2".split()
            )
            apart = zip(*(np.split(each, 3, axis=-1) for each in joined), strict=True)
            self.blocks.append(load(block, [x for pair in (*apart, *rest) for x in pair], shape))
        norm = keras.layers.LayerNormalization(epsilon=epsilon)
        self.norm = load(norm, checkpoint.norm("ln_f"), shape)
        is_tied = config.get("tie_word_embeddings", True)
        self.head = self.tokens if is_tied else table(checkpoint.tensor("lm_head.weight"))

    def embed(self, ids: Any, positions: Any = None) -> Any:
        """The first block's input."""
        return self.positions(self.tokens(ids), positions=positions)

    def logits(self, hidden: Any) -> Any:
        """The logits for the last block's output."""
        return self.head(self.norm(hidden), reverse=True)

    def call(self, ids: Any) -> Any:
        """The logits of each next token."""
        hidden = self.embed(ids)
        for block in self.blocks:
            hidden = block(hidden)
        return self.logits(hidden)


if __name__ == "__main__":
    with command_line(__doc__, "text", generates=True) as options:
        checkpoint = Checkpoint(options.model, "gpt2")
        prompt = checkpoint.encode(options.text, checkpoint.config["n_positions"])
        print(greedy(GPT2(checkpoint), checkpoint, prompt, options.tokens))
