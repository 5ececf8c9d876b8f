"""Time and memory of preparing and batching a big corpus, made by repeating a small one."""

import argparse
import itertools
import tempfile
from pathlib import Path

from benchmarks import harness
from keras_transformer.formats.file_corpus import FileCorpus
from keras_transformer.formats.lines import read_lines
from keras_transformer.text.packing import model_batch
from keras_transformer.training.data.batches import Mixture, StepShape
from keras_transformer.training.data.prepared import prepare_corpus, prepare_tokenizer


def measure(originals: list[str], pairs: int) -> harness.Figures:
    """The figures for a corpus of `pairs` sentence pairs."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        paths = [folder / "big.source", folder / "big.target"]
        for original, path in zip(originals, paths, strict=True):
            lines = itertools.chain.from_iterable(map(read_lines, itertools.repeat(Path(original))))
            with path.open("w", encoding="utf-8", newline="") as file:
                file.writelines(line + "\n" for line in itertools.islice(lines, pairs))
        corpus = FileCorpus(paths, "source", "target")
        vocabulary = harness.seconds(lambda: prepare_tokenizer(corpus, 37_000, False, folder))
        tokenizer = prepare_tokenizer(corpus, 37_000, False, folder)
        packing = harness.seconds(lambda: prepare_corpus(corpus, tokenizer, 128, folder))
        peak = harness.peak_megabytes()

        prepared = prepare_corpus(corpus, tokenizer, 128, folder)
        rows, tokens = Mixture([prepared], [1], 25_000, seed=1), []
        shape = StepShape.fitting(rows.rows_per_step, 8, 50)

        def make_batches() -> None:
            for step in range(1_000):
                tokens.append(int((model_batch(shape.fill(rows[step]))[1] > 0).sum()))

        batching = harness.seconds(make_batches)
    return {
        "vocabulary s": vocabulary,
        "tokenising and packing s": packing,
        "peak MB": peak,
        "target tokens/s in batches": sum(tokens) / batching,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs=2, metavar="FILE", help="aligned source and target text")
    parser.add_argument("--pairs", type=int, nargs="+", default=[450_000, 4_500_000])
    options = parser.parse_args()
    harness.print_machine()
    for pairs in options.pairs:
        harness.print_row(f"{pairs:,} pairs", harness.in_own_process(measure, options.files, pairs))
