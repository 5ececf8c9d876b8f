"""What all families of translators share, when we read their checkpoints or write them."""

import abc
import dataclasses
import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from keras_transformer.core.config import ACTIVATIONS_OF_TRANSFORMERS, TransformerConfig
from keras_transformer.core.errors import InputError, warn
from keras_transformer.core.languages import model_to_try
from keras_transformer.core.tokens import END_ID, PAD_ID, START_ID, UNKNOWN_ID
from keras_transformer.storage.converted_folder import KEY
from keras_transformer.storage.model_folder import Arrays, StoredModel
from keras_transformer.storage.published.repository import Repository
from keras_transformer.storage.weight_shapes import check_shapes
from keras_transformer.text import vocabulary
from keras_transformer.text.directions import Directions
from keras_transformer.text.tokenizer import Tokenizer

_BLOCK = re.compile(r"(?P<stack>encoder|decoder)\.(?:block|layers)\.(?P<index>\d+)\.")
_ATTENTION_ROLES = ("query", "key", "value", "output")
# A published vocabulary may favour one language: T5 needs 50% more tokens for French.
_LENGTH_RATIO = 2
# This logit bias is low enough for a probability of zero, and not so low that it distorts the mean
# of the logits, which label smoothing uses.
NEVER = -1000.0


@dataclasses.dataclass(frozen=True)
class Task:
    """A direction of translation, and how to ask the model for it."""

    source: str | None
    target: str | None
    prefix: Sequence[str] = ()  # The pieces before each source.
    generation: Mapping[str, Any] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Pieces:
    """A publisher's vocabulary."""

    text: dict[int, str]  # The piece of each id that stands for text.
    unknown_id: int
    target_model: vocabulary.Model
    source_model: vocabulary.Model | None = None
    controls: Mapping[int, str] = dataclasses.field(default_factory=dict)


