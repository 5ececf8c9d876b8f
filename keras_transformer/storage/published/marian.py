"""Marian (OPUS-MT), which is the paper's model with a logit bias, and its pre-norm form."""

import dataclasses
import re
from collections.abc import Container, Iterator, Mapping
from itertools import product
from typing import Any, ClassVar

import numpy as np

from keras_transformer.core.config import TransformerConfig
from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import (
    base_language,
    is_one_language,
    model_to_try,
    target_label,
)
from keras_transformer.core.sinusoids import sinusoid_table
from keras_transformer.core.tokens import PAD_ID, START_ID
from keras_transformer.storage.model_folder import Arrays, StoredModel
from keras_transformer.storage.published.family import (
    NEVER,
    Family,
    Pieces,
    Task,
    from_torch,
    their_activation,
    to_torch,
)
from keras_transformer.text import vocabulary
from keras_transformer.text.directions import Directions

_ROLES = {"q": "query", "k": "key", "v": "value", "out": "output"}
_ATTENTIONS = {"self_attn": "self_attention", "encoder_attn": "cross_attention"}
_LINEAR = {"kernel": "weight", "bias": "bias"}
_NORM = {"gamma": "weight", "beta": "bias"}
_BROKEN_SHARE = 0.05  # A sound vocabulary lacks under 1% of the pieces.


