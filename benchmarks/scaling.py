"""Time and memory of an encoder block and of an LSTM as wide, from 16 to 2,048 tokens a sequence.

Every step holds the same number of tokens, so the time shows the price of length alone.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks import harness

LENGTHS = [2**power for power in range(4, 12)]
LAYERS = ("Transformer block", "LSTM")


def measure(name: str, length: int, width: int, tokens: int) -> harness.Figures:
    """The time and memory of one layer's training step."""
    import keras

    import keras_transformer as kt

    layer = (
        keras.layers.LSTM(width, return_sequences=True)
        if name == "LSTM"
        else kt.TransformerEncoder(4 * width, 8)
    )
    model = keras.Sequential([keras.Input((length, width)), layer])
    model.compile("sgd", "mse", jit_compile=keras.backend.backend() != "torch")
    inputs = np.random.default_rng(0).random((max(1, tokens // length), length, width), "float32")
    before = harness.peak_megabytes()
    model.train_on_batch(inputs, inputs)
    step = harness.seconds(lambda: model.train_on_batch(inputs, inputs), repeats=5)
    return {"ms a step": 1000 * step, "MB more": harness.peak_megabytes() - before}


def draw(results: dict[str, list[harness.Figures]], title: str, path: Path) -> None:
    """Plot both against the length."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3), layout="constrained")
    figure.suptitle(title, fontsize=10)
    labels = {"ms a step": "ms for a training step", "MB more": "MB added to peak memory"}
    for axes, (key, label) in zip(figure.subplots(1, 2), labels.items(), strict=True):
        for name, rows in results.items():
            axes.semilogx(LENGTHS, [row.get(key, np.nan) for row in rows], ".-", label=name, base=2)
        axes.set_xticks(LENGTHS, map(str, LENGTHS))
        axes.set(xlabel="tokens in a sequence", ylabel=label, ylim=0)
        axes.legend()
    figure.savefig(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=512)
    parser.add_argument("--tokens", type=int, default=2_048, help="in a step")
    parser.add_argument("--backend", default="jax")
    parser.add_argument("--output", type=Path, default=Path("scaling.png"))
    options = parser.parse_args()
    harness.print_machine()
    results: dict[str, list[harness.Figures]] = {name: [] for name in LAYERS}
    for name, rows in results.items():
        for length in LENGTHS:
            sizes = (length, options.width, options.tokens)
            rows.append(harness.in_own_process(measure, name, *sizes, backend=options.backend))
            harness.print_row(f"{name}, {length}", rows[-1])
    title = f"Width {options.width}, {options.tokens:,} tokens a step, on {options.backend}"
    draw(results, title, options.output)
