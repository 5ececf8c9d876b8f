"""A model's shape and its default search settings. Needs no Keras."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

from keras_transformer.errors import InputError, check_at_least, check_counts, check_fraction

_SIZES = "vocabulary_size num_layers hidden_dim intermediate_dim num_heads relative_max_distance"
_OPTIONAL_SIZES = "key_dim value_dim num_decoder_layers relative_buckets"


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
        activation: Keras's name of the feed-forward activation, or "gelu_tanh".
        normalize_first: Pre-norm blocks, with one more norm after each stack.
        learned_positions: Learn positions in place of the sinusoids.
        max_length: The longest sentence in tokens: the size of the table of learned positions,
            and the length above which `Translator` splits a line.
        num_decoder_layers: Blocks in the decoder, if not `num_layers`.
        normalization, layer_norm_epsilon, gated, use_bias: As in `TransformerEncoder`.
        relative_buckets, relative_max_distance: Use T5's relative positions instead of the
            sinusoids. Each stack gets a `RelativePositionBias` with `relative_buckets` buckets.
        tie_embeddings: Whether the logits use the embedding matrix, or a separate output matrix.
        logit_bias: Add a learned bias to the logits.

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
    num_decoder_layers: int | None = None
    normalization: str = "layer"
    layer_norm_epsilon: float = 1e-5
    gated: bool = False
    use_bias: bool = True
    relative_buckets: int | None = None
    relative_max_distance: int = 128
    tie_embeddings: bool = True
    logit_bias: bool = False

    def __post_init__(self) -> None:
        sizes = {name: getattr(self, name) for name in (*_SIZES.split(), "max_length")}
        check_counts(**sizes, **{name: getattr(self, name) for name in _OPTIONAL_SIZES.split()})
        for name in (name for name in sizes if sizes[name] is None):
            raise InputError(f"{name} must be a whole number, but is None.")
        check_at_least(2, max_length=self.max_length)
        check_fraction(dropout=self.dropout, attention_dropout=self.attention_dropout)
        if self.hidden_dim % self.num_heads and not (self.key_dim and self.value_dim):
            raise InputError(
                f"hidden_dim ({self.hidden_dim}) must be a multiple of num_heads "
                f"({self.num_heads}), unless key_dim and value_dim are given."
            )
        if self.normalization not in ("layer", "rms"):
            raise InputError(f'normalization is {self.normalization!r}. Pass "layer" or "rms".')
        if self.learned_positions and self.relative_buckets:
            raise InputError("Positions are learned_positions or relative_buckets. Pass one.")

    @property
    def depths(self) -> dict[str, int]:
        """The number of blocks in the "encoder" and in the "decoder"."""
        return {"encoder": self.num_layers, "decoder": self.num_decoder_layers or self.num_layers}

    @property
    def overflows_in_float16(self) -> bool:
        """Whether the model has T5's architecture, whose activations can exceed 65,504."""
        return self.normalization == "rms" and bool(self.relative_buckets)


@dataclass(frozen=True)
class SearchSettings:
    """The search settings saved with a model. The defaults are the paper's (section 6.1)."""

    beam_size: int = 4
    length_penalty: float = 0.6

    def __post_init__(self) -> None:
        check_counts(beam_size=self.beam_size)
        if not 0 <= self.length_penalty < math.inf:
            raise InputError(f"length_penalty must be at least 0, but is {self.length_penalty}.")

    def overridden(self, beam_size: int | None, length_penalty: float | None) -> "SearchSettings":
        """A copy of these settings, with each argument that is not None replacing its value."""
        return SearchSettings(
            self.beam_size if beam_size is None else beam_size,
            self.length_penalty if length_penalty is None else length_penalty,
        )

    def check_count(self, count: int) -> None:
        """Refuse to look for more candidates than the beam holds."""
        check_at_least(1, count=count)
        if count > self.beam_size:
            raise InputError(
                f"A beam of {self.beam_size} cannot give {count} candidates. "
                f"Raise the beam size to {count}."
            )


def penalty(length: Any, exponent: Any) -> Any:
    """What a hypothesis's log-probability is divided by. The arguments are numbers or tensors."""
    return ((5.0 + length) / 6.0) ** exponent


@dataclass(frozen=True)
class Sampling:
    """How to draw tokens at random. Any of the first three settings switches sampling on."""

    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        check_counts(top_k=self.top_k)
        check_at_least(0, seed=self.seed)
        if self.temperature is not None and not 0 < self.temperature < math.inf:
            raise InputError(
                f"temperature must be above 0, but is {self.temperature}. "
                "Leave it out to search without sampling."
            )
        if self.top_p is not None and not 0 < self.top_p <= 1:
            raise InputError(f"top_p must be above 0 and at most 1, but is {self.top_p}.")

    @property
    def is_on(self) -> bool:
        """Whether tokens are drawn at random."""
        return any(each is not None for each in (self.temperature, self.top_k, self.top_p))
