"""Greedy tokens a second with a GPT-2 checkpoint: `kt.Generator` beside transformers."""

import argparse
from collections.abc import Callable
from typing import Any

from benchmarks import harness

CONTESTANTS = ["ours on jax", "ours on tensorflow", "ours on torch", "transformers on torch"]
PROMPT = [464, 5583, 11185, 319, 3217, 284]


def measure(name: str, model: str, batch: int, tokens: int, repeats: int) -> harness.Figures:
    """One contestant's figures. No end token is given, so each prompt gets all `tokens`."""
    prompts = [[*PROMPT, 262 + row] for row in range(batch)]
    generate = (_ours if name.startswith("ours") else _transformers)(model, prompts, tokens)
    first, later = harness.seconds(generate), harness.seconds(generate, repeats)
    return {
        "device": harness.device(),
        "tokens/s": batch * tokens / later,
        "compile s": max(0.0, first - later),
        "sum of ids": str(sum(map(sum, generate()))),  # Equal sums show that the outputs agree.
    }


def _ours(name: str, prompts: list[list[int]], tokens: int) -> Callable[[], list[list[int]]]:
    import keras_transformer as kt

    model: Any = kt.from_pretrained(name)
    return lambda: model.generate(prompts, max_new_tokens=tokens, end_ids=()).ids


def _transformers(
    name: str, prompts: list[list[int]], tokens: int
) -> Callable[[], list[list[int]]]:
    import torch
    import transformers

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = transformers.AutoModelForCausalLM.from_pretrained(name.removeprefix("hf://"))
    model, ids = model.to(device).eval(), torch.tensor(prompts, device=device)
    model.generation_config.eos_token_id = None
    options = {"attention_mask": torch.ones_like(ids), "max_new_tokens": tokens, "do_sample": False}
    return lambda: model.generate(ids, **options)[:, -tokens:].tolist()


def main() -> None:
    """Print a row for each contestant."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="hf://distilbert/distilgpt2")
    parser.add_argument("--batch-size", type=int, default=1)
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=CONTESTANTS, default=CONTESTANTS)
    options = parser.parse_args()
    harness.print_machine()
    for name in options.only:
        arguments = name, options.model, options.batch_size, options.tokens, options.repeats
        harness.print_row(
            name, harness.in_own_process(measure, *arguments, backend=name.split()[-1])
        )


if __name__ == "__main__":
    main()