class Family(abc.ABC):
    """The mapping between one family's config, vocabulary and weights, and ours.

    An instance reads one checkpoint. The class methods give what an export writes.

    Attributes:
        architecture: The family's class in transformers.
        exports_our_ids: Whether an export keeps our ids. Otherwise it has the publisher's order.
        settings: The entries of config.json, with the class's `defaults` for missing ones.
        is_our_export: Whether this package wrote the checkpoint, with our own ids.
        pieces: The publisher's vocabulary. It is not read for an export of ours.
    """

    architecture: ClassVar[str]
    defaults: ClassVar[dict[str, Any]]
    exports_our_ids: ClassVar[bool] = True

    def __init__(self, repository: Repository, settings: dict[str, Any], to_train: bool) -> None:
        self.repository, self.name = repository, repository.name
        self.settings = self.defaults | settings
        self.is_our_export, self._to_train = KEY in settings and self.exports_our_ids, to_train
        if not self.is_our_export:
            self.pieces = self.read_pieces()

    @staticmethod
    @abc.abstractmethod
    def names(config: TransformerConfig) -> Iterator[tuple[str, str]]:
        """Our name and the family's for each weight, except for the embeddings and their bias."""

    @classmethod
    @abc.abstractmethod
    def limits(cls, config: TransformerConfig) -> dict[str, Container[object]]:
        """For each field of the config that the family restricts, the values that it allows."""

    @classmethod
    @abc.abstractmethod
    def exported_settings(cls, config: TransformerConfig, positions: int) -> dict[str, Any]:
        """The inverse of `config`. The model must take sequences of `positions` tokens."""

    @classmethod
    @abc.abstractmethod
    def exported_tensors(cls, config: TransformerConfig, weights: Arrays, positions: int) -> Arrays:
        """The inverse of `weights`."""

    @abc.abstractmethod
    def read_pieces(self) -> Pieces:
        """Fetch and read the tokenizer's files."""

    @abc.abstractmethod
    def pairs(self) -> list[tuple[str, str]]:
        """The (source, target) pairs that the model declares."""

    @abc.abstractmethod
    def directions(self) -> Directions | None:
        """The table of the model's directions, or None if it has only one."""

    @abc.abstractmethod
    def task(self, source: str | None, target: str | None) -> Task:
        """The task for these language codes. A code that is None is inferred if possible."""

    @abc.abstractmethod
    def config(self) -> TransformerConfig:
        """The model's config, assuming tied embeddings and no logit bias.

        The method `model` corrects both once it has read the weights.
        """

    @abc.abstractmethod
    def weights(self, tensors: Mapping[str, np.ndarray], config: TransformerConfig) -> Arrays:
        """The weights under our names, with `output_embedding`, in the publisher's id order."""

    def config_for_any_task(self) -> TransformerConfig:
        """The config for use with a user's prefix. Only some families know tasks by a prefix."""
        raise InputError(
            f"{self.name} only translates, and has no task prefix. Leave out --prefix."
        )

    @staticmethod
    def embedding(tensors: Mapping[str, np.ndarray], prefix: str = "") -> np.ndarray:
        """The embedding table. Tied weights are stored under any one of their names."""
        owners = [prefix + x for x in ("shared", "encoder.embed_tokens", "decoder.embed_tokens")]
        names = [f"{owner}.weight" for owner in (*owners, "lm_head")]
        return tensors[next((name for name in names if name in tensors), names[0])]

    def activation(self, name: str) -> str:
        """Our name for an activation of transformers."""
        if name not in ACTIVATIONS_OF_TRANSFORMERS:
            raise self.unsupported(f"the activation {name}")
        return ACTIVATIONS_OF_TRANSFORMERS[name]

    def unsupported(self, what: str) -> InputError:
        """The error for a member of the family that `Transformer` cannot express."""
        return InputError(f"{self.name} has {what}, which is not supported. Choose another model.")

    def lacks_pair(self, source: str | None, target: str | None, offered: str) -> None:
        """Report an unsupported language pair: a warning when fine-tuning, or else an error."""
        asked = f"{source or 'any'} to {target or 'any'}"
        problem = f"{self.name} does not translate {asked}, only {offered}."
        other = model_to_try(source, target)
        if not self._to_train:
            remedy = "Change --source and --target, or choose another model."
            raise InputError(f"{problem} {remedy}{other}")
        warn(f"{problem} A new pair takes much text, and more --steps than the default.{other}")

    def rows(self) -> list[int]:
        """The publisher's id for each of our ids.

        Our start token maps to the publisher's `decoder_start_token_id`, which is its padding
        token.
        """
        settings, size = self.settings, self.settings["vocab_size"]
        if self.is_our_export:
            return list(range(size))
        reserved = {
            UNKNOWN_ID: self.pieces.unknown_id,
            START_ID: settings["decoder_start_token_id"],
            END_ID: int(np.ravel(settings["eos_token_id"])[0]),
        }
        self.check_rows([*self.pieces.text, *reserved.values()])
        taken = {*self.pieces.text, *self.pieces.controls, *reserved.values()}
        # The embedding of padding never affects the output, so any unused row will do.
        spare = [row for row in range(size) if row not in taken]
        reserved[PAD_ID] = spare[-1] if spare else reserved[START_ID]
        rest = sorted(set(range(size)) - set(reserved.values()))
        return [reserved[index] for index in sorted(reserved)] + rest

    def check_rows(self, rows: Iterable[int]) -> None:
        """Refuse a tokenizer that has ids for which the model has no embedding."""
        if max(rows) >= (size := self.settings["vocab_size"]):
            raise InputError(
                f"The tokenizer of {self.name} has more pieces than the vocab_size of {size:,} in "
                "its config.json. Use the files of one model."
            )

    def tokenizer(self, task: Task) -> Tokenizer:
        """A tokenizer that splits text as the publisher's does, with ids in the order of `rows`."""
        found, rows = self.pieces, self.rows()[len(vocabulary.RESERVED) :]
        pieces = [found.text.get(row) or found.controls.get(row, f"<unused {row}>") for row in rows]
        controls = [piece for row, piece in zip(rows, pieces, strict=True) if row not in found.text]
        size = len(vocabulary.RESERVED) + len(pieces)
        models = [each for each in (found.target_model, found.source_model) if each is not None]
        without_row = {x for each in models for x in vocabulary.text_pieces(each)} - set(pieces)
        pieces += sorted(without_row)
        target, *source = (vocabulary.renumbered(each, pieces, controls) for each in models)
        extension = vocabulary.Extension(
            b"".join(source), " ".join(task.prefix), size, _LENGTH_RATIO
        )
        if directions := self.directions():
            extension = extension._replace(directions=directions.to_json())
        return Tokenizer(extension.add_to(target))

    def model(self, config: TransformerConfig) -> tuple[TransformerConfig, Arrays]:
        """Fetch and convert the weights. Return them with `config` adjusted to match."""
        tensors = self.repository.tensors()
        _check_depths(tensors, config)
        try:
            weights = self.weights(tensors, config)
        except KeyError as error:
            raise InputError(
                f"{self.name} lacks the weight {error}. Get the whole model again."
            ) from error
        rows = self.rows()
        table, output = (weights.pop(f"{x}embedding/embeddings") for x in ("", "output_"))
        if not table.shape == output.shape == (self.settings["vocab_size"], config.hidden_dim):
            raise ValueError(f"the embedding has shape {table.shape}")
        is_tied = np.array_equal(table, output)
        owner = "embedding" if is_tied else "output_embedding"
        weights |= {"embedding/embeddings": table[rows], f"{owner}/embeddings": output[rows]}
        bias = weights.pop("output_embedding/bias", None)
        if self.is_our_export and not np.any(bias):  # Marian's class always has a bias.
            bias = None
        # If two of our ids share a publisher's row, suppress one so that the softmax counts it
        # once.
        copies = [x for x in (PAD_ID, START_ID) if rows[x] in (rows[UNKNOWN_ID], rows[END_ID])]
        copies += [PAD_ID] * (rows[PAD_ID] == rows[START_ID])
        if bias is not None or copies:
            bias = np.zeros(len(rows), "float32") if bias is None else bias[rows]
            bias[copies] = NEVER
            weights[f"{owner}/bias"] = bias
        shape: dict[str, Any] = {"tie_embeddings": is_tied, "logit_bias": bias is not None}
        config = dataclasses.replace(config, vocabulary_size=len(rows), **shape)
        try:
            check_shapes(config, weights)
        except InputError as error:
            raise StoredModel.mismatch_error(self.name, error) from error
        return config, weights


