"""Callbacks for checkpoints and progress, which make `fit` wait only at a checkpoint."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Callable

import keras
from tqdm import tqdm

from keras_transformer.core import signals
from keras_transformer.core.progress import say
from keras_transformer.training.distribution.cluster import Cluster

_STEPS_BETWEEN_STOP_CHECKS = 10
_SECONDS_BETWEEN_LOG_LINES = 30
_BAR = "{percentage:3.0f}%|{bar}| step {n}/{total}{postfix}"


class Stopper(keras.callbacks.Callback):
    """Ends `fit` after a signal or a non-finite loss, at the same step in every process."""

    async_safe = True

    def __init__(self, cluster: Cluster) -> None:
        super().__init__()
        self._cluster = cluster
        self.signal_number: int | None = None
        self._diverged = False

    def catching_signals(self) -> contextlib.AbstractContextManager[None]:
        """Let SIGINT and SIGTERM ask for a stop. A second Ctrl-C stops at once."""

        def stop_soon(number: int) -> None:
            # Under torchrun, one Ctrl-C arrives twice, from the terminal and from torchrun. So only
            # a single process treats a second SIGINT as a second Ctrl-C.
            if self.signal_number == number == signal.SIGINT and self._cluster.workers == 1:
                raise KeyboardInterrupt
            self.signal_number = number

        return signals.handled_by(stop_soon)

    def on_train_batch_begin(self, batch: int, logs: object = None) -> None:
        """Stop if any process asks to.

        The check is made here because this hook runs in `fit`'s thread, while `on_train_batch_end`
        may run in another.
        """
        is_check = self._cluster.workers == 1 or batch % _STEPS_BETWEEN_STOP_CHECKS == 0
        if is_check and self._cluster.any_worker(self._diverged or self.signal_number is not None):
            self.model.stop_training = True

    def on_train_batch_end(self, batch: int, logs: dict[str, float]) -> None:
        """Note a loss that is not finite."""
        self._diverged |= not math.isfinite(logs["loss"])


class Checkpoints(keras.callbacks.Callback):
    """Calls `save(step, logs, is_end)` once in `every` steps, and when `fit` ends.

    `logs` covers the steps since the previous call. If `save` returns False, `fit` ends.
    """

    def __init__(
        self, step: int, every: int, save: Callable[[int, dict[str, float], bool], bool]
    ) -> None:
        super().__init__()
        self._step = step
        self._every, self._save = every, save
        self._is_over = False

    def on_train_batch_begin(self, batch: int, logs: object = None) -> None:
        """Save the previous step if a checkpoint is due.

        A hook at the end of a batch would make Keras fetch the logs, and so wait for the device
        after every step.
        """
        if batch and self._step % self._every == 0:
            self._checkpoint(is_end=False)
        self._step += 1

    def on_epoch_end(self, epoch: int, logs: object = None) -> None:
        """Save the last step, unless `save` has already ended the run.

        `fit` runs one more step after it is told to stop, and that step must not be saved.
        """
        if not self._is_over:
            self._checkpoint(is_end=True)

    def _checkpoint(self, is_end: bool) -> None:
        model = self.model  # On JAX, this property writes the step's state back to the variables.
        logs = {name: float(value) for name, value in model.get_metrics_result().items()}
        if not self._save(self._step, logs, is_end):
            model.stop_training = self._is_over = True
        model.reset_metrics()


class Progress(keras.callbacks.Callback):
    """Shows the loss, speed and time left, as a bar on a terminal or else as occasional lines."""

    async_safe = True

    def __init__(self, step: int, steps: int, tokens_per_step: float, visible: bool) -> None:
        super().__init__()
        self._visible = visible
        self._bar = tqdm(
            initial=step,
            total=steps,
            bar_format=_BAR,
            leave=False,
            dynamic_ncols=True,
            disable=None if visible else True,
        )
        self._start, self._steps, self._tokens_per_step = step, steps, tokens_per_step
        self._lock = threading.Lock()
        self._last_line = -math.inf
        self.restart(step)

    def restart(self, step: int) -> None:
        """Start the clock and the mean loss anew, as after a checkpoint."""
        with self._lock:
            self._first_step = self._step = step
            self._shown = (0, 0.0)
            self._began = self._last_shown = time.monotonic()
            self._first_report: tuple[int, float] | None = None

    def tokens_per_second(self, step: int) -> float:
        """The speed from the restart until `step`, which has just ended."""
        done, now = step - self._first_step, time.monotonic()
        # The first step includes compilation, so the clock starts after that step.
        first_done, first_time = self._first_report or (done, now)
        steps, seconds = done - first_done, now - first_time
        if not steps or not seconds:
            steps, seconds = done, now - self._began
        return steps * self._tokens_per_step / seconds

    def on_train_batch_end(self, batch: int, logs: dict[str, float]) -> None:
        """Show the progress, at most twice a second."""
        with self._lock:
            if self._start + batch < self._step:
                return  # Keras's threads deliver reports out of order.
            self._step = self._start + batch + 1
            done, now = self._step - self._first_step, time.monotonic()
            self._first_report = self._first_report or (done, now)
            if done > self._first_report[0] and now - self._last_shown >= 0.5:
                self._show(done, float(logs["loss"]), now)

    def _show(self, done: int, mean_loss: float, now: float) -> None:
        # Keras reports the mean loss since the restart. Derive the mean since the last display.
        shown_steps, shown_total = self._shown
        loss = (mean_loss * done - shown_total) / (done - shown_steps)
        self._shown, self._last_shown = (done, mean_loss * done), now
        speed = self.tokens_per_second(self._step)
        left = (self._steps - self._step) * self._tokens_per_step / speed
        figures = f"loss {loss:.3f}, {speed:,.0f} tokens/s, {tqdm.format_interval(left)} left"
        if not self._bar.disable:
            self._bar.n = self._step
            self._bar.set_postfix_str(figures)
        elif self._visible and now - self._last_line >= _SECONDS_BETWEEN_LOG_LINES:
            self._last_line = now
            say(f"step {self._step}/{self._steps}, {figures}")

    def close(self) -> None:
        """Remove the bar."""
        self._bar.close()
