"""Opening a published model that does not translate, as a Keras model of our layers."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_transformer.core.errors import InputError
from keras_transformer.core.files import PathLike
from keras_transformer.layers.adaptation import named_layers
from keras_transformer.layers.common import skip_initialization
from keras_transformer.model.pretrained.base import PretrainedModel
from keras_transformer.model.pretrained.families import CLASSES
from keras_transformer.model.pretrained.settings import Settings
from keras_transformer.storage.converted_folder import KEY
from keras_transformer.storage.published.importing import FAMILIES
from keras_transformer.storage.published.repository import HUB, Repository
from keras_transformer.storage.run_folder import RunFolder

_NUMBER = re.compile(r"\d+")


def from_pretrained(name: PathLike) -> PretrainedModel:
    """Open BERT, GPT-2, Llama, Mistral, ViT, BART or Whisper, from `hf://OWNER/NAME` or a folder.

    The result is a functional Keras model. Its inputs are named as in keras-hub, and its output is
    the last hidden states. `logits(hidden)` applies the checkpoint's own head, and a model that
    writes text has `generate`.

    Example:
        >>> def paris_is_the_capital_of():
        ...     bert = from_pretrained("hf://google-bert/bert-base-uncased")
        ...     ids = [[101, 3000, 2003, 1996, 3007, 1997, 103, 1012, 102]]  # 103 is [MASK].
        ...     hidden = bert({"token_ids": ids, "padding_mask": [[1] * 9]})
        ...     return keras.ops.argmax(bert.logits(hidden)[0, 6])
    """
    name = os.fspath(name)
    if not name.startswith(HUB) and not Path(name).is_dir():
        raise InputError(f"{name} is no folder. For a model on the hub, write hf://{name}.")
    repository = Repository(name)
    settings = (
        {"format_version": 1}
        if RunFolder(name).settings.exists()
        else repository.json("config.json")
    )
    model_type = settings.get("model_type", "")
    if model_type not in CLASSES:
        if (model_type in FAMILIES and model_type != "pegasus") or settings.keys() & {
            KEY,
            "format_version",
        }:
            raise InputError(f"{name} is a translator. Open it with kt.Translator.load.")
        raise InputError(
            f"{name} is a model of type {model_type or 'unknown'}. Choose one of these types: "
            f"{', '.join(CLASSES)}."
        )
    family = CLASSES[model_type]
    generation: dict[str, Any] = {}
    if hasattr(family, "generate"):  # Older checkpoints have their rules in config.json.
        generation = repository.json("generation_config.json", required=False) or settings
    checkpoint, layers = _Checkpoint(repository, family), []
    if family.head_prefixes and not checkpoint.has_any(family.head_prefixes):
        settings = settings | {
            "architectures": []
        }  # The config may name a head that is not stored.
    # Each layer is loaded before the next is made, so that the model is never in memory twice.
    with skip_initialization():
        for layer in family.make_layers(Settings(settings)):
            checkpoint.load(layer)
            layers.append(layer)
    checkpoint.check_all_blocks_were_read()
    return family(settings, generation, _preprocessing(repository, model_type), layers)


def _preprocessing(repository: Repository, model_type: str) -> dict[str, Any]:
    """The settings for images or recordings. transformers 5 may nest them in another file."""
    if not (key := {"vit": "image_processor", "whisper": "feature_extractor"}.get(model_type)):
        return {}
    own = repository.json("preprocessor_config.json", required=False)
    return own or repository.json("processor_config.json", required=False).get(key, {})


class _Checkpoint:
    """A checkpoint's tensors, which it hands to our layers by the family's table of names."""

    def __init__(self, repository: Repository, family: type[PretrainedModel]) -> None:
        self._name, self._family, self._tensors = repository.name, family, repository.tensors()
        self._stored = {_plain_name(name): name for name in self._tensors}
        self._read: set[str] = set()

    def has_any(self, prefixes: tuple[str, ...]) -> bool:
        """Whether any tensor's name starts with one of these."""
        return any(name.startswith(prefixes) for name in self._stored)

    def load(self, layer: keras.Layer) -> None:
        """Give the layer its weights."""
        for path, weight in _weights_by_path(layer):
            names = self._names_of(path)
            name = next((each for each in names if each in self._stored), None)
            if name is None and weight.name == "bias":
                continue  # Some checkpoints leave out a bias, which then stays at zero.
            if name is None:
                raise InputError(
                    f"{self._name} has no tensor {names[0]}. Get the whole model again."
                )
            self._read.add(name)
            values = self._family.converted(path, self._tensors[self._stored[name]])
            if values.size != np.prod(weight.shape):
                raise self._mismatch(f"{name} has another shape")
            weight.assign(values.reshape(weight.shape))  # Our kernels have an axis for the heads.

    def _names_of(self, path: str) -> list[str]:
        """The names under which the checkpoint may hold the weight at `path`."""
        numbers, pattern = _NUMBER.findall(path), _NUMBER.sub("{}", path)
        table, (layer, _, kind) = self._family.names, pattern.rpartition("/")
        if pattern in table:
            return table[pattern].split()
        suffix = "bias" if kind in ("bias", "beta") else "weight"
        return [f"{name.format(*numbers)}.{suffix}" for name in table[layer].split()]

    def check_all_blocks_were_read(self) -> None:
        """Raise an error if more blocks are stored than config.json has."""
        patterns = {_NUMBER.sub("", name) for name in self._read}
        for name in self._stored.keys() - self._read:
            if _NUMBER.sub("", name) in patterns:
                raise self._mismatch(f"it does not describe {name}")

    def _mismatch(self, cause: str) -> InputError:
        return InputError(
            f"The config.json of {self._name} does not fit the weights beside it ({cause}). "
            "Restore the original file."
        )


def _weights_by_path(layer: keras.Layer) -> Iterator[tuple[str, keras.Variable]]:
    """The layer's weights, by paths such as `encoder_0/self_attention/query/kernel`."""
    seen = set()
    for path, part in reversed(list(named_layers(layer, layer.name))):  # The innermost come first.
        for weight in part.weights:
            if id(weight) not in seen:
                seen.add(id(weight))
                yield f"{path}/{weight.name}", weight


def _plain_name(name: str) -> str:
    """The name without a prefix such as `bert.`, and with `gamma` and `beta` renamed."""
    name = re.sub(r"^(transformer|model|bert|vit)\.", "", name)
    return re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name))