class Marian(Family):
    """The mapping for Marian models.

    Marian's position encoding puts all sines before all cosines, while the paper interleaves them.
    Permuting the hidden dimension of the weights turns one order into the other.
    """

    architecture = "MarianMTModel"
    defaults: ClassVar[dict[str, Any]] = {
        "activation_function": "gelu",
        "attention_dropout": 0.0,
        "dropout": 0.1,
        "eos_token_id": 0,
        "max_position_embeddings": 1024,
        "scale_embedding": False,
        "share_encoder_decoder_embeddings": True,
    }

    def read_pieces(self) -> Pieces:
        """Each language's SentencePiece model splits its text, and vocab.json gives the ids."""
        repository = self.repository
        if not self.settings["share_encoder_decoder_embeddings"]:
            raise self.unsupported("a vocabulary for each language")
        target, source = (
            repository.read(name, lambda path: vocabulary.parse(path.read_bytes()))
            for name in ("target.spm", "source.spm")
        )
        rows = repository.json("vocab.json")
        if "<unk>" not in rows:
            raise InputError(f"The vocab.json of {self.name} lacks <unk>. Get the model again.")
        self._check_complete(rows, source)
        pieces = {row: piece for piece, row in rows.items() if piece not in vocabulary.RESERVED}
        controls = {row: x for row, x in pieces.items() if re.fullmatch(r">>[\w-]+<<", x)}
        text = {row: piece for row, piece in pieces.items() if row not in controls}
        return Pieces(text, rows["<unk>"], target, source, controls)

    def _check_complete(self, rows: Mapping[str, int], source: vocabulary.Model) -> None:
        """Some published models have the vocab.json of another model, and write nonsense."""
        pieces = vocabulary.text_pieces(source)
        share = sum(piece not in rows for piece in pieces) / max(1, len(pieces))
        if share > _BROKEN_SHARE:
            raise InputError(
                f"The vocab.json of {self.name} lacks {share:.0%} of the pieces of its source.spm, "
                "so the model cannot read its input. Choose another model."
            )

    def pairs(self) -> list[tuple[str, str]]:
        """The (source, target) pairs, or none if the model has several source languages."""
        source, target = self._own_languages()
        targets = [target] if target else self._target_codes()
        return [(source, each) for each in targets] if source else []

    def directions(self) -> Directions | None:
        """The table, if the model has several targets, or one target and a group of sources."""
        (source, target), codes = self._own_languages(), self._target_codes()
        if len(codes) > 1:
            return Directions({source: ""} if source else {}, {x: f">>{x}<<" for x in codes})
        return Directions({}, {target: ""}) if target and not source and not codes else None

    def _declared(self) -> list[str]:
        declared = self.repository.json("tokenizer_config.json", required=False)
        return [declared.get(f"{side}_lang", "others") for side in ("source", "target")]

    def _own_languages(self) -> list[str | None]:
        """The declared source and target, with None for a group such as "ROMANCE" or "mul"."""
        return [code if is_one_language(code) else None for code in self._declared()]

    def _target_codes(self) -> list[str]:
        return sorted(token[2:-2] for token in self.pieces.controls.values())

    def task(self, source: str | None, target: str | None) -> Task:
        """The task. A model with several target languages needs a prefix such as `>>fra<<`."""
        (own_source, own_target), codes = self._own_languages(), self._target_codes()
        asked = target or own_target or (codes[0] if len(codes) == 1 else None)
        code = target_label(asked, codes) if asked else None
        if (
            len(codes) == 1
            and own_target
            and base_language(asked or "") == base_language(own_target)
        ):
            code = codes[0]
        if codes and not code:  # Without its token, such a model picks a variety at random.
            raise InputError(
                f"{self.name} needs one of these as --target: {', '.join(codes)}."
                + model_to_try(source or own_source, target)
            )
        sides = (source, own_source), (None if code else target, own_target)
        if any(x and own and base_language(x) != base_language(own) for x, own in sides):
            self.lacks_pair(source or own_source, asked, " to ".join(self._declared()))
        return Task(source or own_source, asked, [f">>{code}<<"] if code else [])

    def config(self) -> TransformerConfig:
        """Post-norm blocks, as in the paper."""
        settings = self.settings
        for size in ("ffn_dim", "attention_heads"):
            if settings[f"encoder_{size}"] != settings[f"decoder_{size}"]:
                raise self.unsupported(f"an encoder_{size} other than its decoder_{size}")
        for name in ("normalize_before", "normalize_embedding", "add_final_layer_norm"):
            if settings.get(name):
                raise self.unsupported(name)
        return TransformerConfig(
            settings["vocab_size"],
            num_layers=settings["encoder_layers"],
            num_decoder_layers=settings["decoder_layers"],
            hidden_dim=settings["d_model"],
            intermediate_dim=settings["encoder_ffn_dim"],
            num_heads=settings["encoder_attention_heads"],
            dropout=settings["dropout"],
            attention_dropout=settings["attention_dropout"],
            activation=self.activation(settings["activation_function"]),
            max_length=min(TransformerConfig.max_length, settings["max_position_embeddings"]),
        )

    @staticmethod
    def names(config: TransformerConfig) -> Iterator[tuple[str, str]]:
        """The table of names."""
        for stack, depth in config.depths.items():
            linears = {"feed_forward/expand": "fc1", "feed_forward/narrow": "fc2"}
            norms = {"feed_forward_residual/norm": "final_layer_norm"}
            for part, name in list(_ATTENTIONS.items())[: 1 if stack == "encoder" else 2]:
                linears |= {f"{name}/{role}": f"{part}.{key}_proj" for key, role in _ROLES.items()}
                norms[f"{name}_residual/norm"] = f"{part}_layer_norm"
            for index in range(depth):
                ours, theirs = f"{stack}_{index}", f"model.{stack}.layers.{index}"
                for layers, kinds in ((linears, _LINEAR), (norms, _NORM)):
                    for (layer, module), (kind, key) in product(layers.items(), kinds.items()):
                        yield f"{ours}/{layer}/{kind}", f"{theirs}.{module}.{key}"
            for kind, key in _NORM.items() if config.normalize_first else ():
                yield f"{stack}_norm/{kind}", f"model.{stack}.layer_norm.{key}"

    @staticmethod
    def columns(width: int) -> np.ndarray:
        """For each column of the paper's sinusoids, the column in which Marian has that wave."""
        return np.arange(width) // 2 + np.arange(width) % 2 * ((width + 1) // 2)

    def weights(self, tensors: Mapping[str, np.ndarray], config: TransformerConfig) -> Arrays:
        """The weights, with the hidden dimension in the paper's order."""
        is_tied = self.settings.get("tie_word_embeddings", True)
        table = self.embedding(tensors, prefix="model.")
        own = [f"model.{stack}.embed_tokens.weight" for stack in config.depths]
        if not is_tied and all(name in tensors for name in own):
            # transformers then trains a table for each stack, and does not use the shared one.
            table = tensors[own[0]]
            if not np.array_equal(table, tensors[own[1]]):
                raise self.unsupported("one embedding for its encoder and another for its decoder")
        factor = 1.0 if self.settings["scale_embedding"] else config.hidden_dim**-0.5
        weights = {
            "embedding/embeddings": table * factor,
            "output_embedding/embeddings": table if is_tied else tensors["lm_head.weight"],
        }
        for ours, theirs in self.names(config):
            weights[ours] = from_torch(ours, tensors[theirs], config.num_heads)
        bias = tensors.get("final_logits_bias", 0 * table[:, 0]).ravel()
        _permute(weights, self.columns(config.hidden_dim))
        return weights | {"output_embedding/bias": bias}

    @classmethod
    def limits(cls, config: TransformerConfig) -> dict[str, Container[object]]:
        """Marian's class has only the paper's architecture. Zeros can stand for missing biases."""
        head_dim = config.hidden_dim / config.num_heads
        return {
            **dict.fromkeys(("key_dim", "value_dim"), (None, head_dim)),
            **dict.fromkeys(("gated", "learned_positions", "rotary", "fairseq"), (False, None)),
            "normalization": ("layer",),
            "layer_norm_epsilon": (1e-5,),
        }

    @classmethod
    def exported_settings(cls, config: TransformerConfig, positions: int) -> dict[str, Any]:
        """The entries of config.json."""
        settings = {
            "d_model": config.hidden_dim,
            "activation_function": their_activation(config.activation),
            "dropout": config.dropout,
            "attention_dropout": config.attention_dropout,
            "max_position_embeddings": positions,
            "scale_embedding": True,
        }
        for stack, depth in config.depths.items():
            settings[f"{stack}_layers"] = depth
            settings[f"{stack}_ffn_dim"] = config.intermediate_dim
            settings[f"{stack}_attention_heads"] = config.num_heads
        return settings

    @classmethod
    def exported_tensors(cls, config: TransformerConfig, weights: Arrays, positions: int) -> Arrays:
        """The tensors, with zeros for the biases that our model lacks."""
        owner = "embedding" if config.tie_embeddings else "output_embedding"
        weights = dict(weights)
        bias = weights.pop(f"{owner}/bias", np.zeros(config.vocabulary_size, "float32"))
        weights["positions/embeddings"] = sinusoid_table(positions, config.hidden_dim)
        _permute(weights, np.argsort(cls.columns(config.hidden_dim)))
        table = weights["embedding/embeddings"]
        tensors = {"model.shared.weight": table, "final_logits_bias": bias[None]}
        for stack in config.depths:
            tensors[f"model.{stack}.embed_positions.weight"] = weights["positions/embeddings"]
            if not config.tie_embeddings:  # transformers then ties none of the tables.
                tensors[f"model.{stack}.embed_tokens.weight"] = table
                tensors["lm_head.weight"] = weights[f"{owner}/embeddings"]
        for ours, theirs in cls.names(config):
            if ours in weights:
                tensors[theirs] = to_torch(ours, weights[ours])
            else:
                matrix = tensors[theirs.removesuffix("bias") + "weight"]
                tensors[theirs] = np.zeros(len(matrix), "float32")
        return tensors


