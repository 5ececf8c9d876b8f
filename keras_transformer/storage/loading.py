"""Opening whatever a user names as a model. Needs no Keras."""

import dataclasses
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from keras_transformer.core import files
from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import base_language, check_code, model_to_try
from keras_transformer.storage import converted_folder
from keras_transformer.storage.converted_folder import ConvertedModel
from keras_transformer.storage.model_folder import StoredModel
from keras_transformer.storage.published.importing import (
    import_model,
    import_weights,
    published_pairs,
)
from keras_transformer.storage.published.marian import without_padding_logit
from keras_transformer.storage.published.repository import HUB, Repository, cached_config, commit_of
from keras_transformer.storage.run_folder import find_model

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
) -> StoredModel:
    """Open a run, a model folder or a published model, and check its languages."""
    for option, code in (("--source", source), ("--target", target)):
        if code is not None:
            check_code(option, code)
    if is_published(place := located(name)):
        return import_model(os.fspath(name), source, target, False, prefix, with_weights)
    model = StoredModel.read(_model_folder(place), with_weights)
    model = with_languages(name, model, source, target)
    return dataclasses.replace(model, tokenizer=model.tokenizer.with_prefix(prefix))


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


def with_languages(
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


def language_pairs(name: files.PathLike) -> list[tuple[str, str]]:
    """The (source, target) pairs that a model declares."""
    if is_published(name := located(name)):
        return published_pairs(os.fspath(name))
    is_export = ConvertedModel.is_in(name)
    model = ConvertedModel.read(Path(name)) if is_export else open_model(name, with_weights=False)
    return [(model.source, model.target)] if model.source and model.target else []


def languages_of(
    name: files.PathLike, source: str | None, target: str | None, prefix: str | None
) -> tuple[str | None, str | None]:
    """The languages that a model would translate with these options. No weights are read."""
    if ConvertedModel.is_in(name := located(name)):
        converted = with_languages(name, ConvertedModel.read(Path(name)), source, target)
        return converted.source, converted.target
    model = open_model(name, source, target, prefix, with_weights=False)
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
    names: Sequence[files.PathLike], source: str | None, target: str | None, prefix: str | None
) -> list[tuple[files.PathLike, StoredModel]]:
    """Open the models of an ensemble, as (name, model) pairs. They must share one vocabulary."""
    places = [x if is_published(x) else _model_folder(x) for x in map(located, names)]
    models = [(place, open_model(place, source, target, prefix)) for place in places]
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
