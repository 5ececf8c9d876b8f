"""The CSV log, TensorBoard events and learning curve of a run."""

import csv
import html
import importlib.util
import time
from collections.abc import Sequence
from typing import Any

from keras_transformer.core import files
from keras_transformer.core.errors import warn
from keras_transformer.storage.run_folder import RunFolder
from keras_transformer.training.history import History, Validation

# Every log has these columns. Others follow, in the order in which the run first reports them.
_COLUMNS = """step loss perplexity learning_rate tokens_per_second valid_loss valid_perplexity
    valid_bleu""".split()
_OPTIONAL = {"tensorboardX": "TensorBoard logs", "matplotlib": "learning curve"}


class Logs:
    """Writes the logs of one run. If an optional package is missing, its log is skipped."""

    def __init__(self, folder: RunFolder, title: str) -> None:
        self._folder, self._title = folder, title
        self._events: Any = None
        self._missing = {name for name in _OPTIONAL if not importlib.util.find_spec(name)}
        for name in sorted(self._missing):
            warn(f"This run will have no {_OPTIONAL[name]}. For that, run: pip install {name}")

    def write(self, history: History) -> None:
        """Rewrite the CSV log and the learning curve in full, so that resuming repeats no row."""
        with files.atomic_path(self._folder.log) as scratch, scratch.open("w", newline="") as file:
            names = dict.fromkeys([*_COLUMNS, *(name for row in history for name in row)])
            table = csv.DictWriter(
                file, [x for x in names if x != "regular"], extrasaction="ignore"
            )
            table.writeheader()
            table.writerows(history)
        if "matplotlib" not in self._missing:
            self._draw(history)

    def add_events(self, row: Validation, samples: Sequence[tuple[str, str, str]]) -> None:
        """Write TensorBoard events and the `samples`: (source, reference, translation) triples."""
        text = "\n\n".join(f"source: {s}\nreference: {r}\ntranslation: {t}" for s, r, t in samples)
        if samples:
            files.write_lines(self._folder.samples, [f"step {row['step']}\n\n{text}"])
        if "tensorboardX" in self._missing:
            return
        # Avoid `SummaryWriter`: on a full disk its thread dies, and the next call hangs.
        from tensorboardX import event_file_writer, summary
        from tensorboardX.proto.event_pb2 import Event

        if self._events is None:
            folder = self._folder.tensorboard.resolve()
            folder.mkdir(exist_ok=True)
            self._events = event_file_writer.EventsWriter(str(folder / "events"))
        scalars = {n: x for n, x in row.items() if n not in ("step", "regular") and x is not None}
        entries = [summary.scalar(name, value) for name, value in scalars.items()]
        if samples:
            entries.append(summary.text("samples", f"<pre>{html.escape(text)}</pre>"))
        for entry in entries:
            self._events.write_event(Event(wall_time=time.time(), step=row["step"], summary=entry))
        self._events.flush()

    def close(self) -> None:
        """Close TensorBoard's file."""
        if self._events is not None:
            self._events.close()

    def _draw(self, history: History) -> None:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(9, 3.5), layout="constrained")
        figure.suptitle(self._title)
        losses, bleu = figure.subplots(1, 2)
        for axes, column, color, label in (
            (losses, "loss", "C0", "training (smoothed labels, dropout)"),
            (losses, "valid_loss", "C1", "validation"),
            (bleu, "valid_bleu", "C1", "validation"),
        ):
            values = {row["step"]: row[column] for row in history if row[column] is not None}
            axes.plot(list(values), list(values.values()), ".-", color=color, label=label)
        for axes, name in ((losses, "valid_loss_"), (bleu, "valid_bleu_")):
            columns = dict.fromkeys(x for row in history for x in row if x.startswith(name))
            for number, column in enumerate(columns):
                values = {row["step"]: row[column] for row in history if column in row}
                style = {"color": f"C{2 + number % 8}", "linewidth": 0.8}
                axes.plot(list(values), list(values.values()), label=column[len(name) :], **style)
        losses.set(xlabel="step", ylabel="loss per token")
        bleu.set(xlabel="step", ylabel="validation sacreBLEU, greedy")
        losses.legend(fontsize="small", ncols=1 + len(losses.lines) // 10)
        with files.atomic_path(self._folder.learning_curve) as scratch:
            figure.savefig(scratch, format="png")
