"""Fine-tune BERT to tell praise from complaints, on a few synthetic sentences."""

import keras
import numpy as np
from tokenizers import Tokenizer

import keras_transformer as kt

tokenizer = Tokenizer.from_pretrained("google-bert/bert-base-uncased")
tokenizer.enable_padding()
words = "awful lovely rude kind boring great dirty superb".split()  # Every other one is praise.
texts = [f"The {thing} was {word}." for thing in ("hotel", "tour guide") for word in words]
rows = tokenizer.encode_batch([*texts, "A terrible film.", "What a wonderful dinner!"])
ids, mask = np.array([x.ids for x in rows]), np.array([x.attention_mask for x in rows])

bert = kt.from_pretrained("hf://google-bert/bert-base-uncased")
pooled = keras.layers.GlobalAveragePooling1D()(bert.output)  # It skips the padding.
model = keras.Model(bert.input, keras.layers.Dense(1, "sigmoid")(pooled))
model.compile(keras.optimizers.Adam(3e-5), "binary_crossentropy")
model.fit({"token_ids": ids[:-2], "padding_mask": mask[:-2]}, np.arange(16) % 2, epochs=10)
print(model.predict({"token_ids": ids[-2:], "padding_mask": mask[-2:]}, verbose=0).round(2))
model.save("classifier.keras")
