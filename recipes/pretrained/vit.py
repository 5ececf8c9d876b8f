"""Print a vision Transformer's label for an image. Try hf://google/vit-base-patch16-224."""

from typing import Any

import keras
import numpy as np
from checkpoint import Checkpoint, Settings, command_line, learned_positions, load
from keras import ops
from PIL import Image, ImageOps

import keras_transformer as kt


class ViT(keras.Model):
    """Pre-norm encoder blocks over an image's patches, and one more token that is classified."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        config = checkpoint.config
        width, epsilon = config["hidden_size"], config["layer_norm_eps"]
        shape, name = (None, None, width), "embeddings.patch_embeddings.projection"
        kernel = checkpoint.tensor(f"{name}.weight").transpose(2, 3, 1, 0)
        patches = keras.layers.Conv2D(
            width, kernel.shape[:2], kernel.shape[:2], data_format="channels_last"
        )
        weights = [kernel, checkpoint.tensor(f"{name}.bias")]
        self.patches = load(patches, weights, (None, None, None, kernel.shape[2]))
        self.class_token = self.add_weight(shape=(1, 1, width))
        self.class_token.assign(checkpoint.tensor("embeddings.cls_token"))
        self.positions = learned_positions(checkpoint.tensor("embeddings.position_embeddings")[0])
        self.blocks = []
        for name in (f"encoder.layer.{index}" for index in range(config["num_hidden_layers"])):
            block = kt.TransformerEncoder(
                config["intermediate_size"],
                config["num_attention_heads"],
                activation=checkpoint.activation("hidden_act"),
                layer_norm_epsilon=epsilon,
                kernel_initializer="zeros",
                normalize_first=True,
            )
            inputs = (f"{name}.attention.attention.{part}" for part in ("query", "key", "value"))
            weights = [
                *checkpoint.linear(*inputs, f"{name}.attention.output.dense"),
                *checkpoint.norm(f"{name}.layernorm_before"),
                *checkpoint.norm(f"{name}.layernorm_after"),
                *checkpoint.linear(f"{name}.intermediate.dense", f"{name}.output.dense"),
            ]
            self.blocks.append(load(block, weights, shape))
        norm = keras.layers.LayerNormalization(epsilon=epsilon)
        self.norm = load(norm, checkpoint.norm("layernorm"), shape)
        weights = checkpoint.linear("classifier")
        self.classifier = load(keras.layers.Dense(len(weights[1])), weights, (None, width))

    def call(self, pixels: Any) -> Any:
        """The logits of each label, for `(batch, height, width, channels)`."""
        patches = self.patches(pixels)
        batch, rows, columns, width = ops.shape(patches)
        first = ops.broadcast_to(self.class_token, (batch, 1, width))
        hidden = ops.concatenate([first, ops.reshape(patches, (batch, rows * columns, width))], 1)
        hidden = self.positions(hidden)
        for block in self.blocks:
            hidden = block(hidden)
        return self.classifier(self.norm(hidden)[:, 0])


def read_image(path: str, checkpoint: Checkpoint) -> np.ndarray:
    """The image, upright, and prepared as the model's training images were."""
    steps = checkpoint.settings("preprocessor_config.json")

    def size(name: str) -> tuple[int, int]:
        value = steps[name]
        sides = Settings(value if isinstance(value, dict) else {"width": value, "height": value})
        return sides["width"], sides["height"]

    mode = "L" if checkpoint.config.get("num_channels") == 1 else "RGB"
    image = ImageOps.exif_transpose(Image.open(path)).convert(mode)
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


if __name__ == "__main__":
    with command_line(__doc__, "image") as options:
        checkpoint = Checkpoint(options.model, "vit")
        pixels = read_image(options.image, checkpoint)
        label = ViT(checkpoint).predict_on_batch(pixels[None])[0].argmax()
        print(checkpoint.config.get("id2label", {}).get(str(label), f"LABEL_{label}"))
