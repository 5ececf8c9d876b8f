"""What the recipes here share: a checkpoint in Hugging Face's layout, and their command line."""

import argparse
import contextlib
import functools
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import huggingface_hub
import keras
import numpy as np
import safetensors
import tokenizers

import keras_transformer as kt

_ACTIVATIONS: dict[str, Any] = {name: name for name in ("gelu", "relu", "silu", "swish")}
for _name in ("gelu_new", "gelu_fast", "gelu_pytorch_tanh"):
    _ACTIVATIONS[_name] = functools.partial(keras.ops.gelu, approximate=True)


class Settings(dict[str, Any]):
    """A JSON file's entries."""

    def __missing__(self, key: str) -> Any:
        raise kt.InputError(f"The checkpoint's configuration lacks {key!r}. Use a whole one.")


class Checkpoint:
    """`hf://OWNER/NAME` or a folder, whose `model_type` must be one of `families`."""

    def __init__(self, name: str, *families: str) -> None:
        self.name = name
        if not name.startswith("hf://") and not Path(name).is_dir():
            raise kt.InputError(f"{name} is no folder. For a model on the hub, write hf://{name}.")
        self.config = self.settings("config.json")
        if (family := self.config.get("model_type")) not in families:
            raise kt.InputError(f"{name} is a {family} model. Give a {' or '.join(families)} one.")

    def find(self, filename: str) -> Path | None:
        """A file of the checkpoint, downloaded if need be; None if it has no such file."""
        if not self.name.startswith("hf://"):
            return path if (path := Path(self.name, filename)).is_file() else None
        try:
            return Path(huggingface_hub.hf_hub_download(self.name.removeprefix("hf://"), filename))
        except huggingface_hub.errors.EntryNotFoundError as error:
            if filename == "config.json":
                raise kt.InputError(
                    f"Cannot get {self.name}. Check the name and the network."
                ) from error
            return None
        except (OSError, ValueError) as error:
            raise kt.InputError(f"Cannot get {self.name}: {str(error).splitlines()[0]}") from error

    def read(self, filename: str, reader: Callable[[str], Any]) -> Any:
        """What `reader` makes of a file that must be there."""
        if not (path := self.find(filename)):
            raise kt.InputError(
                f"{self.name} has no {filename}. transformers' save_pretrained writes one."
            )
        try:
            return reader(str(path))
        except Exception as error:  # tokenizers raises nothing more exact.
            raise kt.InputError(f"{path} is damaged ({error}). Get it again.") from error

    def settings(self, filename: str) -> Settings:
        """A JSON file."""
        return self.read(filename, lambda path: Settings(json.loads(Path(path).read_bytes())))

    def activation(self, key: str) -> Any:
        """The activation that the config names under `key`, for Keras."""
        if (name := self.config[key]) not in _ACTIVATIONS:
            raise kt.InputError(f"{key} is {name!r}. This recipe knows {', '.join(_ACTIVATIONS)}.")
        return _ACTIVATIONS[name]

    @functools.cached_property
    def tokenizer(self) -> tokenizers.Tokenizer:
        """It neither pads nor cuts a text short."""
        tokenizer = self.read("tokenizer.json", tokenizers.Tokenizer.from_file)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    def encode(self, text: str, limit: int) -> list[int]:
        """The ids of a text of at most `limit` tokens."""
        ids = self.tokenizer.encode(text).ids
        if not 0 < len(ids) <= limit:
            raise kt.InputError(f"TEXT has {len(ids)} tokens. Give this model 1 to {limit}.")
        return ids

    @functools.cached_property
    def _tensors(self) -> dict[str, Callable[[], np.ndarray]]:
        shards, index = {"model.safetensors"}, "model.safetensors.index.json"
        if not self.find("model.safetensors") and self.find(index):
            shards = set(self.settings(index)["weight_map"].values())
        files = [self.read(each, lambda path: safetensors.safe_open(path, "np")) for each in shards]
        return {
            _plain_name(name): functools.partial(file.get_tensor, name)
            for file in files
            for name in file.keys()  # noqa: SIM118  It is no dictionary.
        }

    def has(self, name: str) -> bool:
        """Whether there is such a tensor. Names leave out the model's own prefix."""
        return name in self._tensors

    def tensor(self, *names: str) -> np.ndarray:
        """The first of these tensors that exists, in float32. Tied ones are stored just once."""
        for name in filter(self.has, names):
            return self._tensors[name]().astype("float32", copy=False)
        raise kt.InputError(f"{self.name} has no tensor {names[0]}. Give a model for this task.")

    def norm(self, name: str) -> list[np.ndarray]:
        """A layer norm's scale and offset."""
        return [self.tensor(f"{name}.weight"), self.tensor(f"{name}.bias")]

    def linear(self, *names: str, use_bias: bool = True) -> list[np.ndarray]:
        """The kernel and the bias of each of these torch `Linear`s. A missing bias is zeros."""
        weights = []
        for name in names:
            weights.append(kernel := self.tensor(f"{name}.weight").T)
            if use_bias:
                has_bias = self.has(f"{name}.bias")
                weights.append(
                    self.tensor(f"{name}.bias") if has_bias else np.zeros(kernel.shape[1])
                )
        return weights


def _plain_name(name: str) -> str:
    name = re.sub(r"^(transformer|model|bert|vit)\.", "", name)
    return re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name))


def load(layer: keras.Layer, weights: list[np.ndarray], *input_shapes: tuple[Any, ...]) -> Any:
    """Build the layer, and give it these weights in the order of `get_weights`. Returns it."""
    layer.build(*input_shapes or [None])
    for variable, values in zip(layer.weights, weights, strict=True):
        if values.size != np.prod(variable.shape):
            raise kt.InputError(
                f"config.json does not fit the weights of {variable.path}. Restore it."
            )
        variable.assign(values.reshape(variable.shape))  # Our kernels have an axis for the heads.
    return layer


def table(values: np.ndarray) -> keras.layers.ReversibleEmbedding:
    """An embedding with these rows. With `reverse=True` it gives logits."""
    layer = keras.layers.ReversibleEmbedding(*values.shape, embeddings_initializer="zeros")
    return load(layer, [values])


def learned_positions(values: np.ndarray) -> kt.PositionalEncoding:
    """A layer that adds these rows."""
    layer = kt.PositionalEncoding(learned_positions=True, max_length=len(values))
    return load(layer, [values], (None, None, values.shape[1]))


@contextlib.contextmanager
def command_line(
    description: str, given: str, generates: bool = False
) -> Iterator[argparse.Namespace]:
    """Yield the parsed arguments. A user's mistake gives one message and exit status 2."""
    parser = argparse.ArgumentParser(description=description, allow_abbrev=False)
    parser.add_argument("model", metavar="MODEL", help="hf://OWNER/NAME, or a folder")
    parser.add_argument(given, metavar=given.upper())
    if generates:
        parser.add_argument("--tokens", type=int, metavar="N", help="most tokens to write")
    try:
        yield parser.parse_args()
    except (kt.InputError, OSError) as error:
        parser.exit(2, f"error: {error}\n")
