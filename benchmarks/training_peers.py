"""The other implementations that `benchmarks.training` compares with ours.

Like ours, they have no dropout on attention weights.
"""

import itertools
import math
import random
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from keras_transformer.core.config import TransformerConfig
from keras_transformer.text.tokenizer import pad, shifted

Batch = tuple[np.ndarray, np.ndarray, np.ndarray]  # Source ids, target ids and labels.
Trainer = Callable[[list[Batch]], object]


def bucketed(pairs: list[tuple[list[int], list[int]]], tokens: int, count: int) -> list[Batch]:
    """`count` batches of about `tokens` real target tokens, each from one length bucket."""
    width = 4 if np.mean([len(target) for _, target in pairs]) < 20 else 8
    buckets = defaultdict(list)
    for pair in pairs:
        buckets[math.ceil(max(map(len, pair)) / width) * width].append(pair)
    batches = []
    for length, members in buckets.items():
        rows = round(tokens / np.mean([len(target) for _, target in members]))
        for start in range(0, len(members) - rows + 1, rows):
            sources, labels = zip(*members[start : start + rows], strict=True)
            sides = (sources, list(map(shifted, labels)), labels)
            source_ids, target_ids, label_ids = (pad(side, (rows, length)) for side in sides)
            batches.append((source_ids, target_ids, label_ids))
    if not batches:
        raise ValueError(f"No length bucket holds {tokens:,} target tokens. Pass a larger corpus.")
    random.Random(0).shuffle(batches)
    return list(itertools.islice(itertools.cycle(batches), count))


def keras_nlp_trainer(config: TransformerConfig, precision: str) -> Trainer:
    """The same model from keras-nlp's layers, under XLA."""
    import keras
    from keras_nlp import layers

    import keras_transformer as kt

    keras.config.set_dtype_policy(precision)
    width = config.hidden_dim
    options = {
        name: getattr(config, name)
        for name in ("intermediate_dim", "num_heads", "dropout", "normalize_first")
    }
    table = layers.ReversibleEmbedding(config.vocabulary_size, width)

    def stack(kind: Any, ids: Any, **context: Any) -> Any:
        hidden = table(ids) * width**0.5
        hidden = keras.layers.Dropout(config.dropout)(
            hidden + layers.SinePositionEncoding()(hidden)
        )
        for _ in range(config.num_layers):
            block = kind(**options)
            hidden = block(hidden, **context)
            for attention in vars(block).values():
                if isinstance(attention, keras.layers.MultiHeadAttention):
                    # keras-nlp has no argument that turns off only the attention dropout.
                    attention._dropout = attention._dropout_layer.rate = 0.0  # noqa: SLF001
        return keras.layers.LayerNormalization()(hidden) if options["normalize_first"] else hidden

    source, target = (keras.Input((None,), dtype="int32") for _ in range(2))
    encoded = stack(layers.TransformerEncoder, source, padding_mask=source > 0)
    decoded = stack(
        layers.TransformerDecoder, target, encoder_sequence=encoded, encoder_padding_mask=source > 0
    )
    model = keras.Model([source, target], table(decoded, reverse=True))
    # Use our loss, because Keras's cross-entropy needs one-hot labels for label smoothing.
    model.compile(keras.optimizers.Adam(1e-4), kt.TranslationLoss(), jit_compile=True)

    def train(batches: list[Batch]) -> object:
        data: Any = (((source, target), labels) for source, target, labels in batches)
        if keras.backend.backend() == "tensorflow":
            import tensorflow as tf

            ids, stream = tf.TensorSpec((None, None), "int32"), data
            data = tf.data.Dataset.from_generator(
                lambda: stream, output_signature=((ids, ids), ids)
            )
        return model.fit(data, steps_per_epoch=len(batches), shuffle=False, verbose=0)

    return train


def torch_trainer(config: TransformerConfig, precision: str, compiled: bool) -> Trainer:
    """The same model as a `torch.nn.Transformer`, with fused Adam."""
    import torch
    from torch.nn import functional

    device, width = "cuda" if torch.cuda.is_available() else "cpu", config.hidden_dim
    table = torch.nn.Embedding(config.vocabulary_size, width, device=device)
    torch.nn.init.normal_(table.weight, std=width**-0.5)
    stacks = torch.nn.Transformer(
        width,
        config.num_heads,
        config.num_layers,
        config.num_layers,
        config.intermediate_dim,
        config.dropout,
        batch_first=True,
        norm_first=config.normalize_first,
        device=device,
    )
    for block in (*stacks.encoder.layers, *stacks.decoder.layers):
        block.dropout.p = block.self_attn.dropout = 0.0
        getattr(block, "multihead_attn", block.self_attn).dropout = 0.0
    angles = torch.outer(torch.arange(1024.0), 1e4 ** (-torch.arange(0, width, 2) / width))
    positions = torch.stack([angles.sin(), angles.cos()], -1).flatten(1).to(device)
    optimizer = torch.optim.Adam([table.weight, *stacks.parameters()], 1e-4, fused=True)

    def embed(ids: Any) -> Any:
        hidden = table(ids) * width**0.5 + positions[: ids.shape[1]]
        return functional.dropout(hidden, config.dropout)

    def loss(source: Any, target: Any, labels: Any) -> Any:
        future = stacks.generate_square_subsequent_mask(target.shape[1], device)
        padding = dict.fromkeys(("src_key_padding_mask", "memory_key_padding_mask"), source == 0)
        half = torch.bfloat16 if precision == "mixed_bfloat16" else torch.float16
        with torch.autocast(device, half, enabled=precision != "float32"):
            hidden = stacks(
                embed(source), embed(target), tgt_mask=future, tgt_is_causal=True, **padding
            )
            logits = functional.linear(hidden, table.weight).flatten(0, 1)
            return functional.cross_entropy(
                logits, labels.ravel(), ignore_index=0, label_smoothing=0.1
            )

    objective = torch.compile(loss, dynamic=True) if compiled else loss

    def train(batches: list[Batch]) -> float:
        for batch in batches:
            optimizer.zero_grad()
            value = objective(*(torch.from_numpy(ids).to(device).long() for ids in batch))
            value.backward()
            optimizer.step()
        return value.item()

    return train
