"""Opening whatever a user names as a model. Needs no Keras."""

import dataclasses
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from keras_transformer.core import files
from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import (
    base_language,
    check_code,
    model_to_try,
    ordinary_code,
    target_label,
)
from keras_transformer.storage import converted_folder
from keras_transformer.storage.converted_folder import TOKENIZER, ConvertedModel
from keras_transformer.storage.model_folder import StoredModel
from keras_transformer.storage.published.importing import (
    import_model,
    import_weights,
    published_pairs,
)
from keras_transformer.storage.published.marian import without_padding_logit
from keras_transformer.storage.published.repository import HUB, Repository, cached_config, commit_of
from keras_transformer.storage.run_folder import find_model
from keras_transformer.text.detection import AUTO
from keras_transformer.text.tokenizer import Tokenizer

Model = TypeVar("Model", StoredModel, ConvertedModel)
_PUBLISHED_FILES = ("config.json", "model*.safetensors", "pytorch_model*.bin")
_MODEL_SUFFIXES = (".json", ".model", ".spm", ".safetensors", ".bin")


def located(name: files.PathLike) -> files.PathLike:
    """Download one of our model folders or CTranslate2 exports from the hub, and return its folder.

    Any other name is returned as it is.
    """
    if not os.fspath(name).startswith(HUB) or "model_type" in cached_config(os.fspath(name)):
        return name
    repository = Repository(os.fspath(name))
    config, folder = repository.json("config.json"), repository.read("config.json", _parent)
    if "model_type" in config:
        return name
    if StoredModel.is_in(folder):
        wanted = [path.name for path in StoredModel.files_in(folder)]
    elif "add_source_eos" in config:  # Every config of a CTranslate2 translator has this key.
        wanted = sorted(converted_folder.FILES)
    else:
        return name
    for filename in wanted:
        repository.read(filename, _parent)
    return folder


def _parent(path: Path) -> Path:
    return path.parent


def is_published(name: files.PathLike) -> bool:
    """Whether `name` is a model in Hugging Face's layout, on the hub or in a folder."""
    if os.fspath(name := located(name)).startswith(HUB):
        return True
    folder = Path(name)
    is_ours = StoredModel.is_in(folder) or ConvertedModel.is_in(folder)
    return not is_ours and any(any(folder.glob(x)) for x in _PUBLISHED_FILES)


def open_model(
    name: files.PathLike,
    source: str | None = None,
    target: str | None = None,
    prefix: str | None = None,
    with_weights: bool = True,
    zero_shot: bool = False,
) -> StoredModel:
    """Open a run, a model folder or a published model, and check its languages.

    If no language is given, a multilingual model may be left without a direction.
    """
    _check_codes(source, target)
    if is_published(place := located(name)):
        model = import_model(os.fspath(name), source, target, False, prefix, with_weights=False)
        is_chosen = not model.tokenizer.directions
    else:
        model, is_chosen = StoredModel.read(_model_folder(place), with_weights), False
        model = dataclasses.replace(model, tokenizer=model.tokenizer.with_prefix(prefix))
    if not is_chosen:
        model, tokenizer = _in_direction(name, model, model.tokenizer, source, target, zero_shot)
        model = dataclasses.replace(model, tokenizer=tokenizer)
    return read_weights(name, model) if with_weights and not model.weights else model


def open_converted(
    folder: Path,
    source: str | None = None,
    target: str | None = None,
    prefix: str | None = None,
    zero_shot: bool = False,
) -> tuple[ConvertedModel, Tokenizer]:
    """Like `open_model`, but for the description and the tokenizer of a CTranslate2 export."""
    _check_codes(source, target)
    model = ConvertedModel.read(folder)
    try:
        tokenizer = Tokenizer.load(folder / TOKENIZER)
    except InputError as error:
        raise ConvertedModel.damage_error(folder, f"{TOKENIZER} is damaged") from error
    return _in_direction(folder, model, tokenizer.with_prefix(prefix), source, target, zero_shot)


def _check_codes(source: str | None, target: str | None) -> None:
    for option, code in (("--source", source), ("--target", target)):
        if code == AUTO:
            raise InputError(
                f"{AUTO} works only as the source when translating. Give {option} a code."
            )
        if code is not None:
            check_code(option, code)


def read_weights(name: files.PathLike, model: StoredModel) -> StoredModel:
    """Complete a model that `open_model` opened without its weights."""
    if is_published(name := located(name)):
        return import_weights(os.fspath(name), model)
    return dataclasses.replace(model, weights=StoredModel.read(_model_folder(name)).weights)


def fingerprint(name: files.PathLike) -> str:
    """A text that changes whenever the content of a model does. The model must have been opened."""
    if os.fspath(name := located(name)).startswith(HUB):
        return commit_of(os.fspath(name))
    if is_published(name) or ConvertedModel.is_in(name):
        paths = sorted(path for path in Path(name).iterdir() if path.suffix in _MODEL_SUFFIXES)
    else:
        paths = StoredModel.files_in(find_model(name))
    return " ".join(f"{path.name}={files.sha256(path)}" for path in paths if path.is_file())


