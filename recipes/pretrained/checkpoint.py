"""What the recipes here share: a checkpoint in Hugging Face's layout, and their command line."""

import argparse
import contextlib
import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tokenizers

import keras_transformer as kt

_ACTIVATIONS: dict[str, Any] = {name: name for name in ("gelu", "relu", "silu", "swish")}
for _name in ("gelu_new", "gelu_fast", "gelu_pytorch_tanh"):
    _ACTIVATIONS[_name] = functools.partial(keras.ops.gelu, approximate=True)


class Settings(dict[str, Any]):
    """A JSON file's entries. Reading one that is missing gives a clear error."""

    def __missing__(self, key: str) -> Any:
        raise kt.InputError(f"The checkpoint's configuration lacks {key!r}. Use a whole one.")


class Checkpoint(kt.Repository):
    """`hf://OWNER/NAME` or a folder, whose `model_type` must be one of `families`."""

    def __init__(self, name: str, *families: str) -> None:
        if not name.startswith("hf://") and not Path(name).is_dir():
            raise kt.InputError(f"{name} is no folder. For a model on the hub, write hf://{name}.")
        super().__init__(name)
        self.config = self.settings("config.json")
        if (family := self.config.get("model_type")) not in families:
            raise kt.InputError(f"{name} is a {family} model. Give a {' or '.join(families)} one.")

    def settings(self, filename: str) -> Settings:
        """A JSON file's entries."""
        return Settings(self.json(filename))

    @functools.cached_property
    def generation_settings(self) -> Settings:
        """The publisher's rules for generation. Older checkpoints have them in config.json."""
        name = "generation_config.json"
        return self.settings(name) if self.has(name) else self.config

    def activation(self, key: str) -> Any:
        """The activation that the config names under `key`, for Keras."""
        if (name := self.config[key]) not in _ACTIVATIONS:
            raise kt.InputError(f"{key} is {name!r}. This recipe knows {', '.join(_ACTIVATIONS)}.")
        return _ACTIVATIONS[name]

    @functools.cached_property
    def tokenizer(self) -> tokenizers.Tokenizer:
        """The checkpoint's tokenizer, set so that it neither pads nor truncates."""
        tokenizer = self.read("tokenizer.json", lambda x: tokenizers.Tokenizer.from_file(str(x)))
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
    def weights(self) -> dict[str, np.ndarray]:
        """All tensors, by names that leave out the model's prefix, such as "bert."."""
        return {_plain_name(name): values for name, values in self.tensors().items()}

    def tensor(self, *names: str) -> np.ndarray:
        """The first of these tensors that exists. Tied tensors are stored under only one name."""
        for name in (name for name in names if name in self.weights):
            return self.weights[name]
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
                has_bias = f"{name}.bias" in self.weights
                weights.append(
                    self.tensor(f"{name}.bias") if has_bias else np.zeros(kernel.shape[1])
                )
        return weights

    def bart_blocks(
        self, side: str, block_type: type, input_shapes: tuple[Any, ...], **options: Any
    ) -> list[keras.Layer]:
        """The blocks of the "encoder" or the "decoder", for a model with BART's tensor names."""
        blocks = []
        for name in (f"{side}.layers.{index}" for index in range(self.config[f"{side}_layers"])):
            weights = []
            for attention in ("self_attn", "encoder_attn")[: len(input_shapes)]:
                parts = (f"{name}.{attention}.{part}_proj" for part in ("q", "k", "v", "out"))
                weights += self.linear(*parts) + self.norm(f"{name}.{attention}_layer_norm")
            feed_forward = self.linear(f"{name}.fc1", f"{name}.fc2")
            norm = self.norm(f"{name}.final_layer_norm")
            weights += norm + feed_forward if side == "encoder" else feed_forward + norm
            block = block_type(
                self.config[f"{side}_ffn_dim"],
                self.config[f"{side}_attention_heads"],
                activation=self.activation("activation_function"),
                kernel_initializer="zeros",
                **options,
            )
            blocks.append(load(block, weights, *input_shapes))
        return blocks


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


class UnscaledEmbedding(kt.PositionalEmbedding):
    """Looks tokens up without the paper's factor sqrt(width).

    Keras's `ReversibleEmbedding` computes the same, but its logits are several times slower in a
    compiled decoding step on TensorFlow.
    """

    def call(self, inputs: Any, *, reverse: bool = False) -> Any:  # type: ignore[override]
        """Look the ids up or, with `reverse`, compute logits."""
        if reverse:
            return super().call(inputs, reverse=True)
        return keras.ops.take(self.embeddings, inputs, axis=0)


def table(values: np.ndarray) -> keras.Layer:
    """An embedding with these rows. With `reverse=True` it gives logits."""
    layer = UnscaledEmbedding(*values.shape, mask_zero=False, embeddings_initializer="zeros")
    return load(layer, [values])


def learned_positions(values: np.ndarray) -> kt.PositionalEncoding:
    """A layer that adds the rows of `values` as learned positions."""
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
