"""Freezing, LoRA and quantisation of sublayers, in a way that survives saving and loading.

Keras saves the configs of a model's layers, but not those of the sublayers that they create.
"""

import collections
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from keras_transformer.core.config import check_lora_rank
from keras_transformer.core.errors import InputError, check_counts

Changes = dict[str, dict[str, Any]]


class Adaptable(keras.layers.Layer):
    """A layer whose build config records what was frozen, quantised or given LoRA within it."""

    def parts(self) -> list[keras.Layer]:
        """The layers directly within this one that may have weights."""
        return []

    def part_options(self, name: str) -> dict[str, Any]:
        """A part's options. Keras passes no dtype or `trainable` to layers made in `build`."""
        return {"name": name, "dtype": self.dtype_policy, "trainable": self.trainable}

    def enable_lora(self, rank: int, lora_alpha: float | None = None) -> None:
        """Freeze all weights, and add a trainable low-rank update to each matrix.

        That is LoRA (arXiv 2106.09685). It is scaled by `lora_alpha / rank`, by default 1.
        """
        check_counts(rank=rank)
        check_lora_rank("rank", rank)
        if not self.built:
            raise InputError(f"{self.name} has no weights yet. Build or call it, then enable LoRA.")
        matrices = [layer for _, layer in named_layers(self) if isinstance(layer, Matrix)]
        if any(matrix.lora_enabled for matrix in matrices):
            raise InputError(f"LoRA is already enabled in {self.name}.")
        self.trainable = True
        for weight in self.weights:
            weight.trainable = False
        for matrix in matrices:
            matrix.enable_lora(rank, lora_alpha)

    def get_build_config(self) -> dict[str, Any] | None:
        """The input shapes, and each part's changes."""
        config = super().get_build_config()
        return config and config | {"changes": changes_within(self)}

    def build_from_config(self, config: dict[str, Any]) -> None:
        """Build, and repeat the changes, so that the saved weights fit."""
        config = dict(config or {})
        changes = config.pop("changes", {})
        super().build_from_config(config)
        repeat_changes(self, changes)


class Matrix(keras.layers.Layer):
    """A subclass of a Keras layer that has LoRA and quantisation for one matrix."""

    matrix_name: str

    def quantize(
        self, mode: str | None = None, type_check: bool = True, config: Any = None
    ) -> None:
        """Run Keras's quantisation, which by default refuses subclasses such as this one."""
        super().quantize(mode, type_check=False, config=config)

    def load_own_variables(self, store: Any) -> None:
        """Keep LoRA's first factor. Keras would zero both factors, and neither could learn."""
        factor = getattr(self, f"lora_{self.matrix_name}_a", None)
        before = None if factor is None else np.array(factor.numpy())
        super().load_own_variables(store)
        if factor is not None:
            factor.assign(before)

    def float_matrix(self) -> np.ndarray:
        """The values that the matrix stands for, with LoRA merged and without quantisation."""
        if self.quantization_mode:
            return keras.ops.convert_to_numpy(keras.ops.cast(self._dequantize(), "float32"))
        values, name = (
            {each.name: np.array(each.numpy()) for each in self.weights},
            self.matrix_name,
        )
        if not self.lora_enabled:
            return values[name]
        update = values[f"lora_{name}_a"] @ values[f"lora_{name}_b"]
        return values[name] + self.lora_alpha / self.lora_rank * update


def named_layers(layer: keras.Layer, path: str = "") -> Iterator[tuple[str, keras.Layer]]:
    """The layer and all its parts, outermost first, by paths such as `/feed_forward/expand`."""
    yield path, layer
    for part in _parts(layer):
        yield from named_layers(part, f"{path}/{part.name}")


def changes_within(owner: keras.Layer) -> Changes:
    """By path, how each part differs from what the owner's config would build."""
    found: Changes = collections.defaultdict(dict)
    for path, layer in named_layers(owner):
        if layer.trainable != owner.trainable:
            found[path]["trainable"] = layer.trainable
        frozen = [] if _parts(layer) else [x.name for x in layer.weights if not x.trainable]
        if frozen and layer.trainable:
            found[path]["frozen_weights"] = frozen
        if isinstance(layer, Matrix) and layer.quantization_mode:
            config = keras.saving.serialize_keras_object(layer.quantization_config)
            found[path]["quantization"] = [layer.quantization_mode, config]
        if isinstance(layer, Matrix) and layer.lora_enabled:
            found[path]["lora"] = [layer.lora_rank, layer.lora_alpha]
    return dict(found)


def repeat_changes(owner: keras.Layer, changes: Changes) -> None:
    """Make in a newly built layer the changes that `changes_within` found."""
    for path, layer in named_layers(owner) if changes else ():
        own = changes.get(path, {})
        layer.trainable = own.get("trainable", owner.trainable)
        if "quantization" in own and not layer.quantization_mode:
            mode, config = own["quantization"]
            layer.quantize(mode, config=keras.saving.deserialize_keras_object(config))
        if "lora" in own:
            layer.enable_lora(*own["lora"])
        for weight in layer.weights:
            if weight.name in own.get("frozen_weights", ()):
                weight.trainable = False


def _parts(layer: keras.Layer) -> list[keras.Layer]:
    return layer.parts() if isinstance(layer, Adaptable) and layer.built else []
