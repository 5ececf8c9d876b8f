"""Text to ids and back inside a TensorFlow graph. A bad row gets a status, never an error."""

import functools
from typing import NamedTuple

import numpy as np
import tensorflow as tf
import tensorflow_text

from keras_transformer.core.tokens import END_ID, PAD_ID, UNKNOWN_ID
from keras_transformer.export.serving_directions import RowDirections, grouped
from keras_transformer.export.serving_sentences import apply
from keras_transformer.export.serving_unknowns import carry_over, restore_letters
from keras_transformer.export.statuses import EMPTY, INVALID, MOST_BYTES_IN_A_ROW, OK, TOO_LONG
from keras_transformer.layers.common import Tensor
from keras_transformer.storage.published import t5_letters
from keras_transformer.text import layout, shielding
from keras_transformer.text.sentences import SPACES, TIDYING
from keras_transformer.text.tokenizer import Tokenizer
from keras_transformer.text.unknowns import SPACE

_SPACE_AROUND = layout.gap_pattern(at_breaks=False)
_MARGINS = f"^\ufeff*[{SPACES}]*|[{SPACES}]+$"


class Rows(NamedTuple):
    """A batch of sentences as ids, and the status of each."""

    ids: tf.RaggedTensor  # A row that is too long has no ids.
    status: Tensor
    text: Tensor
    prefix_lengths: Tensor


def screen(text: Tensor) -> tuple[Tensor, Tensor]:
    """Replace oversized rows and invalid UTF-8 with "". Return the rows and the status of each."""
    # Check the size first, so that an oversized row is never decoded.
    is_huge = tf.strings.length(text) > MOST_BYTES_IN_A_ROW
    text = tf.where(is_huge, "", text)
    is_invalid = tf.strings.unicode_transcode(text, "UTF-8", "UTF-8", "replace") != text
    text = tf.where(is_invalid, "", text)
    status = tf.where(tf.strings.regex_replace(text, _MARGINS, "") == "", EMPTY, OK)
    return text, tf.where(is_huge, TOO_LONG, tf.where(is_invalid, INVALID, status))


def clean(text: Tensor) -> Tensor:
    """The TensorFlow version of `data.lines.clean`."""
    return tensorflow_text.normalize_utf8(tf.strings.regex_replace(text, _MARGINS, ""), "NFC")


def tidy(text: Tensor) -> Tensor:
    """The TensorFlow version of `text.sentences.tidy`."""
    return tensorflow_text.normalize_utf8(apply(TIDYING, text), "NFC")


def _moved(text: Tensor, code_points: tuple[int, ...], offset: int) -> Tensor:
    """Add `offset` to each character that is one of the `code_points`."""
    if not code_points:
        return text
    characters = tf.strings.unicode_decode(text, "UTF-8")
    is_moved = tf.reduce_any(characters.values[:, None] == code_points, axis=1)
    moved = characters.with_values(characters.values + offset * tf.cast(is_moved, "int32"))
    return tf.strings.unicode_encode(moved, "UTF-8")


