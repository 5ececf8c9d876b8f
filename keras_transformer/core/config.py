"""A model's shape and its default search settings. Needs no Keras."""

import dataclasses
import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

from keras_transformer.core.errors import InputError, check_at_least, check_counts, check_fraction

_SIZES = "vocabulary_size num_layers hidden_dim intermediate_dim num_heads relative_max_distance"
_OPTIONAL_SIZES = "key_dim value_dim num_decoder_layers relative_buckets num_key_value_heads"
WIDEST_BEAM = _HIGHEST_LORA_RANK = 1_024
# Our name for each activation that a config of transformers may name.
ACTIVATIONS_OF_TRANSFORMERS = {
    **{name: name for name in ("relu", "gelu", "silu", "swish")},
    **dict.fromkeys(("gelu_new", "gelu_fast", "gelu_pytorch_tanh"), "gelu_tanh"),
    "gelu_python": "gelu",
}


def _field(default: Any, help: str) -> Any:
    """Declare a field of the model's shape. `help` describes its setting and its flag."""
    return dataclasses.field(default=default, metadata={"help": help})


@dataclass(frozen=True)
class TransformerConfig:
    """The shape of a `Transformer`, checked when it is made. The defaults are the paper's `base`.

    Each field is also an argument of `Transformer`, a field of `TrainingSettings` and a flag.
    `keras-transformer train --help` describes them all.

    Example:
        >>> TransformerConfig(8000, num_layers=3).hidden_dim
        512
    """

    vocabulary_size: int = _field(dataclasses.MISSING, "pieces in the joint vocabulary")
    _: KW_ONLY
    num_layers: int = _field(6, "blocks in each stack, the paper's N")
    hidden_dim: int = _field(512, "the model's width, d_model")
    intermediate_dim: int = _field(2048, "the feed-forward networks' inner width, d_ff")
    num_heads: int = _field(8, "attention heads, h")
    key_dim: int | None = _field(None, "size of a head's queries and keys (width / heads)")
    value_dim: int | None = _field(None, "size of a head's values (width / heads)")
    dropout: float = _field(0.1, "dropout on the embeddings and on each sublayer's output")
    attention_dropout: float = _field(0.0, "dropout on the attention weights")
    activation: str = _field("relu", "Keras's name of the feed-forward activation, or gelu_tanh")
    normalize_first: bool = _field(False, "use pre-norm blocks, and end each stack with a norm")
    learned_positions: bool = _field(False, "learn --max-length positions instead of sinusoids")
    max_length: int = _field(
        256, "most tokens of a sentence; training drops longer pairs, and translating splits them"
    )
    num_decoder_layers: int | None = _field(None, "blocks in the decoder (--num-layers)")
    normalization: str = _field("layer", "the kind of norm: layer or rms")
    layer_norm_epsilon: float = _field(1e-5, "what a norm adds to the variance")
    gated: bool = _field(False, "gate the feed-forward networks, as SwiGLU does with silu")
    use_bias: bool = _field(True, "give the projections biases")
    relative_buckets: int | None = _field(
        None, "use T5's relative positions, with this many buckets, instead of sinusoids"
    )
    relative_max_distance: int = _field(128, "distance at which the last bucket begins")
    tie_embeddings: bool = _field(True, "use the embedding matrix for the logits too")
    logit_bias: bool = _field(False, "add a learned bias to the logits")
    rotary: float | None = _field(
        None, "use rotary positions with this base, such as 10000, instead of sinusoids"
    )
    num_key_value_heads: int | None = _field(
        None, "heads for keys and values, in grouped-query attention (--num-heads)"
    )
    fairseq: bool = _field(
        False, "use fairseq's sinusoids, and start the decoder with the end token, as M2M100 does"
    )

    def __post_init__(self) -> None:
        sizes = {name: getattr(self, name) for name in (*_SIZES.split(), "max_length")}
        check_counts(**sizes, **{name: getattr(self, name) for name in _OPTIONAL_SIZES.split()})
        for name in (name for name in sizes if sizes[name] is None):
            raise InputError(f"{name} must be a whole number, but is None.")
        check_at_least(2, max_length=self.max_length)
        check_at_least(0, layer_norm_epsilon=self.layer_norm_epsilon)
        check_fraction(dropout=self.dropout, attention_dropout=self.attention_dropout)
        if self.hidden_dim % self.num_heads and not (self.key_dim and self.value_dim):
            raise InputError(
                f"hidden_dim ({self.hidden_dim}) must be a multiple of num_heads "
                f"({self.num_heads}), unless key_dim and value_dim are given."
            )
        if self.normalization not in ("layer", "rms"):
            raise InputError(f'normalization is {self.normalization!r}. Pass "layer" or "rms".')
        if sum(map(bool, (self.learned_positions, self.relative_buckets, self.rotary))) > 1:
            raise InputError(
                "Positions are learned_positions, relative_buckets or rotary. Pass one."
            )
        if self.rotary is not None and not self.rotary > 1:
            raise InputError(f"rotary is {self.rotary!r}. Pass a base such as 10000.")
        check_heads(self.num_heads, self.num_key_value_heads)

    @property
    def depths(self) -> dict[str, int]:
        """The number of blocks in the "encoder" and in the "decoder"."""
        return {"encoder": self.num_layers, "decoder": self.num_decoder_layers or self.num_layers}

    @property
    def overflows_in_float16(self) -> bool:
        """Whether the model has T5's architecture, whose activations can exceed 65,504."""
        return self.normalization == "rms" and bool(self.relative_buckets)


def check_heads(num_heads: int, num_key_value_heads: int | None) -> None:
    """Refuse heads that do not fall into equal groups."""
    check_counts(num_heads=num_heads, num_key_value_heads=num_key_value_heads)
    if num_heads % (num_key_value_heads or 1):
        raise InputError(
            f"num_heads ({num_heads}) must be a multiple of num_key_value_heads "
            f"({num_key_value_heads})."
        )


def check_lora_rank(name: str, rank: int | None) -> None:
    """Refuse a rank whose factors would be larger than the matrices that they update."""
    if rank and rank > _HIGHEST_LORA_RANK:
        raise InputError(
            f"{name} is {rank:,}, above the limit of {_HIGHEST_LORA_RANK:,}. Usual ranks are 4 to "
            "64. To train all weights, do without LoRA."
        )


@dataclass(frozen=True)
class SearchSettings:
    """The search settings saved with a model. The defaults are the paper's (section 6.1)."""

    beam_size: int = 4
    length_penalty: float = 0.6

    def __post_init__(self) -> None:
        check_counts(beam_size=self.beam_size)
        if self.beam_size > WIDEST_BEAM:
            raise InputError(
                f"The beam size is {self.beam_size:,}, above the limit of {WIDEST_BEAM:,}. "
                "Lower it. Translations seldom gain from a beam above 10."
            )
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
