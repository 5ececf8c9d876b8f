"""T5 (arXiv 1910.10683) and its version 1.1: Flan-T5, mT5 and MADLAD-400."""

import dataclasses
import functools
import re
from collections.abc import Container, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
import sentencepiece

from keras_transformer.core.config import TransformerConfig
from keras_transformer.core.errors import InputError, warn
from keras_transformer.core.languages import Languages, base_language, english_name, target_label
from keras_transformer.storage.model_folder import Arrays
from keras_transformer.storage.published import tokenizer_json
from keras_transformer.storage.published.family import (
    Family,
    Pieces,
    Task,
    from_torch,
    their_activation,
    to_torch,
)
from keras_transformer.text import vocabulary
from keras_transformer.text.directions import Directions, of_pairs

_ROLES = {"q": "query", "k": "key", "v": "value", "o": "output"}
_ATTENTIONS = {"SelfAttention": "self_attention", "EncDecAttention": "cross_attention"}
_QUERY = "/query/"


class T5(Family):
    """The mapping for T5 models.

    T5 scales neither its embeddings nor its attention scores. Our layers scale both, so our weights
    are T5's divided by the same factors.
    """

    architecture = "T5ForConditionalGeneration"
    defaults: ClassVar[dict[str, Any]] = {
        "decoder_start_token_id": 0,
        "dropout_rate": 0.1,
        "eos_token_id": 1,
        "feed_forward_proj": "relu",
        "layer_norm_epsilon": 1e-6,
        "relative_attention_max_distance": 128,
        "relative_attention_num_buckets": 32,
        "task_specific_params": {},
        "tie_word_embeddings": True,
    }

    def read_pieces(self) -> Pieces:
        """Read spiece.model, or else tokenizer.json, which is all that transformers 5 saves."""
        repository = self.repository
        if repository.has("spiece.model") or not repository.has("tokenizer.json"):
            model = repository.read("spiece.model", lambda x: vocabulary.parse(x.read_bytes()))
        else:
            model = repository.read("tokenizer.json", tokenizer_json.read)
        is_text = set(vocabulary.text_pieces(model)).__contains__
        text = {row: each.piece for row, each in enumerate(model.pieces) if is_text(each.piece)}
        return Pieces(text, model.trainer_spec.unk_id, model)

    def pairs(self) -> list[tuple[str, str]]:
        """The (source, target) pairs of the translation tasks that the config lists."""
        return list(self._tasks())

    def _tasks(self) -> dict[tuple[str, str], dict[str, Any]]:
        return {
            (pair[1], pair[2]): each
            for name, each in self.settings["task_specific_params"].items()
            if (pair := re.fullmatch(r"translation_(\w+)_to_(\w+)", name)) and "prefix" in each
        }

    def _target_codes(self) -> list[str]:
        tokens = (re.fullmatch(r"<2([\w-]+)>", piece) for piece in self.pieces.text.values())
        return [token[1] for token in tokens if token]

    def directions(self) -> Directions | None:
        """MADLAD-400's targets, from any source, or else the config's translation tasks."""
        if codes := self._target_codes():
            return Directions({}, {code: " ".join(self._split(f"<2{code}>")) for code in codes})
        tasks = self._tasks().items()
        prefixes = {Languages(*pair): " ".join(self._split(x["prefix"])) for pair, x in tasks}
        return of_pairs(prefixes) if len(prefixes) > 1 else None

    def task(self, source: str | None, target: str | None) -> Task:
        """Find the prefix in the config's tasks or, as in MADLAD-400, in a token like `<2de>`."""
        if codes := self._target_codes():
            if code := target and target_label(target, codes):
                return Task(source, target, self._split(f"<2{code}>"))
            raise InputError(
                f"{self.name} needs one of these as --target: {', '.join(sorted(codes))}."
            )
        tasks = [
            Task(*pair, self._split(each["prefix"]), each) for pair, each in self._tasks().items()
        ]
        offered = ", ".join(f"{each.source} to {each.target}" for each in tasks)
        fitting = [x for x in tasks if _fits(source, x.source) and _fits(target, x.target)]
        if len(fitting) == 1:
            (task,) = fitting
            return Task(source or task.source, target or task.target, task.prefix, task.generation)
        if not source or not target:
            raise InputError(
                f"Pass --source and --target: {self.name} "
                + (f"translates {offered}." if tasks else "names no languages.")
            )
        prefix = f"translate {english_name(source)} to {english_name(target)}:"
        if tasks:
            self.lacks_pair(source, target, offered)
        else:
            warn(
                f"{self.name} lists no translation task, so it may need fine-tuning first. "
                f"Each source gets the prefix {prefix!r}."
            )
        return Task(source, target, self._split(prefix))

    def _split(self, text: str) -> list[str]:
        return self._processor.encode(text, out_type=str)

    @functools.cached_property
    def _processor(self) -> sentencepiece.SentencePieceProcessor:
        model = self.pieces.target_model.SerializeToString()
        return sentencepiece.SentencePieceProcessor(model_proto=model)

    def config(self) -> TransformerConfig:
        """Pre-norm blocks with RMS norms, relative positions and no biases."""
        settings = self.settings
        gating, _, activation = settings["feed_forward_proj"].rpartition("-")
        if settings["feed_forward_proj"] == "gated-gelu":
            activation = "gelu_new"
        return TransformerConfig(
            settings["vocab_size"],
            num_layers=settings["num_layers"],
            num_decoder_layers=settings.get("num_decoder_layers"),
            hidden_dim=settings["d_model"],
            intermediate_dim=settings["d_ff"],
            num_heads=settings["num_heads"],
            key_dim=settings["d_kv"],
            value_dim=settings["d_kv"],
            dropout=settings["dropout_rate"],
            activation=self.activation(activation),
            normalize_first=True,
            normalization="rms",
            layer_norm_epsilon=settings["layer_norm_epsilon"],
            gated=gating == "gated",
            use_bias=False,
            relative_buckets=settings["relative_attention_num_buckets"],
            relative_max_distance=settings["relative_attention_max_distance"],
        )

    def config_for_any_task(self) -> TransformerConfig:
        """The config with T5's full input length, because tasks like summarising need it."""
        return dataclasses.replace(self.config(), max_length=self.settings.get("n_positions", 512))

    @staticmethod
    def names(config: TransformerConfig) -> Iterator[tuple[str, str]]:
        """The table of names."""
        matrices = {"wi_0": "gate", "wi_1": "expand"} if config.gated else {"wi": "expand"}
        for stack, depth in config.depths.items():
            first = f"{stack}.block.0.layer.0.SelfAttention"
            yield f"{stack}_relative_bias/table", f"{first}.relative_attention_bias.weight"
            yield f"{stack}_norm/scale", f"{stack}.final_layer_norm.weight"
            attentions = list(_ATTENTIONS)[: 1 if stack == "encoder" else 2]
            for index in range(depth):
                for place, part in enumerate([*attentions, "DenseReluDense"]):
                    theirs = f"{stack}.block.{index}.layer.{place}"
                    ours = f"{stack}_{index}/{_ATTENTIONS.get(part, 'feed_forward')}"
                    yield f"{ours}_residual/norm/scale", f"{theirs}.layer_norm.weight"
                    roles = _ROLES if part in attentions else matrices | {"wo": "narrow"}
                    for name, role in roles.items():
                        yield f"{ours}/{role}/kernel", f"{theirs}.{part}.{name}.weight"

    def weights(self, tensors: Mapping[str, np.ndarray], config: TransformerConfig) -> Arrays:
        """Embeddings are divided by sqrt(width), and queries multiplied by sqrt(key_dim)."""
        settings, factor = self.settings, config.hidden_dim**-0.5
        table = self.embedding(tensors)
        is_tied = settings["tie_word_embeddings"]
        output = tensors.get("lm_head.weight", table) if is_tied else tensors["lm_head.weight"]
        is_scaled = settings["model_type"] == "t5" and settings.get(
            "scale_decoder_outputs", is_tied
        )
        weights = {
            "embedding/embeddings": table * factor,
            "output_embedding/embeddings": output * factor if is_scaled else output,
        }
        for ours, theirs in self.names(config):
            weight = from_torch(ours, tensors[theirs], config.num_heads)
            weights[ours] = weight * settings["d_kv"] ** 0.5 if _QUERY in ours else weight
        return weights

    @classmethod
    def limits(cls, config: TransformerConfig) -> dict[str, Container[object]]:
        """T5's class has pre-norm blocks, RMS norms, no biases, and keys and values of one size."""
        head_dim = config.hidden_dim // config.num_heads
        return {
            "normalize_first": (True,),
            "normalization": ("rms",),
            "use_bias": (False,),
            "logit_bias": (False,),
            "fairseq": (False,),
            "value_dim": (config.key_dim, config.key_dim or head_dim),
            "key_dim": (config.value_dim, config.value_dim or head_dim),
        }

    @classmethod
    def exported_settings(cls, config: TransformerConfig, positions: int) -> dict[str, Any]:
        """The entries of config.json. Relative positions have no limit."""
        activation = their_activation(config.activation)
        if config.gated:
            # transformers reads "gated-gelu" as the approximate GELU, so the exact one needs the
            # name "gelu_python".
            exceptions = {"gelu_new": "gelu", "gelu": "gelu_python"}
            activation = f"gated-{exceptions.get(activation, activation)}"
        return {
            "d_model": config.hidden_dim,
            "d_ff": config.intermediate_dim,
            "d_kv": config.key_dim or config.hidden_dim // config.num_heads,
            "num_heads": config.num_heads,
            "num_layers": config.depths["encoder"],
            "num_decoder_layers": config.depths["decoder"],
            "dropout_rate": config.dropout,
            "feed_forward_proj": activation,
            "layer_norm_epsilon": config.layer_norm_epsilon,
            "relative_attention_num_buckets": config.relative_buckets,
            "relative_attention_max_distance": config.relative_max_distance,
        }

    @classmethod
    def exported_tensors(cls, config: TransformerConfig, weights: Arrays, positions: int) -> Arrays:
        """The tensors. T5 scales its outputs down if, and only if, its embeddings are tied."""
        tensors = {"shared.weight": weights["embedding/embeddings"] * config.hidden_dim**0.5}
        if not config.tie_embeddings:
            tensors["lm_head.weight"] = weights["output_embedding/embeddings"]
        for ours, theirs in cls.names(config):
            weight = weights[ours]
            scaled = weight * weight.shape[-1] ** -0.5 if _QUERY in ours else weight
            tensors[theirs] = to_torch(ours, scaled)
        return tensors


class MT5(T5):
    """The mapping for mT5, whose config may omit that its feed-forward networks are gated."""

    defaults: ClassVar[dict[str, Any]] = T5.defaults | {"feed_forward_proj": "gated-gelu"}


def _fits(asked: str | None, code: str | None) -> bool:
    return not asked or base_language(asked) == base_language(code or "")
