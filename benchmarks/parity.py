"""Train the paper's model beside `torch.nn.Transformer`, from the same weights and batches.

Both have the paper's optimizer, schedule and label smoothing, and no dropout. Ours trains on packed
rows. The peer gets the same sentences one to a row, and uses none of our code.
"""

import argparse
import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.nn import functional

import keras_transformer as kt
from keras_transformer.core.files import default_cache
from keras_transformer.core.presets import find_preset
from keras_transformer.formats.file_corpus import FileCorpus
from keras_transformer.model.weights import float_weights
from keras_transformer.training.data.prepared import prepare_tokenizer
from keras_transformer.training.user_code import UserCode

Pairs = list[tuple[str, str]]
ROW_LENGTH = 128


def torch_model(config: kt.TransformerConfig, weights: dict[str, np.ndarray]) -> Any:
    """A post-norm `torch.nn.Transformer` with our weights, and without its two final norms."""
    width, depth = config.hidden_dim, config.num_layers
    model = torch.nn.Transformer(
        width, config.num_heads, depth, depth, config.intermediate_dim, 0.0, batch_first=True
    )
    model.encoder.norm = model.decoder.norm = None
    state: dict[str, np.ndarray] = {}

    def add_linear(theirs: str, *ours: str) -> None:
        biases = [weights[f"{name}/bias"].ravel() for name in ours]
        kernels = [weights[f"{name}/kernel"].reshape(-1, len(biases[0])).T for name in ours]
        state[f"{theirs}weight"] = np.concatenate(kernels)
        state[f"{theirs}bias"] = np.concatenate(biases)

    for stack, index in itertools.product(("encoder", "decoder"), range(depth)):
        theirs, ours = f"{stack}.layers.{index}", f"{stack}_{index}"
        attentions = {"self_attention": "self_attn"}
        if stack == "decoder":
            attentions["cross_attention"] = "multihead_attn"
        for name, part in attentions.items():
            roles = (f"{ours}/{name}/{role}" for role in ("query", "key", "value"))
            add_linear(f"{theirs}.{part}.in_proj_", *roles)
            add_linear(f"{theirs}.{part}.out_proj.", f"{ours}/{name}/output")
        add_linear(f"{theirs}.linear1.", f"{ours}/feed_forward/expand")
        add_linear(f"{theirs}.linear2.", f"{ours}/feed_forward/narrow")
        for number, name in enumerate([*attentions, "feed_forward"], 1):
            state[f"{theirs}.norm{number}.weight"] = weights[f"{ours}/{name}_residual/norm/gamma"]
            state[f"{theirs}.norm{number}.bias"] = weights[f"{ours}/{name}_residual/norm/beta"]
    model.load_state_dict({name: torch.tensor(value) for name, value in state.items()})
    return model


def torch_step(model: kt.Transformer, warmup_steps: int) -> Callable[..., float]:
    """A function that makes one update of a torch copy of `model`, and returns the loss."""
    weights, width = float_weights(model), model.config.hidden_dim
    stacks = torch_model(model.config, weights)
    table = torch.tensor(weights["embedding/embeddings"], requires_grad=True)
    angles = torch.outer(
        torch.arange(1.0 * ROW_LENGTH), 1e4 ** -(torch.arange(0, width, 2) / width)
    )
    positions = torch.stack([angles.sin(), angles.cos()], -1).flatten(1)
    optimizer = torch.optim.Adam([table, *stacks.parameters()], 1.0, (0.9, 0.98), 1e-9)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer,
        lambda done: width**-0.5 * min((done + 1) ** -0.5, (done + 1) / warmup_steps**1.5),
    )

    def step(*arrays: np.ndarray) -> float:
        source, target, labels = (torch.tensor(each).long() for each in arrays)
        hidden = stacks(
            *(table[ids] * width**0.5 + positions[: ids.shape[1]] for ids in (source, target)),
            tgt_mask=stacks.generate_square_subsequent_mask(target.shape[1]),
            src_key_padding_mask=source == 0,
            memory_key_padding_mask=source == 0,
        )
        logits = hidden[labels != 0] @ table.T
        loss = functional.cross_entropy(logits, labels[labels != 0], label_smoothing=0.1)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        return loss.item()

    return step


def losses(
    config: kt.TransformerConfig, tokenizer: kt.Tokenizer, batches: list[Pairs], warmup_steps: int
) -> Iterator[tuple[float, float]]:
    """For each batch, our loss and the peer's."""
    model = kt.Transformer.from_config(dataclasses.replace(config, dropout=0.0))
    schedule = kt.TransformerSchedule(config.hidden_dim, warmup_steps=warmup_steps)
    model.compile(UserCode().optimizer(schedule), kt.TranslationLoss(label_smoothing=0.1))
    peer = torch_step(model, warmup_steps)
    for batch in batches:
        sources, targets = zip(*batch, strict=True)
        model.reset_metrics()
        ours = model.train_on_batch(*tokenizer.encode_pairs(sources, targets, pack_to=ROW_LENGTH))
        inputs, labels = tokenizer.encode_pairs(sources, targets)
        yield float(ours), peer(inputs["source_ids"], inputs["target_ids"], labels)


def main() -> None:
    """Print both losses at each step."""
    import keras

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", nargs=2, metavar="FILE", help="sources and targets")
    parser.add_argument("--preset", default="base", help="a post-norm preset (%(default)s)")
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--pairs", type=int, default=16, help="in each batch (%(default)s)")
    options = parser.parse_args()
    preset, corpus = find_preset(options.preset), FileCorpus(options.train, "source", "target")
    tokenizer = prepare_tokenizer(corpus, preset.config.vocabulary_size, True, default_cache())
    pairs = (x for x in filter(all, corpus) if max(map(len, tokenizer.encode(x))) <= ROW_LENGTH)
    batches = [list(itertools.islice(pairs, options.pairs)) for _ in range(options.steps)]
    keras.utils.set_random_seed(1)
    both = losses(preset.config, tokenizer, batches, preset.regime.warmup_steps)
    for step, (ours, theirs) in enumerate(both, 1):
        print(f"step {step}: ours {ours:.6f}, torch {theirs:.6f}, gap {abs(ours - theirs):.1e}")


if __name__ == "__main__":
    main()
