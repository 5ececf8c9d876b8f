"""What the published models that write text share: their head, and their rules of generation."""

import functools
from typing import Any

import keras
import numpy as np

from keras_transformer.core.errors import InputError
from keras_transformer.generation.compiled import is_traced
from keras_transformer.generation.generator import Generated, Generator
from keras_transformer.generation.prompts import padded_ids
from keras_transformer.generation.rules import Positional
from keras_transformer.generation.search import NO_TOKEN
from keras_transformer.layers.common import Tensor
from keras_transformer.model.pretrained.base import Inputs, PretrainedModel, check_length
from keras_transformer.model.pretrained.graph_layers import word_logits
from keras_transformer.model.pretrained.settings import Settings

_NEW_TOKENS = 20  # The default of transformers, for a checkpoint that sets no length.


class PretrainedDecoder(PretrainedModel):
    """A decoder-only model, such as GPT-2. BART and Whisper add an encoder to it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._generator = Generator(self._embed, self._blocks("decoder"), self._next_logits)

    @property
    def max_length(self) -> int:
        """The most tokens that the decoder can read."""
        return self.settings["max_position_embeddings"]

    def _embed(self, ids: Tensor, positions: Tensor | None, **where: Tensor) -> Tensor:
        """The first block's input.

        If `positions` is None, pass the padding mask as `segment_ids`, so that the positions count
        only real tokens.
        """
        hidden = self._named.embedding(ids)
        return self._named.dropout(self._named.positions(hidden, positions=positions, **where))

    def _end(self, hidden: Tensor) -> Tensor:
        """The hidden states, for the last block's output."""
        return self._named.decoder_norm(hidden)

    def _head(self) -> Any:
        if self.settings.is_for("Classification", "QuestionAnswering"):
            return None
        table = getattr(self._named, "output_embedding", self._named.embedding)
        return functools.partial(word_logits, table)

    def _next_logits(self, hidden: Tensor) -> Tensor:
        return self.logits(self._end(hidden))

    def _decode(self, ids: Tensor, mask: Tensor, **encoded: Tensor) -> Tensor:
        """The hidden states. Positions skip the padding, so it may be on either side."""
        check_length(ids.shape[1], self.max_length)
        hidden = self._embed(ids, None, segment_ids=mask)
        for block in self._blocks("decoder"):
            hidden = block(hidden, decoder_padding_mask=mask, **encoded)
        return self._named.masking([self._end(hidden), mask])

    def call(self, inputs: Inputs, training: bool | None = None, mask: Any = None) -> Tensor:
        """The hidden states. On symbolic inputs, this makes the functional graph."""
        return self._decode(inputs["token_ids"], inputs["padding_mask"])

    def generate(
        self,
        prompts: Any,
        *,
        max_new_tokens: int | None = None,
        padding_mask: Tensor | None = None,
        **options: Any,
    ) -> Generated:
        """Continue each prompt, as `Generator.generate` does, under the checkpoint's rules.

        Every id is a token, even 0, so pass lists of ids or a `padding_mask`. The search is greedy
        unless the `options` say otherwise. An option replaces the checkpoint's own setting.
        """
        return self._continue(
            padded_ids(prompts, padding_mask, padding_id=None), max_new_tokens, options
        )

    def _continue(
        self, ids: Tensor, max_new_tokens: int | None, options: dict[str, Any]
    ) -> Generated:
        """Generate after `ids`, which are padded with `NO_TOKEN`."""
        longest = ids.shape[1] or 1 if is_traced(ids) else (ids > NO_TOKEN).sum(1).max(initial=0)
        room = self.max_length + 1 - int(longest)  # The last new token is never read.
        if max_new_tokens is None:
            own = (
                self.generation.get("max_new_tokens")
                or self.generation.get("max_length", 0) - longest
            )
            max_new_tokens = max(min(int(own) if own > 0 else _NEW_TOKENS, room), 1)
        if max_new_tokens > room:
            raise InputError(
                f"After a prompt of {longest:,} tokens, this model has room for {max(room, 0):,} "
                f"more, but not for {max_new_tokens:,}. Shorten the prompt, or ask for fewer."
            )
        library: Any = keras.ops if is_traced(ids) else np
        return self._generator.generate(
            library.maximum(ids, 0),
            max_new_tokens=max_new_tokens,
            padding_mask=ids > NO_TOKEN,
            **_with_rules_of(self.generation, self.settings["vocab_size"], options),
        )


def _with_rules_of(checkpoint: Settings, size: int, options: dict[str, Any]) -> dict[str, Any]:
    """The user's options, with the checkpoint's settings as their defaults, and its other rules."""

    def ids(key: str) -> tuple[int, ...]:
        # A model with a vocabulary of its own often keeps its family's default ids.
        return tuple(each for each in checkpoint.ids(key) if 0 <= each < size)

    options = {
        "end_ids": ids("eos_token_id"),
        "banned_ids": ids("suppress_tokens"),
        **{
            x: checkpoint.get(x)
            for x in ("repetition_penalty", "no_repeat_ngram_size", "min_new_tokens")
        },
        **options,
    }
    ends = options["end_ids"]
    own = Positional(
        end_ids=tuple(np.ravel(() if ends is None else ends).tolist()),
        min_length=checkpoint.get("min_length", 0) if options["min_new_tokens"] is None else 0,
        banned_first=ids("begin_suppress_tokens"),
        forced_second=ids("forced_bos_token_id"),
        forced_last=ids("forced_eos_token_id"),
    )
    others = options.get("rules") or ()
    return options | {"rules": [*([others] if callable(others) else others), own]}