def _in_direction(
    name: files.PathLike,
    model: Model,
    tokenizer: Tokenizer,
    source: str | None,
    target: str | None,
    zero_shot: bool,
) -> tuple[Model, Tokenizer]:
    """The model and its tokenizer for the direction asked for. The model's own fills any gap."""
    tokenizer = tokenizer.with_zero_shot() if zero_shot else tokenizer
    if not (directions := tokenizer.directions):
        return _with_languages(name, model, source, target), tokenizer
    if not (source or target or model.target):
        return model, tokenizer
    try:
        source, target, *_ = directions.route(source or model.source, target or model.target, name)
    except InputError:
        source, target, *_ = directions.route(source, target, name)
    own = tokenizer.in_direction(source, target)
    # The stored length ratio is that of the model's own direction.
    is_own = model.target and own.extension == tokenizer.extension and source == model.source
    ratio = model.length_ratio if is_own else None
    return dataclasses.replace(model, source=source, target=target, length_ratio=ratio), own


def _with_languages(
    name: files.PathLike, model: Model, source: str | None, target: str | None
) -> Model:
    """Fill in the languages that the model does not record. Raise if it records different ones."""
    sides = (source, model.source), (target, model.target)
    if any(asked and own and base_language(asked) != base_language(own) for asked, own in sides):
        raise InputError(
            f"{name} translates only {model.source or 'any'} to {model.target or 'any'}. "
            "Leave out --source and --target, or choose another model."
            + model_to_try(source or model.source, target or model.target)
        )
    return dataclasses.replace(model, source=model.source or source, target=model.target or target)


def language_pairs(name: files.PathLike, zero_shot: bool = False) -> list[tuple[str, str]]:
    """The (source, target) pairs that a model declares. Any default direction comes first."""
    if is_published(name := located(name)):
        return published_pairs(os.fspath(name), zero_shot)
    model, tokenizer = open_description(name, zero_shot=zero_shot)
    own = [(model.source, model.target)] if model.source and model.target else []
    offered = tokenizer.directions.offered() if tokenizer.directions else []
    default = [tuple(map(ordinary_code, pair)) for pair in own]
    return [*own, *(pair for pair in offered if pair not in default)]


def has_default_direction(name: files.PathLike) -> bool:
    """Whether a model in our own format was trained or saved for one direction."""
    return not is_published(name) and bool(open_description(name)[0].target)


def open_description(
    name: files.PathLike,
    source: str | None = None,
    target: str | None = None,
    prefix: str | None = None,
    zero_shot: bool = False,
) -> tuple[StoredModel | ConvertedModel, Tokenizer]:
    """Any kind of model as these options would open it, and its tokenizer. No weights are read."""
    if ConvertedModel.is_in(place := located(name)):
        return open_converted(Path(place), source, target, prefix, zero_shot)
    model = open_model(name, source, target, prefix, False, zero_shot)
    return model, model.tokenizer


def any_direction_into(
    name: files.PathLike, target: str | None, prefix: str | None, zero_shot: bool
) -> tuple[str | None, str | None]:
    """A direction in which to open a model whose source will be detected."""
    pairs = language_pairs(name, zero_shot)
    label = target and target_label(target, list(dict.fromkeys(own for _, own in pairs)))
    source = next((source for source, own in pairs if own == label), None)
    model, _ = open_description(name, source, target, prefix, zero_shot)
    return model.source, model.target


def open_to_train(
    name: files.PathLike, source: str, target: str, prefix: str | None
) -> tuple[StoredModel, str]:
    """Open a model for fine-tuning, even on new languages. Also return a hash of its content."""
    if not is_published(name := located(name)):
        folder = _model_folder(name)
        return StoredModel.read(folder), StoredModel.fingerprint(folder)
    model = import_model(os.fspath(name), source, target, to_train=True, prefix=prefix)
    # Hash the prefix and weights only, because the tokenizer's bytes vary with protobuf's release.
    checksum = hashlib.sha256(model.tokenizer.extension.prefix.encode())
    for key in sorted(model.weights):
        checksum.update(model.weights[key].tobytes())
    # The hash is taken before the padding logit is removed, to match what earlier runs recorded.
    return without_padding_logit(model), checksum.hexdigest()


def open_ensemble(
    names: Sequence[files.PathLike],
    source: str | None,
    target: str | None,
    prefix: str | None,
    zero_shot: bool = False,
) -> list[tuple[files.PathLike, StoredModel]]:
    """Open the models of an ensemble, as (name, model) pairs. They must share one vocabulary."""
    places = [x if is_published(x) else _model_folder(x) for x in map(located, names)]
    models = [(x, open_model(x, source, target, prefix, zero_shot=zero_shot)) for x in places]
    for place, model in models[1:]:
        if bytes(model.tokenizer) != bytes(models[0][1].tokenizer):
            raise InputError(
                f"{place} and {places[0]} have different vocabularies. Train the models of "
                "an ensemble on the same text, with the same --vocabulary-size."
            )
    return models


def _model_folder(name: files.PathLike) -> Path:
    if ConvertedModel.is_in(name):
        raise InputError(
            f"{name} is a CTranslate2 export, which only translates and scores, on its own. "
            "Give the model that it was exported from."
        )
    return find_model(name)