def _check_depths(names: Iterable[str], config: TransformerConfig) -> None:
    """Raise if more blocks are stored than the config has, as an importer would not read them."""
    for found in filter(None, map(_BLOCK.search, names)):
        if int(found["index"]) >= (depth := config.depths[found["stack"]]):
            raise ValueError(f"the {found['stack']} has more than {depth} blocks")


def from_torch(name: str, tensor: np.ndarray, heads: int) -> np.ndarray:
    """The weight that we call `name`, from the tensor that a torch layer holds for it.

    A torch matrix is `(outputs, inputs)`. Our kernel is its transpose and, in attention, has an
    axis for the heads.
    """
    *_, role, kind = name.split("/")
    if role not in _ATTENTION_ROLES:
        return tensor.T if kind == "kernel" else tensor
    if role == "output":
        return tensor.T.reshape(heads, -1, len(tensor)) if kind == "kernel" else tensor
    return tensor.T.reshape(*tensor.shape[1:], heads, -1)


def to_torch(name: str, weight: np.ndarray) -> np.ndarray:
    """The inverse of `from_torch`."""
    if name.endswith("/output/kernel"):
        return weight.reshape(-1, weight.shape[-1]).T
    if name.endswith("/kernel"):
        return weight.reshape(len(weight), -1).T
    return weight.ravel() if name.endswith("/bias") else weight


def their_activation(name: str) -> str:
    """What transformers calls one of our activations."""
    return next(theirs for theirs, ours in ACTIVATIONS_OF_TRANSFORMERS.items() if ours == name)
