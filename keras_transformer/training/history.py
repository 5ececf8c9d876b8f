"""The validations of a run so far: which was the best, and whether the run has diverged."""

import math
import re
from typing import Any, NamedTuple

from keras_transformer.core.errors import InputError

# The figures at one checkpoint, by the names of the columns of log.csv. One more entry, `regular`,
# is false for a last step that is no multiple of --checkpoint-every.
Validation = dict[str, Any]
History = list[Validation]

# Overfitting raises only the validation loss, and does so slowly. A blow-up raises it by this many
# nats at once, while the training loss stops falling.
_JUMP = 1.0
_STILL_FALLING = 0.9  # A training loss below this share of the earlier one is still falling.
_OWN_MEASURES = {
    prefix + name: f"valid_{name}"
    for name in ("loss", "perplexity", "bleu")
    for prefix in ("", "val_", "valid_")
}
_DIRECTIONS = {"min": "loss|perplexity|error|ter|wer", "max": "bleu|chrf|accuracy|score|f1"}


class Measure(NamedTuple):
    """What `--best-by` names: a column of the history, and whether a higher value is better."""

    column: str
    is_gain: bool

    @classmethod
    def parse(cls, best_by: str) -> "Measure":
        """The measure for "loss", "bleu", or a callback's metric with or without min: or max:."""
        direction, _, name = best_by.rpartition(":")
        last_word = re.split(r"[\W_]", name.lower())[-1]
        usual = (x for x, words in _DIRECTIONS.items() if re.fullmatch(words, last_word))
        if (direction := direction or next(usual, "")) not in _DIRECTIONS or not name:
            raise InputError(
                f"--best-by is {best_by!r}. Choose loss or bleu. For a metric of your callback, "
                f"say which way is better: max:{name or 'NAME'} or min:{name or 'NAME'}."
            )
        return cls(_OWN_MEASURES.get(name, name), direction == "max")

    @property
    def needs_a_callback(self) -> bool:
        """Whether the run itself does not compute this measure."""
        return self.column not in _OWN_MEASURES.values()

    def describe_better(self) -> str:
        """A better value in words, such as "lower validation loss"."""
        names = {"valid_loss": "validation loss", "valid_bleu": "validation BLEU"}
        return f"{'higher' if self.is_gain else 'lower'} {names.get(self.column, self.column)}"

    def validations_since_best(self, history: History) -> int:
        """How many validations have followed the best sound one. The loss settles a tie."""

        def rank(row: Validation, is_sound: bool) -> tuple[bool, float, float]:
            value = row.get(self.column)
            cost = math.inf if value is None else -value if self.is_gain else value
            return not is_sound, cost, row["valid_loss"]

        ranks = list(map(rank, history, _soundness(history)))
        return len(ranks) - 1 - ranks.index(min(ranks)) if ranks else 0


def last_sound(history: History) -> Validation:
    """The newest validation that shows no blow-up of the loss. The history must not be empty."""
    return [row for row, is_sound in zip(history, _soundness(history), strict=True) if is_sound][-1]


def has_diverged(history: History) -> bool:
    """Whether the loss has blown up, and has not come back within one more validation."""
    if any(_soundness(history)[-2:]):
        return False
    return history[-1]["loss"] > last_sound(history)["loss"] + _JUMP / 2


def _soundness(history: History) -> list[bool]:
    """For each validation, whether it is free of a blow-up since the last sound one."""
    found: list[bool] = []
    sound = None
    for row in history:
        has_blown_up = (
            sound is not None
            and row["valid_loss"] > sound["valid_loss"] + _JUMP
            and row["loss"] > _STILL_FALLING * sound["loss"]
        )
        sound = sound if has_blown_up else row
        found.append(not has_blown_up)
    return found
