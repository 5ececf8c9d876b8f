"""Greedy generation under the rules that a checkpoint's publisher set in its JSON files."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from checkpoint import Checkpoint
from keras import ops

import keras_transformer as kt


def greedy(
    model: Any, checkpoint: Checkpoint, prompt: list[int], tokens: int | None, memory: Any = None
) -> str:
    """The text that follows `prompt`, in at most `tokens` tokens.

    The model must have the three parts that `kt.Generator` takes, and a `max_length`.
    """
    settings = checkpoint.generation_settings
    room = model.max_length + 1 - len(prompt)
    if tokens is None:
        published = settings.get("max_new_tokens") or settings.get("max_length", 0) - len(prompt)
        tokens = min(published if published > 0 else 20, room)
    if not 0 < tokens <= room:
        raise kt.InputError(
            f"--tokens is {tokens}. After this text, the model has room for 1 to {room}."
        )

    rules = []
    if banned := settings.get("begin_suppress_tokens"):
        rules.append(ban_at(len(prompt), banned))
    forced = {"forced_bos_token_id": 1, "forced_eos_token_id": len(prompt) + tokens - 1}
    for name, position in forced.items():
        if name in settings:
            rules.append(allow_only_at(position, settings[name]))
    found = kt.Generator(model.embed, model.blocks, model.logits).generate(
        [prompt],
        max_new_tokens=tokens,
        encoder_sequence=memory,
        end_ids=settings.get("eos_token_id"),
        min_new_tokens=max(settings.get("min_length", 0) - len(prompt), 0),
        repetition_penalty=settings.get("repetition_penalty"),
        no_repeat_ngram_size=settings.get("no_repeat_ngram_size"),
        banned_ids=settings.get("suppress_tokens"),
        rules=rules,
    )
    return checkpoint.tokenizer.decode(found.ids[0])


def ban_at(position: int, tokens: Sequence[int]) -> Callable[[Any, Any], Any]:
    """A rule that bans these tokens at one position, counted from 0."""

    def rule(ids: Any, logits: Any) -> Any:
        is_banned = np.isin(np.arange(logits.shape[-1]), tokens)
        return ops.where(ops.logical_and(_is_at(position, ids), is_banned), -np.inf, logits)

    return rule


def allow_only_at(position: int, tokens: Sequence[int] | int) -> Callable[[Any, Any], Any]:
    """A rule that forces one of these tokens at one position, even if another rule bans it."""

    def rule(ids: Any, logits: Any) -> Any:
        is_allowed = np.isin(np.arange(logits.shape[-1]), tokens)
        forced = ops.where(is_allowed, ops.maximum(logits, -1e9), -np.inf)
        return ops.where(_is_at(position, ids), forced, logits)

    return rule


def _is_at(position: int, ids: Any) -> Any:
    """Whether each row's next token has this position. A rule's ids are padded with -1."""
    return ops.equal(ops.sum(ops.cast(ids >= 0, "int32"), axis=1, keepdims=True), position)
