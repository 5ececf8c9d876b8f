"""Time and memory of a causal block and of an equally wide LSTM, at 16 to 8,192 tokens.

The first table keeps the number of tokens in a step constant, so its times show the cost of
sequence length alone. The second trains on a single sequence, and gives how much more memory 8,192
tokens take than 256.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks import harness

LENGTHS = [2**power for power in (4, 6, 8, 9, 10, 11, 12, 13)]
SHORT, LONG = 256, 8_192
BACKENDS = ("tensorflow", "jax", "torch")
Curves = dict[str, dict[int, float]]


def measure(name: str, rows: int, length: int, width: int, heads: int) -> harness.Figures:
    """The time of one layer's training step, and the peak memory of the process."""
    import keras

    import keras_transformer as kt

    if name == "LSTM":
        layer = keras.layers.LSTM(width, return_sequences=True)
    else:
        layer = kt.TransformerDecoder(4 * width, heads)
    model = keras.Sequential([keras.Input((length, width)), layer])
    model.compile("sgd", "mse", jit_compile=keras.backend.backend() != "torch")
    inputs = np.random.default_rng(0).random((rows, length, width), "float32")
    model.train_on_batch(inputs, inputs)
    step = harness.seconds(lambda: model.train_on_batch(inputs, inputs), repeats=3)
    return {"ms a step": 1000 * step, "peak MiB": harness.peak_megabytes()}


def draw(panels: dict[str, Curves], title: str, path: Path) -> None:
    """Plot each panel's curves against the length."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.2), layout="constrained")
    figure.suptitle(title, fontsize=10)
    for axes, (label, curves) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for name, points in curves.items():
            axes.semilogx(list(points), list(points.values()), ".-", label=name, base=2)
            axes.set_xticks(list(points), map(str, points))
        axes.set(xlabel="tokens in a sequence", ylabel=label)
        axes.legend()
    figure.savefig(path)


def main() -> None:
    """Print both tables, and draw them."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=128)
    parser.add_argument("--heads", type=int, default=8)
    parser.add_argument(
        "--tokens", type=int, default=LONG, help="tokens in each step of the first table"
    )
    parser.add_argument("--backend", default="jax", help="the backend for the first table")
    parser.add_argument("--output", type=Path, default=Path("scaling.png"))
    options = parser.parse_args()
    harness.print_machine()

    def run(name: str, rows: int, length: int, backend: str, figure: str) -> float:
        sizes = rows, length, options.width, options.heads
        # Measure memory without our allocator tuning, as in a program that uses only the layers.
        keeps = figure != "peak MiB"
        figures = harness.in_own_process(measure, name, *sizes, backend=backend, keeps_memory=keeps)
        harness.print_row(f"{name}, {rows} x {length}, {backend}: ", figures)
        return figures.get(figure, np.nan)

    times: Curves = {"Transformer block": {}, "LSTM": {}}
    for name, points in times.items():
        for length in LENGTHS:
            rows = max(1, options.tokens // length)
            points[length] = run(name, rows, length, options.backend, "ms a step")
    memory: Curves = {}
    for backend in BACKENDS:
        peaks = {
            n: run("Transformer block", 1, n, backend, "peak MiB")
            for n in (SHORT, 1024, 4096, LONG)
        }
        memory[backend] = {length: peak - peaks[SHORT] for length, peak in peaks.items()}
        harness.print_row(backend, {f"MiB more for {LONG} tokens": memory[backend][LONG]})
    panels = {
        f"ms for a step of {options.tokens:,} tokens, {options.backend}": times,
        f"MiB more than for {SHORT} tokens": memory,
    }
    draw(panels, f"Training one causal block of width {options.width}", options.output)


if __name__ == "__main__":
    main()
