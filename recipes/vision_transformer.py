"""A small vision Transformer of encoder blocks, on the handwritten digits of scikit-learn."""

import argparse

import keras
import numpy as np
from sklearn.datasets import load_digits  # pip install scikit-learn

import keras_transformer as kt

WIDTH, PATCH, PATCHES = 64, 4, 9

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=30, help="(%(default)s)")
options = parser.parse_args()
digits = load_digits()
order = np.random.default_rng(1).permutation(len(digits.images))
images, labels = digits.images[order, :, :, None].astype("float32") / 16, digits.target[order]
test, train = slice(360), slice(360, None)
keras.utils.set_random_seed(1)

image = keras.Input((8, 8, 1))
patches = keras.layers.Conv2D(WIDTH, PATCH, strides=2)(image)
hidden = kt.PositionalEncoding()(keras.layers.Reshape((PATCHES, WIDTH))(patches) * WIDTH**0.5)
for _ in range(2):
    hidden = kt.TransformerEncoder(128, num_heads=4, dropout=0.1, normalize_first=True)(hidden)
pooled = keras.layers.GlobalAveragePooling1D()(keras.layers.LayerNormalization()(hidden))
model = keras.Model(image, keras.layers.Dense(10)(pooled))

model.compile(
    keras.optimizers.Adam(kt.TransformerSchedule(WIDTH, warmup_steps=100, peak_rate=0.003)),
    keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    metrics=["accuracy"],
)
model.fit(images[train], labels[train], epochs=options.epochs, verbose=2)
accuracy = model.evaluate(images[test], labels[test], verbose=0, return_dict=True)["accuracy"]
print(f"Held-out accuracy: {accuracy:.1%}")
