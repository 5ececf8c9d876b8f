"""Multi-head attention (section 3.2.2)."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import keras
import numpy as np
from keras import ops

from keras_transformer.core.config import check_heads
from keras_transformer.core.errors import InputError, check_counts, check_fraction
from keras_transformer.layers import common, dot_product, masks
from keras_transformer.layers.adaptation import Adaptable
from keras_transformer.layers.axes import AttentionAxes
from keras_transformer.layers.cache import Cache, KerasNLPCache, KeysValues
from keras_transformer.layers.common import Initializer, Shape, Tensor, serializable, width_of
from keras_transformer.layers.dropout import Dropout
from keras_transformer.layers.kernels import swap_axes
from keras_transformer.layers.masks import Mask
from keras_transformer.layers.projection import Projection
from keras_transformer.layers.rotary import Rotary, as_option, frequencies_of, rotate
from keras_transformer.layers.subclassing import with_named_options

Regularizer: TypeAlias = keras.Regularizer | str | None
Constraint: TypeAlias = keras.constraints.Constraint | str | None
_WEIGHT_OPTIONS = """use_bias kernel_initializer bias_initializer kernel_regularizer
    bias_regularizer kernel_constraint bias_constraint"""
_PRIVATE_METHODS_OF_KERAS = """_build_attention _compute_attention _compute_attention_mask
    _compute_causal_mask _masked_softmax""".split()


@serializable
class MultiHeadAttention(Adaptable):
    """Attention in several heads, with the arguments of `keras.layers.MultiHeadAttention`.

    Args:
        num_heads: Number of heads.
        key_dim: Size of each head's queries and keys.
        value_dim: Size of each head's values. Defaults to `key_dim`.
        dropout: Dropout on the attention weights.
        use_bias: Whether the projections have biases.
        output_shape: Width of the output, or its last axes. Defaults to the query's width.
        attention_axes: For inputs with more than three axes, those to attend over. Defaults to
            all but the first and the last.
        sliding_window: A query sees only keys fewer than this many positions away.
        flash_attention: Has no effect: a fused kernel is used wherever there is one.
        kernel_initializer, bias_initializer, kernel_regularizer, bias_regularizer,
            activity_regularizer, kernel_constraint, bias_constraint: They apply to each projection.
        use_gate: Multiply each head's output by a sigmoid of a projection of the query.
        seed: Seed of the dropout.
        num_key_value_heads: Fewer heads for keys and values: grouped-query attention.
        attention_scale: The factor on QK^T. Defaults to `key_dim ** -0.5`.
        rotary: Turn queries and keys by their positions. The base of the wavelengths, such as
            10000, or a list of frequencies in radians. With n of them, column i of a head is
            paired with column n + i, and the columns from 2n on are left alone.

    Call arguments:
        query: `(batch, queries, width)`.
        value: `(batch, keys, any width)`. Pass `query` again for self-attention.
        key: `(batch, keys, any width)`. Defaults to `value`.
        query_mask, value_mask, key_mask: `(batch, length)`, false at padding. Keras fills
            these in from implicit masks. `query_mask=True` ignores the query's implicit mask.
        attention_mask: `(queries, keys)`, `(batch, queries, keys)` or
            `(batch, heads, queries, keys)`. True means attend.
        return_attention_scores: Also return the weights, `(batch, heads, queries, keys)`.
        use_causal_mask: Hide later keys from earlier queries.
        attention_bias: Added to the scores. Its shapes are those of `attention_mask`.
        relative_bias: What `RelativePositionBias` returns.
        query_segment_ids, value_segment_ids: `(batch, length)`, for rows that hold several
            sequences. A query attends to the keys with the same number, and 0 marks padding.
        cache: In generation, the object that the calling block received as its `cache`. With
            `use_causal_mask`, the inputs are then the newest tokens, and the layer also attends
            to the earlier ones. Without `use_causal_mask`, the layer counts as cross-attention:
            it computes its keys and values once, and reuses them in every step.

    Example:
        >>> attention = MultiHeadAttention(num_heads=8, key_dim=64)
        >>> words = keras.ops.ones((2, 10, 512))
        >>> tuple(attention(words, words, use_causal_mask=True).shape)
        (2, 10, 512)
    """

    def __init__(
        self,
        num_heads: int,
        key_dim: int,
        value_dim: int | None = None,
        dropout: float = 0.0,
        use_bias: bool = True,
        output_shape: int | Sequence[int] | None = None,
        attention_axes: int | Sequence[int] | None = None,
        sliding_window: int | None = None,
        flash_attention: bool | None = None,
        kernel_initializer: Initializer = "glorot_uniform",
        bias_initializer: Initializer = "zeros",
        kernel_regularizer: Regularizer = None,
        bias_regularizer: Regularizer = None,
        activity_regularizer: Regularizer = None,
        kernel_constraint: Constraint = None,
        bias_constraint: Constraint = None,
        use_gate: bool = False,
        seed: int | None = None,
        *,
        num_key_value_heads: int | None = None,
        attention_scale: float | None = None,
        rotary: Rotary | None = None,
        **kwargs: Any,
    ) -> None:
        for name in (name for name in _PRIVATE_METHODS_OF_KERAS if hasattr(self, name)):
            raise InputError(
                f"{type(self).__name__} overrides {name}, which only Keras's own attention calls. "
                "Override compute_scores to change the scores, or call to change anything else."
            )
        if call := with_named_options(self.call, MultiHeadAttention.call):
            self.call = call  # type: ignore[method-assign]
        super().__init__(**kwargs)
        check_counts(key_dim=key_dim, value_dim=value_dim, sliding_window=sliding_window)
        check_heads(num_heads, num_key_value_heads)
        check_fraction(dropout=dropout)
        self.supports_masking = True
        self.num_heads = num_heads
        self.num_key_value_heads = num_key_value_heads or num_heads
        self.key_dim = key_dim
        self.value_dim = value_dim or key_dim
        self.dropout = dropout
        self.use_bias = use_bias
        self.use_gate = use_gate
        self.output_dims = _as_list(output_shape)
        for size in self.output_dims or ():
            check_counts(output_shape=size)
        self.attention_axes = _as_list(attention_axes)
        self.sliding_window = sliding_window
        self.attention_scale = attention_scale
        self.rotary = as_option(rotary)
        self._frequencies = None if rotary is None else frequencies_of(rotary, key_dim)
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.bias_initializer = keras.initializers.get(bias_initializer)
        self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)
        self.bias_regularizer = keras.regularizers.get(bias_regularizer)
        self.projection_regularizer = keras.regularizers.get(activity_regularizer)
        self.kernel_constraint = keras.constraints.get(kernel_constraint)
        self.bias_constraint = keras.constraints.get(bias_constraint)
        self.seed = seed

    def build(self, query_shape: Shape, value_shape: Shape, key_shape: Shape | None = None) -> None:
        """Make the projections."""
        options = {name: getattr(self, name) for name in _WEIGHT_OPTIONS.split()}
        options["activity_regularizer"] = self.projection_regularizer

        def projection(name: str, inputs: Sequence[int], *outputs: int) -> Projection:
            return Projection(tuple(inputs), outputs, **options, **self.part_options(name))

        self.compute_output_shape(query_shape, value_shape, key_shape)
        width = width_of(query_shape, "query", any_rank=True)
        value_width = width_of(value_shape, "value", any_rank=True)
        key_width = width_of(key_shape or value_shape, "key", any_rank=True)
        heads, groups = self.num_heads, self.num_key_value_heads
        self.query_projection = projection("query", [width], heads, self.key_dim)
        self.key_projection = projection("key", [key_width], groups, self.key_dim)
        if self.use_gate:
            self.gate_projection = projection("gate", [width], heads, self.value_dim)
        self.value_projection = projection("value", [value_width], groups, self.value_dim)
        output_dims = self.output_dims or [width]
        self.output_projection = projection("output", [heads, self.value_dim], *output_dims)
        self.weights_dropout = Dropout(self.dropout, seed=self.seed, **self.part_options("dropout"))

    def call(
        self,
        query: Tensor,
        value: Tensor,
        key: Tensor | None = None,
        query_mask: Tensor | None = None,
        value_mask: Tensor | None = None,
        key_mask: Tensor | None = None,
        attention_mask: Tensor | None = None,
        return_attention_scores: bool = False,
        training: bool | None = None,
        use_causal_mask: bool = False,
        *,
        attention_bias: Tensor | None = None,
        relative_bias: Tensor | None = None,
        query_segment_ids: Tensor | None = None,
        value_segment_ids: Tensor | None = None,
        cache: Cache | KerasNLPCache | None = None,
    ) -> Tensor:
        """Attend from each query to the keys that the masks leave visible."""
        query_mask = None if query_mask is True else query_mask
        visible_keys = masks.first_given(value_mask, key_mask)
        if value_mask is not None and key_mask is not None:
            visible_keys = ops.logical_and(value_mask, key_mask)
        axes = None
        if ops.ndim(query) > 3:
            axes = AttentionAxes(self.attention_axes, ops.shape(query), ops.shape(value))
            inputs = query, value, key, query_mask, visible_keys
            query, value, key, query_mask, visible_keys = map(axes.fold, inputs)
            attention_mask, attention_bias = map(axes.fold_pairs, (attention_mask, attention_bias))
        mask = Mask(
            masks.with_four_axes(attention_mask, "attention_mask"),
            query_mask,
            visible_keys,
            query_segment_ids,
            value_segment_ids,
            causal=bool(use_causal_mask),
            window=self.sliding_window,
            bias=masks.with_four_axes(attention_bias, "attention_bias"),
            relative_bias=relative_bias,
        )

        def project(positions: Tensor | None) -> KeysValues:
            keys = swap_axes(self.key_projection(value if key is None else key))
            return self._rotated(keys, positions), swap_axes(self.value_projection(value))

        (keys, values), mask = (
            cache.keys_and_values(project, mask) if cache else (project(None), mask)
        )
        queries = self._rotated(swap_axes(self.query_projection(query)), mask.query_positions)
        dropout = self.weights_dropout.draw() if training and self.dropout else None
        if type(self).compute_scores is MultiHeadAttention.compute_scores:
            heads, scores = dot_product.attention(
                queries, keys, values, mask, self._scale, dropout, return_attention_scores
            )
        else:
            heads, scores = dot_product.attention_by(
                self.compute_scores, queries, keys, values, mask, dropout
            )
        heads = swap_axes(heads)
        if self.use_gate:
            heads = heads * ops.sigmoid(self.gate_projection(query))
        outputs = self.output_projection(heads)

        outputs = axes.unfold(outputs) if axes else outputs
        if not return_attention_scores:
            return outputs
        return outputs, ops.reshape(scores, axes.scores_shape(self.num_heads)) if axes else scores

    def compute_scores(self, query: Tensor, key: Tensor) -> Tensor:
        """QK^T times the scale. Override this method to score in another way.

        `query` and `key` are `(batch, heads, length, key_dim)`, and the result is `(batch, heads,
        queries, keys)`. The layer then adds any bias, masks the scores, and takes their softmax.
        """
        return dot_product.scaled_scores(query, key, self._scale)

    @property
    def _scale(self) -> float:
        return self.key_dim**-0.5 if self.attention_scale is None else self.attention_scale

    def _rotated(self, heads: Tensor, positions: Tensor | None) -> Tensor:
        """Apply rotary positions, if the layer has them, to `(batch, heads, length, key_dim)`."""
        if self._frequencies is None:
            return heads
        positions = masks.positions_or_default(positions, ops.shape(heads)[2])
        return rotate(heads, positions, self._frequencies)

    def parts(self) -> list[keras.Layer]:
        """The projections."""
        names = ["query", "key", "value", "output", *(["gate"] if self.use_gate else [])]
        return [getattr(self, f"{name}_projection") for name in names]

    # Keras's names for the projections, as in `layer.query_dense.enable_lora(4)`.
    query_dense = property(lambda self: self.query_projection)
    key_dense = property(lambda self: self.key_projection)
    value_dense = property(lambda self: self.value_projection)
    output_dense = property(lambda self: self.output_projection)

    def __dir__(self) -> list[str]:
        # A `.keras` file stores each sublayer under its first name in `dir()`, so the aliases
        # above must not appear there.
        return [name for name in super().__dir__() if not name.endswith("_dense")]

    def compute_output_shape(
        self, query_shape: Shape, value_shape: Shape, key_shape: Shape | None = None
    ) -> Shape:
        """The shape of the outputs, for inputs that fit each other."""
        key_shape = key_shape or value_shape
        sizes = zip(value_shape[1:-1], key_shape[1:-1], strict=False)
        if len({*map(len, (query_shape, value_shape, key_shape))}) > 1 or any(
            None not in pair and pair[0] != pair[1] for pair in sizes
        ):
            raise InputError(
                f"query, value and key have shapes {query_shape}, {value_shape} and {key_shape}. "
                "Their ranks must be equal, and so must the lengths of value and key."
            )
        if len(query_shape) > 2:
            AttentionAxes(self.attention_axes, query_shape, value_shape)
        return (*query_shape[:-1], *(self.output_dims or query_shape[-1:]))

    def compute_output_spec(
        self, query: Tensor, value: Tensor, key: Tensor | None = None, *masks: Tensor, **kwargs: Any
    ) -> Any:
        """The shapes and types of the results of `call`."""
        shapes = query.shape, value.shape
        outputs = keras.KerasTensor(self.compute_output_shape(*shapes), self.compute_dtype)
        if not kwargs.get("return_attention_scores"):
            return outputs
        shape = AttentionAxes(self.attention_axes, *shapes).scores_shape(self.num_heads)
        return outputs, keras.KerasTensor(shape, self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments, for saving."""
        return super().get_config() | common.saved_options(
            self,
            MultiHeadAttention.__init__,
            output_shape=self.output_dims,
            activity_regularizer=self.projection_regularizer,
            flash_attention=None,
        )


def _as_list(sizes: int | Sequence[int] | None) -> list[int] | None:
    return None if sizes is None else np.atleast_1d(sizes).tolist()
