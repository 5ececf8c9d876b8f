"""Training speed in non-padding target tokens a second: ours, keras-nlp, torch.nn.Transformer."""

import argparse
import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any

from benchmarks import harness, training_peers
from keras_transformer.core.backend import PRECISIONS, start_backend
from keras_transformer.core.config import TransformerConfig
from keras_transformer.text.tokenizer import Tokenizer
from keras_transformer.training.computation import choose
from keras_transformer.training.data.prepared import prepare_tokenizer
from keras_transformer.training.distribution import start_cluster
from keras_transformer.training.plan import Plan
from keras_transformer.training.preparation import prepared_corpora
from keras_transformer.training.settings import TrainingSettings

OURS = ["ours on jax", "ours on tensorflow", "ours on torch"]
PEERS = ["keras-nlp on jax", "keras-nlp on tensorflow", "eager torch", "compiled torch"]


def measure(contestant: str, settings: dict[str, Any], steps: int, repeats: int) -> harness.Figures:
    """One contestant's figures."""
    plan = Plan(TrainingSettings(source="source", target="target", output="unused", **settings))
    tokenizer = prepare_tokenizer(plan.data.train, plan.config.vocabulary_size, False, plan.cache)
    config = dataclasses.replace(plan.config, vocabulary_size=tokenizer.vocabulary_size)
    if contestant in OURS:
        train, tokens = _ours(plan, tokenizer, config, steps)
    else:
        train, tokens = _peer(contestant, plan, tokenizer, config, steps)
    first = harness.seconds(train)
    figures = {"device": harness.device(), "tokens a step": tokens / steps}
    if not repeats:
        return figures | {"peak MB": harness.peak_megabytes()}
    later = harness.seconds(train, repeats)
    return figures | {
        "tokens/s": tokens / later,
        "compile s": max(0.0, first - later),
        "peak MB": harness.peak_megabytes(),
        "GFLOP/s": tokens / later * _operations_per_token(config) / 1e9,
    }


def _ours(
    plan: Plan, tokenizer: Tokenizer, config: TransformerConfig, steps: int
) -> tuple[Callable[[], object], float]:
    """Train with the same code as a real run, including its perplexity metric."""
    cluster = start_cluster(1)
    from keras_transformer.training.fitting import Fitter

    computation = choose(plan, cluster, start_backend())
    fitter = Fitter(plan, config, cluster, computation, prepared_corpora(plan, tokenizer)[0])
    tokens = sum(int((fitter.rows[step][:, 1] > 0).sum()) for step in range(steps))
    return functools.partial(fitter.fit, 0, steps, []), tokens


def _peer(
    name: str, plan: Plan, tokenizer: Tokenizer, config: TransformerConfig, steps: int
) -> tuple[Callable[[], object], float]:
    texts = zip(*itertools.islice(filter(all, plan.data.train), 400_000), strict=True)
    sources, targets = map(tokenizer.encode, texts)
    pairs = [x for x in zip(sources, targets, strict=True) if max(map(len, x)) <= config.max_length]
    batches = training_peers.bucketed(pairs, plan.regime.tokens_per_step, steps)
    if name.startswith("keras-nlp"):
        trainer = training_peers.keras_nlp_trainer(config, plan.settings.precision)
    else:
        trainer = training_peers.torch_trainer(config, plan.settings.precision, "compiled" in name)
    return functools.partial(trainer, batches), sum(int((x > 0).sum()) for _, _, x in batches)


def _operations_per_token(config: TransformerConfig) -> int:
    """The floating-point operations per target token in products with the weights.

    This counts the forward and backward passes, and assumes one source token per target token.
    """
    width = config.hidden_dim
    per_layer = 12 * width**2 + 4 * width * config.intermediate_dim
    return 6 * (config.num_layers * per_layer + width * config.vocabulary_size)


def matrix_rate(precision: str) -> harness.Figures:
    """The rate of large matrix products, which no training step can beat."""
    import torch

    on_gpu = torch.cuda.is_available()
    size, dtype = 8192 if on_gpu else 2048, getattr(torch, precision.removeprefix("mixed_"))
    matrix = torch.randn(size, size, dtype=dtype, device="cuda" if on_gpu else "cpu")
    time = harness.seconds(lambda: [matrix @ matrix for _ in range(5)][-1][0, 0].item(), repeats=5)
    return {
        "device": harness.device(),
        **({"name": torch.cuda.get_device_name()} if on_gpu else {}),
        "GFLOP/s": 10 * size**3 / time / 1e9,
    }


def main() -> None:
    """Print a row for each contestant."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", nargs=2, metavar="FILE", help="aligned source and target text")
    parser.add_argument("--preset", default="tiny")
    parser.add_argument("--precision", choices=PRECISIONS[1:], default="float32")
    parser.add_argument("--xla", action=argparse.BooleanOptionalAction, help="ours on TensorFlow")
    parser.add_argument("--max-length", type=int, default=128)
    parser.add_argument("--tokens-per-step", type=int, help="tokens in a step (from the preset)")
    parser.add_argument(
        "--micro-batch-tokens", type=int, default=32_000, help="applies only to our contestants"
    )
    parser.add_argument("--steps", type=int, default=40, help="steps in each run")
    parser.add_argument("--repeats", type=int, default=3, help="timed runs; 0 measures only memory")
    parser.add_argument("--only", nargs="+", choices=OURS + PEERS, default=OURS + PEERS)
    parser.add_argument("--keras-nlp-python", help="a Python in which keras-nlp can be imported")
    options = vars(parser.parse_args())
    steps, repeats = options.pop("steps"), options.pop("repeats")
    contestants, other_python = options.pop("only"), options.pop("keras_nlp_python")
    harness.print_machine()
    rate = harness.in_own_process(matrix_rate, options["precision"])
    harness.print_row("matrix products", rate)
    for name in contestants:
        python = other_python if name.startswith("keras-nlp") else None
        figures = harness.in_own_process(
            measure, name, options, steps, repeats, backend=name.split()[-1], python=python
        )
        if "GFLOP/s" in figures and figures["device"] == rate.get("device"):
            figures["% of matrix rate"] = 100 * figures.pop("GFLOP/s") / rate["GFLOP/s"]
        harness.print_row(name, figures)


if __name__ == "__main__":
    main()
