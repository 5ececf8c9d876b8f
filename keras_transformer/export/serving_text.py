"""Text to ids and back inside a TensorFlow graph, such that no row can raise an error."""

import sys
from typing import NamedTuple

import tensorflow as tf
import tensorflow_text

from keras_transformer.data.tokenizer import Tokenizer
from keras_transformer.layers.common import Tensor

OK, EMPTY, INVALID, TOO_LONG, NOT_FINITE = "ok", "empty", "invalid_utf8", "too_long", "not_finite"
_MOST_BYTES_IN_A_PIECE = 64

# What `str.strip` removes, so that the graph cleans a sentence as `Translator` does.
_SPACES = "".join(rf"\x{{{code:x}}}" for code in range(sys.maxunicode) if chr(code).isspace())
_SPACE_AROUND = rf"^[{_SPACES}]+|[{_SPACES}]+$"
_MARGINS = rf"^\x{{feff}}*[{_SPACES}]*|[{_SPACES}]+$"


class Rows(NamedTuple):
    """A batch of sentences as ids, and the status of each."""

    ids: tf.RaggedTensor  # A row that is invalid or too long has none.
    status: Tensor


class GraphTokenizer(tf.Module):
    """`Tokenizer` in TensorFlow's ops."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        super().__init__()
        self.pieces = tensorflow_text.SentencepieceTokenizer(bytes(tokenizer), add_eos=True)

    def encode(self, text: Tensor, max_length: int) -> Rows:
        """Clean and tokenise a batch of strings."""
        # Size comes first, so that a huge row is never looked into.
        is_huge = tf.strings.length(text) > max_length * _MOST_BYTES_IN_A_PIECE
        text = tf.where(is_huge, "", text)
        is_invalid = tf.strings.unicode_transcode(text, "UTF-8", "UTF-8", "replace") != text
        text = tf.strings.regex_replace(tf.where(is_invalid, "", text), _MARGINS, "")
        text = tensorflow_text.normalize_utf8(text, "NFC")
        ids = self.pieces.tokenize(text)
        is_long = is_huge | (ids.row_lengths() > max_length)

        status = tf.where(text == "", EMPTY, OK)
        status = tf.where(is_long, TOO_LONG, tf.where(is_invalid, INVALID, status))
        is_kept = tf.gather(~(is_long | is_invalid), ids.value_rowids())
        return Rows(tf.ragged.boolean_mask(ids, ids.with_values(is_kept)), status)

    def decode(self, ids: Tensor) -> Tensor:
        """`(batch, count)` strings from `(batch, count, length)` ids."""
        rows = tf.RaggedTensor.from_tensor(tf.reshape(ids, (-1, ids.shape[-1])), padding=0)
        text = tf.strings.regex_replace(self.pieces.detokenize(rows), _SPACE_AROUND, "")
        return tf.reshape(text, (-1, ids.shape[1]))
