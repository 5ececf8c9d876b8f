"""A GPT-style language model of decoder blocks, which writes captions with our cache and search."""

from typing import Any

import keras
import numpy as np
from captions import END_ID, ROW_LENGTH, bigram_table, load_captions, parse_options, perplexity
from keras import ops

import keras_transformer as kt

WIDTH, BEAM = 128, 4

options = parse_options(__doc__, epochs=3)
captions = load_captions(options.data_dir)
tokenizer, train, test = captions
keras.utils.set_random_seed(1)

embedding = kt.PositionalEmbedding(tokenizer.vocabulary_size, WIDTH)
blocks = [kt.TransformerDecoder(256, num_heads=4, normalize_first=True) for _ in range(2)]
norm = keras.layers.LayerNormalization()
ids = keras.Input((None,), dtype="int32")
hidden = embedding(ids)
for block in blocks:
    hidden = block(hidden)  # With no encoder sequence: causal self-attention alone.
model = keras.Model(ids, embedding(norm(hidden), reverse=True))

model.compile(
    keras.optimizers.Adam(kt.TransformerSchedule(WIDTH, warmup_steps=200, peak_rate=0.004)),
    kt.TranslationLoss(label_smoothing=0.0),
    metrics=[kt.Perplexity()],
    jit_compile=keras.backend.backend() != "torch",
)
model.fit(train[:, :-1], train[:, 1:], epochs=options.epochs, verbose=2)

ours = model.evaluate(test[:, :-1], test[:, 1:], verbose=0, return_dict=True)["perplexity"]
bigram = perplexity(bigram_table(captions)[test[:, :-1], test[:, 1:]])
print(f"Held-out perplexity: {ours:.1f}; of a bigram model: {bigram:.1f}")


def complete(prompt: str) -> str:
    """The likeliest caption that starts with `prompt`."""
    *head, last = [END_ID, *tokenizer.encode([prompt])[0][:-1]]  # A caption follows another's end.
    room = ROW_LENGTH - len(head)
    decoder = kt.CachedDecoder(blocks, batch_size=1, beam_size=BEAM, max_length=room)
    _, state = decoder.prefill(embedding(np.array([head])))

    def step(tokens: Any, parents: Any, index: Any, state: Any) -> tuple[Any, Any]:
        embedded = embedding(tokens, positions=ops.reshape(len(head) + index, (1, 1)))
        hidden, state = decoder(embedded, parents, index, state)
        return ops.log_softmax(embedding(norm(hidden), reverse=True)), state

    found, _ = kt.beam_search(
        step, state, start_ids=np.array([last]), end_id=END_ID, max_length=room, beam_size=BEAM
    )
    return tokenizer.decode([[*head, last, *ops.convert_to_numpy(found)[0, 0]]])[0]


for prompt in ("A dog", "Two children"):
    print(complete(prompt))
