"""Train the paper's English-German model on WMT14, and score it on newstest2014."""

import argparse

import keras_transformer as kt

PAPER_BLEU = {"base": 27.3, "big": 28.4}  # Table 2


def experiment(options: argparse.Namespace) -> kt.TrainingSettings:
    """The paper's settings, ready for `kt.train`. The comments give the paper's sections."""
    wmt14 = kt.datasets.wmt14("de", data_dir=options.data_dir)  # 5.1: 4.5M pairs
    preset = options.preset or "base"
    return kt.TrainingSettings(
        source="en",
        target="de",
        train=wmt14.train,
        valid=wmt14.valid,  # newstest2013
        test=wmt14.test,  # newstest2014
        output=f"runs/wmt14-en-de-{preset}",
        # The preset is a row of Table 3. To change one of its values, pass that value here:
        #                    base     big
        #   vocabulary_size  37,000   37,000    5.1
        #   tokens_per_step  25,000   25,000    5.1
        #   steps            100,000  300,000   5.2
        #   warmup_steps     4,000    4,000     5.3
        #   dropout          0.1      0.3       5.4
        #   label_smoothing  0.1      0.1       5.4
        #   average_last     5        20        6.1
        preset=preset,
        beam_size=4,  # 6.1
        length_penalty=0.6,
    )


if __name__ == "__main__":
    kt.run_recipe(experiment, argparse.ArgumentParser(description=__doc__), paper_bleu=PAPER_BLEU)
