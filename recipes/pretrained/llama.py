"""Print a Llama's greedy continuation of a text. Try hf://HuggingFaceTB/SmolLM2-135M-Instruct."""

from typing import Any

import keras
import numpy as np
from checkpoint import Checkpoint, Settings, command_line, load, table
from published_rules import greedy

import keras_transformer as kt


def rotary_frequencies(config: Settings, key_dim: int) -> np.ndarray:
    """The rotary frequencies. A model that was adapted to longer texts has lower ones."""
    rope = Settings(config.get("rope_parameters") or config.get("rope_scaling") or {})
    base = rope.get("rope_theta") or config.get("rope_theta", 10_000)
    frequencies = float(base) ** -(np.arange(0, key_dim, 2) / key_dim)
    kind = rope.get("rope_type") or rope.get("type") or "default"
    if kind in ("default", "dynamic"):  # The two differ only beyond the model's longest text.
        return frequencies
    if kind == "linear":
        return frequencies / rope["factor"]
    if kind == "llama3":  # It lowers only the frequencies with few turns in the original length.
        turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
        edges = rope["low_freq_factor"], rope["high_freq_factor"]
        return frequencies * np.interp(turns, edges, (1 / rope["factor"], 1))
    raise kt.InputError(f"rope_type is {kind!r}. This recipe knows linear, dynamic and llama3.")


class Llama(keras.Model):
    """Pre-norm decoder blocks with RMS norms, SwiGLU, rotary positions and grouped queries."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        config = checkpoint.config
        width, heads = config["hidden_size"], config["num_attention_heads"]
        head_dim, epsilon = config.get("head_dim") or width // heads, config["rms_norm_eps"]
        use_bias = bool(config.get("attention_bias") or config.get("mlp_bias"))
        shape, self.max_length = (None, None, width), config["max_position_embeddings"]
        self.tokens = table(checkpoint.tensor("embed_tokens.weight", "lm_head.weight"))
        self.blocks = []
        for name in (f"layers.{index}" for index in range(config["num_hidden_layers"])):
            block = kt.TransformerDecoder(
                config["intermediate_size"],
                heads,
                activation=checkpoint.activation("hidden_act"),
                layer_norm_epsilon=epsilon,
                kernel_initializer="zeros",
                normalize_first=True,
                key_dim=head_dim,
                value_dim=head_dim,
                normalization="rms",
                gated=True,
                use_bias=use_bias,
                num_key_value_heads=config.get("num_key_value_heads"),
                sliding_window=config.get("sliding_window"),
                rotary=rotary_frequencies(config, head_dim).tolist(),
            )
            attention = (f"{name}.self_attn.{part}_proj" for part in "qkvo")
            feed_forward = (f"{name}.mlp.{part}_proj" for part in ("gate", "up", "down"))
            weights = [
                *checkpoint.linear(*attention, use_bias=use_bias),
                checkpoint.tensor(f"{name}.input_layernorm.weight"),
                *checkpoint.linear(*feed_forward, use_bias=use_bias),
                checkpoint.tensor(f"{name}.post_attention_layernorm.weight"),
            ]
            self.blocks.append(load(block, weights, shape))
        norm = keras.layers.RMSNormalization(epsilon=epsilon)
        self.norm = load(norm, [checkpoint.tensor("norm.weight")], shape)
        is_tied = config.get("tie_word_embeddings", False)
        self.head = self.tokens if is_tied else table(checkpoint.tensor("lm_head.weight"))

    def embed(self, ids: Any, positions: Any = None) -> Any:
        """The first block's input. The attention layers apply the rotary positions."""
        return self.tokens(ids)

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
        checkpoint = Checkpoint(options.model, "llama", "mistral")
        prompt = checkpoint.encode(options.text, checkpoint.config["max_position_embeddings"])
        print(greedy(Llama(checkpoint), checkpoint, prompt, options.tokens))
