"""The plan of a run: its settings with defaults filled in, its corpora and its model's shape."""

import dataclasses
import hashlib
from pathlib import Path
from typing import Any

from keras_transformer.core import files
from keras_transformer.core.config import SearchSettings, TransformerConfig
from keras_transformer.core.errors import InputError
from keras_transformer.core.presets import Regime, find_preset
from keras_transformer.core.progress import announce_if_slow
from keras_transformer.storage.loading import open_to_train
from keras_transformer.storage.run_folder import RunFolder
from keras_transformer.text.tokenizer import Tokenizer
from keras_transformer.training import fine_tuning
from keras_transformer.training.corpora import Corpora
from keras_transformer.training.settings import OPTIONS, TrainingSettings
from keras_transformer.training.user_code import UserCode

_DEFAULT_MAX_LENGTH = 128
_HOLDOUT_SEED = 1  # All seeds of an experiment validate on the same pairs and share a vocabulary.


class Plan:
    """The resolved settings of a run.

    Making a plan loads no backend, and reads text only to find the directions that it has. So a
    mistake in the settings is reported at once.

    Attributes:
        settings: The settings as the user gave them, with any languages of the initial model.
        code: The user's model, optimizer and callbacks.
        config, regime, peak_rate, search: The values in force, with defaults filled in. If
            `awaits_corpus` is true, the regime is provisional until `fit_to_corpus` is called.
        default_config: The shape of the preset or of the initial model, before any setting.
        corpora: The text of each direction.
        data: The training, validation and test splits of all directions together.
        tokenizer: The tokenizer to use, or None if one is to be learned.
    """

    def __init__(self, settings: TrainingSettings, code: UserCode | None = None) -> None:
        preset = find_preset(settings.preset)
        self.settings = settings = fine_tuning.with_languages(settings)
        self.code, self.folder = code or UserCode(), RunFolder(settings.output)
        self.holdout_seed, self.cleans_languages = _HOLDOUT_SEED, True
        if self.folder.has_models():  # A run that an earlier release began keeps its pairs.
            self.holdout_seed = self.recorded().get("holdout_seed", settings.seed)
            self.cleans_languages = self.recorded().get("cleans_languages", False)
        self.cache = Path(settings.cache_dir or files.default_cache())
        self.corpora = Corpora(settings, self.holdout_seed, self.cleans_languages)
        self.data = self.corpora.whole

        overrides = self._given(TransformerConfig)
        self.initial_model = self._initial_fingerprint = self.tokenizer = None
        search = SearchSettings()
        if settings.initial_model:
            asked = *self.corpora.directions[0], settings.prefix
            with announce_if_slow(f"Reading the weights of {settings.initial_model}"):
                opened = open_to_train(settings.initial_model, *asked)
            self.initial_model, self._initial_fingerprint = initial, _ = opened
            start, search, self.tokenizer = initial.config, initial.search, initial.tokenizer
            fine_tuning.check_shape(start, overrides)
        else:
            start = dataclasses.replace(preset.config, max_length=_DEFAULT_MAX_LENGTH)
            width, heads = ((vars(start) | overrides)[name] for name in ("hidden_dim", "num_heads"))
            if width % heads and not (settings.key_dim and settings.value_dim):
                raise InputError(f"--hidden-dim {width} must be a multiple of --num-heads {heads}.")
        if settings.tokenizer:
            self.tokenizer = Tokenizer.load_with_any_ids(settings.tokenizer)
            overrides["vocabulary_size"] = self.tokenizer.vocabulary_size
        self.default_config, self.config = start, dataclasses.replace(start, **overrides)
        self.search = search.overridden(settings.beam_size, settings.length_penalty)

        self.regime = dataclasses.replace(preset.regime, **self._given(Regime))
        self.peak_rate, self.awaits_corpus = settings.peak_rate, False
        # "base" is the default preset. Any other was chosen by the user, so its regime applies.
        self.has_fine_tuning_regime = bool(self.initial_model) and settings.preset == "base"
        if self.initial_model and self.has_fine_tuning_regime:
            # A resumed run keeps its recorded regime, even if the defaults have changed since.
            if self.folder.has_models():
                began = self.recorded()["options"]
                regime = {name: began[name] for name in vars(self.regime)} | self._given(Regime)
                self.regime, self.peak_rate = Regime(**regime), self.peak_rate or began["peak_rate"]
            else:
                suited = fine_tuning.peak_rate(self.initial_model, bool(settings.lora_rank))
                self.regime = fine_tuning.regime(0, self._given(Regime))
                self.peak_rate, self.awaits_corpus = self.peak_rate or suited, True

    @property
    def is_multilingual(self) -> bool:
        """Whether the run trains several directions."""
        return len(self.corpora.directions) > 1

    def fit_to_corpus(self, target_tokens: int) -> None:
        """Fix the fine-tuning regime, given the number of target tokens in the first corpus."""
        if self.awaits_corpus:
            first, *others = self.settings.train_weights or [1.0]
            tokens = target_tokens * (1 + sum(others) / first)
            self.regime, self.awaits_corpus = fine_tuning.regime(tokens, self._given(Regime)), False

    @property
    def highest_rate(self) -> float:
        """The learning rate at the end of the warm-up, whether it is set or the paper's."""
        return self.peak_rate or (self.config.hidden_dim * self.regime.warmup_steps) ** -0.5

    def recorded(self) -> dict[str, Any]:
        """The settings that an earlier start of this run wrote into the run folder."""
        return self.folder.read_settings()

    def _given(self, part: type[Regime | TransformerConfig]) -> dict[str, Any]:
        """The fields of `part` that the user has set."""
        values = {f.name: getattr(self.settings, f.name, None) for f in dataclasses.fields(part)}
        return {name: value for name, value in values.items() if value is not None}

    def options(self) -> dict[str, Any]:
        """The value in force of each option."""
        values = vars(self.settings) | vars(self.regime) | vars(self.config) | vars(self.search)
        values["columns"] = self.settings.columns and list(self.settings.columns)
        values["clean"] = self.settings.clean or None
        values["peak_rate"] = self.peak_rate
        values["train_weights"] = self.settings.train_weights and list(self.settings.train_weights)
        names = ("source", "target", *(field.name for field in OPTIONS))
        return {n: str(values[n]) if isinstance(values[n], Path) else values[n] for n in names}

    def fixed_options(self) -> dict[str, Any]:
        """The options that must not change when a run resumes. Files are compared by content."""
        free = {field.name for field in OPTIONS if field.metadata["may_change"]}
        values = {name: value for name, value in self.options().items() if name not in free}
        values["initial_model"] = self._initial_fingerprint
        if self.settings.tokenizer and self.tokenizer:
            values["tokenizer"] = hashlib.sha256(bytes(self.tokenizer)).hexdigest()
        return values | {"train": self.data.train.fingerprint, "valid": self.data.valid.fingerprint}
