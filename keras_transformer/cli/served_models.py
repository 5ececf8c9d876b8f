"""Opening the models of `serve`, each once, in all the directions that were asked for."""

import argparse
import itertools
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from keras_transformer.cli import opening
from keras_transformer.core import progress
from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import Languages, base_language, check_code, target_label
from keras_transformer.engines.opening import Opened
from keras_transformer.server import glossaries
from keras_transformer.server.directions import Direction, Directions
from keras_transformer.storage.loading import language_pairs, open_model
from keras_transformer.storage.published.repository import HUB
from keras_transformer.translation.options import TranslationOptions
from keras_transformer.translation.translator import pipeline_of, translator_of


def load(
    options: argparse.Namespace, how: TranslationOptions, on_batch: Callable[[int], object]
) -> Directions:
    """The directions, warmed up. `on_batch` is told the size of each batch."""
    for flag, codes in (("--source", options.source), ("--target", options.target)):
        for code in codes:
            check_code(flag, code)
    names = [_short_name(model) for model in options.models]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two models are called {repeated[0]}. Rename a folder, or link to it.")
    pairs = {model: _pairs(model, options.source, options.target) for model in options.models}
    wanted = list(itertools.chain.from_iterable(pairs.values()))
    if missing := {*options.source, *options.target}.difference(*wanted):
        offered = ", ".join(" to ".join(each) for each in wanted)
        raise InputError(f"None of the models has {min(missing)}. They would serve only {offered}.")
    terms = glossaries.glossaries(options.glossary or [], wanted)
    memories = glossaries.memories(options.memory or [], wanted)

    directions = Directions()
    for (model, own), name in zip(pairs.items(), names, strict=True):
        first = opening.load_translator(
            model, *own[0], precision=options.precision, engine=options.engine
        )
        first.engine.scheduler.on_batch = on_batch
        stored = (open_model(model, *languages, with_weights=False) for languages in own[1:])
        others = [translator_of(Opened(first.engine, each.tokenizer, each)) for each in stored]
        for languages, translator in zip(own, [first, *others], strict=True):
            own_how = replace(how, glossary=terms[languages], memory=memories[languages])
            directions.append(Direction(name, *languages, pipeline_of(translator, own_how)))
        progress.announce(f"Warming up {name}")
        for index, direction in enumerate(directions[-len(own) :]):
            # Each batch size needs its own warm-up. The directions share one engine, so only the
            # first direction runs these batches.
            direction.warm_up([] if index else [1, min(8, options.batch_size), options.batch_size])
    return directions


def _short_name(model: str) -> str:
    """The name of the model's folder or repository, without a revision."""
    if model.startswith(HUB):
        return model.partition("@")[0].rstrip("/").rpartition("/")[2]
    return Path(os.path.abspath(model)).name  # noqa: PTH100 (A link keeps its own name.)


def _pairs(model: str, sources: list[str], targets: list[str]) -> list[Languages]:
    """The model's directions among the languages asked for, spelled as they were asked for."""
    found = [
        Languages(source, target)
        for own_source, own_target in language_pairs(model)
        for source in _matching(sources, own_source)
        for target in _matching(targets, own_target)
    ]
    if found:
        return list(dict.fromkeys(found))
    # The model may accept any languages, so try the requested pairs. If it does not, opening it
    # raises an error that lists its languages.
    asked = [Languages(x, y) for x, y in itertools.product(sources, targets) if x != y]
    if not asked:
        offered = ", ".join(map(" to ".join, language_pairs(model))) or "no languages"
        raise InputError(f"{model} names {offered}. Pass a --source and a --target that it has.")
    return asked


def _matching(asked: list[str], own: str) -> list[str]:
    if not asked:  # Clients know French as "fr", where some models say "fra".
        return [base_language(own) if own.isalpha() else own]
    return [x for x in asked if base_language(x) == base_language(own) or target_label(x, [own])]
