"""The one description of a model's shape. Needs no Keras."""

from dataclasses import KW_ONLY, dataclass

from keras_transformer.errors import InputError, check_at_least, check_counts, check_fraction

_SIZES = "vocabulary_size num_layers hidden_dim intermediate_dim num_heads key_dim value_dim"


@dataclass(frozen=True)
class TransformerConfig:
    """The shape of a `Transformer`, checked when it is made. The defaults are the paper's `base`.

    Attributes:
        vocabulary_size: Size of the joint source and target vocabulary.
        num_layers: Blocks in the encoder, and in the decoder (N).
        hidden_dim: Width (d_model).
        intermediate_dim: Inner width of the feed-forward networks (d_ff).
        num_heads: Attention heads (h).
        key_dim, value_dim: Sizes within a head. Each defaults to `hidden_dim / num_heads`.
        dropout: Dropout on the embeddings and on each sublayer's output.
        attention_dropout: Dropout on the attention weights.
        activation: Name of the feed-forward activation.
        normalize_first: Pre-norm blocks, with one more norm after each stack.
        learned_positions: Learn positions in place of the sinusoids.
        max_length: The longest sentence in tokens: the size of the table of learned positions,
            and the length above which `Translator` splits a line.

    Example:
        >>> TransformerConfig(8000, num_layers=3).hidden_dim
        512
    """

    vocabulary_size: int
    _: KW_ONLY
    num_layers: int = 6
    hidden_dim: int = 512
    intermediate_dim: int = 2048
    num_heads: int = 8
    key_dim: int | None = None
    value_dim: int | None = None
    dropout: float = 0.1
    attention_dropout: float = 0.0
    activation: str = "relu"
    normalize_first: bool = False
    learned_positions: bool = False
    max_length: int = 256

    def __post_init__(self) -> None:
        sizes = {name: getattr(self, name) for name in (*_SIZES.split(), "max_length")}
        check_counts(**sizes)
        for name in {name for name in sizes if sizes[name] is None} - {"key_dim", "value_dim"}:
            raise InputError(f"{name} must be a whole number, but is None.")
        check_at_least(2, max_length=self.max_length)
        check_fraction(dropout=self.dropout, attention_dropout=self.attention_dropout)
        if self.hidden_dim % self.num_heads and not (self.key_dim and self.value_dim):
            raise InputError(
                f"hidden_dim ({self.hidden_dim}) must be a multiple of num_heads "
                f"({self.num_heads}), unless key_dim and value_dim are given."
            )
