"""Corpora that a program passes as objects: pairs, records, or a dataset of either."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import NO_LANGUAGES, Languages
from keras_transformer.formats.corpus import Corpus, Entry, JoinedCorpus, ListCorpus, Pair
from keras_transformer.formats.file_corpus import FileCorpus
from keras_transformer.formats.limits import one_line
from keras_transformer.formats.tables import fields

_INFINITE = -1  # The value of `tf.data.INFINITE_CARDINALITY`.
_LONGEST_PATH = 255


def as_corpus(data: Any, name: str, languages: Languages, columns: Sequence[str] | None) -> Corpus:
    """The corpus for a field of `TrainingSettings`. Errors call the field `name`.

    Pairs and records are read into memory once, so that a dataset that shuffles itself still gives
    every pass the same order.
    """
    if isinstance(data, Corpus):
        return data
    if are_paths(items := items_of(data, name)):
        return FileCorpus(items, *languages, columns)
    if any(map(is_a_corpus, items)):
        names = (f"{name}[{index}]" for index in range(len(items)))
        return JoinedCorpus(
            [as_corpus(*each, languages, columns) for each in zip(items, names, strict=True)]
        )
    keys = (str(columns[0]), str(columns[1])) if columns else None
    if not isinstance(items[0], Mapping):
        keys = NO_LANGUAGES
    pairs = list(fields.read_records(_records(items, name), name, languages, keys))
    if all(map(os.path.isfile, pairs[0])):
        raise InputError(f"{name} holds pairs of file names. Give the files in one flat list.")
    return _GivenPairs(f"the {name} pairs", pairs)


def items_of(data: Any, name: str) -> list[Any]:
    """The paths, pairs, records or corpora in `data`, in a form that can be read again."""
    items = [data] if isinstance(data, str | os.PathLike) else _items(data, name)
    return [list(item) if isinstance(item, Iterator) else item for item in items]


def are_paths(items: list[Any]) -> bool:
    """Whether all items name files."""
    return all(
        isinstance(x, str | os.PathLike) and len(Path(x).name) <= _LONGEST_PATH for x in items
    )


def is_a_corpus(item: Any) -> bool:
    """Whether an item holds pairs or records, and so is not itself a pair, a record or a path."""
    if isinstance(item, Corpus):
        return True
    if isinstance(item, str | bytes | Mapping | np.ndarray) or not isinstance(item, Iterable):
        return False
    return not isinstance(item, list | tuple) or (
        bool(item) and all(isinstance(each, list | tuple | Mapping) for each in item)
    )


class _GivenPairs(ListCorpus):
    """Pairs whose line breaks only a translation memory sees."""

    def __init__(self, name: str, pairs: list[Pair]) -> None:
        super().__init__(name, [(one_line(source), one_line(target)) for source, target in pairs])
        self._given = pairs

    def entries(self) -> Iterator[Entry]:
        return (Entry(*pair) for pair in self._given)


def _items(data: Any, name: str) -> list[Any]:
    if isinstance(data, Mapping) or not isinstance(data, Iterable) or hasattr(data, "iterrows"):
        raise InputError(
            f"{name} is a {type(data).__name__}. Give files, (source, target) pairs, records, or "
            'one split of a dataset. For a DataFrame, pass its to_dict("records").'
        )
    if hasattr(data, "as_numpy_iterator") and hasattr(data, "cardinality"):  # A `tf.data.Dataset`.
        if data.cardinality() == _INFINITE:
            raise InputError(f"{name} is an endless dataset. Leave out its repeat().")
        data = data.as_numpy_iterator()
    if not (items := list(data)):
        raise InputError(f"{name} is empty. Give at least one file or pair.")
    return items


def _records(items: list[Any], name: str) -> Iterator[tuple[str, Any]]:
    """Yield each item's position and the item as a dictionary. Errors never quote its text."""
    for number, item in enumerate(items, 1):
        place = f"{name}, item {number}"
        if not isinstance(item, Mapping):
            is_sequence = isinstance(item, list | tuple | np.ndarray)
            if not is_sequence or len(item) != 2:
                found = f"has {len(item):,} values" if is_sequence else f"is {type(item).__name__}"
                raise InputError(
                    f"{place} {found}. Give each item as (source, target), as zip(sources, "
                    "targets) does, and leave out any batch()."
                )
            item = dict(zip(NO_LANGUAGES, item, strict=True))
        yield place, _decoded(item, place)


def _decoded(value: Any, place: str) -> Any:
    """Decode any bytes in the value as UTF-8, because TensorFlow returns strings as bytes."""
    if isinstance(value, Mapping):
        return {str(key): _decoded(each, place) for key, each in value.items()}
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError as error:
        raise InputError(f"{place} is not valid UTF-8. Convert it, or leave it out.") from error
