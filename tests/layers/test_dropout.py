import numpy as np
import pytest
from keras import ops

from keras_transformer.layers.dropout import Dropout
from tests.helpers import array

ONES = np.ones((64, 32, 128), "float32")
NOISE = 5 / np.sqrt(ONES.size)  # Five deviations of a correlation between independent masks.


@pytest.mark.parametrize("rate", [0.1, 0.3])
def test_masks_are_as_good_as_independent_coin_flips(rate):
    layer, neighbour = Dropout(rate, seed=0), Dropout(rate, seed=1)
    first, *others = (array(each(ONES, training=True)) for each in (layer, layer, neighbour))
    assert np.unique(first) == pytest.approx([0, 1 / (1 - rate)])
    assert (first == 0).mean() == pytest.approx(rate, abs=NOISE / 2)
    others += [np.roll(first, shift) for shift in (1, 2, 3, 128, 4096)]
    for other in others:
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < NOISE
    dropped_in_a_row = (first == 0).sum(axis=-1)
    assert dropped_in_a_row.var() == pytest.approx(128 * rate * (1 - rate), rel=0.15)
    assert (array(layer(ops.convert_to_tensor(ONES))) == 1).all()
