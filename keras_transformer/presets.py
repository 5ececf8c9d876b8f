"""Named model sizes, and the training settings that go with each."""

from dataclasses import dataclass
from typing import Any

from keras_transformer.errors import InputError


@dataclass(frozen=True)
class Preset:
    """Arguments of `Transformer`, defaults of `TrainingSettings`, and the paper's result."""

    model: dict[str, Any]
    training: dict[str, Any]
    table_3_bleu: float | None = None


_BASE_MODEL = {
    "num_layers": 6,
    "hidden_dim": 512,
    "intermediate_dim": 2048,
    "num_heads": 8,
    "dropout": 0.1,
}
_BASE_TRAINING = {
    "vocabulary_size": 37_000,
    "steps": 100_000,
    "tokens_per_step": 25_000,
    "warmup_steps": 4_000,
    "label_smoothing": 0.1,
    "checkpoint_every": 1_500,  # The paper's ten minutes.
    "average_last": 5,
}


def _table_3_row(bleu: float, **changes: Any) -> Preset:
    """The base model with `changes`, and its published result on newstest2013."""
    training = {name: value for name, value in changes.items() if name in _BASE_TRAINING}
    model = {name: value for name, value in changes.items() if name not in training}
    return Preset(_BASE_MODEL | model, _BASE_TRAINING | training, bleu)


PAPER_PRESETS = {
    "base": _table_3_row(25.8),
    "big": _table_3_row(
        26.4,
        hidden_dim=1024,
        intermediate_dim=4096,
        num_heads=16,
        dropout=0.3,
        steps=300_000,
        checkpoint_every=600,
        average_last=20,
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
    "d-smoothing-0.0": _table_3_row(25.3, label_smoothing=0.0),
    "d-smoothing-0.2": _table_3_row(25.7, label_smoothing=0.2),
    "e-learned-positions": _table_3_row(25.7, learned_positions=True),
}

# Pre-norm, because it stays stable under the short warm-up that a small corpus wants.
_SMALL_CORPUS_MODEL = _BASE_MODEL | {"num_heads": 4, "normalize_first": True}

PRESETS = PAPER_PRESETS | {
    "small": Preset(
        _SMALL_CORPUS_MODEL | {"num_layers": 3, "hidden_dim": 256, "intermediate_dim": 1024},
        _BASE_TRAINING
        | {
            "vocabulary_size": 8_000,
            "steps": 20_000,
            "tokens_per_step": 4_096,
            "warmup_steps": 1_000,
            "checkpoint_every": 500,
        },
    ),
    "tiny": Preset(
        _SMALL_CORPUS_MODEL | {"num_layers": 2, "hidden_dim": 128, "intermediate_dim": 256},
        _BASE_TRAINING
        | {
            "vocabulary_size": 4_000,
            "steps": 3_000,
            "tokens_per_step": 1_024,
            "warmup_steps": 500,
            "checkpoint_every": 500,
            "average_last": 1,
        },
    ),
}


def find_preset(name: str) -> Preset:
    if name not in PRESETS:
        raise InputError(f"There is no preset {name!r}. Choose one of: {', '.join(PRESETS)}.")
    return PRESETS[name]
