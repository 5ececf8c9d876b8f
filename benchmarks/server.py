"""`keras-transformer serve` beside bare CTranslate2, and beside `Translator` in this process.

Many clients each send one line at a time. The peer gets all lines in one call, sorts them into
batches, and runs one batch on each core. It neither splits nor checks anything. A second peer gets
the lines as a server does: in their order, and only one for each client at a time. The peers
run in float32 and in int8, and the server chooses its precision as it does for any user.
The contestants take turns, and the clients run on the same cores as the server.
"""

import argparse
import contextlib
import functools
import http.client
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import keras_transformer as kt
from benchmarks import harness
from keras_transformer.core import allocator, cpus
from keras_transformer.engines.ctranslate2_library import import_ctranslate2
from keras_transformer.formats.lines import read_lines

_PRECISIONS = ("float32", "int8")


@contextlib.contextmanager
def _server(
    model: str, source: str, target: str, flags: list[str]
) -> Iterator[Callable[[str], float]]:
    """Start a server. Yield a function that has a line translated, and returns the seconds."""
    command = [sys.executable, "-m", "keras_transformer", "serve", model, "--port", "0", *flags]
    command += ["--source", source, "--target", target]
    own = threading.local()

    def send(line: str) -> None:
        if not hasattr(own, "connection"):
            own.connection = http.client.HTTPConnection("127.0.0.1", port)
        body = json.dumps({"q": line, "source": source, "target": target})
        own.connection.request("POST", "/translate", body, {"Content-Type": "application/json"})
        if "translatedText" not in (reply := json.load(own.connection.getresponse())):
            raise RuntimeError(reply)

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        try:
            ready = next(line for line in process.stderr if line.startswith("Serving"))
            port = int(ready.rpartition(":")[2])
            yield lambda line: harness.seconds(functools.partial(send, line))
        finally:
            process.terminate()


def _peer(model: str, translator: kt.Translator, lines: list[str]) -> Callable[..., object]:
    """A function that translates the lines with bare CTranslate2, in a precision and batch size."""
    with tempfile.TemporaryDirectory() as scratch:
        languages = ["--source", str(translator.source), "--target", str(translator.target)]
        command = [sys.executable, "-m", "keras_transformer", "export", model, f"{scratch}/model"]
        subprocess.run(
            [*command, *languages, "--format=ctranslate2"], check=True, capture_output=True
        )
        ctranslate2 = import_ctranslate2("The peer")
        threads = {"inter_threads": cpus.count(), "intra_threads": 1}
        engines = {
            precision: ctranslate2.Translator(f"{scratch}/model", compute_type=precision, **threads)
            for precision in _PRECISIONS
        }
    tokenizer = translator.tokenizer
    sources = [tokenizer.pieces(ids[:-1]) for ids in tokenizer.encode_sources(lines)]

    def run(precision: str, size: int, sorts: bool = True) -> object:
        engine = engines[precision]
        translate = functools.partial(engine.translate_batch, beam_size=translator.beam_size)
        if sorts:
            return translate(sources, max_batch_size=size)
        batches = (sources[start : start + size] for start in range(0, len(sources), size))
        started = [each for batch in batches for each in translate(batch, asynchronous=True)]
        return [each.result() for each in started]

    return run


def _milliseconds(seconds: list[float]) -> harness.Figures:
    median, slowest = 1_000 * np.percentile(seconds, [50, 99])
    return {"median ms": median, "99th percentile ms": slowest}


def main() -> None:
    """Print the throughput with many clients, and the latency of a lone client."""
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to the server.")
    parser.add_argument("model")
    parser.add_argument("text", type=Path, help="the lines to translate")
    parser.add_argument("--source", default="en")
    parser.add_argument("--target", default="de")
    parser.add_argument("--lines", type=int, default=600, help="use the first lines of the text")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--alone", type=int, default=100, help="the lines of the lone client")
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[64], help="for the peer")
    parser.add_argument("--repeats", type=int, default=2, help="rounds, of which the best counts")
    options, flags = parser.parse_known_args()
    harness.print_machine()
    allocator.keep_freed_memory()  # The server does this too.
    lines = list(read_lines(options.text))[: options.lines]
    languages = {"source": options.source, "target": options.target}
    translator = kt.Translator.load(options.model, **languages, engine="auto")
    peer, waits = _peer(options.model, translator, lines), list[float]()
    with _server(options.model, options.source, options.target, flags) as send:

        def crowd() -> None:
            with ThreadPoolExecutor(options.clients) as clients:
                waits.extend(clients.map(send, lines))

        works: dict[str, Callable[[], object]] = {f"serve, {options.clients} clients": crowd}
        for precision, size in itertools.product(_PRECISIONS, options.batch_sizes):
            works[f"bare {precision}, batches of {size}"] = functools.partial(peer, precision, size)
        share = max(1, options.clients // cpus.count())
        works[f"bare int8, {share} unsorted"] = functools.partial(peer, "int8", share, sorts=False)
        rounds = [[harness.seconds(x) for x in works.values()] for _ in range(options.repeats)]
        for name, *times in zip(works, *rounds, strict=True):
            each = " ".join(f"{time:.1f}" for time in times)
            harness.print_row(name, {"lines/s": len(lines) / min(times), "seconds": each})
        harness.print_row(f"a request among {options.clients}", _milliseconds(waits))

        review = functools.partial(translator.review, repair="--no-repair" not in flags)
        review(["It is warm. Now."])
        served, direct = [], []
        for line in lines[: options.alone]:
            served.append(send(line))
            direct.append(harness.seconds(functools.partial(review, [line])))
        if served:
            extra = statistics.median(x - y for x, y in zip(served, direct, strict=True))
            harness.print_row("serve, one client", _milliseconds(served))
            harness.print_row("Translator", _milliseconds(direct))
            harness.print_row("difference for a line", {"median ms": 1_000 * extra})


if __name__ == "__main__":
    main()
