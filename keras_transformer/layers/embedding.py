"""Token embeddings, positions and the tied output projection (sections 3.4 and 3.5)."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_transformer.core.errors import InputError, check_counts
from keras_transformer.layers import common, kernels
from keras_transformer.layers.adaptation import Adaptable, Matrix
from keras_transformer.layers.common import Initializer, Shape, Tensor, fresh_copy, serializable
from keras_transformer.layers.positions import check_table_size, position_vectors


@serializable
class PositionalEmbedding(Matrix, keras.layers.ReversibleEmbedding, Adaptable):
    """Looks tokens up, multiplies them by sqrt(embedding_dim) and adds their positions.

    Args:
        vocabulary_size: Number of token ids.
        embedding_dim: Width of the output.
        learned_positions: Learn a table of positions. The default, sinusoids, has no length limit.
        max_length: Rows of that table.
        mask_zero: Treat id 0 as padding, and pass a Keras mask on to later layers.
        embeddings_initializer: Defaults to a normal with deviation `embedding_dim ** -0.5`.
            Learned positions use it too, unless it holds pretrained vectors.
        embeddings_regularizer, embeddings_constraint: As in `keras.layers.Embedding`.
        add_positions: Pass False where the blocks have rotary or relative positions.
        logit_bias: Add a learned bias to the logits.
        scale: The factor on the tokens' vectors, in the place of sqrt(embedding_dim).
        fairseq: Use fairseq's sinusoids, as M2M100 and NLLB do, in the place of the paper's.

    Call arguments:
        inputs: Ids, `(batch, length)`. With `reverse`, `(batch, length, embedding_dim)`.
        start_index: Position of the first token, for decoding step by step.
        segment_ids: `(batch, length)`. Positions count from 0 within each segment of a row.
        positions: `(batch, length)`: each token's position, instead of the two options above.
        reverse: Project onto the vocabulary with the same matrix, giving float32 logits.

    Example:
        >>> embedding = PositionalEmbedding(vocabulary_size=1000, embedding_dim=64)
        >>> hidden = embedding(keras.ops.array([[5, 6, 7, 0]]))
        >>> tuple(hidden.shape), tuple(embedding(hidden, reverse=True).shape)
        ((1, 4, 64), (1, 4, 1000))
    """

    matrix_name = "embeddings"

    def __init__(
        self,
        vocabulary_size: int,
        embedding_dim: int,
        *,
        learned_positions: bool = False,
        max_length: int | None = None,
        mask_zero: bool = True,
        embeddings_initializer: Initializer | None = None,
        embeddings_regularizer: keras.Regularizer | str | None = None,
        embeddings_constraint: keras.constraints.Constraint | str | None = None,
        add_positions: bool = True,
        logit_bias: bool = False,
        scale: float | None = None,
        fairseq: bool = False,
        **kwargs: Any,
    ) -> None:
        check_counts(vocabulary_size=vocabulary_size, embedding_dim=embedding_dim)
        check_table_size(learned_positions, max_length)
        if learned_positions and not add_positions:
            raise InputError("Learned positions would never be added. Leave out `add_positions`.")
        for name in kwargs.keys() & {"tie_weights", "reverse_dtype", "logit_soft_cap", "weights"}:
            raise InputError(
                f"PositionalEmbedding has no `{name}`. For that, use "
                "keras.layers.ReversibleEmbedding, followed by PositionalEncoding."
            )
        super().__init__(
            vocabulary_size,
            embedding_dim,
            embeddings_initializer=embeddings_initializer or _default_initializer(embedding_dim),
            embeddings_regularizer=embeddings_regularizer,
            embeddings_constraint=embeddings_constraint,
            mask_zero=mask_zero,
            **kwargs,
        )
        self.autocast = False  # Half precision would round ids that come as floats.
        self.supports_masking = True
        self.vocabulary_size = vocabulary_size
        self.embedding_dim = embedding_dim
        self.learned_positions = learned_positions
        self.max_length = max_length
        self.add_positions = add_positions
        self.logit_bias = logit_bias
        self.scale = scale
        self.fairseq = fairseq

    def build(self, input_shape: object = None) -> None:
        """Make the table of tokens, that of learned positions, and the bias."""
        if self.built:
            return
        super().build()
        self.position_embeddings = None
        if self.learned_positions:
            initializer = self.embeddings_initializer
            if not _suits_any_shape(initializer):
                initializer = _default_initializer(self.embedding_dim)
            shape: Shape = (self.max_length, self.embedding_dim)
            self.position_embeddings = self.add_weight(
                shape=shape, initializer=initializer, name="position_embeddings"
            )
        if self.logit_bias:
            shape = (self.vocabulary_size,)
            self.bias = self.add_weight(shape, "zeros", autocast=False, name="bias")

    def add_weight(self, *args: Any, **options: Any) -> keras.Variable:
        """Keep tables in full precision, so that a frequent token's gradients add up exactly."""
        if options.get("name") in ("embeddings", "position_embeddings") and "dtype" not in options:
            options |= {"initializer": fresh_copy(options["initializer"]), "autocast": False}
        return super().add_weight(*args, **options)

    def call(
        self,
        inputs: Tensor,
        *,
        start_index: Tensor | int = 0,
        segment_ids: Tensor | None = None,
        positions: Tensor | None = None,
        reverse: bool = False,
    ) -> Tensor:
        """Embed ids or, with `reverse`, compute logits."""
        if reverse:
            return self._logits(ops.cast(inputs, self.compute_dtype))
        _check_ids(inputs.shape)
        scale = self.embedding_dim**0.5 if self.scale is None else self.scale
        vectors = self._look_up(ops.cast(inputs, "int32")) * scale
        if self.add_positions:
            table, length = self.position_embeddings, ops.shape(inputs)[1]
            added = position_vectors(
                table, self.embedding_dim, length, start_index, segment_ids, positions, self.fairseq
            )
            vectors = vectors + ops.cast(added, vectors.dtype)
        return ops.cast(vectors, self.compute_dtype)

    def quantized_call(self, *args: Any, **kwargs: Any) -> Tensor:
        """What Keras runs in the place of `call`, once the table is quantised."""
        return self.call(*args, **kwargs)

    def _look_up(self, ids: Tensor) -> Tensor:
        if self.quantization_mode:
            return super().quantized_call(ids)
        return ops.take(self.embeddings, ids, axis=0)

    def _logits(self, hidden: Tensor) -> Tensor:
        rows = ops.reshape(hidden, (-1, self.embedding_dim))
        # Keras's own int8 product would pass no gradient back, and would leave LoRA out.
        table = self._dequantize() if self.quantization_mode else self.embeddings
        logits = kernels.logits_product(rows, ops.cast(table, self.compute_dtype))
        logits = ops.cast(logits, self.variable_dtype)
        if self.logit_bias:
            logits = logits + self.bias
        return ops.reshape(logits, (*ops.shape(hidden)[:-1], self.vocabulary_size))

    def _dequantize(self) -> Tensor:
        return self._look_up(ops.arange(self.vocabulary_size, dtype="int32"))

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None = None) -> Tensor | None:
        """With `mask_zero`, a mask that is false wherever the id is 0."""
        is_reversed = len(inputs.shape) == 3
        if is_reversed or not self.mask_zero:
            return previous_mask
        return ops.not_equal(inputs, 0)

    def compute_output_shape(self, input_shape: Shape, reverse: bool = False) -> Shape:
        """The shape of the embeddings or, with `reverse`, of the logits."""
        if reverse:
            return (*input_shape[:-1], self.vocabulary_size)
        _check_ids(input_shape)
        return (*input_shape, self.embedding_dim)

    def compute_output_spec(self, inputs: Tensor, **kwargs: Any) -> keras.KerasTensor:
        """The shape and type of the result of `call`."""
        reverse = kwargs.get("reverse", False)
        dtype = self.variable_dtype if reverse else self.compute_dtype
        return keras.KerasTensor(self.compute_output_shape(inputs.shape, reverse), dtype)

    @property
    def variable_serialization_spec(self) -> dict[str | None, list[str]]:
        """The weights that a file holds, for each kind of quantisation."""
        own = ["position_embeddings"] * self.learned_positions + ["bias"] * self.logit_bias
        return {mode: names + own for mode, names in super().variable_serialization_spec.items()}

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments, for saving."""
        options = common.saved_options(self, PositionalEmbedding.__init__)
        config = keras.layers.Layer.get_config(self) | options
        if self.quantization_mode:  # On loading, the build config quantises the layer again.
            config["dtype"] = self.dtype_policy.name.rpartition("_from_")[2]
        return config

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "PositionalEmbedding":
        """A new layer from what `get_config` gave."""
        return cls(**config)


def _default_initializer(width: int) -> keras.Initializer:
    return keras.initializers.RandomNormal(stddev=width**-0.5)


def _suits_any_shape(initializer: keras.Initializer) -> bool:
    """False if it may hold pretrained vectors: a `Constant` array, or a user's initializer."""
    is_keras = type(initializer).__module__.startswith("keras.")
    return is_keras and np.ndim(getattr(initializer, "value", 0)) == 0


def _check_ids(shape: Shape) -> None:
    if len(shape) != 2:
        raise InputError(
            f"PositionalEmbedding takes ids of shape (batch, length), but got {tuple(shape)}. "
            "For features, use PositionalEncoding; for logits, pass reverse=True."
        )
