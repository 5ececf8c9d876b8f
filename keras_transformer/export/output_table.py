"""Storing the matrix of the logits with one column for each token.

The server's product with that matrix is nearly twice as fast as with the embedding's own layout,
which has one row for each token. The layers run unchanged: only the weight's storage differs.
"""

import dataclasses

import keras
import tensorflow as tf

from keras_transformer.layers.common import Tensor
from keras_transformer.model.transformer import Transformer
from keras_transformer.storage.model_folder import StoredModel
from keras_transformer.storage.stored_keras_model import build


def untied(model: StoredModel) -> Transformer:
    """The same model, with a copy of the embedding table for its logits."""
    weights = dict(model.weights)
    weights.setdefault("output_embedding/embeddings", weights["embedding/embeddings"])
    if "embedding/bias" in weights:
        weights["output_embedding/bias"] = weights.pop("embedding/bias")
    config = dataclasses.replace(model.config, tie_embeddings=False)
    return build(dataclasses.replace(model, config=config, weights=weights))


class TransposedOutputTable(keras.StatelessScope):
    """Within this scope, an untied model reads its output table from a transposed variable.

    TensorFlow's graph optimiser cancels the transpose against that of the logits' product.
    """

    def __init__(self, model: Transformer) -> None:
        super().__init__()
        self._table = model.get_layer("output_embedding").embeddings
        self._columns = tf.Variable(tf.transpose(self._table), name="output_columns")
        others = [weight.value for weight in model.weights if weight is not self._table]
        self.variables = [*others, self._columns]

    def get_current_value(self, variable: keras.Variable) -> Tensor | None:
        """What Keras reads in the place of a variable, or None for the variable's own value."""
        return tf.transpose(self._columns) if variable is self._table else None
