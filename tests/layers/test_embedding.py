import numpy as np
import pytest

import keras_transformer as kt
from tests.helpers import array, assert_close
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


@pytest.mark.only_on("tensorflow")
def test_segments_of_an_unknown_length_need_no_square_tensor():
    import tensorflow as tf

    layer, length = kt.PositionalEncoding(), 300
    segments = np.random.default_rng(0).integers(1, 4, (1, length)).astype("int32")
    offsets = [np.sum(segments[0, :index] == each) for index, each in enumerate(segments[0])]
    table = array(layer(np.zeros((1, length, 4), "float32")))[0]

    @tf.function(input_signature=[tf.TensorSpec((1, None), "int32")])
    def positions(segments):
        return layer(tf.zeros((1, tf.shape(segments)[1], 4)), segment_ids=segments)

    assert_close(positions(segments)[0], table[offsets])
    graph = positions.get_concrete_function().graph.as_graph_def(add_shapes=True)
    nodes = [*graph.node, *(x for each in graph.library.function for x in each.node_def)]
    shapes = [x for node in nodes for x in node.attr["_output_shapes"].list.shape]
    assert max(sum(axis.size < 0 for axis in shape.dim) for shape in shapes) == 1
