"""From the name of a published model to a `StoredModel`."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from keras_transformer.core.config import SearchSettings
from keras_transformer.core.errors import InputError
from keras_transformer.storage.model_folder import StoredModel
from keras_transformer.storage.published.family import Family, Task
from keras_transformer.storage.published.marian import Marian, without_padding_logit
from keras_transformer.storage.published.repository import Repository
from keras_transformer.storage.published.t5 import MT5, T5

# The importer for each `model_type` of config.json.
FAMILIES: dict[str, type[Family]] = {"t5": T5, "mt5": MT5, "marian": Marian}


def import_model(
    name: str,
    source: str | None,
    target: str | None,
    to_train: bool,
    prefix: str | None = None,
    with_weights: bool = True,
) -> StoredModel:
    """Import the model for one direction, or for the task that `prefix` names.

    The weights are fetched last, so that any other problem is reported before the large download.
    """
    with _blaming_the_config(name):
        family = _open(name, to_train)
        if prefix is None:
            config, task = family.config(), family.task(source, target)
        else:
            config, task = family.config_for_any_task(), Task(source, target)
        tokenizer = family.tokenizer(task).with_prefix(prefix)
        generation = family.repository.json("generation_config.json", required=False)
        search = _search_settings({**family.settings, **generation, **task.generation})
        config, weights = family.model(config) if with_weights else (config, {})
    model = StoredModel(config, weights, tokenizer, task.source, task.target, search=search)
    return model if to_train else without_padding_logit(model)  # See `loading.open_to_train`.


def import_weights(name: str, model: StoredModel) -> StoredModel:
    """Complete a model that was imported without its weights."""
    with _blaming_the_config(name):
        config, weights = _open(name, to_train=False).model(model.config)
    return without_padding_logit(dataclasses.replace(model, config=config, weights=weights))


def published_pairs(name: str) -> list[tuple[str, str]]:
    """The (source, target) pairs that the model declares. No weights are fetched."""
    with _blaming_the_config(name):
        return _open(name, to_train=False).pairs()


def _open(name: str, to_train: bool) -> Family:
    repository = Repository(name)
    settings = repository.json("config.json")
    if (kind := settings.get("model_type")) not in FAMILIES:
        problem = f"is a model of type {kind}" if kind else "has no model_type in its config.json"
        raise InputError(
            f"{name} {problem}. Choose a T5, Flan-T5, mT5, MADLAD-400 or Marian (OPUS-MT) model."
        )
    return FAMILIES[kind](repository, settings, to_train)


@contextlib.contextmanager
def _blaming_the_config(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"The config.json of {name} does not describe the files beside it ({cause}). "
            "Get the whole model again."
        ) from error


def _search_settings(generation: Mapping[str, Any]) -> SearchSettings:
    """The publisher's beam size and length penalty, or our defaults where they are unset.

    A value of 1 counts as unset, because transformers writes that default into every config.
    """
    search = SearchSettings()
    if generation.get("num_beams", 1) > 1:
        search = dataclasses.replace(search, beam_size=generation["num_beams"])
    if generation.get("length_penalty", 1.0) != 1.0:
        search = dataclasses.replace(search, length_penalty=max(0.0, generation["length_penalty"]))
    return search
