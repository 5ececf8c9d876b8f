"""The folder of a CTranslate2 export, and the metadata that this package adds to it."""

import json
from dataclasses import dataclass
from pathlib import Path

from keras_transformer.core import files
from keras_transformer.core.config import SearchSettings
from keras_transformer.core.errors import InputError
from keras_transformer.storage.model_folder import checked_ratio

TOKENIZER, SOURCE_TOKENIZER = "tokenizer.model", "source_tokenizer.model"
KEY = "keras_transformer"  # The key of our metadata in CTranslate2's config.json.
_CONFIG, WEIGHTS = "config.json", "model.bin"
_VOCABULARY = "shared_vocabulary.json"
FILES = {_CONFIG, WEIGHTS, _VOCABULARY, TOKENIZER}
_CHECKSUM_KEY = "keras_transformer_sha256"


@dataclass(frozen=True)
class ConvertedModel:
    """The metadata that text processing needs to translate with a CTranslate2 export.

    The defaults apply to exports of release 1.0.
    """

    source: str | None = None
    target: str | None = None
    synthetic: bool = False
    search: SearchSettings = SearchSettings()
    max_length: int = 128
    positions: int = 1024  # The longest sequence that the model can take.
    length_ratio: float | None = None
    reads_lines_whole: bool = False

    def __post_init__(self) -> None:
        checked_ratio(self.length_ratio)
        if not all(
            isinstance(size, int) and size > 1 for size in (self.max_length, self.positions)
        ):
            raise ValueError("max_length and positions must be whole numbers above 1")
        if not all(isinstance(code, str | None) for code in (self.source, self.target)):
            raise ValueError("source and target must be language codes")

    @staticmethod
    def is_in(name: files.PathLike) -> bool:
        """Whether `name` looks like a CTranslate2 export, even an incomplete one."""
        return Path(name, WEIGHTS).is_file()

    @staticmethod
    def holds_only_an_export(folder: Path) -> bool:
        """Whether the folder holds an export and nothing else."""
        return {path.name for path in folder.glob("*")} - {SOURCE_TOKENIZER} == FILES

    @staticmethod
    def damage_error(folder: Path, cause: object) -> InputError:
        """The error for a folder that cannot be opened."""
        return InputError(
            f"{folder} is no whole CTranslate2 export of this package ({cause}). "
            "Make one with: keras-transformer export MODEL DEST --format ctranslate2"
        )

    @classmethod
    def read(cls, folder: Path) -> "ConvertedModel":
        """Read our part of the folder's config."""
        for name in sorted(FILES - {path.name for path in folder.iterdir()}):
            raise cls.damage_error(folder, f"{name} is missing")
        try:
            record = json.loads((folder / _CONFIG).read_bytes()).get(KEY, {})
            return cls(**record | {"search": SearchSettings(**record.get("search", {}))})
        except (ValueError, TypeError, AttributeError) as error:
            raise cls.damage_error(folder, f"{_CONFIG}: {error}") from error

    @classmethod
    def check_files(cls, folder: Path, pieces: list[str]) -> None:
        """Raise an error if the weights have changed, or if the vocabulary is not `pieces`."""
        # An export of an earlier release has no checksum.
        checksum = json.loads((folder / _CONFIG).read_bytes()).get(_CHECKSUM_KEY)
        if checksum and checksum != files.sha256(folder / WEIGHTS):
            raise cls.damage_error(folder, f"{WEIGHTS} is damaged")
        try:
            is_same = json.loads((folder / _VOCABULARY).read_bytes()) == pieces
        except ValueError as error:
            raise cls.damage_error(folder, f"{_VOCABULARY}: {error}") from error
        if not is_same:
            raise cls.damage_error(folder, f"{_VOCABULARY} does not match {TOKENIZER}")

    @staticmethod
    def add_checksum(folder: Path) -> None:
        """Record the checksum of a new export's weights in its config."""
        config = json.loads((folder / _CONFIG).read_bytes())
        files.write_json(folder / _CONFIG, config | {_CHECKSUM_KEY: files.sha256(folder / WEIGHTS)})
