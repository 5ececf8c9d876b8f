import keras
import pytest

import keras_transformer as kt
from tests.helpers import slow_if_compiled, synthetic


@slow_if_compiled
def test_the_papers_recipe_gives_the_losses_of_torchs_transformer(translator):
    pytest.importorskip("torch")
    from benchmarks import parity

    keras.utils.set_random_seed(0)
    sizes = {"num_layers": 2, "hidden_dim": 16, "intermediate_dim": 32, "num_heads": 2}
    config = kt.TransformerConfig(translator.tokenizer.vocabulary_size, **sizes)
    batches = [synthetic().train.pairs[start : start + 6] for start in range(0, 180, 6)]
    both = list(parity.losses(config, translator.tokenizer, batches, warmup_steps=200))
    ours, theirs = zip(*both, strict=True)
    assert ours == pytest.approx(theirs, abs=2e-3) and ours[-1] < ours[0] - 0.5
