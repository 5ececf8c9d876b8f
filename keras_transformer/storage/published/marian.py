"""Importing Marian (OPUS-MT) models, which have the paper's architecture plus a logit bias."""

import dataclasses
import re
from collections.abc import Mapping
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
from keras_transformer.core.tokens import PAD_ID, START_ID
from keras_transformer.storage.model_folder import Arrays, StoredModel
from keras_transformer.storage.published.family import NEVER, Family, Pieces, Task, attention_kernel
from keras_transformer.text import vocabulary

_ROLES = {"q": "query", "k": "key", "v": "value", "out": "output"}
_ATTENTIONS = {"self_attn": "self_attention", "encoder_attn": "cross_attention"}
_BROKEN_SHARE = 0.05  # A sound vocabulary lacks under 1% of the pieces.


class Marian(Family):
    """The importer for Marian models.

    Marian's position encoding puts all sines before all cosines, while the paper interleaves them.
    The importer permutes the hidden dimension of the weights to get the paper's order.
    """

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

    def weights(self, tensors: Mapping[str, np.ndarray], config: TransformerConfig) -> Arrays:
        """Convert the weights, permuting each axis that reads or writes the residual stream."""
        width, heads = config.hidden_dim, config.num_heads
        columns = np.arange(width) // 2 + np.arange(width) % 2 * ((width + 1) // 2)
        table = self.embedding(tensors, prefix="model.")
        output = (
            table if self.settings.get("tie_word_embeddings", True) else tensors["lm_head.weight"]
        )
        factor = 1.0 if self.settings["scale_embedding"] else width**-0.5
        weights = {
            "embedding/embeddings": table[:, columns] * factor,
            "output_embedding/embeddings": output[:, columns],
            "output_embedding/bias": tensors.get("final_logits_bias", 0 * table[:, 0]).ravel(),
        }

        def add_linear(ours: str, theirs: str) -> None:
            matrix, bias = tensors[f"{theirs}.weight"], tensors[f"{theirs}.bias"]
            role = ours.rpartition("/")[2]
            if role in ("output", "narrow"):
                matrix, bias = matrix[columns], bias[columns]
            else:
                matrix = matrix[:, columns]
            is_attention = role in _ROLES.values()
            kernel = attention_kernel(matrix, role, heads) if is_attention else matrix.T
            weights[f"{ours}/kernel"] = kernel
            weights[f"{ours}/bias"] = bias if role == "output" else bias.reshape(kernel.shape[1:])

        def add_norm(ours: str, theirs: str) -> None:
            for name, key in (("gamma", "weight"), ("beta", "bias")):
                weights[f"{ours}_residual/norm/{name}"] = tensors[f"{theirs}_layer_norm.{key}"][
                    columns
                ]

        for stack, depth in config.depths.items():
            for index in range(depth):
                ours, theirs = f"{stack}_{index}", f"model.{stack}.layers.{index}"
                for part, name in list(_ATTENTIONS.items())[: 1 if stack == "encoder" else 2]:
                    for key, role in _ROLES.items():
                        add_linear(f"{ours}/{name}/{role}", f"{theirs}.{part}.{key}_proj")
                    add_norm(f"{ours}/{name}", f"{theirs}.{part}")
                add_linear(f"{ours}/feed_forward/expand", f"{theirs}.fc1")
                add_linear(f"{ours}/feed_forward/narrow", f"{theirs}.fc2")
                add_norm(f"{ours}/feed_forward", f"{theirs}.final")
        return weights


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
