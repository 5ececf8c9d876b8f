"""Print BERT's likeliest word for each [MASK] in a text. Try hf://google-bert/bert-base-uncased."""

import keras
import numpy as np
from command import command_line, tokenizer_of

import keras_transformer as kt

with command_line(__doc__, "text", "bert") as (model, options):
    tokenizer = tokenizer_of(options.model)
    ids = np.array([tokenizer.encode(options.text).ids])
    is_gap = ids == tokenizer.token_to_id("[MASK]")
    if not is_gap.any():
        raise kt.InputError("TEXT has no [MASK]. Put one, in capitals, in the place of a word.")
    if not model.settings.is_for("MaskedLM", "PreTraining"):
        raise kt.InputError(f"{options.model} has no head for words. Give a masked language model.")
    logits = model.logits(model({"token_ids": ids, "padding_mask": np.ones_like(ids)}))
    for word in keras.ops.convert_to_numpy(logits)[is_gap].argmax(axis=1).tolist():
        print(tokenizer.decode([word], skip_special_tokens=False))
