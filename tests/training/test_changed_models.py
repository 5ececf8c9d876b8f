"""A changed model trains rightly, or is refused before its first step."""

import csv

import keras
import numpy as np
import pytest
from keras import ops

import keras_transformer as kt
from keras_transformer.storage.model_folder import StoredModel
from keras_transformer.training.plan import Plan
from tests.helpers import MODEL, backend_free, slow_if_compiled, synthetic, training_options

PAIRS = synthetic().train.pairs[:40]


class Penalised(keras.Layer):
    def call(self, inputs):
        self.add_loss(ops.mean(0 * inputs) + 0.25)
        return inputs


class Adapted(kt.TransformerEncoder):
    def build(self, inputs_shape):
        super().build(inputs_shape)
        self.adapter = keras.layers.Dense(inputs_shape[-1], kernel_initializer="zeros", name="new")

    def call(self, inputs, **options):
        return super().call(inputs + self.adapter(inputs), **options)


@keras.saving.register_keras_serializable("test_changed_models")
class Changed(kt.Transformer):
    def __init__(self, *args, change, **kwargs):
        self.change = change
        super().__init__(*args, **kwargs)

    def make_block(self, stack, index, **options):
        where, kind = self.change.split()
        if stack != where:
            return super().make_block(stack, index, **options)
        if kind == "adapter":
            return Adapted(**options)

        class Block(kt.TransformerEncoder if stack == "encoder" else kt.TransformerDecoder):
            def make_feed_forward(self, width, name, **options):
                if kind == "penalty":
                    return Penalised(name=name)
                # A convolution that starts at zero shows its leak only once it has been trained.
                return keras.layers.Conv1D(width, 3, 1, kind, kernel_initializer="zeros", name=name)

        return Block(**options)

    def get_config(self):
        return super().get_config() | {"change": self.change}


def train(folder, change, **changes):
    settings = kt.TrainingSettings(**training_options(folder, **{"steps": 2} | changes))
    return kt.train(settings, build_model=lambda config: Changed(config, change=change))


@backend_free
@pytest.mark.parametrize("change", ["encoder same", "encoder causal", "decoder causal"])
def test_a_block_that_mixes_tokens_needs_one_pair_in_each_row(change, tmp_path, capsys):
    with pytest.raises(kt.InputError, match="pack=False"):
        train(tmp_path, change)
    train(tmp_path, change, pack=False)
    (rows,) = (x for x in capsys.readouterr().err.splitlines()[::-1][:30] if "rows, as" in x)
    assert int(rows.split(" rows")[0].split()[-1]) > 160 / 48 * 2


@backend_free
def test_a_decoder_that_sees_later_tokens_is_refused(tmp_path):
    with pytest.raises(kt.InputError, match="later tokens"):
        train(tmp_path, "decoder same", pack=False)


@slow_if_compiled
def test_an_added_loss_works_in_half_precision_and_is_logged_apart(tmp_path):
    train(tmp_path, "encoder penalty", precision="mixed_bfloat16", label_smoothing=0.0)
    with (tmp_path / "run/log.csv").open() as file:
        (row,) = csv.DictReader(file)
    assert float(row["added_loss"]) == pytest.approx(0.25)
    assert float(row["loss"]) == pytest.approx(np.log(float(row["perplexity"])) + 0.25, abs=1e-3)


@backend_free
def test_a_model_with_added_parts_starts_from_the_initial_models_weights(tmp_path, capsys):
    given = {"train": PAIRS, "valid": PAIRS[:4], "valid_bleu_sentences": 0, "steps": 1}
    given |= {"initial_model": MODEL, "output": tmp_path / "run", "peak_rate": 1e-9}

    def fine_tune(change, **more):
        settings = kt.TrainingSettings(**given, **more)
        return kt.train(settings, build_model=lambda config: Changed(config, change=change))

    with pytest.raises(kt.InputError, match="must keep every weight"):
        fine_tune("encoder penalty")
    with pytest.raises(kt.InputError, match="LoRA would freeze the new weights encoder_0/"):
        fine_tune("encoder adapter", lora_rank=2)
    translator = fine_tune("encoder adapter")
    assert "new/kernel" in capsys.readouterr().err.partition("New weights")[2]
    assert (translator.source, translator.target) == ("en", "de")
    tuned = StoredModel.read(tmp_path / "run/model").weights
    for name, values in StoredModel.read(MODEL).weights.items():
        np.testing.assert_allclose(tuned[name], values, atol=1e-6)


@backend_free
def test_corpora_from_python_take_weights(tmp_path):
    options = training_options(tmp_path)
    records = ({"en": source, "de": target} for source, target in PAIRS[10:])
    options["train"] = [PAIRS[:10], records, synthetic().test]
    corpora = Plan(kt.TrainingSettings(**options, train_weights=[3, 1, 2])).corpora
    texts = [list(part.corpus) for part in corpora.parts]
    found = list(zip(texts, corpora.shares(corpora.sizes), strict=True))
    assert found == [(PAIRS[:10], 3), (PAIRS[10:], 1), (list(synthetic().test), 2)]
    with pytest.raises(kt.InputError, match="has 2 numbers, but --train has 1"):
        Plan(kt.TrainingSettings(**options | {"train": PAIRS[:2]}, train_weights=[3, 1]))
