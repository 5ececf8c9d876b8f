"""Opening the models of `serve`, each once, in all the directions that were asked for."""

import argparse
import functools
import itertools
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from keras_transformer.cli import opening
from keras_transformer.core import progress
from keras_transformer.core.errors import InputError, collecting_warnings
from keras_transformer.core.languages import Languages, base_language, check_code, target_label
from keras_transformer.engines.opening import Opened
from keras_transformer.server import glossaries
from keras_transformer.server.directions import Direction, ServedDirections
from keras_transformer.storage.loading import (
    has_default_direction,
    language_pairs,
    open_description,
)
from keras_transformer.storage.published.repository import HUB
from keras_transformer.translation.assembly import in_direction, pipeline_of
from keras_transformer.translation.options import TranslationOptions
from keras_transformer.translation.runs import Pipeline
from keras_transformer.translation.translator import Translator, translator_of

_MOST_DIRECTIONS_TO_READ, _MOST_DIRECTIONS_TO_WARM = 200, 12


def load(
    options: argparse.Namespace, how: TranslationOptions, on_batch: Callable[[int], object]
) -> ServedDirections:
    """The directions, warmed up. `on_batch` is told the size of each batch."""
    for flag, codes in (("--source", options.source), ("--target", options.target)):
        for code in codes:
            check_code(flag, code)
    names = [_short_name(model) for model in options.models]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two models are called {repeated[0]}. Rename a folder, or link to it.")
    pairs = {model: _pairs(model, options) for model in options.models}
    wanted = list(itertools.chain.from_iterable(pairs.values()))
    if missing := {*options.source, *options.target}.difference(*wanted):
        offered = ", ".join(" to ".join(each) for each in wanted[:_MOST_DIRECTIONS_TO_READ])
        raise InputError(f"None of the models has {min(missing)}. They would serve only {offered}.")
    if (options.glossary or options.memory) and len(wanted) > _MOST_DIRECTIONS_TO_READ:
        raise InputError(
            f"A glossary or a memory is read for each direction, and there are {len(wanted):,}. "
            f"Choose at most {_MOST_DIRECTIONS_TO_READ} with --source and --target."
        )
    # With --source or --target, the user has chosen each direction, and none is the default.
    is_chosen = options.source or options.target or not all(map(has_default_direction, pairs))
    defaults = [] if is_chosen else [own[0] for own in pairs.values()]
    terms = glossaries.glossaries(options.glossary or [], wanted, defaults)
    memories = glossaries.memories(options.memory or [], wanted, defaults)

    def make_pipeline(translator: Translator, languages: Languages) -> Pipeline:
        own = replace(how, glossary=terms.get(languages), memory=memories.get(languages))
        return pipeline_of(in_direction(translator, *languages), own)

    directions = []
    for (model, own), name in zip(pairs.items(), names, strict=True):
        engine = {x: vars(options)[x] for x in ("precision", "engine", "zero_shot")}
        first = opening.load_translator(model, *own[0], **engine)
        first.engine.scheduler.on_batch = on_batch
        has_many = first.directions and len(own) > _MOST_DIRECTIONS_TO_WARM
        for languages in own:
            is_shared = has_many or languages == own[0]
            translator = (
                first if is_shared else _reopened(first, model, languages, options.zero_shot)
            )
            pipeline = functools.partial(make_pipeline, translator, languages)
            directions.append(Direction(name, *languages, pipeline))
        progress.announce(f"Warming up {name}")
        # The directions share one engine, so only the first runs a batch of each size.
        for index, direction in enumerate(directions[-len(own) :][:_MOST_DIRECTIONS_TO_WARM]):
            direction.warm_up([] if index else [1, min(8, options.batch_size), options.batch_size])
    return ServedDirections(directions)


def _reopened(first: Translator, model: str, languages: Languages, zero_shot: bool) -> Translator:
    """The model with the engine of `first`, and with the prefix and search of another direction."""
    stored, tokenizer = open_description(model, *languages, zero_shot=zero_shot)
    return translator_of(Opened(first.engine, tokenizer, stored))


def _short_name(model: str) -> str:
    """The name of the model's folder or repository, without a revision."""
    if model.startswith(HUB):
        return model.partition("@")[0].rstrip("/").rpartition("/")[2]
    return Path(os.path.abspath(model)).name  # noqa: PTH100 (A link keeps its own name.)


def _pairs(model: str, options: argparse.Namespace) -> list[Languages]:
    """The model's directions among the languages asked for, spelled as they were asked for."""
    sources, targets = tuple(options.source), tuple(options.target)
    own = language_pairs(model, options.zero_shot)
    found = [
        Languages(source, target)
        for own_source, own_target in own
        for source in _matching(sources, own_source)
        for target in _matching(targets, own_target)
    ]
    if found:
        return list(dict.fromkeys(found))
    # The model may accept any languages, so try the requested pairs. If it does not, opening it
    # raises an error that lists its languages.
    asked = [Languages(x, y) for x, y in itertools.product(sources, targets) if x != y]
    if not asked:
        offered = ", ".join(map(" to ".join, own[:_MOST_DIRECTIONS_TO_READ])) or "no languages"
        raise InputError(f"{model} names {offered}. Pass a --source and a --target that it has.")
    with collecting_warnings():  # The model is opened again later, and warns then.
        directions = open_description(model, *asked[0], zero_shot=options.zero_shot)[1].directions
    if directions:
        for languages in asked:
            directions.route(*languages, model)
    return asked


@functools.lru_cache(maxsize=1024)
def _matching(asked: tuple[str, ...], own: str) -> list[str]:
    if not asked:  # Clients know French as "fr", where some models say "fra".
        return [base_language(own) if own.isalpha() else own]
    return [x for x in asked if base_language(x) == base_language(own) or target_label(x, [own])]
