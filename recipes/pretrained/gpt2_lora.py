"""Teach GPT-2 a manner of speaking with LoRA, on a few synthetic sentences, and let it write."""

import keras
import numpy as np
from tokenizers import Tokenizer

import keras_transformer as kt

tokenizer = Tokenizer.from_pretrained("distilbert/distilgpt2")
tokenizer.enable_padding()
animals = "dog cat horse goose hedgehog mouse".split()
rows = tokenizer.encode_batch([f"The {x} says: Ahoy, I am a {x}!<|endoftext|>" for x in animals])
ids, mask = np.array([x.ids for x in rows]), np.array([x.attention_mask for x in rows])
labels = np.where(mask, ids, -1)[:, 1:]  # Id 0 is "!", so -1 marks the padding.

gpt = kt.from_pretrained("hf://distilbert/distilgpt2")
gpt.enable_lora(rank=4)
model = kt.TokenModel(gpt.input, gpt.logits(gpt.output))
model.compile(keras.optimizers.Adam(3e-3), kt.TranslationLoss(label_smoothing=0, padding_id=None))
model.fit({"token_ids": ids[:, :-1], "padding_mask": mask[:, :-1]}, labels, epochs=30)
found = gpt.generate([tokenizer.encode("The fox says:").ids], max_new_tokens=20)
print(tokenizer.decode(found.ids[0]))