class Pegasus(Marian):
    """The class of transformers that has Marian's names and positions, and pre-norm blocks.

    Only our own exports are read, because the published Pegasus models do not translate.
    """

    architecture = "PegasusForConditionalGeneration"

    def config(self) -> TransformerConfig:
        """Pre-norm blocks."""
        return dataclasses.replace(super().config(), normalize_first=True)


def _permute(weights: Arrays, columns: np.ndarray) -> None:
    """Reorder each axis of these weights that reads or writes the residual stream."""
    for name, weight in weights.items():
        *_, role, kind = name.split("/")
        if role in ("output", "narrow") or kind not in _LINEAR:
            weights[name] = weight[..., columns]
        elif kind == "kernel":
            weights[name] = weight[columns]


def without_padding_logit(model: StoredModel) -> StoredModel:
    """Take a Marian model's padding token out of the softmax. Other models are returned as is.

    The original Marian has no padding token. The conversion to transformers added an untrained row
    for it, and uses that row as the start token.
    """
    if not model.tokenizer.extension.source_model or not model.weights:
        return model
    name = "embedding/bias" if model.config.tie_embeddings else "output_embedding/bias"
    bias = model.weights[name].copy()
    bias[[PAD_ID, START_ID]] = NEVER
    return dataclasses.replace(model, weights=model.weights | {name: bias})
