"""Train on Multi30k with a mixture of experts in the place of each encoder feed-forward network."""

import argparse
from typing import Any

import keras
from keras import layers, ops

import keras_transformer as kt


class Experts(keras.Layer):
    """Each token takes the weighted sum of its two best experts (Shazeer et al. 2017).

    To stay short, this layer runs all experts on all tokens, and has no loss to balance them.
    """

    def __init__(self, width: int, inner_width: int, count: int = 4, **options: Any) -> None:
        super().__init__(**options)
        self.supports_masking = True
        self.router = layers.Dense(count, use_bias=False)
        self.expand = [layers.Dense(inner_width, "relu") for _ in range(count)]
        self.narrow = [layers.Dense(width) for _ in range(count)]

    def call(self, hidden: Any) -> Any:
        """Mix the experts' outputs, `(batch, length, width)`."""
        scores = self.router(hidden)
        second_best = ops.top_k(scores, 2)[0][..., 1:]
        gates = ops.softmax(ops.where(scores >= second_best, scores, -1e4))
        outputs = [down(up(hidden)) for up, down in zip(self.expand, self.narrow, strict=True)]
        return ops.sum(ops.stack(outputs, axis=-1) * gates[..., None, :], axis=-1)


class ExpertsBlock(kt.TransformerEncoder):
    """An encoder block whose feed-forward network is the mixture."""

    def make_feed_forward(self, width: int, **options: Any) -> keras.Layer:
        """Two experts together are as wide as the network that they replace."""
        return Experts(width, self.intermediate_dim // 2, **options)


@keras.saving.register_keras_serializable("mixture_of_experts")
class ExpertsTransformer(kt.Transformer):
    """A model folder stores this class's registered name."""

    def make_block(self, stack: str, index: int, **options: Any) -> keras.Layer:
        """Use the mixture in the encoder, and keep the paper's decoder."""
        return ExpertsBlock(**options) if stack == "encoder" else kt.TransformerDecoder(**options)


def experiment(options: argparse.Namespace) -> kt.TrainingSettings:
    """A run of a few minutes on a CPU."""
    splits: Any = kt.datasets.multi30k("de", data_dir=options.data_dir)._asdict()
    return kt.TrainingSettings(
        source="en", target="de", output="runs/experts", preset="tiny", max_length=64, **splits
    )


if __name__ == "__main__":
    kt.run_recipe(
        experiment,
        argparse.ArgumentParser(description=__doc__),
        build_model=ExpertsTransformer.from_config,
        build_optimizer=lambda rate: keras.optimizers.AdamW(rate, 0.05, beta_2=0.98),
        callbacks=[keras.callbacks.CSVLogger("experts.csv", append=True)],
    )