class GraphTokenizer(tf.Module):
    """`Tokenizer` in TensorFlow's ops."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        super().__init__()
        self._shielded = tuple(map(ord, shielding.changed_by(tokenizer)))
        self._punctuation = tuple((*tokenizer.plain_punctuation[x].items(),) for x in (False, True))
        # A closure keeps the rules from being tracked as part of the module.
        self._letter_rules = lambda language: t5_letters.rules_for(tokenizer, language)
        self.pieces = tensorflow_text.SentencepieceTokenizer(bytes(tokenizer), add_eos=True)
        self._size = tokenizer.vocabulary_size
        self._has_unknowns = tokenizer.has_unknowns
        source_model = tokenizer.extension.source_model
        self._maps_pieces = tokenizer.maps_pieces_to_ids
        splitter = functools.partial(tensorflow_text.SentencepieceTokenizer, out_type=tf.string)
        # The tokenizers need distinct names. In a loaded SavedModel, tokenizers with the same name
        # would all use the first one's SentencePiece model.
        self.source_splitter = splitter(source_model or bytes(tokenizer), name="source")
        if self._maps_pieces:
            self.target_splitter = splitter(bytes(tokenizer), name="target")
        self._costs = np.array([*tokenizer.source_piece_costs.values()], "int32")

    def cost(self, words: Tensor) -> Tensor:
        """The summed cost of each word's pieces, as `text.capitals` computes it."""
        pieces = self.source_splitter.tokenize(words)
        costs = tf.gather(self._costs, self.pieces.string_to_id(pieces.values))
        return tf.reduce_sum(
            pieces.with_values(costs * tf.cast(pieces.values != SPACE, "int32")), 1
        )

    def _ids(self, text: Tensor, are_sources: bool) -> tf.RaggedTensor:
        if self._maps_pieces:
            pieces = (self.source_splitter if are_sources else self.target_splitter).tokenize(text)
            found = self.pieces.string_to_id(pieces.values)
            ids = pieces.with_values(tf.where(found < self._size, found, UNKNOWN_ID))
            return tf.concat([ids, tf.fill((tf.size(text), 1), END_ID)], axis=1)
        return self.pieces.tokenize(text)

    def encode(
        self, text: Tensor, max_length: int, are_sources: bool, prefixes: Tensor | None = None
    ) -> Rows:
        """Tokenise a batch of valid strings. `prefixes` are the padded ids to put before each."""
        text = _moved(text, self._shielded, shielding.OFFSET)
        for sign, plain in self._punctuation[are_sources]:
            text = tf.strings.regex_replace(text, sign, plain)
        ids, skipped = self._ids(text, are_sources), tf.zeros_like(text, "int64")
        if prefixes is not None and prefixes.shape[1]:
            first = tf.RaggedTensor.from_tensor(prefixes, padding=PAD_ID)
            ids, skipped = tf.concat([first, ids], axis=1), first.row_lengths()
        is_long = ids.row_lengths() > max_length
        is_kept = ids.with_values(tf.gather(~is_long, ids.value_rowids()))
        status = tf.where(is_long, TOO_LONG, OK)
        return Rows(tf.ragged.boolean_mask(ids, is_kept), status, text, skipped)

    def decode(
        self, ids: Tensor, sources: Rows, directions: RowDirections
    ) -> tuple[Tensor, Tensor]:
        """Decode `(batch, count, length)` ids.

        Returns the strings, and whether each one lacks some of its source's unknown text.
        """
        count = ids.shape[1]
        rows = tf.RaggedTensor.from_tensor(tf.reshape(ids, (-1, ids.shape[-1])), padding=PAD_ID)
        text = self.pieces.detokenize(rows)
        is_lost = tf.zeros_like(text, "bool")
        if self._has_unknowns:
            has_unknown = tf.reduce_any(sources.ids == UNKNOWN_ID, axis=1)
            rule_sets, kinds = grouped(directions.targets, directions.target, self._letter_rules)
            every = (rule.letter for rules in rule_sets for rule in rules)
            letters = self.pieces.string_to_id(["<unk>", *every])
            is_doubtful = tf.reduce_any(rows.values[:, None] == letters, axis=1)
            has_doubtful = tf.reduce_any(rows.with_values(is_doubtful), axis=1)
            wanted = tf.where(tf.repeat(has_unknown, count) | has_doubtful)

            def mended(index: Tensor) -> tuple[Tensor, Tensor]:
                source_ids = sources.ids[index // count][
                    sources.prefix_lengths[index // count] : -1
                ]
                source_pieces = self.source_splitter.tokenize(sources.text[index // count])
                own = tf.boolean_mask(rows[index], rows[index] != END_ID)
                tokens = source_ids, own, self.pieces.id_to_string(own)
                cases = [functools.partial(restore_letters, rules, *tokens) for rules in rule_sets]
                written = tf.switch_case(kinds[index // count], cases)
                pieces, lost = tf.cond(
                    has_unknown[index // count],
                    lambda: carry_over(source_ids, source_pieces, *written),
                    lambda: (written[1], tf.reduce_any(written[0] == UNKNOWN_ID)),
                )
                return self.pieces.detokenize(pieces), lost

            found = tf.map_fn(mended, wanted[:, 0], fn_output_signature=(tf.string, tf.bool))
            text = tf.tensor_scatter_nd_update(text, wanted, found[0])
            is_lost = tf.tensor_scatter_nd_update(is_lost, wanted, found[1])
        shielded = tuple(each + shielding.OFFSET for each in self._shielded)
        text = _moved(text, shielded, -shielding.OFFSET)
        text = tf.strings.regex_replace(text, _SPACE_AROUND, "")
        return tf.reshape(text, (-1, count)), tf.reshape(is_lost, (-1, count))
