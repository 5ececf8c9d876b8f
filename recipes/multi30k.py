"""Translate image captions from English to German or French (Multi30k, text only)."""

import argparse
from typing import Any

import keras_transformer as kt

# These settings train in minutes on a laptop's CPU.
QUICK: dict[str, Any] = {
    "preset": "tiny",
    "max_length": 64,
    "steps": 3_200,
    "checkpoint_every": 800,
    "peak_rate": 0.004,
    "moving_average": 0.99,
    "valid_bleu_sentences": 200,
    "length_penalty": 1.0,
}

# The sizes of Wu et al. 2021 (arXiv 2105.14462), in pre-norm form and with fewer pieces.
FULL: dict[str, Any] = {
    "preset": "tiny",
    "num_layers": 4,
    "vocabulary_size": 6_000,
    "max_length": 64,
    "dropout": 0.2,
    "weight_decay": 0.1,
    "tokens_per_step": 2_048,
    "steps": 16_000,
    "warmup_steps": 1_000,
    "peak_rate": 0.005,
    "moving_average": 0.999,
    "checkpoint_every": 1_000,
    "average_last": 3,
    "beam_size": 5,
    "length_penalty": 1.0,
}


def experiment(options: argparse.Namespace) -> kt.TrainingSettings:
    """The quick or the full settings, for the language that the flags choose."""
    target, suffix = options.target, "-quick" if options.quick else ""
    captions = kt.datasets.multi30k(target, data_dir=options.data_dir, cache_dir=options.cache_dir)
    return kt.TrainingSettings(
        source="en",
        target=target,
        train=captions.train,
        valid=captions.valid,
        test=captions.test,
        output=f"runs/multi30k-en-{target}{suffix}-{options.preset or 'tiny'}",
        **(QUICK if options.quick else FULL),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=("de", "fr"), default="de", help="(%(default)s)")
    parser.add_argument("--quick", action="store_true", help="a smaller model and a short run")
    kt.run_recipe(experiment, parser, lower_cased_bleu=True)
