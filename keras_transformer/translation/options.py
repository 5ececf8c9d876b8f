"""The options of a translation. The methods' signatures and the flags follow from them."""

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from keras_transformer.core.config import Sampling, SearchSettings
from keras_transformer.core.errors import check_at_least, check_counts
from keras_transformer.engines.search_options import BATCH_SIZE

Method = TypeVar("Method", bound=Callable[..., Any])


def _option(default: Any, metavar: str, help: str) -> Any:
    return dataclasses.field(default=default, metadata={"metavar": metavar, "help": help})


@dataclass(frozen=True, kw_only=True)
class TranslationOptions:
    """How to translate. Where an option is None, the model decides."""

    beam_size: int | None = _option(None, "K", "1 is greedy (the model's, or 4)")
    length_penalty: float | None = _option(
        None, "ALPHA", "higher favours longer translations (the model's, or 0.6)"
    )
    split_sentences: bool | None = _option(
        None,
        "",
        "translate each sentence of a line on its own (yes, unless the model reads lines whole)",
    )
    batch_size: int = _option(BATCH_SIZE, "N", "sentences in a batch (32, or 64 with CTranslate2)")
    keep_markup: bool | None = _option(
        None, "", "carry tags and placeholders over (yes, unless there is a --prefix)"
    )
    glossary: Any = _option(None, "FILE", "terms and their translations, as a table or TBX")
    memory: Any = _option(None, "FILE", "finished translations to reuse, in any corpus format")
    repair: bool = _option(True, "", "try other translations when a check finds a problem")
    temperature: float | None = _option(None, "T", "sample, and divide the logits by T")
    top_k: int | None = _option(None, "K", "sample from the K likeliest tokens")
    top_p: float | None = _option(None, "P", "sample from the likeliest tokens that add up to P")
    seed: int | None = _option(None, "N", "make the samples repeatable")
    sampler: Any = None  # One of keras-nlp's samplers.

    def __post_init__(self) -> None:
        check_counts(batch_size=self.batch_size, beam_size=self.beam_size)
        check_at_least(0, length_penalty=self.length_penalty)
        SearchSettings().overridden(self.beam_size, self.length_penalty)
        _ = self.sampling  # It checks its values when it is made.

    @property
    def sampling(self) -> Sampling:
        """How to draw tokens at random."""
        return Sampling(self.temperature, self.top_k, self.top_p, self.seed)

    @property
    def files(self) -> list[Path]:
        """The files that the glossary and the memory name."""
        lists = (x if isinstance(x, list | tuple) else [x] for x in (self.glossary, self.memory))
        return [Path(x) for each in lists for x in each if isinstance(x, str | os.PathLike)]


def takes_options(*left_out: str) -> Callable[[Method], Method]:
    """Give a method with `**options` a signature that lists the options, and refuse any others."""

    def decorate(method: Method) -> Any:
        *own, _ = (signature := inspect.signature(method)).parameters.values()
        options = inspect.signature(TranslationOptions).parameters.values()
        listed = [*own, *(option for option in options if option.name not in left_out)]
        signature = signature.replace(parameters=listed)

        @functools.wraps(method)
        def checked(*arguments: Any, **given: Any) -> Any:
            signature.bind(*arguments, **given)
            return method(*arguments, **given)

        checked.__signature__ = signature  # type: ignore[attr-defined]
        return checked

    return decorate
