"""Print BERT's likeliest word for each [MASK] in a text. Try hf://google-bert/bert-base-uncased."""

from typing import Any

import keras
import numpy as np
from checkpoint import Checkpoint, command_line, learned_positions, load, table

import keras_transformer as kt


class BERT(keras.Model):
    """The paper's encoder blocks, with learned positions and a head that predicts words."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        config = checkpoint.config
        if (
            config.get("is_decoder")
            or config.get("position_embedding_type", "absolute") != "absolute"
        ):
            raise kt.InputError("Give a BERT encoder with absolute positions.")
        width, epsilon = config["hidden_size"], config.get("layer_norm_eps", 1e-12)
        shape, activation = (None, None, width), checkpoint.activation("hidden_act")

        def norm(name: str) -> keras.Layer:
            return load(
                keras.layers.LayerNormalization(epsilon=epsilon), checkpoint.norm(name), shape
            )

        self.tokens = table(checkpoint.tensor("embeddings.word_embeddings.weight"))
        self.token_types = table(checkpoint.tensor("embeddings.token_type_embeddings.weight"))
        self.positions = learned_positions(
            checkpoint.tensor("embeddings.position_embeddings.weight")
        )
        self.embedding_norm = norm("embeddings.LayerNorm")
        self.blocks = []
        for name in (f"encoder.layer.{index}" for index in range(config["num_hidden_layers"])):
            block = kt.TransformerEncoder(
                config["intermediate_size"],
                config["num_attention_heads"],
                activation=activation,
                layer_norm_epsilon=epsilon,
                kernel_initializer="zeros",
            )
            inputs = (f"{name}.attention.self.{part}" for part in ("query", "key", "value"))
            weights = [
                *checkpoint.linear(*inputs, f"{name}.attention.output.dense"),
                *checkpoint.norm(f"{name}.attention.output.LayerNorm"),
                *checkpoint.norm(f"{name}.output.LayerNorm"),
                *checkpoint.linear(f"{name}.intermediate.dense", f"{name}.output.dense"),
            ]
            self.blocks.append(load(block, weights, shape))
        head = "cls.predictions"
        dense = keras.layers.Dense(width, activation)
        self.transform = load(dense, checkpoint.linear(f"{head}.transform.dense"), shape)
        self.head_norm = norm(f"{head}.transform.LayerNorm")
        is_tied = config.get("tie_word_embeddings", True)
        self.head = self.tokens if is_tied else table(checkpoint.tensor(f"{head}.decoder.weight"))
        self.head_bias = checkpoint.tensor(f"{head}.decoder.bias", f"{head}.bias")

    def call(self, ids: Any) -> Any:
        """The logits of the word at each position, for texts of one segment."""
        hidden = self.tokens(ids) + self.token_types(keras.ops.zeros_like(ids))
        hidden = self.embedding_norm(self.positions(hidden))
        for block in self.blocks:
            hidden = block(hidden)
        logits = self.head(self.head_norm(self.transform(hidden)), reverse=True)
        return keras.ops.add(logits, self.head_bias)


if __name__ == "__main__":
    with command_line(__doc__, "text") as options:
        checkpoint = Checkpoint(options.model, "bert")
        ids = np.array(
            checkpoint.encode(options.text, checkpoint.config["max_position_embeddings"])
        )
        is_gap = ids == checkpoint.tokenizer.token_to_id("[MASK]")
        if not is_gap.any():
            raise kt.InputError("TEXT has no [MASK]. Put one, in capitals, in the place of a word.")
        logits = BERT(checkpoint).predict_on_batch(ids[None])[0]
        for word in logits[is_gap].argmax(axis=1).tolist():
            print(checkpoint.tokenizer.decode([word], skip_special_tokens=False))
