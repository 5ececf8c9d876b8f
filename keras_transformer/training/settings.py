"""Everything that defines a training run."""

import dataclasses
import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from keras_transformer.core.backend import PRECISIONS
from keras_transformer.core.config import TransformerConfig, check_lora_rank
from keras_transformer.core.errors import InputError, check_at_least, check_fraction, flag
from keras_transformer.core.files import PathLike
from keras_transformer.core.languages import NO_LANGUAGES, Languages, check_code
from keras_transformer.core.presets import find_preset
from keras_transformer.formats.corpus import Corpus
from keras_transformer.text.detection import AUTO
from keras_transformer.training.history import Measure

Data = PathLike | Iterable[Any] | Corpus


def _option(default: Any, help: str, *, may_change: bool = False) -> Any:
    """Declare a setting that has a command-line flag of the same name.

    A resumed run may give the setting a new value only if `may_change` is true.
    """
    metadata = {"help": help, "may_change": may_change}
    return dataclasses.field(default=default, metadata=metadata)


# One optional setting for each field of `TransformerConfig`.
_ModelSettings: Any = dataclasses.make_dataclass(
    "_ModelSettings",
    [
        (field.name, operator.or_(field.type, None), _option(None, field.metadata["help"]))
        for field in dataclasses.fields(TransformerConfig)
    ],
    frozen=True,
    kw_only=True,
)


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(_ModelSettings):
    """The argument of `train`. A setting left at None takes the preset's value, or is off.

    Each field of `TransformerConfig` is a setting too. `source` and `target` are language codes,
    which a task with a `prefix` may leave out. In fine-tuning they default to the model's. With
    lists of codes, one model learns every direction between them that the corpora have pairs for.

    `train`, `valid` and `test` are each a list of files, a split from `kt.datasets`, or an iterable
    of (source, target) pairs or of records. That includes a `datasets.Dataset` and a
    `tf.data.Dataset`. `train` may also be a list of such iterables. Without `valid`, a sample of
    `train` is held out, which is the same for every `seed`.

    Example:
        >>> settings = TrainingSettings(
        ...     source="en", target="de", train=["memory.tmx"], output="runs/en-de", steps=1000
        ... )
        >>> settings.preset
        'base'
    """

    source: str | Sequence[str] = ""
    target: str | Sequence[str] = ""
    train: Data = dataclasses.field(repr=False)
    valid: Data | None = dataclasses.field(default=None, repr=False)
    test: Data | None = dataclasses.field(default=None, repr=False)
    output: PathLike

    preset: str = _option("base", "base, big, small, tiny, or a row of the paper's Table 3")
    initial_model: str | PathLike | None = _option(
        None, "fine-tune this run, model folder or hf://OWNER/NAME, with fine-tuning defaults"
    )
    prefix: str | None = _option(
        None, 'put this text before each source, as in "summarize: "; it replaces T5\'s task prefix'
    )
    lora_rank: int | None = _option(None, "fine-tune only low-rank updates of this rank (off)")
    train_weights: Sequence[float] | None = _option(
        None, "each --train corpus's share of a step, such as 3 1 (in proportion to its size)"
    )
    direction_temperature: float = _option(
        5.0, "a direction's share of a step follows its size to the power of 1 / this"
    )
    columns: Sequence[str] | None = _option(
        None, "names or numbers of the source and target columns (found from the header)"
    )
    clean: bool | None = _option(
        None,
        "drop duplicates, untranslated pairs, pairs of very unequal length or in other languages, "
        "and pairs with a test or validation sentence (off)",
    )
    tokenizer: str | PathLike | None = _option(
        None, "a SentencePiece model of your own (one is learned from the text)"
    )
    steps: int | None = _option(None, "total updates; raise to extend a run", may_change=True)
    tokens_per_step: int | None = _option(None, "real target tokens in an update, on all devices")
    warmup_steps: int | None = _option(
        None, "updates over which the learning rate rises", may_change=True
    )
    peak_rate: float | None = _option(
        None, "the highest learning rate (the paper's formula)", may_change=True
    )
    label_smoothing: float | None = _option(None, "probability to spread over all pieces")
    clip_norm: float | None = _option(
        None, "clip the gradient to this global norm (off)", may_change=True
    )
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
    data_seed: int | None = _option(
        None, "seed of the order of the data alone (--seed)", may_change=True
    )
    pack: bool = _option(True, "put several pairs in a row; --no-pack gives each its own row")

    devices: int | None = _option(
        None, "GPUs to use (all); without a GPU, logical CPU devices", may_change=True
    )
    micro_batch_tokens: int = _option(
        6_400,
        "most tokens that a device processes in one pass; lower it to save memory",
        may_change=True,
    )
    precision: str = _option("auto", ", ".join(PRECISIONS))
    xla: bool | None = _option(
        None, "on TensorFlow, compile the step with XLA (where that is faster)", may_change=True
    )

    checkpoint_every: int | None = _option(None, "updates between checkpoints", may_change=True)
    keep_checkpoints: int | None = _option(
        None, "keep this many of the newest checkpoints whole (2)", may_change=True
    )
    average_last: int | None = _option(
        None, "checkpoints averaged into the final model", may_change=True
    )
    best_by: str = _option(
        "loss", "the measure for best/ and --patience: loss, bleu, or a callback's metric"
    )
    patience: int | None = _option(
        None, "stop after this many validations without a better model (off)", may_change=True
    )
    valid_bleu_sentences: int = _option(
        500, "validation sentences translated at each checkpoint", may_change=True
    )
    beam_size: int | None = _option(
        None, "beam size for the test set, saved with the model (4)", may_change=True
    )
    length_penalty: float | None = _option(
        None, "length penalty for the test set, saved with the model (0.6)", may_change=True
    )
    cache_dir: str | PathLike | None = _option(
        None, "folder for prepared corpora (~/.cache/keras-transformer)", may_change=True
    )

    def __post_init__(self) -> None:
        def named(names: str) -> dict[str, Any]:
            return {flag(name): getattr(self, name) for name in names.split()}

        for name in ("train", "valid", "test"):
            if isinstance(data := getattr(self, name), Iterator):  # It could be read only once.
                object.__setattr__(self, name, list(data))
        for name, label in NO_LANGUAGES._asdict().items():
            codes = getattr(self, name)
            if isinstance(codes, Iterable) and not isinstance(codes, str):
                codes = list(dict.fromkeys(codes))
                codes = codes[0] if len(codes) == 1 else codes or ""
            object.__setattr__(self, name, codes or (label if self.prefix is not None else codes))
        find_preset(self.preset)
        check_at_least(0, **named("valid_bleu_sentences length_penalty r_drop weight_decay"))
        check_at_least(1, **named("num_layers hidden_dim intermediate_dim num_heads beam_size"))
        check_at_least(1, **named("steps tokens_per_step warmup_steps devices vocabulary_size"))
        check_at_least(1, **named("micro_batch_tokens checkpoint_every average_last patience"))
        check_at_least(
            1, **named("num_decoder_layers lora_rank key_dim value_dim keep_checkpoints")
        )
        check_at_least(1, **named("relative_buckets relative_max_distance num_key_value_heads"))
        check_at_least(8, **named("max_length"))
        check_at_least(1e-30, **named("peak_rate clip_norm"))
        check_at_least(0.1, **named("direction_temperature"))
        check_fraction(**named("dropout attention_dropout label_smoothing moving_average"))
        check_fraction(**named("subword_dropout"))
        check_lora_rank("--lora-rank", self.lora_rank)
        for name, seed in named("seed data_seed").items():
            check_at_least(0, **{name: seed})
            if (seed or 0) >= 2**32:
                raise InputError(f"{name} must be below {2**32}, but is {seed}.")
        if self.precision not in PRECISIONS:
            raise InputError(f"--precision is {self.precision!r}. Choose one of {PRECISIONS}.")
        if Measure.parse(self.best_by).column == "valid_bleu" and not self.valid_bleu_sentences:
            raise InputError("--best-by bleu needs translations. Raise --valid-bleu-sentences.")
        if self.lora_rank and not self.initial_model:
            raise InputError("--lora-rank adapts a trained model. Pass that as --initial-model.")
        if self.tokenizer and (self.initial_model or self.vocabulary_size):
            other = "--initial-model" if self.initial_model else "--vocabulary-size"
            raise InputError(f"--tokenizer and {other} each fix the vocabulary. Pass one.")
        if not all(0 < weight < math.inf for weight in self.train_weights or ()):
            raise InputError(f"--train-weights must be above 0, but are {self.train_weights}.")
        for name, codes in named("source target").items():
            for code in _listed(codes) if codes or not self.initial_model else ():
                check_code(name, code)
                if code == AUTO:
                    raise InputError(f"Training cannot detect a language. Give {name} a code.")
        for name, value in named("prefix columns").items():
            if value is not None and len(self.directions) > 1:
                raise InputError(f"{name} is for one direction. Leave it out, or train only one.")

    @property
    def directions(self) -> list[Languages]:
        """The directions that `source` and `target` ask for."""
        every = itertools.product(_listed(self.source), _listed(self.target))
        pairs = list(itertools.starmap(Languages, every))
        return [pair for pair in pairs if pair.source != pair.target] or pairs


def _listed(codes: Any) -> list[Any]:
    return codes if isinstance(codes, list) else [codes]


# These settings change what a run costs or reports, and not what it sets out to compute.
INCIDENTAL = """devices micro_batch_tokens xla keep_checkpoints valid_bleu_sentences
    cache_dir""".split()
SEEDS = ("seed", "data_seed")
OPTIONS = [field for field in dataclasses.fields(TrainingSettings) if field.metadata]
