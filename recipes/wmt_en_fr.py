"""Train the paper's English-French model on WMT14, and score it on newstest2014."""

import argparse

import keras_transformer as kt

PAPER_BLEU = {"base": 38.1, "big": 41.8}  # Table 2


def experiment(options: argparse.Namespace) -> kt.TrainingSettings:
    """The settings of `wmt_en_de.py`, with the paper's vocabulary size and dropout for French."""
    # 5.1: the paper counts 36M pairs, and TFDS has 40.8M.
    wmt14 = kt.datasets.wmt14("fr", data_dir=options.data_dir)
    preset = options.preset or "base"
    return kt.TrainingSettings(
        source="en",
        target="fr",
        train=wmt14.train,
        valid=wmt14.valid,  # newstest2013
        test=wmt14.test,  # newstest2014
        output=f"runs/wmt14-en-fr-{preset}",
        preset=preset,
        vocabulary_size=32_000 if preset in PAPER_BLEU else None,  # 5.1
        dropout=0.1 if preset in PAPER_BLEU else None,  # 6.1: big also uses 0.1 for French.
        beam_size=4,  # 6.1
        length_penalty=0.6,
    )


if __name__ == "__main__":
    kt.run_recipe(experiment, argparse.ArgumentParser(description=__doc__), paper_bleu=PAPER_BLEU)
