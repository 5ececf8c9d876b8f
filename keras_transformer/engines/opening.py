"""Opening whatever a user names as a model, on the engine that suits the model and the job."""

import functools
import importlib.util
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from keras_transformer.core import backend, gpus, progress
from keras_transformer.core.config import SearchSettings
from keras_transformer.core.errors import InputError, warn
from keras_transformer.core.files import PathLike
from keras_transformer.engines import conversion, forks
from keras_transformer.engines.ctranslate2_engine import CTranslate2Engine
from keras_transformer.engines.ctranslate2_model import inexpressible
from keras_transformer.engines.engine import Engine, needs_keras_error
from keras_transformer.storage.converted_folder import ConvertedModel
from keras_transformer.storage.loading import (
    any_direction_into,
    located,
    open_converted,
    open_ensemble,
    open_model,
)
from keras_transformer.storage.model_folder import StoredModel
from keras_transformer.text.detection import AUTO
from keras_transformer.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from keras_transformer.engines.keras_engine import KerasEngine

ENGINES = ("auto", "keras", "ctranslate2")
PRECISIONS = (*backend.PRECISIONS[1:], "int8")


class Opened(NamedTuple):
    """An engine, with the tokenizer and the description of the model that it runs."""

    engine: Engine
    tokenizer: Tokenizer
    model: StoredModel | ConvertedModel
    detects_source: bool = False


def open_engine(
    name: PathLike,
    source: str | None = None,
    target: str | None = None,
    *,
    precision: str | None = None,
    ensemble: Sequence[PathLike] = (),
    prefix: str | None = None,
    engine: str = "keras",
    zero_shot: bool = False,
    samples: bool = False,
    check: Callable[[SearchSettings], object] = lambda _: None,
    start_keras: Callable[[], object] = lambda: None,
) -> Opened:
    """Open a model. The arguments up to `zero_shot` are those of `Translator.load`.

    `samples` says whether the job will sample, which CTranslate2 cannot do. `check` may refuse the
    model's search settings before any weights are read. `start_keras` is called just before Keras
    is first needed.
    """
    for option, value, choices in (
        ("precision", "float32" if precision is None else precision, PRECISIONS),
        ("engine", engine, ENGINES),
    ):
        if value not in choices:
            raise InputError(f"{option} is {value!r}. Choose one of {choices}.")
    is_half, in_int8 = precision not in (None, "float32", "int8"), precision == "int8"
    name, detects = located(name), source == AUTO
    if detects:
        source, target = any_direction_into(name, target, prefix, zero_shot)
    if ConvertedModel.is_in(name) and not ensemble:
        if samples or is_half:
            raise needs_keras_error("Sampling" if samples else f"The precision {precision}")
        export, tokenizer = open_converted(Path(name), source, target, prefix, zero_shot)
        _check_direction(name, export, tokenizer)
        exported = CTranslate2Engine(Path(name), export, tokenizer, in_int8)
        return Opened(exported, tokenizer, export, detects)
    if in_int8 and engine == "keras":
        raise InputError("Only CTranslate2 computes in int8. Use --engine ctranslate2.")

    def with_keras() -> "KerasEngine":
        with progress.announce_if_slow(f"Reading the weights of {name}"):
            models = open_ensemble([name, *ensemble], source, target, prefix, zero_shot)
        start_keras()
        return keras_engine(models, precision if precision and is_half else "float32")

    model = open_model(name, source, target, prefix, with_weights=False, zero_shot=zero_shot)
    _check_direction(name, model, model.tokenizer)
    check(model.search)
    feature = inexpressible(model)
    obstacles = {
        "is not installed. Run: pip install ctranslate2": not _is_installed(),
        f"cannot run {feature}. Use --engine keras.": feature,
        f"cannot compute in {precision}. Use --engine keras.": is_half,
        "cannot run an ensemble. Use --engine keras.": ensemble,
        "cannot sample. Use --engine keras.": samples,
    }
    obstacle = next((text for text, applies in obstacles.items() if applies), None)
    if obstacle and (engine == "ctranslate2" or in_int8):
        remedy = " Leave out --precision int8 too." * (in_int8 and "keras" in obstacle)
        raise InputError(f"The engine ctranslate2 {obstacle}{remedy}")
    if obstacle or engine == "keras" or (engine == "auto" and not in_int8 and gpus.is_offered()):
        return Opened(with_keras(), model.tokenizer, model, detects)
    is_our_choice = engine == "auto" and precision is None
    converted = conversion.converted_engine(name, model, None if is_our_choice else in_int8)
    if is_our_choice and converted.in_int8:
        converted.load_exact = functools.cache(lambda: conversion.converted_engine(name, model))
    if engine == "auto":
        converted.load_with_keras = functools.cache(with_keras)
        progress.announce(_describe(converted, is_our_choice))
    return Opened(converted, model.tokenizer, model, detects)


def _describe(engine: CTranslate2Engine, is_our_choice: bool) -> str:
    precision = "int8" if engine.in_int8 else "float32"
    reason = ", as int8 does not suit this model or CPU" * (is_our_choice and not engine.in_int8)
    return (
        f"Translating with CTranslate2 in {precision} on the {engine.device}{reason} "
        "(see --engine and --precision)"
    )


def _is_installed() -> bool:
    return importlib.util.find_spec("ctranslate2") is not None


def _check_direction(
    name: PathLike, model: StoredModel | ConvertedModel, tokenizer: Tokenizer
) -> None:
    """Refuse a multilingual model for which no direction is chosen, before its weights are read."""
    if tokenizer.directions:
        tokenizer.directions.route(model.source, model.target, name)


def keras_engine(
    models: Sequence[tuple[PathLike, StoredModel]], precision: str = "float32"
) -> "KerasEngine":
    """An engine for an ensemble of these models. Each comes with its name, for errors."""
    gpus.let_memory_grow()
    import keras

    from keras_transformer.engines.keras_engine import KerasEngine
    from keras_transformer.storage.stored_keras_model import build

    forks.check_not_forked(keras.backend.backend())
    for name, each in models:
        if precision == "mixed_float16" and each.config.overflows_in_float16:
            warn(f"{name} may overflow in float16. Use mixed_bfloat16 or float32.")
    built = [build(each, precision, name) for name, each in models]
    return KerasEngine(built, models[0][1].tokenizer)
