"""A trained model on disk, in a form that every backend reads. Needs no Keras."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import safetensors.numpy

from keras_transformer.core import files
from keras_transformer.core.config import SearchSettings, TransformerConfig
from keras_transformer.core.errors import InputError
from keras_transformer.storage.weight_shapes import check_embedding_shape, check_shapes
from keras_transformer.text.tokenizer import Tokenizer

FORMAT_VERSION = 4
_CONFIG, _WEIGHTS, _TOKENIZER = "config.json", "weights.safetensors", "tokenizer.model"
_REMEDY = "Copy the model folder again, or use another checkpoint."

Arrays = dict[str, np.ndarray]
Name = TypeVar("Name")


class UserClass(NamedTuple):
    """A user's subclass of `Transformer`, as a model folder names it."""

    name: str  # The name under which it is registered with Keras.
    module: str  # Where it was defined. This is only a hint in errors, and is never imported.
    arguments: dict[str, Any]  # What its `get_config` adds, in plain JSON values.


@dataclass(frozen=True)
class StoredModel:
    """The content of a model folder. No other class knows the folder's files.

    A multilingual model has its directions in its tokenizer. Its `source` and `target` are the
    direction to take if a user names none, and may be None.
    """

    config: TransformerConfig
    weights: Arrays
    tokenizer: Tokenizer
    source: str | None = None
    target: str | None = None
    synthetic: bool = False
    search: SearchSettings = SearchSettings()
    user_class: UserClass | None = None
    length_ratio: float | None = None  # Its corpus's usual length of a target, over the source's.
    reads_lines_whole: bool = False  # Most sources in its corpus had several sentences.

    @property
    def identity(self) -> dict[str, Any]:
        """The class, its own arguments and the shape. Models that share these can be averaged."""
        name, _, arguments = self.user_class or ("Transformer", "", {})
        return {"class": name, **arguments, **vars(self.config)}

    def computes_like(self, other: "StoredModel") -> bool:
        """Whether the other model has the same weights and the same search."""
        is_alike = (self.search, self.weights.keys()) == (other.search, other.weights.keys())
        return is_alike and all(
            np.array_equal(x, other.weights[n]) for n, x in self.weights.items()
        )

    @staticmethod
    def is_in(folder: Path) -> bool:
        """Whether `folder` looks like a model folder, even an incomplete one."""
        config = folder / _CONFIG  # Hugging Face's layout has a file of that name too.
        is_ours = config.is_file() and b'"format_version"' in config.read_bytes()
        return is_ours or (folder / _WEIGHTS).exists()

    @staticmethod
    def fingerprint(folder: Path) -> str:
        """A hash of config.json. It covers the whole model, as that file has the checksums."""
        return files.sha256(folder / _CONFIG)

    @staticmethod
    def files_in(folder: Path) -> list[Path]:
        """The files of the model in `folder`, which may hold others too, as a checkpoint does."""
        return [folder / name for name in (_CONFIG, _WEIGHTS, _TOKENIZER)]

    @staticmethod
    def mismatch_error(model: object, cause: Exception) -> InputError:
        """The error for an architecture that was edited by hand."""
        return InputError(
            f"The {_CONFIG} of {model} does not describe the weights beside it ({cause}). "
            "Restore the original file."
        )

    @classmethod
    def read(cls, folder: Path, with_weights: bool = True) -> "StoredModel":
        """Read a model folder, and verify its checksums and the shapes of its weights."""
        record = files.read_json(folder / _CONFIG, FORMAT_VERSION, _REMEDY)
        try:
            for name in (_WEIGHTS, _TOKENIZER) if with_weights else (_TOKENIZER,):
                verify_checksum(folder / name, record["sha256"][name])
            architecture = dict(record["architecture"])
            metadata = record["source"], record["target"], record["trained_on_synthetic_text"]
            search = record.get("search", {})
            user_class = UserClass(**record["class"]) if "class" in record else None
            ratio = checked_ratio(record.get("length_ratio"))
            corpus_facts = ratio, bool(record.get("reads_lines_whole"))
        except (KeyError, TypeError) as error:
            raise InputError(f"{folder / _CONFIG} is damaged: see {error}. {_REMEDY}") from error
        weights = safetensors.numpy.load_file(folder / _WEIGHTS) if with_weights else {}
        try:
            config, search = TransformerConfig(**architecture), SearchSettings(**search)
            if with_weights and not user_class:
                check_shapes(config, weights)
            elif with_weights:  # Of a user's class, only the embedding table is known.
                check_embedding_shape(config, weights)
        except (TypeError, InputError) as error:
            raise cls.mismatch_error(folder, error) from error
        tokenizer = Tokenizer.load(folder / _TOKENIZER)
        return cls(config, weights, tokenizer, *metadata, search, user_class, *corpus_facts)

    def write(self, folder: Path) -> None:
        """Write a model folder atomically, in the place of whatever is there."""
        with files.atomic_folder(folder) as scratch:
            self.write_files(scratch)

    def write_new(self, folder: Path, overwrite: bool) -> None:
        """Write to a user's path. Only a model folder is replaced, and only with `overwrite`."""
        if not folder.is_dir() or set(folder.iterdir()) - set(self.files_in(folder)):
            files.refuse_to_overwrite(folder, "It is not just a model folder: choose another.")
        elif not overwrite:
            files.refuse_to_overwrite(folder, "Choose another folder, or ask to overwrite it.")
        self.write(folder)

    def write_files(self, folder: Path) -> None:
        """Write the three files into an existing folder."""
        write_arrays(folder / _WEIGHTS, self.weights)
        self.tokenizer.save(folder / _TOKENIZER)
        architecture = dict(vars(self.config))
        if not self.config.fairseq:
            del architecture["fairseq"]
        # Version 4 is written only where a release that reads version 3 would translate wrongly.
        needs_a_direction = self.tokenizer.directions and not self.target
        record: dict[str, Any] = {
            "format_version": FORMAT_VERSION if self.config.fairseq or needs_a_direction else 3,
            "source": self.source,
            "target": self.target,
            "trained_on_synthetic_text": self.synthetic,
            "architecture": architecture,
            "search": dataclasses.asdict(self.search),
            "sha256": {name: files.sha256(folder / name) for name in (_WEIGHTS, _TOKENIZER)},
        }
        if self.length_ratio:
            record["length_ratio"] = self.length_ratio
        if self.reads_lines_whole:
            record["reads_lines_whole"] = True
        if self.user_class:
            record["class"] = self.user_class._asdict()
        files.write_json(folder / _CONFIG, record)


