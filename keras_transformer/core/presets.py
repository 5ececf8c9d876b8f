"""Named model sizes, and the training regime that goes with each."""

from dataclasses import dataclass, replace
from typing import Any

from keras_transformer.core.config import TransformerConfig
from keras_transformer.core.errors import InputError

_BASE = TransformerConfig(37_000)


@dataclass(frozen=True)
class Regime:
    """The settings of a run that a preset supplies. The defaults are the paper's (section 5)."""

    steps: int = 100_000
    tokens_per_step: int = 25_000
    warmup_steps: int = 4_000
    label_smoothing: float = 0.1
    checkpoint_every: int = 1_500  # The paper wrote a checkpoint every ten minutes.
    average_last: int = 5


@dataclass(frozen=True)
class Preset:
    """A model, how to train it, and the paper's result for it on newstest2013."""

    config: TransformerConfig
    regime: Regime = Regime()
    table_3_bleu: float | None = None


def _table_3_row(bleu: float, regime: Regime = Preset.regime, **changes: Any) -> Preset:
    return Preset(replace(_BASE, **changes), regime, bleu)


PAPER_PRESETS = {
    "base": _table_3_row(25.8),
    "big": Preset(
        replace(_BASE, hidden_dim=1024, intermediate_dim=4096, num_heads=16, dropout=0.3),
        Regime(steps=300_000, checkpoint_every=600, average_last=20),
        26.4,
    ),
    "a-heads-1": _table_3_row(24.9, num_heads=1),
    "a-heads-4": _table_3_row(25.5, num_heads=4),
    "a-heads-16": _table_3_row(25.8, num_heads=16),
    "a-heads-32": _table_3_row(25.4, num_heads=32),
    "b-keys-16": _table_3_row(25.1, key_dim=16),
    "b-keys-32": _table_3_row(25.4, key_dim=32),
    "c-layers-2": _table_3_row(23.7, num_layers=2),
    "c-layers-4": _table_3_row(25.3, num_layers=4),
    "c-layers-8": _table_3_row(25.5, num_layers=8),
    "c-width-256": _table_3_row(24.5, hidden_dim=256),
    "c-width-1024": _table_3_row(26.0, hidden_dim=1024),
    "c-feed-forward-1024": _table_3_row(25.4, intermediate_dim=1024),
    "c-feed-forward-4096": _table_3_row(26.2, intermediate_dim=4096),
    "d-dropout-0.0": _table_3_row(24.6, dropout=0.0),
    "d-dropout-0.2": _table_3_row(25.5, dropout=0.2),
    "d-smoothing-0.0": _table_3_row(25.3, Regime(label_smoothing=0.0)),
    "d-smoothing-0.2": _table_3_row(25.7, Regime(label_smoothing=0.2)),
    "e-learned-positions": _table_3_row(25.7, learned_positions=True),
}

# The small presets use pre-norm, which stays stable with the short warm-up of a small corpus.
_PRE_NORM = replace(_BASE, num_heads=4, normalize_first=True)

PRESETS = PAPER_PRESETS | {
    "small": Preset(
        replace(
            _PRE_NORM, vocabulary_size=8000, num_layers=3, hidden_dim=256, intermediate_dim=1024
        ),
        Regime(steps=20_000, tokens_per_step=4_096, warmup_steps=1_000, checkpoint_every=500),
    ),
    "tiny": Preset(
        replace(
            _PRE_NORM, vocabulary_size=4000, num_layers=2, hidden_dim=128, intermediate_dim=256
        ),
        Regime(
            3_000, tokens_per_step=1_024, warmup_steps=500, checkpoint_every=500, average_last=1
        ),
    ),
}


def find_preset(name: str) -> Preset:
    """The preset of that name, or an error that lists them all."""
    if name not in PRESETS:
        raise InputError(f"There is no preset {name!r}. Choose one of: {', '.join(PRESETS)}.")
    return PRESETS[name]
