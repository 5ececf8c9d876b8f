import numpy as np
import pytest

import keras_transformer as kt
from tests.helpers import assert_close
from tests.paper import positional_encoding


@pytest.mark.parametrize(
    ("width", "policy", "tolerance"), [(16, "float32", 5e-4), (7, "mixed_bfloat16", 5e-3)]
)
def test_sinusoids_are_right_far_out(width, policy, tolerance):
    layer = kt.PositionalEmbedding(3, width, embeddings_initializer="zeros", dtype=policy)
    assert_close(layer(np.ones((1, 5000), "int32"))[0], positional_encoding(5000, width), tolerance)


def test_positions_follow_start_index_and_segments():
    layer = kt.PositionalEmbedding(3, 8, embeddings_initializer="zeros")
    ids, table = np.ones((1, 5), "int32"), positional_encoding(9, 8)
    assert_close(layer(ids, start_index=4)[0], table[4:])
    assert_close(layer(ids, segment_ids=np.array([[1, 1, 2, 2, 2]]))[0], table[[0, 1, 0, 1, 2]])
