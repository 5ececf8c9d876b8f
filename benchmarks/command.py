"""`keras-transformer translate` with no option, beside bare CTranslate2. Start-up is included.

The peer reads the same converted model, tokenises the lines and translates them in one call, in
float32 and in int8. It does not split lines into sentences, and checks nothing.
"""

import argparse
import functools
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import harness
from keras_transformer.core import cpus
from keras_transformer.core.files import write_lines
from keras_transformer.formats.lines import read_lines

_PEER = """
import json, pathlib, sys
import ctranslate2, sentencepiece

folder, precision, lanes, batch_size = *sys.argv[1:3], *map(int, sys.argv[3:])
pieces = sentencepiece.SentencePieceProcessor(f"{folder}/tokenizer.model")
prefix = json.loads(pathlib.Path(folder, "config.json").read_bytes())["source_prefix"]
sources = [prefix + pieces.encode(line.strip(), out_type=str) for line in sys.stdin]
threads = {"inter_threads": lanes, "intra_threads": 1}
translator = ctranslate2.Translator(folder, compute_type=precision, **threads)
for result in translator.translate_batch(sources, beam_size=4, max_batch_size=batch_size):
    print(pieces.decode(result.hypotheses[0]))
"""


def _seconds(command: list[object], text: Path) -> float:
    with text.open("rb") as lines:
        how = {"stdin": lines, "capture_output": True, "check": True}
        return harness.seconds(functools.partial(subprocess.run, list(map(str, command)), **how))


def main() -> None:
    """Print a row for each contestant."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a model with one SentencePiece vocabulary, such as T5")
    parser.add_argument("text", type=Path, help="the lines to translate")
    parser.add_argument("--source", default="en")
    parser.add_argument("--target", default="de")
    parser.add_argument("--lines", type=int, default=600, help="use the first lines of the text")
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[64], help="for the peer")
    parser.add_argument("--repeats", type=int, default=2, help="rounds, of which the best counts")
    options = parser.parse_args()
    harness.print_machine()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
        os.environ["XDG_CACHE_HOME"] = scratch  # The first start must convert the model.
        lines = list(read_lines(options.text))[: options.lines]
        write_lines(text := Path(scratch, "text"), lines)
        write_lines(one_line := Path(scratch, "one line"), lines[:1])
        ours = [sys.executable, "-m", "keras_transformer", "translate", options.model]
        ours += ["--source", options.source, "--target", options.target]
        starts = {f"{name} start s": _seconds(ours, one_line) for name in ("first", "second")}
        harness.print_row("ours, one line", starts)

        (converted,) = Path(scratch).glob("*/ctranslate2/[!.]*")
        commands: dict[str, list[object]] = {"ours": ours}
        commands["ours, float32"] = [*ours, "--precision", "float32"]
        for precision, size in itertools.product(("float32", "int8"), options.batch_sizes):
            peer = [sys.executable, "-c", _PEER, converted, precision, cpus.count(), size]
            commands[f"ctranslate2, {precision}, batches of {size}"] = peer
        rounds = [[_seconds(x, text) for x in commands.values()] for _ in range(options.repeats)]
        for name, *times in zip(commands, *rounds, strict=True):
            each = " ".join(f"{time:.1f}" for time in times)
            harness.print_row(name, {"lines/s": len(lines) / min(times), "seconds": each})


if __name__ == "__main__":
    main()
