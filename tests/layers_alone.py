"""Runs where only Keras, a backend and this package are installed. See `make test-alone`."""

import importlib.util
import subprocess
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np

import keras_transformer as kt

assert not any(map(importlib.util.find_spec, ("tensorflow", "regex", "sentencepiece", "tqdm")))
keras.utils.set_random_seed(0)
ids = np.array([[4, 5, 6, 3], [7, 8, 9, 3]])
inputs = {"source_ids": ids, "target_ids": np.pad(ids[:, :-1], [(0, 0), (1, 0)], constant_values=2)}
model = kt.Transformer(10, num_layers=1, hidden_dim=16, intermediate_dim=16, num_heads=2, dropout=0)
schedule = kt.TransformerSchedule(16, warmup_steps=5, peak_rate=0.02)
metrics = [kt.Perplexity(), kt.TokenAccuracy()]
model.compile(keras.optimizers.Adam(schedule), kt.TranslationLoss(), metrics=metrics)
model.fit(inputs, ids, epochs=80, verbose=0)
assert model.generate(ids, max_new_tokens=4).ids == ids.tolist()

embedding, block = kt.PositionalEmbedding(10, 8), kt.TransformerDecoder(8, 2)
logits = embedding(block(embedding(ids)), reverse=True)
generator = kt.Generator(
    lambda ids, positions: embedding(ids, positions=positions),
    [block],
    lambda hidden: embedding(hidden, reverse=True),
)
assert generator.generate(ids, max_new_tokens=1).ids == np.argmax(logits[:, -1:], -1).tolist()

with tempfile.TemporaryDirectory() as folder:
    model.save(path := Path(folder, "model.keras"))
    load = "import sys, keras_transformer, keras; keras.saving.load_model(sys.argv[1])"
    subprocess.run([sys.executable, "-c", load, path], check=True)

lacking = set()
for name in kt.__all__:
    try:
        getattr(kt, name)
    except ModuleNotFoundError as error:
        assert f"kt.{name} needs" in str(error) and "pip install" in str(error), error
        lacking.add(name)
others = """Repository Tokenizer TrainingSettings Translator datasets evaluate from_pretrained
    run_recipe train"""
assert lacking == set(others.split()), lacking
done = subprocess.run([sys.executable, "-m", "keras_transformer", "--help"], capture_output=True)
assert done.returncode == 2 and b"pip install" in done.stderr, done.stderr
print("The layers, the model, the loss and Generator work with Keras alone.")
