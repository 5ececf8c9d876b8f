"""The direction of each row of a request, inside a TensorFlow graph."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import tensorflow as tf

from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import ordinary_code, target_label
from keras_transformer.core.tokens import PAD_ID
from keras_transformer.layers.common import Tensor
from keras_transformer.text.directions import Directions
from keras_transformer.text.tokenizer import Tokenizer

Value = TypeVar("Value", bound=Hashable)
# A graph cannot parse a code, so it knows these varieties besides the model's own codes.
_VARIETIES = """zh zh-CN zh-TW zh-HK zh-Hans zh-Hant pt-BR pt-PT en-US en-GB de-DE de-AT de-CH fr-FR
    fr-CA es-ES es-MX no nb""".split()


class RowDirections(NamedTuple):
    """The directions of some rows.

    Attributes:
        sources, targets: The languages that the rows may have.
        source, target: `(rows,)`: each row's index into those lists.
        prefixes: `(rows, length)`: the ids before each source, padded.
        tags: `(rows, 0 or 1)`: the id that starts each translation.
    """

    sources: Sequence[str | None]
    targets: Sequence[str | None]
    source: Tensor
    target: Tensor
    prefixes: Tensor
    tags: Tensor

    def take(self, rows: Tensor) -> "RowDirections":
        """The directions of these rows."""
        return RowDirections(*self[:2], *(tf.gather(each, rows) for each in self[2:]))


def in_one_direction(
    tokenizer: Tokenizer, source: str | None, target: str | None, count: Tensor
) -> RowDirections:
    """`count` rows in the tokenizer's own direction."""
    ids = tokenizer.prefix_ids, tokenizer.target_tag_ids
    prefixes, tags = (tf.tile(tf.constant([own], "int32"), (count, 1)) for own in ids)
    first = tf.zeros((count,), "int32")
    return RowDirections([source], [target], first, first, prefixes, tags)


def grouped(
    languages: Sequence[str | None], rows: Tensor, value_of: Callable[[str | None], Value]
) -> tuple[list[Value], Tensor]:
    """The distinct values that the languages have, and the index of each row's value."""
    values = list(map(value_of, languages))
    distinct = list(dict.fromkeys(values))
    return distinct, tf.gather(list(map(distinct.index, values)), rows)


class DirectionTable:
    """A multilingual model's directions, as constants of the graph.

    Args:
        tokenizer: The tokenizer, which has the directions.
        directions: Those directions.
        source: The language of the text for which a request names only the target.
    """

    def __init__(self, tokenizer: Tokenizer, directions: Directions, source: str | None) -> None:
        self._sources = [None, *directions.source_codes]  # None stands for an unnamed source.
        self._targets = list(directions.target_codes)
        self._spellings = _spellings(directions.source_codes), _spellings(directions.target_codes)
        self._reads_any = not directions.sources
        routes = {
            (self._sources.index(x), self._targets.index(y)): tokens
            for (x, y), tokens in directions.tokens_by_codes().items()
        }
        for column, target in enumerate(self._targets):
            for assumed in (source, None):
                try:
                    routes.setdefault((0, column), directions.route(assumed, target)[2:])
                except InputError:
                    continue
        ids = {place: list(map(tokenizer.ids_of, tokens)) for place, tokens in routes.items()}
        shape = len(self._sources), len(self._targets)
        self._is_allowed = np.zeros(shape, bool)
        self._ids = [
            np.full((*shape, max(len(own[side]) for own in ids.values())), PAD_ID, "int32")
            for side in (0, 1)
        ]
        for place, own in ids.items():
            self._is_allowed[place] = True
            for table, row in zip(self._ids, own, strict=True):
                table[place][: len(row)] = row
        self._sources[0] = source

    def look_up(self, source: Tensor | None, target: Tensor) -> tuple[RowDirections, Tensor]:
        """The direction of each row's codes, and whether the model has it."""
        column, is_known = _index(target, self._spellings[1])
        row = tf.zeros_like(column)
        if source is not None and not self._reads_any:
            row, has_source = _index(source, self._spellings[0])
            row, is_known = row + 1, is_known & has_source
        places, count = row * len(self._targets) + column, self._is_allowed.size
        ids = (tf.gather(table.reshape(count, table.shape[2]), places) for table in self._ids)
        directions = RowDirections(self._sources, self._targets, row, column, *ids)
        return directions, is_known & tf.gather(self._is_allowed.ravel(), places)


def _spellings(codes: dict[str, str]) -> dict[str, int]:
    """The index of the language for each spelling that a request may have, in lower case."""
    labels = list(codes.values())
    every = itertools.chain(codes, labels, map(ordinary_code, labels), _VARIETIES)
    found = {x: target_label(x, labels) or codes.get(x) for x in every}
    return {x.lower().replace("_", "-"): labels.index(own) for x, own in found.items() if own}


def _index(codes: Tensor, spellings: dict[str, int]) -> tuple[Tensor, Tensor]:
    """The index of each code's language, and whether it has one."""
    # A code is compared by its bytes, as it may not be valid UTF-8.
    plain = tf.strings.reduce_join(tf.strings.split(tf.strings.lower(codes), "_"), 1, False, "-")
    matches = plain[:, None] == list(spellings)
    places = tf.argmax(tf.cast(matches, "int32"), axis=1)
    return tf.gather(list(spellings.values()), places), tf.reduce_any(matches, axis=1)
