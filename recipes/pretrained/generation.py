"""Greedy decoding with a cache, under the rules that a checkpoint's publisher set."""

from typing import Any, Protocol

import numpy as np
from checkpoint import Checkpoint
from keras import ops

import keras_transformer as kt


class Decoder(Protocol):
    """A stack of blocks, with what comes before and after it."""

    blocks: list[kt.TransformerDecoder]
    max_length: int

    def embed(self, ids: Any, start_index: int = 0) -> Any:
        """The first block's input."""

    def logits(self, hidden: Any) -> Any:
        """The logits for the last block's output."""


def greedy(
    model: Decoder,
    checkpoint: Checkpoint,
    prompt: list[int],
    tokens: int | None,
    memory: Any = None,
) -> str:
    """The text that follows `prompt`, in at most so many tokens."""
    rules = checkpoint.config
    if checkpoint.find("generation_config.json"):
        rules = checkpoint.settings("generation_config.json")
    room = model.max_length + 1 - len(prompt)
    if tokens is None:
        published = rules.get("max_new_tokens") or (rules.get("max_length") or 0) - len(prompt)
        tokens = min(published if published > 0 else 20, room)
    if not 0 < tokens <= room:
        raise kt.InputError(
            f"--tokens is {tokens}. After this text, the model has room for 1 to {room}."
        )

    decoder = kt.CachedDecoder(
        model.blocks, batch_size=1, beam_size=1, max_length=tokens, encoder_sequence=memory
    )
    hidden, state = decoder.prefill(model.embed(np.array([prompt])))
    ids, parents = list(prompt), ops.zeros((1, 1), "int32")
    for index in range(tokens):
        logits = np.array(ops.convert_to_numpy(model.logits(hidden[:, -1:]))[0, 0])
        ids.append(_choose(logits, ids, rules, is_last=index == tokens - 1))
        if ids[-1] in _ids(rules, "eos_token_id") or index == tokens - 1:
            break
        embedded = model.embed(np.array([ids[-1:]]), len(ids) - 1)
        hidden, state = decoder(embedded, parents, index, state)
    return checkpoint.tokenizer.decode(ids[len(prompt) :])


def _choose(logits: np.ndarray, ids: list[int], rules: dict[str, Any], is_last: bool) -> int:
    forced = _ids(rules, "forced_eos_token_id") if is_last else []
    if forced := forced or (_ids(rules, "forced_bos_token_id") if len(ids) == 1 else []):
        return forced[0]
    penalty = rules.get("repetition_penalty") or 1
    logits[ids] = np.where(logits[ids] > 0, logits[ids] / penalty, logits[ids] * penalty)
    if size := rules.get("no_repeat_ngram_size"):
        for start in range(len(ids) - size + 1):
            if ids[start : start + size - 1] == ids[len(ids) - size + 1 :]:
                logits[ids[start + size - 1]] = -np.inf
    if len(ids) < (rules.get("min_length") or 0):
        logits[_ids(rules, "eos_token_id")] = -np.inf
    return int(logits.argmax())


def _ids(rules: dict[str, Any], name: str) -> list[int]:
    return [] if rules.get(name) is None else np.atleast_1d(rules[name]).tolist()
