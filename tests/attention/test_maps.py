import numpy as np
import pytest

import keras_transformer as kt
from keras_transformer.translation.attention.alignment import align_words
from tests.helpers import MODEL, backend_free, weights_of
from tests.paper import PaperModel

DOG = "The dog sees a cat."


def test_the_weights_are_the_papers(translator):
    attention = translator.attention(DOG)
    assert (attention.source, [attention.translation]) == (DOG, translator.translate([DOG]))
    source, labels = translator.tokenizer.encode([DOG, attention.translation])
    oracle = PaperModel(weights_of(translator.model), pre_norm=True)
    oracle.log_probability(source, labels)
    names = {
        "encoder": "encoder_{}/self",
        "decoder": "decoder_{}/self",
        "cross": "decoder_{}/cross",
    }
    for kind, name in names.items():
        expected = [oracle.attention[name.format(layer) + "_attention"] for layer in range(2)]
        np.testing.assert_allclose(getattr(attention, kind), expected, atol=1e-5)


@backend_free
def test_pieces_add_up_to_words(translator):
    source, labels = translator.tokenizer.encode(["é  dog x", "字字 Hund"])
    dog = source.index(translator.tokenizer.encode(["dog"])[0][-2])
    cross = np.zeros((1, 1, len(labels), len(source)))
    cross[..., -1] = 0.9
    cross[..., :7, -2] = cross[..., 7:, dog] = 0.1  # The first word is a space and six bytes.
    assert align_words(translator.tokenizer, source, labels, cross) == [(2, 0), (1, 1)]


@backend_free
def test_alignments_follow_german_word_order(translator):
    source, target = (
        "We know that the dog sees a cat.",
        "Wir wissen, dass der Hund eine Katze sieht.",
    )
    own, blank = translator.align([source, ""])
    assert [own] == translator.align([source], [target]) and blank == []
    assert [target for _, target in own] == list(range(8))
    assert {(4, 4), (7, 6)} <= set(own)  # dog-Hund, and cat-Katze, which comes sooner.


@backend_free
def test_the_command_draws_heat_maps_and_refuses_mistakes(run_cli, translator, tmp_path):
    from matplotlib.image import imread

    command = ("attention", MODEL, "A dog $x^{$.", "--output")
    assert run_cli(*command, tmp_path / "x.png")[0] == 0 and imread(tmp_path / "x.png").std() > 0
    assert "--overwrite" in run_cli(*command, tmp_path / "x.png")[2]
    assert ".html or .png" in run_cli(*command, tmp_path / "x.doc")[2]
    for sentence, message in ((" ", "one sentence"), ("dog " * 99, "above the limit of 64")):
        with pytest.raises(kt.InputError, match=message):
            translator.attention(sentence)
