"""Checking that a user's model does not let a token see later tokens or other sentences."""

import keras
import numpy as np

from keras_transformer.core.errors import InputError
from keras_transformer.core.tokens import END_ID
from keras_transformer.model.transformer import Transformer
from keras_transformer.text.packing import model_batch

_LENGTH = 4  # Of each sentence in the trial, with its end token. Two fit in the shortest row.
_TOLERANCE = 1e-4  # The compared passes have one shape, so a correct model gives equal values.


def check_no_leaks(model: Transformer, is_packed: bool) -> None:
    """Refuse a model that sees later target tokens or, in packed rows, other sentences.

    Pass a float32 copy of the model. Any weight that is all zeros gets random values, because a
    layer that starts at zero would hide its leak.
    """
    chance = np.random.default_rng(0)
    for weight in model.trainable_weights:
        if not weight.numpy().any():
            weight.assign(chance.normal(0, 0.05, weight.shape).astype(weight.dtype))
    # The axes are the variant, the side, the sentence within the row, and the token.
    size = model.config.vocabulary_size
    rows = np.tile(chance.integers(END_ID + 1, size, (1, 2, 2, _LENGTH)), (4, 1, 1, 1))
    others = END_ID + 1 + (rows[0] - END_ID) % (size - END_ID - 1)
    rows[1, 1, 0, -2] = others[1, 0, -2]  # The first target has another last word.
    # Variant 2 replaces the second pair, and variant 3 replaces the first.
    rows[2, :, 1], rows[3, :, 0] = others[:, 1], others[:, 0]
    rows[..., -1] = END_ID
    plain, late_word, other_second, other_first = (
        keras.ops.convert_to_numpy(model(model_batch(row.reshape(1, 2, -1))[0]))[0] for row in rows
    )

    def differs(logits: np.ndarray, part: slice) -> bool:
        error = np.linalg.norm(logits[part] - plain[part])
        return bool(error > _TOLERANCE * np.linalg.norm(plain[part]))

    if differs(late_word, slice(_LENGTH - 1)):
        raise InputError(
            "This model's decoder lets a token see later tokens, which do not exist when it "
            'translates. Make its layers causal, as with padding="causal" in a convolution.'
        )
    if is_packed and (
        differs(other_second, slice(_LENGTH)) or differs(other_first, slice(_LENGTH, None))
    ):
        raise InputError(
            "This model lets the sentences of a packed row see each other, as a convolution does. "
            "Pass pack=False (--no-pack) to train on one pair in each row, or use the segment ids "
            "to keep the sentences apart."
        )
