"""Beam 4 beside CTranslate2 and Hugging Face: throughput, latency, and time from a cold start.

A preset has random weights, so every engine is made to decode to the references' length.
"""

import argparse
import functools
import os
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks import decoding_engines, harness
from keras_transformer.cli.common import add_language_options
from keras_transformer.core.files import default_cache
from keras_transformer.core.presets import PRESETS
from keras_transformer.formats.file_corpus import FileCorpus
from keras_transformer.formats.lines import read_lines
from keras_transformer.storage.loading import open_model
from keras_transformer.text.tokenizer import Tokenizer
from keras_transformer.training.data.prepared import prepare_tokenizer

ENGINES = [
    "ours on jax",
    "ours on tensorflow",
    "ours on torch",
    "ctranslate2",
    "ctranslate2 side by side",
    "ctranslate2 int8",
    "hugging face",
]


def prepare(options: dict, scratch: str) -> harness.Figures:
    """Make or find the model folder, and convert it for CTranslate2."""
    folder = Path(scratch, "model")
    if options["model"] in PRESETS:
        import keras_transformer as kt

        size = PRESETS[options["model"]].config.vocabulary_size
        corpus = FileCorpus(options["train"], "source", "target")
        tokenizer = prepare_tokenizer(corpus, size, True, default_cache())
        model = kt.Transformer.from_preset(options["model"], vocabulary_size=size)
        kt.Translator(model, tokenizer).save(folder)
    else:
        open_model(options["model"], options["source"], options["target"]).write(folder)
    decoding_engines.convert_for_ctranslate2(folder, Path(scratch, "converted"))
    return {"folder": str(folder)}


def measure(name: str, options: dict, scratch: str, first_line_only: bool) -> harness.Figures:
    """One engine's figures."""
    folder, precision = Path(options["folder"]), options["precision"]
    tokenizer = Tokenizer.load(Path(scratch, "converted", "tokenizer.model"))
    pairs = list(zip(*(read_lines(Path(path)) for path in options["test"]), strict=True))
    pairs = pairs[:: max(1, len(pairs) // options["sentences"])][: options["sentences"]]
    sources = tokenizer.encode_sources([source for source, _ in pairs])
    references = tokenizer.encode([reference for _, reference in pairs])
    if name.startswith("ours"):
        engine = decoding_engines.ours(folder, precision)
    elif name.startswith("ctranslate2"):
        engine = decoding_engines.ctranslate2(
            Path(scratch, "converted"), "int8" if "int8" in name else precision, "side" in name
        )
    else:
        engine = decoding_engines.hugging_face(folder, precision)

    def translate(rows: slice) -> int:
        is_forced = options["model"] in PRESETS
        return engine(sources[rows], list(map(len, references[rows])) if is_forced else None)

    # A sentence of the median length.
    middle = sorted(range(len(sources)), key=lambda row: len(sources[row]))[len(sources) // 2]
    tokens = [translate(slice(middle, middle + 1))]
    if first_line_only:
        return {}
    latency = harness.seconds(lambda: translate(slice(middle, middle + 1)), repeats=5)
    times = [
        harness.seconds(lambda: tokens.append(translate(slice(None))))
        for _ in range(1 + options["repeats"])
    ]
    later = statistics.median(times[1:])
    more = {}
    for path in map(Path, options["also"]):
        other = tokenizer.encode_sources(list(read_lines(path))[: len(sources)])
        work = functools.partial(engine, other, None)
        work()
        more[f"on {path.name}"] = len(other) / harness.seconds(work, options["repeats"])
    return {
        "device": decoding_engines.device(name),
        "tokens/s": tokens[-1] / later,
        "sentences/s": len(sources) / later,
        **more,
        "tokens": tokens[-1],
        "one sentence ms": 1000 * latency,
        "compile s": max(0.0, times[0] - later),
    }


def main() -> None:
    """Print a row for each engine."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a run folder, hf://OWNER/NAME, or a preset")
    add_language_options(parser)
    parser.add_argument("test", nargs=2, metavar="FILE", help="sources and references")
    parser.add_argument("--also", nargs="+", default=[], metavar="FILE", help="other sources")
    parser.add_argument("--train", nargs=2, metavar="FILE", help="text for a preset's vocabulary")
    parser.add_argument(
        "--sentences", type=int, default=10**9, help="use an even sample of this size"
    )
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=ENGINES, default=ENGINES)
    options = vars(parser.parse_args())
    if options["model"] in PRESETS and not options["train"]:
        parser.error("a preset needs --train")
    harness.print_machine()
    with tempfile.TemporaryDirectory() as scratch:
        options |= harness.in_own_process(prepare, options, scratch)
        if "failed" in options:
            parser.error(options["failed"])
        os.environ["XDG_CACHE_HOME"] = scratch  # An empty cache holds no compiled code.
        for name in options["only"]:
            if name == "hugging face" and options["model"] not in PRESETS:
                continue  # This engine is built with random weights only.
            backend = name.split()[-1] if name.startswith("ours") else "torch"

            def run(
                first_line_only: bool, name: str = name, backend: str = backend
            ) -> harness.Figures:
                return harness.in_own_process(
                    measure, name, options, scratch, first_line_only, backend=backend
                )

            figures = run(False)
            if "failed" not in figures:
                start = time.perf_counter()
                failure = run(True)
                figures |= failure or {"second start s": time.perf_counter() - start}
            harness.print_row(name, figures)


if __name__ == "__main__":
    main()
