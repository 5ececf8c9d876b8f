"""A BERT-style masked language model of encoder blocks, which fills the gaps in captions."""

from collections.abc import Iterator

import keras
import numpy as np
from captions import bigram_table, load_captions, parse_options, perplexity

import keras_transformer as kt

WIDTH, BATCH = 128, 32
MASK_ID = 1  # Reuse the unknown token's id, which a tokenizer with byte fallback never produces.

options = parse_options(__doc__, epochs=8)
captions = load_captions(options.data_dir)
tokenizer, train, test = captions
keras.utils.set_random_seed(1)
generator = np.random.default_rng(1)

embedding = kt.PositionalEmbedding(tokenizer.vocabulary_size, WIDTH)
ids = keras.Input((None,), dtype="int32")
hidden = embedding(ids)
for _ in range(2):
    hidden = kt.TransformerEncoder(256, num_heads=4, normalize_first=True)(hidden)
model = keras.Model(ids, embedding(keras.layers.LayerNormalization()(hidden), reverse=True))


def with_gaps(rows: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    """Mask a random `share` of the tokens. Other tokens get the label 0, which the loss ignores."""
    is_gap = generator.random(rows.shape) < share
    return np.where(is_gap, MASK_ID, rows), rows * is_gap


def batches() -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield endless batches of random rows, each with newly drawn gaps."""
    while True:  # More gaps than BERT's 15%, so that a short run has more to learn from.
        yield with_gaps(train[generator.integers(len(train), size=BATCH)], 0.3)


model.compile(
    keras.optimizers.Adam(kt.TransformerSchedule(WIDTH, warmup_steps=400, peak_rate=0.003)),
    kt.TranslationLoss(label_smoothing=0.0),
    metrics=[kt.Perplexity()],
    jit_compile=keras.backend.backend() != "torch",
)
inputs, labels = with_gaps(test, 0.15)
model.fit(
    batches(), epochs=options.epochs, steps_per_epoch=len(train) // BATCH, shuffle=False, verbose=2
)

ours = model.evaluate(inputs, labels, verbose=0, return_dict=True)["perplexity"]
table, stream, gaps = bigram_table(captions), test.ravel(), np.flatnonzero(labels)
bigram = perplexity(table[stream[gaps - 1], stream[gaps]])
print(f"Held-out perplexity in the gaps: {ours:.1f}; of a bigram model: {bigram:.1f}")

before, after = tokenizer.encode(["A man is riding a", "down the street."])
logits = model.predict(np.array([[*before[:-1], MASK_ID, *after]]), verbose=0)[0, len(before) - 1]
print("A man is riding a ___ down the street:", tokenizer.decode(np.argsort(-logits)[:3, None]))
