"""Everything that defines a training run."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from keras_transformer.backend import PRECISIONS
from keras_transformer.data.corpus import Corpus
from keras_transformer.errors import InputError, check_at_least, check_fraction, flag
from keras_transformer.files import PathLike
from keras_transformer.languages import check_code
from keras_transformer.presets import find_preset

Data = Sequence[PathLike] | Corpus


def _option(default: Any, help: str, *, may_change: bool = False) -> Any:
    """Declare a setting that has a command-line flag of the same name.

    A resumed run may give the setting a new value only if `may_change` is true.
    """
    metadata = {"help": help, "may_change": may_change}
    return dataclasses.field(default=default, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """The argument of `train`. A setting left at None takes the preset's value, or is off.

    `train`, `valid` and `test` are lists of files, as on the command line, or splits from
    `datasets`. Without `valid`, a seeded sample of `train` is held out.

    Example:
        >>> settings = TrainingSettings(
        ...     source="en", target="de", train=["memory.tmx"], output="runs/en-de", steps=1000
        ... )
        >>> settings.preset
        'base'
    """

    source: str
    target: str
    train: Data
    valid: Data | None = None
    test: Data | None = None
    output: PathLike

    preset: str = _option("base", "base, big, small, tiny, or a row of the paper's Table 3")
    initial_model: str | PathLike | None = _option(
        None, "fine-tune this run, model folder or hf://OWNER/NAME, with fine-tuning defaults"
    )
    lora_rank: int | None = _option(None, "fine-tune only low-rank updates of this rank (off)")
    train_weights: Sequence[float] | None = _option(
        None, "each --train corpus's share of a step, such as 3 1 (in proportion to its size)"
    )
    columns: Sequence[str] | None = _option(
        None, "names or numbers of the source and target columns (found from the header)"
    )
    clean: bool | None = _option(
        None,
        "drop duplicates, untranslated pairs, pairs of very unequal length, and pairs with a test "
        "or validation sentence (off)",
    )
    tokenizer: str | PathLike | None = _option(
        None, "a SentencePiece model of your own (one is learned from the text)"
    )
    vocabulary_size: int | None = _option(None, "pieces in the joint vocabulary")
    max_length: int | None = _option(None, "tokens in a row; longer pairs are dropped (128)")
    num_layers: int | None = _option(None, "blocks in each stack")
    num_decoder_layers: int | None = _option(None, "blocks in the decoder (--num-layers)")
    hidden_dim: int | None = _option(None, "the model's width")
    intermediate_dim: int | None = _option(None, "the feed-forward width")
    num_heads: int | None = _option(None, "attention heads")
    normalize_first: bool | None = _option(None, "use pre-norm blocks")
    learned_positions: bool | None = _option(None, "learn position embeddings, not sinusoids")
    dropout: float | None = _option(None, "dropout on embeddings and sublayers")
    attention_dropout: float | None = _option(None, "dropout on attention weights")

    steps: int | None = _option(None, "total updates; raise to extend a run", may_change=True)
    tokens_per_step: int | None = _option(None, "real target tokens in an update, on all devices")
    warmup_steps: int | None = _option(None, "updates over which the learning rate rises")
    peak_rate: float | None = _option(None, "the highest learning rate (the paper's formula)")
    label_smoothing: float | None = _option(None, "probability to spread over all pieces")
    clip_norm: float | None = _option(None, "clip the gradient to this global norm (off)")
    weight_decay: float | None = _option(
        None, "decoupled weight decay on the matrices and embeddings, as in AdamW (off)"
    )
    moving_average: float | None = _option(
        None, "translate with a moving average of the weights, with this decay (off)"
    )
    r_drop: float | None = _option(None, "R-Drop's alpha; every step costs twice as much (off)")
    subword_dropout: float | None = _option(
        None, "train on ten segmentations, each skipping this share of the merges (off)"
    )
    seed: int = _option(1, "seed of the weights, the dropout and the order of the data")

    devices: int | None = _option(
        None, "GPUs to use (all); without a GPU, logical CPU devices", may_change=True
    )
    micro_batch_tokens: int = _option(
        6_400,
        "most tokens that a device processes in one pass; lower it to save memory",
        may_change=True,
    )
    precision: str = _option("auto", ", ".join(PRECISIONS))

    checkpoint_every: int | None = _option(None, "updates between checkpoints", may_change=True)
    average_last: int | None = _option(None, "checkpoints averaged into the final model")
    best_by: str = _option("loss", "the measure for best/ and --patience: loss or bleu")
    patience: int | None = _option(
        None, "stop after this many validations without a better model (off)", may_change=True
    )
    valid_bleu_sentences: int = _option(
        500, "validation sentences translated at each checkpoint", may_change=True
    )
    beam_size: int | None = _option(None, "beam size for the test set, saved with the model (4)")
    length_penalty: float | None = _option(
        None, "length penalty for the test set, saved with the model (0.6)"
    )
    cache_dir: str | PathLike | None = _option(
        None, "folder for prepared corpora (~/.cache/keras-transformer)", may_change=True
    )

    def __post_init__(self) -> None:
        def named(names: str) -> dict[str, Any]:
            return {flag(name): getattr(self, name) for name in names.split()}

        find_preset(self.preset)
        check_at_least(0, **named("seed valid_bleu_sentences length_penalty r_drop weight_decay"))
        check_at_least(1, **named("num_layers hidden_dim intermediate_dim num_heads beam_size"))
        check_at_least(1, **named("steps tokens_per_step warmup_steps devices vocabulary_size"))
        check_at_least(1, **named("micro_batch_tokens checkpoint_every average_last patience"))
        check_at_least(1, **named("num_decoder_layers lora_rank"))
        check_at_least(8, **named("max_length"))
        check_at_least(1e-30, **named("peak_rate clip_norm"))
        check_fraction(**named("dropout attention_dropout label_smoothing moving_average"))
        check_fraction(**named("subword_dropout"))
        if self.seed >= 2**32:
            raise InputError(f"--seed must be below {2**32}, but is {self.seed}.")
        if self.precision not in PRECISIONS:
            raise InputError(f"--precision is {self.precision!r}. Choose one of {PRECISIONS}.")
        if self.best_by not in ("loss", "bleu"):
            raise InputError(f"--best-by is {self.best_by!r}. Choose loss or bleu.")
        if self.best_by == "bleu" and not self.valid_bleu_sentences:
            raise InputError("--best-by bleu needs translations. Raise --valid-bleu-sentences.")
        if self.lora_rank and not self.initial_model:
            raise InputError("--lora-rank adapts a trained model. Pass that as --initial-model.")
        if self.tokenizer and (self.initial_model or self.vocabulary_size):
            other = "--initial-model" if self.initial_model else "--vocabulary-size"
            raise InputError(f"--tokenizer and {other} each fix the vocabulary. Pass one.")
        if not all(0 < weight < math.inf for weight in self.train_weights or ()):
            raise InputError(f"--train-weights must be above 0, but are {self.train_weights}.")
        for name, code in named("source target").items():
            check_code(name, code)


OPTIONS = [field for field in dataclasses.fields(TrainingSettings) if field.metadata]
