"""Train the paper's English-German model on WMT14, and score it on newstest2014."""

from keras_transformer.cli.recipe import Recipe, recipe_parser, run_recipe
from keras_transformer.data.wmt import wmt14_splits

RECIPE = Recipe(
    name="wmt14-en-de",
    source="en",
    target="de",
    download=wmt14_splits,  # 5.1: 4.5M pairs, in a joint vocabulary of 37,000 pieces
    settings={
        "preset": "base",  # 5.1 to 5.4: 25,000 tokens a step, 4,000 of warm-up, smoothing 0.1
        "beam_size": 4,  # 6.1
        "length_penalty": 0.6,
    },
    settings_by_preset={
        "base": {"steps": 100_000, "dropout": 0.1, "average_last": 5},
        "big": {"steps": 300_000, "dropout": 0.3, "average_last": 20},
    },
    paper_bleu={"base": 27.3, "big": 28.4},  # Table 2
)

if __name__ == "__main__":
    run_recipe(RECIPE, recipe_parser(__doc__).parse_args())