def checked_ratio(value: object) -> float | None:
    """A stored length ratio. Raise a TypeError if it is neither None nor a positive number."""
    if value is None or (isinstance(value, int | float) and 0 < value < math.inf):
        return value
    raise TypeError("length_ratio")


def write_arrays(path: Path, arrays: Arrays, metadata: dict[str, str] | None = None) -> None:
    """Write a safetensors file. Python does the writing, so that a full disk is an OSError."""
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    path.write_bytes(safetensors.numpy.save(contiguous, metadata))


def verify_checksum(path: Path, checksum: str) -> None:
    """Raise if the file is missing or damaged."""
    if not path.is_file():
        raise InputError(f"{path} is missing. {_REMEDY}")
    if files.sha256(path) != checksum:
        raise InputError(f"{path} is damaged: its checksum differs. {_REMEDY}")


def average(folders: Sequence[Name], read: Callable[[Name], StoredModel]) -> StoredModel:
    """The mean of several models' weights (section 6.1), reading one at a time."""
    first = read(folders[0])
    sums = {name: array.astype("float64") for name, array in first.weights.items()}
    for folder in folders[1:]:
        other = read(folder)
        same_vocabulary = bytes(other.tokenizer) == bytes(first.tokenizer)
        if other.identity != first.identity or not same_vocabulary:
            raise InputError(
                f"{folder} and {folders[0]} differ in architecture or vocabulary. "
                "Average checkpoints of one run."
            )
        for name, array in other.weights.items():
            sums[name] += array
    means = {name: (total / len(folders)).astype("float32") for name, total in sums.items()}
    return dataclasses.replace(first, weights=means)
