"""Translate image captions from English to German or French (Multi30k, text only)."""

from keras_transformer.cli.recipe import Recipe, recipe_parser, run_recipe
from keras_transformer.data.multi30k import STEMS, multi30k_splits

# Minutes on a laptop's CPU.
QUICK = {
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
FULL = {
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

if __name__ == "__main__":
    parser = recipe_parser(__doc__)
    parser.add_argument("--target", choices=("de", "fr"), default="de", help="(%(default)s)")
    parser.add_argument("--quick", action="store_true", help="a smaller model and a short run")
    options = parser.parse_args()
    recipe = Recipe(
        name=f"multi30k-en-{options.target}{'-quick' if options.quick else ''}",
        source="en",
        target=options.target,
        download=multi30k_splits,
        file_stems=STEMS,
        settings=QUICK if options.quick else FULL,
        prints_lower_cased_bleu=True,
    )
    run_recipe(recipe, options)
