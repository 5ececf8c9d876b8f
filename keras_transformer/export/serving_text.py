"""Text to ids and back inside a TensorFlow graph, such that no row can raise an error."""

import functools
import sys
from typing import NamedTuple

import tensorflow as tf
import tensorflow_text

from keras_transformer.data.tokenizer import Tokenizer
from keras_transformer.export.serving_unknowns import carry_over
from keras_transformer.layers.common import Tensor
from keras_transformer.tokens import END_ID, PAD_ID, UNKNOWN_ID

OK, EMPTY, INVALID, TOO_LONG, NOT_FINITE = "ok", "empty", "invalid_utf8", "too_long", "not_finite"
CHARACTERS_LOST = "characters_lost"
_MOST_BYTES_IN_A_PIECE = 64

# What `str.strip` removes, so that the graph cleans a sentence as `Translator` does.
_SPACES = "".join(rf"\x{{{code:x}}}" for code in range(sys.maxunicode) if chr(code).isspace())
_SPACE_AROUND = rf"^[{_SPACES}]+|[{_SPACES}]+$"
_MARGINS = rf"^\x{{feff}}*[{_SPACES}]*|[{_SPACES}]+$"


class Rows(NamedTuple):
    """A batch of sentences as ids, and the status of each."""

    ids: tf.RaggedTensor  # A row that is invalid or too long has none.
    status: Tensor
    text: Tensor  # Cleaned.


class GraphTokenizer(tf.Module):
    """`Tokenizer` in TensorFlow's ops."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        super().__init__()
        self.pieces = tensorflow_text.SentencepieceTokenizer(bytes(tokenizer), add_eos=True)
        self._prefix, self._size = tuple(tokenizer.prefix_ids), tokenizer.vocabulary_size
        self._has_unknowns = tokenizer.has_unknowns
        source_model = tokenizer.extension.source_model
        self._has_two_models = bool(source_model)
        splitter = functools.partial(tensorflow_text.SentencepieceTokenizer, out_type=tf.string)
        # Once loaded, tokenizers of one name would share the model of the first.
        if self._has_unknowns or source_model:
            self.source_splitter = splitter(source_model or bytes(tokenizer), name="source")
        if source_model:
            self.target_splitter = splitter(bytes(tokenizer), name="target")

    def _ids(self, text: Tensor, are_sources: bool) -> tf.RaggedTensor:
        if self._has_two_models:
            pieces = (self.source_splitter if are_sources else self.target_splitter).tokenize(text)
            found = self.pieces.string_to_id(pieces.values)
            ids = pieces.with_values(tf.where(found < self._size, found, UNKNOWN_ID))
            ids = tf.concat([ids, tf.fill((tf.size(text), 1), END_ID)], axis=1)
        else:
            ids = self.pieces.tokenize(text)
        if are_sources and self._prefix:
            ids = tf.concat([tf.tile([self._prefix], (tf.size(text), 1)), ids], axis=1)
        return ids

    def encode(self, text: Tensor, max_length: int, are_sources: bool) -> Rows:
        """Clean and tokenise a batch of strings."""
        # Size comes first, so that a huge row is never looked into.
        is_huge = tf.strings.length(text) > max_length * _MOST_BYTES_IN_A_PIECE
        text = tf.where(is_huge, "", text)
        is_invalid = tf.strings.unicode_transcode(text, "UTF-8", "UTF-8", "replace") != text
        text = tf.strings.regex_replace(tf.where(is_invalid, "", text), _MARGINS, "")
        text = tensorflow_text.normalize_utf8(text, "NFC")
        ids = self._ids(text, are_sources)
        is_long = is_huge | (ids.row_lengths() > max_length)

        status = tf.where(text == "", EMPTY, OK)
        status = tf.where(is_long, TOO_LONG, tf.where(is_invalid, INVALID, status))
        is_kept = tf.gather(~(is_long | is_invalid), ids.value_rowids())
        return Rows(tf.ragged.boolean_mask(ids, ids.with_values(is_kept)), status, text)

    def decode(self, ids: Tensor, sources: Rows) -> tuple[Tensor, Tensor]:
        """From `(batch, count, length)` ids: the strings, and whether each lost unknown text."""
        count = ids.shape[1]
        rows = tf.RaggedTensor.from_tensor(tf.reshape(ids, (-1, ids.shape[-1])), padding=PAD_ID)
        text = self.pieces.detokenize(rows)
        is_lost = tf.zeros_like(text, "bool")
        if self._has_unknowns:
            has_unknown = tf.reduce_any(sources.ids == UNKNOWN_ID, axis=1)
            wanted = tf.where(tf.repeat(has_unknown, count))

            def mended(index: Tensor) -> tuple[Tensor, Tensor]:
                source_ids = sources.ids[index // count][len(self._prefix) : -1]
                source_pieces = self.source_splitter.tokenize(sources.text[index // count])
                own = tf.boolean_mask(rows[index], rows[index] != END_ID)
                pieces, lost = carry_over(
                    source_ids, source_pieces, own, self.pieces.id_to_string(own)
                )
                return self.pieces.detokenize(pieces), lost

            found = tf.map_fn(mended, wanted[:, 0], fn_output_signature=(tf.string, tf.bool))
            text = tf.tensor_scatter_nd_update(text, wanted, found[0])
            is_lost = tf.tensor_scatter_nd_update(is_lost, wanted, found[1])
        text = tf.strings.regex_replace(text, _SPACE_AROUND, "")
        return tf.reshape(text, (-1, count)), tf.reshape(is_lost, (-1, count))
