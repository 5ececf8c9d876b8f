"""The folder of a CTranslate2 export, and the metadata that this package adds to it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from keras_transformer import files
from keras_transformer.config import SearchSettings
from keras_transformer.errors import InputError

TOKENIZER, SOURCE_TOKENIZER = "tokenizer.model", "source_tokenizer.model"
KEY = "keras_transformer"  # The key of our metadata in CTranslate2's config.json.
_CONFIG, WEIGHTS = "config.json", "model.bin"
_FILES = {_CONFIG, WEIGHTS, "shared_vocabulary.json", TOKENIZER}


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

    @staticmethod
    def is_in(name: files.PathLike) -> bool:
        """Whether `name` looks like a CTranslate2 export, even an incomplete one."""
        return Path(name, WEIGHTS).is_file()

    @staticmethod
    def is_all_of(folder: Path) -> bool:
        """Whether the folder holds an export and nothing else."""
        return {path.name for path in folder.glob("*")} - {SOURCE_TOKENIZER} == _FILES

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
        for name in sorted(_FILES - {path.name for path in folder.iterdir()}):
            raise cls.damage_error(folder, f"{name} is missing")
        try:
            record = json.loads((folder / _CONFIG).read_bytes()).get(KEY, {})
            return cls(**record | {"search": SearchSettings(**record.get("search", {}))})
        except (ValueError, TypeError, AttributeError) as error:
            raise cls.damage_error(folder, f"{_CONFIG}: {error}") from error

    def record(self) -> dict[str, Any]:
        """The metadata to store under `KEY` in the config."""
        return asdict(self)
