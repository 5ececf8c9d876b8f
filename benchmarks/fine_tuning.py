"""Fine-tune a published T5 model with this package and with transformers, on equally many tokens.

Each time is measured from the first import to the end of the greedy translation of the test set.
Our contestant is a whole `train` run with the default learning rate, so its time also includes
preparing the corpus, validating twice and saving. The tokens a second cover the training steps
alone.
"""

import argparse
import csv
import functools
import itertools
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras_transformer as kt
from benchmarks import harness
from keras_transformer.core.languages import english_name
from keras_transformer.formats.file_corpus import FileCorpus
from keras_transformer.storage.run_folder import RunFolder

OURS = ["ours on tensorflow", "ours on jax", "ours on torch"]
_PEER_RATE, _PEER_TEST_BATCH = 5e-4, 64
Translate = Callable[[Sequence[str]], list[str]]


def measure(contestant: str, options: dict) -> harness.Figures:
    """One contestant's times and BLEU."""
    start = time.perf_counter()
    languages = options["source"], options["target"]
    sources, references = zip(*FileCorpus(options["test"], *languages), strict=True)
    fine_tune = _ours if contestant in OURS else _transformers
    translate, speed = fine_tune(options | {"is_bfloat16": "bfloat16" in contestant})
    trained = time.perf_counter()
    translations = translate(sources)
    end = time.perf_counter()
    return {
        "device": harness.device(),
        "tokens/s": speed,
        "training s": trained - start,
        "in all s": end - start,
        "sacreBLEU": f"{kt.evaluate(translations, references, target=languages[1])['bleu']:.2f}",
        "peak MB": harness.peak_megabytes(),
    }


def _ours(options: dict) -> tuple[Translate, float]:
    names = ("source", "target", "train", "valid", "steps", "tokens_per_step")
    with tempfile.TemporaryDirectory() as folder:
        settings = kt.TrainingSettings(
            **{name: options[name] for name in names},
            initial_model=f"hf://{options['model']}",
            output=options["output"] or Path(folder, "run"),
            cache_dir=Path(folder, "cache"),
        )
        translator = kt.train(settings)
        with RunFolder(settings.output).log.open(encoding="utf-8") as log:
            speed = statistics.mean(float(row["tokens_per_second"]) for row in csv.DictReader(log))
    return functools.partial(
        translator.translate, beam_size=1, repair=False, keep_markup=False
    ), speed


def _transformers(options: dict) -> tuple[Translate, float]:
    """Train with the usual loop: shuffled sentences, padding per batch and a constant rate."""
    import torch
    import transformers

    torch.manual_seed(1)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer = transformers.AutoTokenizer.from_pretrained(options["model"])
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(options["model"]).to(device)
    languages = options["source"], options["target"]
    prefix = "translate {} to {}: ".format(*map(english_name, languages))

    def encode(sentences: Sequence[str], prefix: str = "") -> Any:
        texts = [prefix + each for each in sentences]
        return tokenizer(texts, padding=True, return_tensors="pt").to(device)

    pairs = list(filter(all, FileCorpus(options["train"], *languages)))
    random.Random(1).shuffle(pairs)
    stream, tokens = itertools.cycle(pairs), 0
    optimizer = torch.optim.Adam(model.train().parameters(), _PEER_RATE, fused=True)
    start = time.perf_counter()
    for step in range(1, options["steps"] + 1):
        batch = []
        while tokens < step * options["tokens_per_step"]:
            batch.append(pair := next(stream))
            tokens += len(tokenizer(pair[1]).input_ids)
        sources, targets = zip(*batch, strict=True)
        labels = encode(targets).input_ids
        labels[labels == tokenizer.pad_token_id] = -100
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=options["is_bfloat16"]):
            loss = model(**encode(sources, prefix), labels=labels).loss
        loss.backward()
        optimizer.step()
    speed = tokens / (time.perf_counter() - start)

    def translate(sources: Sequence[str]) -> list[str]:
        found: dict[str, str] = {}
        waiting = iter(sorted(sources, key=len))
        while batch := list(itertools.islice(waiting, _PEER_TEST_BATCH)):
            ids = model.eval().generate(**encode(batch, prefix), num_beams=1, max_new_tokens=128)
            found |= zip(batch, tokenizer.batch_decode(ids, skip_special_tokens=True), strict=True)
        return [found[source] for source in sources]

    return translate, speed


def main() -> None:
    """Print a row for each contestant."""
    parser = argparse.ArgumentParser(description=__doc__)
    for split in ("train", "valid", "test"):
        parser.add_argument(f"--{split}", nargs="+", required=True, metavar="FILE")
    parser.add_argument("--model", default="google-t5/t5-small", help="a model on the hub")
    parser.add_argument("--source", default="en")
    parser.add_argument("--target", default="de")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--tokens-per-step", type=int, default=1_130)
    parser.add_argument("--output", help="keep our run in this new folder")
    contestants = [*OURS, "transformers in bfloat16 on torch", "transformers on torch"]
    parser.add_argument("--only", nargs="+", choices=contestants, default=contestants)
    options = vars(parser.parse_args())
    harness.print_machine()
    for name in options["only"]:
        figures = harness.in_own_process(measure, name, options, backend=name.split()[-1])
        harness.print_row(name, figures)


if __name__ == "__main__":
    main()
