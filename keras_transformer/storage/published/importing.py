"""From the name of a published model to a `StoredModel`."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from keras_transformer.core.config import SearchSettings
from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import Languages
from keras_transformer.storage.converted_folder import KEY
from keras_transformer.storage.model_folder import StoredModel
from keras_transformer.storage.published import our_exports
from keras_transformer.storage.published.family import Family, Task
from keras_transformer.storage.published.m2m100 import M2M100
from keras_transformer.storage.published.marian import Marian, Pegasus, without_padding_logit
from keras_transformer.storage.published.repository import Repository
from keras_transformer.storage.published.t5 import MT5, T5

# The family of each `model_type` of config.json.
FAMILIES: dict[str, type[Family]] = {"t5": T5, "mt5": MT5, "marian": Marian, "pegasus": Pegasus}
FAMILIES["m2m_100"] = M2M100
# The model types that do not translate, and that `from_pretrained` opens.
OTHER_TYPES = ("bert", "gpt2", "llama", "mistral", "vit", "bart", "whisper")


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
        if family.is_our_export:
            model = our_exports.read(family, source, target, prefix)
            return _with_weights(model, family) if with_weights else model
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
        return without_padding_logit(_with_weights(model, _open(name, to_train=False)))


def _with_weights(model: StoredModel, family: Family) -> StoredModel:
    config, weights = family.model(model.config)
    return dataclasses.replace(model, config=config, weights=weights)


def published_pairs(name: str, zero_shot: bool = False) -> list[tuple[str, str]]:
    """The (source, target) pairs that the model declares. No weights are fetched."""
    with _blaming_the_config(name):
        family = _open(name, to_train=False)
        return our_exports.pairs(family, zero_shot) if family.is_our_export else family.pairs()


def published_prefixes(name: str, pairs: Sequence[Languages]) -> dict[Languages, str]:
    """For fine-tuning, the pieces with which the publisher would ask for each direction."""
    with _blaming_the_config(name):
        family = _open(name, to_train=True)
        if family.is_our_export:
            return {}
        return {pair: " ".join(family.task(*pair).prefix) for pair in pairs}


def _open(name: str, to_train: bool) -> Family:
    repository = Repository(name)
    settings = repository.json("config.json")
    if (kind := settings.get("model_type")) in OTHER_TYPES:
        raise InputError(
            f"{name} is a model of type {kind}, which does not translate. Open it in Python with "
            "kt.from_pretrained, or choose a T5, Marian (OPUS-MT), M2M100 or NLLB model."
        )
    if kind not in FAMILIES or (kind == "pegasus" and KEY not in settings):
        problem = f"is a model of type {kind}" if kind else "has no model_type in its config.json"
        raise InputError(
            f"{name} {problem}. Choose a T5, Flan-T5, mT5, MADLAD-400, Marian (OPUS-MT), M2M100 or "
            "NLLB model."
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
