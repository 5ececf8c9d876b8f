"""Settings made definite: the preset filled in, the data found, the architecture fixed."""

import dataclasses
import functools
import os
from pathlib import Path
from typing import Any

from keras_transformer import files
from keras_transformer.data.corpus import Corpus, Splits
from keras_transformer.data.file_corpus import FileCorpus
from keras_transformer.data.holdout import hold_out
from keras_transformer.data.prepared import default_cache
from keras_transformer.errors import InputError
from keras_transformer.model_folder import CONFIG, StoredModel, find_model
from keras_transformer.presets import find_preset
from keras_transformer.training.settings import OPTIONS, Data, TrainingSettings, flag

_DEFAULT_MAX_LENGTH = 128
_MAY_CHANGE_IN_FINE_TUNING = ("dropout", "attention_dropout", "max_length")


class Plan:
    """Reads no corpus and needs no backend, so that a mistake in the settings shows at once."""

    def __init__(self, given: TrainingSettings) -> None:
        preset = find_preset(given.preset)
        defaults = {
            key: value for key, value in preset.training.items() if getattr(given, key) is None
        }
        # Typed as Any: none of the preset's settings is None from here on.
        self.settings: Any = dataclasses.replace(given, **defaults)
        self.exact_vocabulary = given.vocabulary_size is not None
        self.output = Path(given.output)
        self.cache = Path(given.cache_dir) if given.cache_dir else default_cache()
        test = None if given.test is None else self._corpus(given.test)
        train = self._corpus(given.train)
        if given.valid is None:
            self.data = Splits(*hold_out(train, given.seed), test)
        else:
            self.data = Splits(train, self._corpus(given.valid), test)

        names = [field.name for field in OPTIONS if field.metadata["of_model"]]
        overrides = {
            name: getattr(given, name)
            for name in (*names, "max_length", "vocabulary_size")
            if getattr(given, name) is not None
        }
        self._initial_folder = find_model(given.initial_model) if given.initial_model else None
        if self.initial_model:
            _check_fine_tuning(self.initial_model.architecture, overrides)
            start = self.initial_model.architecture
        else:
            sizes = {"vocabulary_size": self.settings.vocabulary_size}
            start = preset.model | sizes | {"max_length": _DEFAULT_MAX_LENGTH}
        self.architecture: dict[str, Any] = start | overrides
        width, heads = self.architecture["hidden_dim"], self.architecture["num_heads"]
        if width % heads and not self.initial_model:
            raise InputError(f"--hidden-dim ({width}) must be a multiple of --num-heads ({heads}).")

    @functools.cached_property
    def initial_model(self) -> StoredModel | None:
        return StoredModel.read(self._initial_folder) if self._initial_folder else None

    def _corpus(self, data: Data) -> Corpus:
        if isinstance(data, Corpus):
            return data
        paths = [data] if isinstance(data, str | os.PathLike) else data
        return FileCorpus(paths, self.settings.source, self.settings.target)

    def options(self) -> dict[str, Any]:
        """The value in force of each option."""
        values = {field.name: getattr(self.settings, field.name) for field in OPTIONS}
        values = {name: self.architecture.get(name, value) for name, value in values.items()}
        unset = {"normalize_first": False, "learned_positions": False, "attention_dropout": 0.0}
        values |= {name: value for name, value in unset.items() if values[name] is None}
        values |= {name: str(value) for name, value in values.items() if isinstance(value, Path)}
        return {"source": self.settings.source, "target": self.settings.target} | values

    def fixed_options(self) -> dict[str, Any]:
        """What a resumed run must share with its start. Files count by content, not by path."""
        free = {field.name for field in OPTIONS if field.metadata["may_change"]}
        values = {name: value for name, value in self.options().items() if name not in free}
        if self._initial_folder:
            values["initial_model"] = files.sha256(self._initial_folder / CONFIG)
        splits = self.data._asdict().items()
        return values | {name: corpus and corpus.fingerprint for name, corpus in splits}


def _check_fine_tuning(architecture: dict[str, Any], overrides: dict[str, Any]) -> None:
    for name, value in overrides.items():
        is_table_size = name == "max_length" and architecture["learned_positions"]
        if value != architecture[name] and (
            is_table_size or name not in _MAY_CHANGE_IN_FINE_TUNING
        ):
            raise InputError(
                f"{flag(name)} is {value}, but --initial-model has {architecture[name]}. "
                f"Leave {flag(name)} out."
            )
