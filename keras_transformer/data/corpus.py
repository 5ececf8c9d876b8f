"""Parallel text, wherever it comes from."""

import abc
import functools
import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from keras_transformer import files
from keras_transformer.data.lines import aligned_lines, clean
from keras_transformer.errors import InputError

Pair = tuple[str, str]


class Corpus(abc.ABC):
    """(source, target) pairs that can be read any number of times, always in one order."""

    name: str
    synthetic = False

    def __iter__(self) -> Iterator[Pair]:
        return ((clean(source), clean(target)) for source, target in self._read())

    @abc.abstractmethod
    def _read(self) -> Iterator[Pair]: ...

    @property
    @abc.abstractmethod
    def fingerprint(self) -> str:
        """Changes with the content, and not with where it is kept."""


class Splits(NamedTuple):
    train: Corpus
    valid: Corpus
    test: Corpus | None


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]


class ListCorpus(Corpus):
    def __init__(self, name: str, pairs: Sequence[Pair], *, synthetic: bool = False) -> None:
        self.name, self.pairs, self.synthetic = name, pairs, synthetic

    def _read(self) -> Iterator[Pair]:
        return iter(self.pairs)

    @functools.cached_property
    def fingerprint(self) -> str:
        return digest(self.pairs)


class FileCorpus(Corpus):
    """Line-aligned files, two by two."""

    def __init__(self, paths: Sequence[files.PathLike], source: str, target: str) -> None:
        self.paths = [Path(path) for path in paths]
        self.languages = (source, target)
        self.name = " + ".join(map(str, self.paths))
        for path in self.paths:
            if not path.is_file():
                problem = "is not a regular file" if path.exists() else "does not exist"
                raise InputError(f"{path} {problem}. Give the path of a text file.")
        if not self.paths or len(self.paths) % 2:
            raise InputError(
                f"Aligned text comes in two files, {source} then {target}, but got: {self.name}"
            )

    def _read(self) -> Iterator[Pair]:
        for first, second in zip(self.paths[::2], self.paths[1::2], strict=True):
            yield from aligned_lines(*self._in_order(first, second))

    def _in_order(self, first: Path, second: Path) -> tuple[Path, Path]:
        """Names such as train.de and train.en outrank the order in which they were given."""
        source, target = (f".{language.lower()}" for language in self.languages)
        left, right = ({suffix.lower() for suffix in path.suffixes} for path in (first, second))
        is_swapped = target in left - right and source in right - left
        return (second, first) if is_swapped else (first, second)

    @functools.cached_property
    def fingerprint(self) -> str:
        return digest(self.languages, [files.sha256(path) for path in self.paths])


def folder_splits(
    folder: Path, source: str, target: str, stems: Sequence[str] = ("train", "valid", "test")
) -> Splits:
    """The corpora of a folder that holds `train.en`, `train.de` and so on, each maybe `.gz`."""

    def find(name: str) -> Path:
        for path in (folder / name, folder / f"{name}.gz"):
            if path.exists():
                return path
        raise InputError(
            f"{folder} holds neither {name} nor {name}.gz. --data-dir needs "
            f"{', '.join(stems)}, each as .{source} and .{target}."
        )

    return Splits(
        *(
            FileCorpus([find(f"{stem}.{source}"), find(f"{stem}.{target}")], source, target)
            for stem in stems
        )
    )
