"""What the published models share: their graph, their head, saving and LoRA."""

import types
from collections.abc import Iterator
from typing import Any, ClassVar

import keras
import numpy as np
from keras import ops

from keras_transformer.core.errors import InputError
from keras_transformer.layers.adaptation import Adaptable
from keras_transformer.layers.common import Tensor
from keras_transformer.layers.embedding import PositionalEmbedding
from keras_transformer.model.pretrained.graph_layers import shared_config
from keras_transformer.model.pretrained.settings import Settings
from keras_transformer.model.token_model import Functional

Inputs = dict[str, Tensor]


class PretrainedModel(Adaptable, Functional):
    """A functional model from its inputs to the hidden states of a published checkpoint.

    A family says how to make its layers, how to run them, and what the checkpoint calls their
    weights. `storage.published.pretrained` makes the layers and loads them.

    The families add, pad and join with layers. On symbolic tensors, Keras's functions for those
    would import TensorFlow on any backend, which takes 500 MB.

    Args:
        settings, generation, preprocessing: The entries of the checkpoint's config.json,
            generation_config.json and preprocessor_config.json.
        layers: What `make_layers` gave.

    Attributes:
        names: Maps the path of one of our layers or weights to its name in the checkpoint. `{}`
            stands for a block's number. A value may list several names, separated by spaces, and
            the first one that the checkpoint has is used.
        head_prefixes: How the names of a head's tensors start, if a checkpoint may lack them.
        optional_inputs: Keys that a call may add to the inputs. Keras can neither nest nor clone a
            graph with optional inputs, so the graph lacks them.
    """

    names: ClassVar[dict[str, str]]
    optional_inputs: ClassVar[tuple[str, ...]] = ()
    head_prefixes: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self,
        settings: dict[str, Any],
        generation: dict[str, Any],
        preprocessing: dict[str, Any],
        layers: list[keras.Layer],
        name: str | None = None,
    ) -> None:
        self.settings, self.generation = Settings(settings), Settings(generation)
        self.preprocessing = Settings(preprocessing)
        self._named = types.SimpleNamespace(**{layer.name: layer for layer in layers})
        inputs = self.make_inputs()
        super().__init__(inputs=inputs, outputs=self.call(inputs), name=name)
        self.input_spec = None  # `__call__` checks the inputs.
        self.dtype_policy = layers[0].dtype_policy
        self.checkpoint_layers = list(layers)  # The head is not in the graph, but is saved too.

    @classmethod
    def make_layers(cls, settings: Settings) -> Iterator[keras.Layer]:
        """Yield each layer, built and with a name. The largest tables come first."""
        raise NotImplementedError

    @classmethod
    def converted(cls, path: str, tensor: np.ndarray) -> np.ndarray:
        """A checkpoint's tensor in the layout of our weight at `path`.

        torch stores a kernel as (outputs, inputs, ...), and Keras as (..., inputs, outputs).
        """
        return np.moveaxis(tensor, (0, 1), (-1, -2)) if path.endswith("/kernel") else tensor

    def make_inputs(self) -> Any:
        """The symbolic inputs."""
        return token_inputs("token_ids", "padding_mask")

    def logits(self, hidden: Tensor) -> Tensor:
        """The float32 logits of the checkpoint's own head, for the model's output."""
        if not (logits := self._head()):
            kind = (self.settings.get("architectures") or ["bare model"])[0]
            raise InputError(
                f"This checkpoint is a {kind}, and has no head that `logits` knows. Add a layer of "
                "your own to the model's output."
            )
        return ops.cast(logits(hidden), "float32")

    def _head(self) -> Any:
        """The function from hidden states to logits, or None if the checkpoint has none."""
        raise NotImplementedError

    def _blocks(self, stack: str) -> list[keras.Layer]:
        layers = vars(self._named).items()
        return [x for name, x in layers if name.removeprefix(f"{stack}_").isdigit()]

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Tensor:
        """The hidden states. An input may also be a list of rows."""
        if not isinstance(self.input, dict):
            return super().__call__(inputs, *args, **kwargs)
        needed, given = {*self.input}, {*inputs} if isinstance(inputs, dict) else None
        if given is None or not needed <= given <= {*needed, *self.optional_inputs}:
            raise InputError(
                f"This model takes a dictionary with the keys {sorted(needed)}, but received "
                f"{type(inputs).__name__ if given is None else sorted(given)}."
            )
        arrays = {n: np.array(x) if isinstance(x, list) else x for n, x in inputs.items()}
        return super().__call__(arrays, *args, **kwargs)

    def compute_output_spec(self, inputs: Any, *args: Any, **kwargs: Any) -> keras.KerasTensor:
        """The shape and type of the hidden states."""
        hidden = self.call(inputs)
        return keras.KerasTensor(hidden.shape, hidden.dtype)

    def parts(self) -> list[keras.Layer]:
        """The layers that have weights."""
        return [layer for layer in vars(self._named).values() if layer.weights]

    def enable_lora(self, rank: int, lora_alpha: float | None = None) -> None:
        """Freeze all weights, and add low-rank updates to the token tables and to the blocks."""
        super().enable_lora(rank, lora_alpha)
        for layer in self.parts():  # Keras saves that a layer is frozen, but not that a weight is.
            if not layer.trainable_weights:
                layer.trainable = False

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments, for saving."""
        files = {
            name: getattr(self, name).data for name in ("settings", "generation", "preprocessing")
        }
        layers = list(map(shared_config, vars(self._named).values()))
        return files | {"layers": layers, "name": self.name}

    def get_build_config(self) -> None:
        """There is no build config, because the constructor builds the model."""

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "PretrainedModel":
        """A model without its trained weights, from what `get_config` gave."""
        layers: Any = list(map(keras.saving.deserialize_keras_object, config["layers"]))
        return cls(**config | {"layers": layers})


def token_inputs(*names: str) -> Inputs:
    """Symbolic inputs of shape `(batch, length)`, for ids or for a mask."""
    return {name: keras.Input((None,), dtype="int32", name=name) for name in names}


def check_length(length: int | None, limit: int) -> None:
    """Refuse more tokens than the checkpoint has positions for."""
    if length and length > limit:
        raise InputError(
            f"A row has {length:,} tokens, but this model reads at most {limit:,}. Cut it shorter."
        )


def built(layer: keras.Layer, *widths: int) -> keras.Layer:
    """The layer, built for one sequence of each of these widths."""
    layer.build(*((None, None, width) for width in widths))
    return layer


def table(name: str, size: int, width: int, **options: Any) -> keras.Layer:
    """An embedding with no scale and no positions. Id 0 is a token like any other."""
    options = {"scale": 1.0, "mask_zero": False, "add_positions": False} | options
    return built(PositionalEmbedding(size, width, name=name, **options), width)


def layer_norm(name: str, width: int, epsilon: float) -> keras.Layer:
    """A built layer norm."""
    return built(keras.layers.LayerNormalization(epsilon=epsilon, name=name), width)


def attention_names(ours: str, theirs: str, parts: str) -> dict[str, str]:
    """The entries of `names` for one attention layer.

    `parts` lists the checkpoint's names for the query, key, value and output projections.
    """
    roles = zip(("query", "key", "value", "output"), parts.split(), strict=True)
    return {f"{ours}/{role}": f"{theirs}.{part}" for role, part in roles}
