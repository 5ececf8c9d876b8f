"""The vision Transformer: pre-norm encoder blocks over an image's patches and one more token."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import keras
import numpy as np
from keras import ops

from keras_transformer.core.errors import InputError, require
from keras_transformer.layers.common import Tensor, serializable
from keras_transformer.layers.encoder import TransformerEncoder
from keras_transformer.layers.positions import PositionalEncoding
from keras_transformer.model.pretrained.base import (
    PretrainedModel,
    attention_names,
    built,
    layer_norm,
)
from keras_transformer.model.pretrained.settings import Settings


@serializable
class ViT(PretrainedModel):
    """Maps `(batch, height, width, channels)` to hidden states.

    The classifier reads the first hidden state, which is the class token's.
    """

    head_prefixes = ("classifier.",)
    names: ClassVar[dict[str, str]] = {
        "patches": "embeddings.patch_embeddings.projection",
        "class_token/embeddings": "embeddings.cls_token",
        "positions/position_embeddings": "embeddings.position_embeddings",
        **attention_names(
            "encoder_{}/self_attention",
            "encoder.layer.{}.attention",
            "attention.query attention.key attention.value output.dense",
        ),
        "encoder_{}/self_attention_residual/norm": "encoder.layer.{}.layernorm_before",
        "encoder_{}/feed_forward/expand": "encoder.layer.{}.intermediate.dense",
        "encoder_{}/feed_forward/narrow": "encoder.layer.{}.output.dense",
        "encoder_{}/feed_forward_residual/norm": "encoder.layer.{}.layernorm_after",
        "encoder_norm": "layernorm",
        "classifier": "classifier",
    }

    @classmethod
    def make_layers(cls, settings: Settings) -> Iterator[keras.Layer]:
        """The layers."""
        width, epsilon = settings["hidden_size"], settings["layer_norm_eps"]
        patch, dropout = _pair(settings["patch_size"]), settings.get("hidden_dropout_prob", 0.0)
        patches = keras.layers.Conv2D(
            width, patch, patch, data_format="channels_last", name="patches"
        )
        patches.build(shape := (None, *_image_shape(settings)))
        yield patches
        yield built(keras.layers.Embedding(1, width, name="class_token"), width)
        yield keras.layers.Concatenate(axis=1, name="joining")
        _, rows, columns, _ = patches.compute_output_shape(shape)
        length = 1 + rows * columns
        yield built(
            PositionalEncoding(learned_positions=True, max_length=length, name="positions"), width
        )
        yield keras.layers.Dropout(dropout, name="dropout")
        for index in range(settings["num_hidden_layers"]):
            block = TransformerEncoder(
                settings["intermediate_size"],
                settings["num_attention_heads"],
                dropout=dropout,
                attention_dropout=settings.get("attention_probs_dropout_prob", 0.0),
                activation=settings.activation("hidden_act"),
                layer_norm_epsilon=epsilon,
                normalize_first=True,
                name=f"encoder_{index}",
            )
            yield built(block, width)
        yield layer_norm("encoder_norm", width, epsilon)
        if settings.is_for("ImageClassification"):
            yield built(keras.layers.Dense(len(settings.labels), name="classifier"), width)

    def make_inputs(self) -> Any:
        """Images of the size that the model was trained on."""
        return keras.Input(_image_shape(self.settings), name="images")

    def call(self, inputs: Tensor, training: bool | None = None, mask: Any = None) -> Tensor:
        """The hidden states. On symbolic images, this makes the functional graph."""
        if tuple(inputs.shape[1:]) != (shape := _image_shape(self.settings)):
            raise InputError(
                f"This model takes a batch of images of shape {shape}, but received "
                f"{tuple(inputs.shape)}. Resize them, or use `read_image`."
            )
        layers = self._named
        patches = layers.patches(inputs)
        _, rows, columns, width = patches.shape
        patches = ops.reshape(patches, (-1, rows * columns, width))
        first = layers.class_token(ops.zeros_like(patches[:, :1, 0], "int32"))
        hidden = layers.dropout(layers.positions(layers.joining([first, patches])))
        for block in self._blocks("encoder"):
            hidden = block(hidden)
        return layers.encoder_norm(hidden)

    def _head(self) -> Any:
        classifier = getattr(self._named, "classifier", None)
        return classifier and (lambda hidden: classifier(hidden[:, 0]))

    def read_image(self, path: str | Path) -> np.ndarray:
        """An image file, upright, and prepared as the model's training images were."""
        require("PIL", "Reading an image")
        from PIL import Image, ImageOps

        steps = self.preprocessing

        def size(name: str) -> tuple[int, int]:
            value = steps[name]
            sides = Settings(
                value if isinstance(value, dict) else {"width": value, "height": value}
            )
            return sides["width"], sides["height"]

        with Image.open(path) as stored:
            is_grey = self.settings.get("num_channels") == 1
            image = ImageOps.exif_transpose(stored).convert("L" if is_grey else "RGB")
        image = image.resize(size("size"), steps.get("resample", Image.Resampling.BILINEAR))
        if steps.get("do_center_crop"):
            width, height = size("crop_size")
            left, top = (image.width - width) // 2, (image.height - height) // 2
            image = image.crop((left, top, left + width, top + height))
        pixels = np.atleast_3d(np.asarray(image, "float64"))
        if steps.get("do_rescale", True):
            pixels = pixels * steps.get("rescale_factor", 1 / 255)
        if steps.get("do_normalize", True):
            pixels = (pixels - steps.get("image_mean", 0.5)) / steps.get("image_std", 0.5)
        return pixels.astype("float32")


def _pair(size: Any) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else tuple(size)


def _image_shape(settings: Settings) -> tuple[int, int, int]:
    return (*_pair(settings["image_size"]), settings.get("num_channels", 3))
