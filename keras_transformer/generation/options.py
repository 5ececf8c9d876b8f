"""The options of `Generator`, and the search that they describe."""

import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from keras_transformer.core.config import Sampling, SearchSettings
from keras_transformer.core.errors import InputError, check_at_least, check_counts
from keras_transformer.generation import rules, sampling
from keras_transformer.generation.prompts import HIGHEST_ID
from keras_transformer.generation.search import Search
from keras_transformer.layers.common import Tensor

# These options enter a compiled search as tensors, so changing them does not recompile.
_NUMBERS = ("length_penalty", "temperature", "top_p", "repetition_penalty", "min_new_tokens")


@dataclass(frozen=True)
class GenerationOptions:
    """`Generator.generate` documents the fields."""

    end_ids: Sequence[int] = ()
    beam_size: int = 1
    length_penalty: float = SearchSettings.length_penalty
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    seed: int | None = None
    min_new_tokens: int | None = None
    repetition_penalty: float | None = None
    no_repeat_ngram_size: int | None = None
    banned_ids: Sequence[int] = ()
    rules: Sequence[Callable[[Tensor, Tensor], Tensor]] = ()

    @classmethod
    def checked(cls, **given: Any) -> "GenerationOptions":
        """The options that a user gave, or an error that names the wrong one."""
        known = [field.name for field in fields(cls)]
        for name in given.keys() - known:
            raise InputError(f"Generation has no option `{name}`. It has: {', '.join(known)}.")
        given = {name: value for name, value in given.items() if value is not None}
        for name in given.keys() & {"end_ids", "banned_ids"}:
            given[name] = _token_ids(name, given[name])
        functions = given.get("rules", ())
        given["rules"] = (functions,) if callable(functions) else tuple(functions)
        self = cls(**given)
        SearchSettings(self.beam_size, self.length_penalty)
        check_at_least(0, min_new_tokens=self.min_new_tokens)
        check_counts(no_repeat_ngram_size=self.no_repeat_ngram_size or None)
        if not 0 < given.get("repetition_penalty", 1) < math.inf:
            raise InputError(
                f"repetition_penalty must be above 0, but is {self.repetition_penalty}."
            )
        if self.is_sampling and self.beam_size > 1:
            raise InputError("Sampling cannot be combined with beam search. Leave out `beam_size`.")
        return self

    @property
    def is_sampling(self) -> bool:
        """Whether tokens are drawn at random."""
        return Sampling(self.temperature, self.top_k, self.top_p, self.seed).is_on

    def split(self) -> tuple["GenerationOptions", dict[str, Tensor]]:
        """Split the options into those that are compiled in, and those passed as tensors."""
        given = {name: value for name in _NUMBERS if (value := getattr(self, name)) is not None}
        fixed = {name: x for name, x in vars(self).items() if name not in (*_NUMBERS, "seed")}
        return GenerationOptions(**fixed), {name: np.float32(x) for name, x in given.items()}

    def search(self, inputs: dict[str, Tensor]) -> Search:
        """The search, given the numbers from `split` and, for sampling, the random `draws`."""
        found = []
        if "repetition_penalty" in inputs:
            found.append(rules.repetition_penalty(inputs["repetition_penalty"]))
        if self.no_repeat_ngram_size:
            found.append(rules.no_repeated_ngrams(self.no_repeat_ngram_size))
        if "min_new_tokens" in inputs and self.end_ids:
            found.append(rules.minimum_length(self.end_ids, inputs["min_new_tokens"]))
        if self.banned_ids:
            found.append(rules.ban(self.banned_ids))
        found += [x if isinstance(x, rules.Positional) else rules.users_rule(x) for x in self.rules]
        sample = None
        if "draws" in inputs:
            temperature, top_p = inputs.get("temperature"), inputs.get("top_p")
            sample = sampling.sampler(inputs["draws"], temperature, self.top_k, top_p)
        return Search(self.end_ids, inputs["length_penalty"], rules=found, sample=sample)


def _token_ids(name: str, given: Any) -> tuple[int, ...]:
    ids = tuple(given) if np.iterable(given) else (given,)
    if not all(isinstance(each, numbers.Integral) and 0 <= int(each) <= HIGHEST_ID for each in ids):
        raise InputError(f"{name} must be a list of token ids, such as [3], but is {given!r}.")
    return tuple(map(int, ids))
