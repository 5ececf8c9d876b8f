"""Settings with the preset filled in, the corpora found and the model's shape fixed."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from keras_transformer import files
from keras_transformer.config import TransformerConfig
from keras_transformer.data.corpus import Corpus, Splits
from keras_transformer.data.file_corpus import FileCorpus
from keras_transformer.data.holdout import hold_out
from keras_transformer.errors import InputError, flag
from keras_transformer.model_folder import StoredModel
from keras_transformer.presets import Regime, find_preset
from keras_transformer.run_folder import RunFolder, find_model
from keras_transformer.training.settings import OPTIONS, Data, TrainingSettings

_DEFAULT_MAX_LENGTH = 128
_MAY_CHANGE_IN_FINE_TUNING = ("dropout", "attention_dropout", "max_length")


class Plan:
    """Reads no corpus and needs no backend, so that a mistake in the settings shows at once.

    `settings` are as the user gave them. `config` and `regime` have the preset's values filled in.
    """

    def __init__(self, settings: TrainingSettings) -> None:
        preset = find_preset(settings.preset)
        self.settings = settings
        self.regime = dataclasses.replace(preset.regime, **self._given(Regime))
        self.folder = RunFolder(settings.output)
        self.cache = Path(settings.cache_dir or files.default_cache())
        test = None if settings.test is None else self._corpus(settings.test)
        train = self._corpus(settings.train)
        if settings.valid is None:
            self.data = Splits(*hold_out(train, settings.seed), test)
        else:
            self.data = Splits(train, self._corpus(settings.valid), test)

        overrides = self._given(TransformerConfig)
        folder = find_model(settings.initial_model) if settings.initial_model else None
        self.initial_model = folder and StoredModel.read(folder)
        self._initial_fingerprint = folder and StoredModel.fingerprint(folder)
        if self.initial_model:
            start = self.initial_model.config
            _check_fine_tuning(start, overrides)
        else:
            start = dataclasses.replace(preset.config, max_length=_DEFAULT_MAX_LENGTH)
            width, heads = ((vars(start) | overrides)[name] for name in ("hidden_dim", "num_heads"))
            if width % heads:
                raise InputError(f"--hidden-dim {width} must be a multiple of --num-heads {heads}.")
        self.config = dataclasses.replace(start, **overrides)

    def _given(self, part: type[Regime | TransformerConfig]) -> dict[str, Any]:
        """The fields of `part` that the user has set."""
        values = {f.name: getattr(self.settings, f.name, None) for f in dataclasses.fields(part)}
        return {name: value for name, value in values.items() if value is not None}

    def _corpus(self, data: Data) -> Corpus:
        if isinstance(data, Corpus):
            return data
        paths = [data] if isinstance(data, str | os.PathLike) else data
        return FileCorpus(paths, self.settings.source, self.settings.target)

    def options(self) -> dict[str, Any]:
        """The value in force of each option."""
        values = vars(self.settings) | vars(self.regime) | vars(self.config)
        names = ("source", "target", *(field.name for field in OPTIONS))
        return {n: str(values[n]) if isinstance(values[n], Path) else values[n] for n in names}

    def fixed_options(self) -> dict[str, Any]:
        """What a resumed run must share with its start. Files count by content, not by path."""
        free = {field.name for field in OPTIONS if field.metadata["may_change"]}
        values = {name: value for name, value in self.options().items() if name not in free}
        values["initial_model"] = self._initial_fingerprint
        splits = self.data._asdict().items()
        return values | {name: corpus and corpus.fingerprint for name, corpus in splits}


def _check_fine_tuning(config: TransformerConfig, overrides: dict[str, Any]) -> None:
    for name, value in overrides.items():
        is_table_size = name == "max_length" and config.learned_positions
        is_fixed = is_table_size or name not in _MAY_CHANGE_IN_FINE_TUNING
        if is_fixed and value != (initial := getattr(config, name)):
            problem = f"{flag(name)} is {value}, but --initial-model has {initial}"
            raise InputError(f"{problem}. Leave {flag(name)} out.")
