"""The options and parts that encoder and decoder blocks have in common."""

from collections.abc import Callable
from typing import Any

import keras

from keras_transformer.core.config import check_heads
from keras_transformer.core.errors import InputError, check_counts, check_fraction
from keras_transformer.layers.adaptation import Adaptable
from keras_transformer.layers.attention import MultiHeadAttention
from keras_transformer.layers.common import Initializer, Shape, Tensor, saved_options
from keras_transformer.layers.feed_forward import FeedForward, GatedFeedForward
from keras_transformer.layers.residual import NORMS, Residual
from keras_transformer.layers.rotary import Rotary, as_option
from keras_transformer.layers.subclassing import with_named_options

LAYER_NORM_EPSILON = 1e-5
_SUBLAYERS = ("self_attention", "cross_attention", "feed_forward")


class Block(Adaptable):
    """The base class of both blocks. `TransformerEncoder` documents the arguments."""

    def __init__(
        self,
        intermediate_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        activation: str | Callable[[Tensor], Tensor] = "relu",
        layer_norm_epsilon: float = LAYER_NORM_EPSILON,
        kernel_initializer: Initializer = "glorot_uniform",
        bias_initializer: Initializer = "zeros",
        normalize_first: bool = False,
        *,
        key_dim: int | None = None,
        value_dim: int | None = None,
        attention_dropout: float = 0.0,
        normalization: str = "layer",
        gated: bool = False,
        use_bias: bool = True,
        attention_scale: float | None = None,
        num_key_value_heads: int | None = None,
        sliding_window: int | None = None,
        rotary: Rotary | None = None,
        activation_dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        stock = [kind for kind in type(self).__mro__ if Block in kind.__bases__][-1]
        if call := with_named_options(self.call, vars(stock)["call"]):
            self.call: Callable[..., Any] = call
        super().__init__(**kwargs)
        check_counts(intermediate_dim=intermediate_dim, key_dim=key_dim, value_dim=value_dim)
        check_counts(sliding_window=sliding_window)
        check_heads(num_heads, num_key_value_heads)
        check_fraction(dropout=dropout, attention_dropout=attention_dropout)
        check_fraction(activation_dropout=activation_dropout)
        if normalization not in NORMS:
            raise InputError(f'normalization is {normalization!r}. Pass "layer" or "rms".')
        self.supports_masking = True
        self.intermediate_dim = intermediate_dim
        self.num_heads = num_heads
        self.dropout = dropout
        self.activation = keras.activations.get(activation)
        self.layer_norm_epsilon = layer_norm_epsilon
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.bias_initializer = keras.initializers.get(bias_initializer)
        self.normalize_first = normalize_first
        self.key_dim = key_dim
        self.value_dim = value_dim
        self.attention_dropout = attention_dropout
        self.normalization = normalization
        self.gated = gated
        self.use_bias = use_bias
        self.attention_scale = attention_scale
        self.num_key_value_heads = num_key_value_heads
        self.sliding_window = sliding_window
        self.rotary = as_option(rotary)
        self.activation_dropout = activation_dropout

    def make_attention(self, **options: Any) -> MultiHeadAttention:
        """Create one attention layer. Override this method to change the attention.

        `options` are arguments of `MultiHeadAttention`. Their `name` is "self_attention" or
        "cross_attention". The block builds the layer that this method returns.
        """
        return MultiHeadAttention(**options)

    def make_feed_forward(self, width: int, **options: Any) -> keras.Layer:
        """Create the feed-forward network. Override this method to use another layer.

        The layer must map `(batch, length, width)` to the same shape. Pass it the `options`, which
        are its `name`, `dtype` and `trainable`.
        """
        kind = GatedFeedForward if self.gated else FeedForward
        projections, rate = self._projection_options(), self.activation_dropout
        return kind(width, self.intermediate_dim, self.activation, projections, rate, **options)

    def _make_attention(self, name: str, width: int, memory_shape: Shape) -> MultiHeadAttention:
        head_dim = width // self.num_heads
        if not head_dim and not (self.key_dim and self.value_dim):
            raise ValueError(
                f"A width of {width} cannot be shared among {self.num_heads} heads. "
                "Lower `num_heads`, or pass `key_dim` and `value_dim`."
            )
        # Windows and rotary positions need distances, which only tokens of one sequence have.
        is_self = name == "self_attention"
        attention = self.make_attention(
            num_heads=self.num_heads,
            key_dim=self.key_dim or head_dim,
            value_dim=self.value_dim or head_dim,
            dropout=self.attention_dropout,
            num_key_value_heads=self.num_key_value_heads,
            attention_scale=self.attention_scale,
            sliding_window=self.sliding_window if is_self else None,
            rotary=self.rotary if is_self else None,
            **self._projection_options(),
            **self.part_options(name),
        )
        attention.build((None, None, width), memory_shape)
        return attention

    def _make_feed_forward(self, width: int) -> keras.Layer:
        layer = self.make_feed_forward(width, **self.part_options("feed_forward"))
        if not isinstance(layer, FeedForward):
            # A symbolic call makes Keras build the user's layer, and all layers within it.
            layer(keras.KerasTensor((None, None, width), self.compute_dtype))
        return layer

    def _make_residual(self, sublayer: str, width: int) -> Residual:
        return Residual(
            width,
            dropout=self.dropout,
            normalization=self.normalization,
            epsilon=self.layer_norm_epsilon,
            normalize_first=self.normalize_first,
            **self.part_options(f"{sublayer}_residual"),
        )

    def _attend(
        self, sublayer: str, hidden: Tensor, memory: Tensor | None, **options: Any
    ) -> tuple[Tensor, Tensor | None]:
        """An attention sublayer with its residual connection. Returns outputs and any weights.

        The sublayer attends to `memory` or, if that is None, to its own input.
        """
        attention, residual = getattr(self, sublayer), getattr(self, f"{sublayer}_residual")
        branch = residual.branch(hidden)
        # A block hides padded keys, but still computes an output for each padded query.
        result = attention(branch, branch if memory is None else memory, query_mask=True, **options)
        update, scores = result if options["return_attention_scores"] else (result, None)
        return residual(hidden, update, training=options["training"]), scores

    def _feed_forward(self, hidden: Tensor, training: bool | None) -> Tensor:
        """The feed-forward sublayer with its residual connection."""
        update = self.feed_forward(self.feed_forward_residual.branch(hidden))
        return self.feed_forward_residual(hidden, update, training=training)

    def _projection_options(self) -> dict[str, Any]:
        names = ("use_bias", "kernel_initializer", "bias_initializer")
        return {name: getattr(self, name) for name in names}

    def parts(self) -> list[keras.Layer]:
        """The sublayers, and their residual connections."""
        names = [name for name in _SUBLAYERS if hasattr(self, name)]
        return [getattr(self, name + part) for name in names for part in ("", "_residual")]

    def _output_spec(self, inputs: Tensor, caches: list[Tensor], key_counts: list[int]) -> Any:
        batch, length, _ = inputs.shape
        shapes = [inputs.shape, *((batch, self.num_heads, length, keys) for keys in key_counts)]
        outputs, *scores = (keras.KerasTensor(shape, self.compute_dtype) for shape in shapes)
        return (outputs, *caches, *scores) if caches or scores else outputs

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments, for saving."""
        activation = keras.activations.serialize(self.activation)
        return super().get_config() | saved_options(self, Block.__init__, activation=activation)
