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
from keras_transformer.cli.main import main as command
from keras_transformer.data.lines import read_lines
from keras_transformer.decoding.options import EXTRA_TOKENS

Translate = Callable[[list[str]], list[str]]


def prepare(model: str, test: list[str], scratch: str) -> harness.Figures:
    """Write the exports, and collect `Translator`'s results to compare them with."""
    from keras_transformer.cli.common import load_translator

    for options in ("saved-model", "ctranslate2", "ctranslate2 --quantization int8"):
        command(
            ["export", model, str(Path(scratch, options.split()[-1])), "--format", *options.split()]
        )
    translator = load_translator(Path(model))
    sources, references = (list(read_lines(Path(path))) for path in test)
    return {
        "sources": sources,
        "references": references,
        "beam": translator.translate(sources),
        "greedy": translator.translate(sources, beam_size=1),
        "scores": translator.score(sources, references),
    }


def _speed(
    translate: Translate, sources: list[str], requests: int
) -> tuple[harness.Figures, list[list[str]]]:
    """Figures, and the translations made one at a time, in batches and from eight threads."""
    translate(sources[:1])  # As the server's warm-up does.
    alone: list[str] = []
    batched: list[str] = []
    threaded: list[str] = []
    times = [harness.seconds(lambda s=s: alone.extend(translate([s]))) for s in sources]  # type: ignore[misc]
    batches = [sources[start : start + 32] for start in range(0, len(sources), 32)]
    in_batches = harness.seconds(lambda: batched.extend(itertools.chain(*map(translate, batches))))
    with concurrent.futures.ThreadPoolExecutor(8) as pool:

        def from_threads(sentences: list[str]) -> list[str]:
            return list(pool.map(lambda source: translate([source])[0], sentences))

        in_threads = harness.seconds(lambda: threaded.extend(from_threads(sources)))
        before = harness.peak_megabytes()
        from_threads(list(itertools.islice(itertools.cycle(sources), requests)))
    figures = {
        "median ms": 1000 * np.median(times),
        "99th percentile ms": 1000 * np.percentile(times, 99),
        "slowest ms": 1000 * max(times),
        "sentences/s in batches of 32": len(sources) / in_batches,
        "from 8 threads": len(sources) / in_threads,
        "peak MB": before,
        f"after {requests} more requests": harness.peak_megabytes(),
    }
    return figures, [alone, batched, threaded]


def _differences(first: list[str], second: list[str]) -> int:
    return sum(left != right for left, right in zip(first, second, strict=True))


def saved_model(folder: Path, ours: harness.Figures, requests: int) -> harness.Figures:
    """The SavedModel's figures."""
    import tensorflow as tf
    import tensorflow_text  # noqa: F401  Registers the tokenizer's ops.

    session = tf.compat.v1.Session(graph=tf.Graph())  # The server's way to run a model.
    signature = tf.compat.v1.saved_model.load(session, ["serve"], str(folder / "1"))
    signature = signature.signature_def["serving_default"]

    def translate(sentences: list[str]) -> list[str]:
        feed = {signature.inputs["text"].name: sentences}
        return [text.decode() for text in session.run(signature.outputs["translation"].name, feed)]

    figures, outputs = _speed(translate, ours["sources"], requests)
    return figures | {"lines unlike ours": [_differences(each, ours["beam"]) for each in outputs]}


def ctranslate2(folder: Path, ours: harness.Figures, requests: int) -> harness.Figures:
    """CTranslate2's figures."""
    import ctranslate2
    from sentencepiece import SentencePieceProcessor

    engine = ctranslate2.Translator(str(folder), inter_threads=os.cpu_count() or 1, intra_threads=1)
    tokenizer = SentencePieceProcessor(str(folder / "tokenizer.model"))

    def translate(sentences: list[str], beam_size: int = 4, **options: int) -> list[str]:
        pieces = tokenizer.encode(sentences, out_type=str)
        results = engine.translate_batch(pieces, beam_size=beam_size, max_batch_size=16, **options)
        return [tokenizer.decode(result.hypotheses[0]).strip() for result in results]

    figures, (beam, *_) = _speed(translate, ours["sources"], requests)
    greedy = [
        translate([source], 1, max_decoding_length=len(tokenizer.encode(source)) + EXTRA_TOKENS)[0]
        for source in ours["sources"]
    ]
    pieces = (tokenizer.encode(ours[side], out_type=str) for side in ("sources", "references"))
    scores = [sum(result.log_probs) for result in engine.score_batch(*pieces)]
    return figures | {
        "greedy lines unlike ours": _differences(greedy, ours["greedy"]),
        "largest score difference": float(np.abs(np.subtract(scores, ours["scores"])).max()),
        "greedy BLEU": _bleu(greedy, ours),
        "beam BLEU": _bleu(beam, ours),
    }


def _bleu(translations: list[str], ours: harness.Figures) -> str:
    return f"{sacrebleu.corpus_bleu(translations, [ours['references']]).score:.2f}"


def measure(name: str, scratch: str, requests: int) -> harness.Figures:
    """One export's figures."""
    ours = json.loads(Path(scratch, "ours.json").read_text())
    engine = saved_model if name == "saved-model" else ctranslate2
    return engine(Path(scratch, name), ours, requests)


if __name__ == "__main__":
    exports = ["saved-model", "ctranslate2", "int8"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a run folder")
    parser.add_argument("test", nargs=2, metavar="FILE", help="sources and references")
    parser.add_argument("--requests", type=int, default=10_000, help="for the memory figure")
    parser.add_argument("--only", nargs="+", choices=exports, default=exports)
    options = parser.parse_args()
    harness.print_machine()
    with tempfile.TemporaryDirectory() as scratch:
        ours = harness.in_own_process(
            prepare, options.model, options.test, scratch, backend="tensorflow"
        )
        if "failed" in ours:
            parser.error(ours["failed"])
        Path(scratch, "ours.json").write_text(json.dumps(ours))
        harness.print_row(
            "Translator", {f"{k} BLEU": _bleu(ours[k], ours) for k in ("greedy", "beam")}
        )
        for name in options.only:
            harness.print_row(
                name, harness.in_own_process(measure, name, scratch, options.requests)
            )
