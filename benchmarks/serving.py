"""Both exports of a trained model on a test set: agreement with Translator, speed and memory."""

import argparse
import concurrent.futures
import itertools
import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import sacrebleu

from benchmarks import harness
from keras_transformer.cli.common import add_model_argument
from keras_transformer.cli.opening import load_translator
from keras_transformer.formats.lines import read_lines
from keras_transformer.text.tokenizer import Tokenizer

Translate = Callable[[list[str]], list[str]]
EXPORTS: dict[str, dict] = {
    "saved-model": {},
    "xla": {"xla": True},
    "ctranslate2": {"format": "ctranslate2"},
    "int8": {"format": "ctranslate2", "quantization": "int8"},
}


def prepare(options: dict, scratch: str) -> harness.Figures:
    """Write the exports, and collect `Translator`'s results to compare them with."""
    from keras_transformer.export.saved_model import warm_up_requests

    translator = load_translator(
        options["model"], options["source"], options["target"], prefix=options["prefix"]
    )
    for name in options["only"]:
        translator.export(Path(scratch, name), **EXPORTS[name])
    sources, references = (list(read_lines(Path(path))) for path in options["test"])
    sample = slice(None, None, max(1, len(sources) // options["sentences"]))
    sources, references = (each[sample][: options["sentences"]] for each in (sources, references))
    return {
        "sources": sources,
        "references": references,
        "beam": translator.translate(sources, repair=False, keep_markup=False),
        "warm-up": warm_up_requests(translator.tokenizer, translator.model.config.max_length, True),
    }


def _speed(translate: Translate, ours: harness.Figures, options: dict) -> harness.Figures:
    """Time single sentences, batches and eight threads, and count the changed lines."""
    sources, few = ours["sources"], ours["sources"][: options["alone"]]
    alone: list[str] = []
    batched: list[str] = []
    threaded: list[str] = []
    times = [harness.seconds(lambda s=s: alone.extend(translate([s]))) for s in few]  # type: ignore[misc]
    batches = [sources[start : start + 32] for start in range(0, len(sources), 32)]
    in_batches = harness.seconds(lambda: batched.extend(itertools.chain(*map(translate, batches))))
    with concurrent.futures.ThreadPoolExecutor(8) as pool:

        def from_threads(sentences: list[str]) -> list[str]:
            return list(pool.map(lambda source: translate([source])[0], sentences))

        in_threads = harness.seconds(lambda: threaded.extend(from_threads(few)))
        before, requests = harness.peak_megabytes(), itertools.cycle(sources)
        for _ in range(options["requests"] // 100):  # A long queue would count as memory.
            from_threads(list(itertools.islice(requests, 100)))
    return {
        "median ms": 1000 * np.median(times),
        "slowest ms": 1000 * max(times),
        "sentences/s in batches of 32": len(sources) / in_batches,
        "from 8 threads": len(few) / in_threads,
        "peak MB": before,
        f"after {options['requests']} more requests": harness.peak_megabytes(),
        "lines unlike Translator's": [
            sum(map(str.__ne__, each, ours["beam"])) for each in (alone, batched, threaded)
        ],
        "BLEU": _bleu(batched, ours),
    }


def saved_model(folder: Path, requests: list[list[str]]) -> tuple[Translate, harness.Figures]:
    """The SavedModel, loaded and warmed up as the server does it."""
    import tensorflow as tf
    import tensorflow_text  # noqa: F401  Registers the tokenizer's ops.

    figures = {"MB of TensorFlow alone": harness.peak_megabytes()}
    session = tf.compat.v1.Session(graph=tf.Graph())
    signature = tf.compat.v1.saved_model.load(session, ["serve"], str(folder / "1"))
    signature = signature.signature_def["serving_default"]

    def translate(sentences: list[str]) -> list[str]:
        feed = {signature.inputs["text"].name: sentences}
        return [text.decode() for text in session.run(signature.outputs["translation"].name, feed)]

    return translate, figures | {"warm-up s": harness.seconds(lambda: [*map(translate, requests)])}


def ctranslate2(folder: Path, requests: list[list[str]]) -> tuple[Translate, harness.Figures]:
    """CTranslate2 alone, without our text pipeline. The cores take 16 sentences each."""
    import ctranslate2

    engine = ctranslate2.Translator(str(folder), inter_threads=os.cpu_count() or 1, intra_threads=1)
    tokenizer = Tokenizer.load(folder / "tokenizer.model")

    def translate(sentences: list[str]) -> list[str]:
        pieces = [tokenizer.pieces(ids[:-1]) for ids in tokenizer.encode_sources(sentences)]
        results = engine.translate_batch(pieces, beam_size=4, max_batch_size=16)
        return [tokenizer.join(result.hypotheses[0]).strip() for result in results]

    translate(requests[0])
    return translate, {}


def _bleu(translations: list[str], ours: harness.Figures) -> str:
    return f"{sacrebleu.corpus_bleu(translations, [ours['references']]).score:.2f}"


def measure(name: str, options: dict, scratch: str) -> harness.Figures:
    """One export's figures."""
    ours = json.loads(Path(scratch, "ours.json").read_text())
    load = ctranslate2 if "format" in EXPORTS[name] else saved_model
    translate, figures = load(Path(scratch, name), ours["warm-up"][: None if name == "xla" else 1])
    return _speed(translate, ours, options) | figures


def main() -> None:
    """Print a row for each export."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_model_argument(parser)
    parser.add_argument("test", nargs=2, metavar="FILE", help="sources and references")
    parser.add_argument(
        "--sentences", type=int, default=10**9, help="use an even sample of this size"
    )
    parser.add_argument("--alone", type=int, default=200, help="sentences to send one at a time")
    parser.add_argument(
        "--requests",
        type=int,
        default=10_000,
        help="requests to send before measuring memory again",
    )
    parser.add_argument("--only", nargs="+", choices=EXPORTS, default=list(EXPORTS))
    options = vars(parser.parse_args())
    harness.print_machine()
    with tempfile.TemporaryDirectory() as scratch:
        ours = harness.in_own_process(prepare, options, scratch, backend="tensorflow")
        if "failed" in ours:
            parser.error(ours["failed"])
        Path(scratch, "ours.json").write_text(json.dumps(ours))
        harness.print_row("Translator", {"BLEU": _bleu(ours["beam"], ours)})
        for name in options["only"]:
            figures = harness.in_own_process(measure, name, options, scratch, backend="tensorflow")
            harness.print_row(name, figures)


if __name__ == "__main__":
    main()
