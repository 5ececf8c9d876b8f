"""Running a user's Keras callbacks, for which the steps between two validations are one epoch."""

import math
from collections.abc import Sequence
from typing import Any

import keras

from keras_transformer.core.errors import InputError
from keras_transformer.core.presets import Regime
from keras_transformer.training.history import Validation

Logs = dict[str, Any] | None
_BATCH_END_HOOKS = ("on_batch_end", "on_train_batch_end")


class UserCallbacks(keras.callbacks.Callback):
    """The run is one Keras epoch, but the user's callbacks see one epoch for each validation.

    `step` and `epoch` count what a resumed run has already done.
    """

    def __init__(self, callbacks: Sequence[Any], regime: Regime, step: int, epoch: int) -> None:
        super().__init__()
        callbacks = keras.tree.flatten(list(callbacks))
        for each in callbacks:
            if not isinstance(each, keras.callbacks.Callback):
                raise InputError(f"callbacks holds {each!r}. Pass instances of Keras callbacks.")
        # As in `fit`, a step waits for the device only if a callback needs that step's logs.
        self.async_safe = all(map(_is_async_safe, callbacks))
        every = regime.checkpoint_every
        epochs = epoch + math.ceil(regime.steps / every) - step // every
        self._callbacks = keras.callbacks.CallbackList(
            callbacks, epochs=epochs, steps=every, verbose=0
        )
        self._first_step, self._every, self._epoch = step, every, epoch
        self._is_in_epoch = self._has_stopped = False
        self._logs: Logs = None

    def set_model(self, model: keras.Model) -> None:
        """Give the user's callbacks the model too."""
        super().set_model(model)
        self._callbacks.set_model(model)

    def on_train_begin(self, logs: Logs = None) -> None:
        """Pass the event on."""
        self._callbacks.on_train_begin(logs)

    def on_train_batch_begin(self, batch: int, logs: Logs = None) -> None:
        """Begin an epoch if none is open, and pass the event on."""
        if self._has_stopped:  # `fit` runs one more step after a stop, which the run discards.
            return
        if not self._is_in_epoch:
            self._is_in_epoch = True
            self._callbacks.on_epoch_begin(self._epoch)
        self._callbacks.on_train_batch_begin((self._first_step + batch) % self._every, logs)

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        """Pass the event on. The logs are means since the last validation."""
        # `fit` may call this hook from several threads, and `CallbackList` is not thread-safe.
        for each in () if self._has_stopped else self._callbacks.callbacks:
            each.on_train_batch_end((self._first_step + batch) % self._every, logs)

    def end_epoch(self, row: Validation) -> tuple[dict[str, float | None], bool]:
        """Report a validation, under Keras's names.

        Returns the metrics that the callbacks have added to the logs, and whether one asks to stop.
        """
        figures = {n: x for n, x in row.items() if n != "regular" and x is not None}
        self._logs = logs = {name.replace("valid_", "val_"): x for name, x in figures.items()}
        ours, model = {*row, *logs}, self.model
        was_stopping, model.stop_training = model.stop_training, False
        for each in self._callbacks.callbacks:  # `CallbackList` would give them a copy of the logs.
            each.on_epoch_end(self._epoch, logs)
        self._epoch, self._is_in_epoch = self._epoch + 1, False
        asks_to_stop, model.stop_training = model.stop_training, was_stopping
        numbers = {n: float(x) for n, x in logs.items() if n not in ours and _is_number(x)}
        return {n: x if math.isfinite(x) else None for n, x in numbers.items()}, asks_to_stop

    def stop(self) -> None:
        """Pass on no more steps, because the run has ended."""
        self._has_stopped = True

    def on_train_end(self, logs: Logs = None) -> None:
        """Pass the event on, with the logs of the last validation."""
        self._callbacks.on_train_end(self._logs or logs)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) or getattr(value, "shape", None) == ()


def _is_async_safe(callback: keras.callbacks.Callback) -> bool:
    base = keras.callbacks.Callback
    return getattr(callback, "async_safe", False) or all(
        getattr(getattr(callback, hook), "__func__", None) is getattr(base, hook)
        for hook in _BATCH_END_HOOKS
    )
