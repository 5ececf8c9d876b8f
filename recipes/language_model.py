"""A GPT-style language model of decoder blocks, which learns to write captions."""

import keras
from captions import END_ID, ROW_LENGTH, bigram_table, load_captions, parse_options, perplexity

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

generator = kt.Generator(
    lambda ids, positions: embedding(ids, positions=positions),
    blocks,
    lambda hidden: embedding(norm(hidden), reverse=True),
)
# In training, each caption follows the end token of another.
prompts = [[END_ID, *ids[:-1]] for ids in tokenizer.encode(["A dog", "Two children"])]
room = ROW_LENGTH - max(map(len, prompts))
found = generator.generate(prompts, max_new_tokens=room, end_ids=[END_ID], beam_size=BEAM)
for prompt, ids in zip(prompts, found.ids, strict=True):
    print(tokenizer.decode([prompt[1:] + ids])[0])
