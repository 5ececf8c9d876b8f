"""BERT: the paper's encoder blocks, with learned positions and a norm on the embeddings."""

from collections.abc import Iterator
from typing import Any, ClassVar

import keras
from keras import ops

from keras_transformer.core.errors import InputError
from keras_transformer.layers.common import Tensor, serializable
from keras_transformer.layers.encoder import TransformerEncoder
from keras_transformer.layers.positions import PositionalEncoding
from keras_transformer.model.pretrained.base import (
    Inputs,
    PretrainedModel,
    attention_names,
    built,
    check_length,
    layer_norm,
    table,
)
from keras_transformer.model.pretrained.graph_layers import FirstToken, PaddingMask, word_logits
from keras_transformer.model.pretrained.settings import Settings

_WORD_TASKS = ("MaskedLM", "PreTraining")
_WORD_BIAS = "cls.predictions.decoder.bias cls.predictions.bias"


@serializable
class BERT(PretrainedModel):
    """Maps `token_ids`, a `padding_mask` and any `segment_ids` to hidden states."""

    optional_inputs = ("segment_ids",)
    head_prefixes = ("cls.", "classifier.", "qa_outputs.")
    names: ClassVar[dict[str, str]] = {
        "embedding": "embeddings.word_embeddings",
        "embedding/bias": _WORD_BIAS,
        "output_embedding": "cls.predictions.decoder",
        "output_embedding/bias": _WORD_BIAS,
        "segment_embedding": "embeddings.token_type_embeddings",
        "positions": "embeddings.position_embeddings",
        "embedding_norm": "embeddings.LayerNorm",
        **attention_names(
            "encoder_{}/self_attention",
            "encoder.layer.{}.attention",
            "self.query self.key self.value output.dense",
        ),
        "encoder_{}/self_attention_residual/norm": "encoder.layer.{}.attention.output.LayerNorm",
        "encoder_{}/feed_forward/expand": "encoder.layer.{}.intermediate.dense",
        "encoder_{}/feed_forward/narrow": "encoder.layer.{}.output.dense",
        "encoder_{}/feed_forward_residual/norm": "encoder.layer.{}.output.LayerNorm",
        "word_transform": "cls.predictions.transform.dense",
        "word_norm": "cls.predictions.transform.LayerNorm",
        "pooler": "pooler.dense",
        "classifier": "classifier qa_outputs",
    }

    @classmethod
    def make_layers(cls, settings: Settings) -> Iterator[keras.Layer]:
        """The layers, with the checkpoint's head for masked words, labels or answers."""
        for key, usual in (("is_decoder", False), ("position_embedding_type", "absolute")):
            if settings.get(key, usual) != usual:
                raise InputError(
                    f"This checkpoint has {key}={settings[key]!r}, which is not supported. "
                    "Choose another BERT."
                )
        width, epsilon = settings["hidden_size"], settings.get("layer_norm_eps", 1e-12)
        dropout, activation = (
            settings.get("hidden_dropout_prob", 0.1),
            settings.activation("hidden_act"),
        )
        has_words, is_tied = (
            settings.is_for(*_WORD_TASKS),
            settings.get("tie_word_embeddings", True),
        )
        yield table("embedding", settings["vocab_size"], width, logit_bias=has_words and is_tied)
        if has_words and not is_tied:
            yield table("output_embedding", settings["vocab_size"], width, logit_bias=True)
        yield table("segment_embedding", settings.get("type_vocab_size", 2), width)
        yield keras.layers.Add(name="sum")
        length = settings["max_position_embeddings"]
        yield built(
            PositionalEncoding(learned_positions=True, max_length=length, name="positions"), width
        )
        yield layer_norm("embedding_norm", width, epsilon)
        yield keras.layers.Dropout(dropout, name="dropout")
        for index in range(settings["num_hidden_layers"]):
            block = TransformerEncoder(
                settings["intermediate_size"],
                settings["num_attention_heads"],
                dropout=dropout,
                attention_dropout=settings.get("attention_probs_dropout_prob", 0.1),
                activation=activation,
                layer_norm_epsilon=epsilon,
                name=f"encoder_{index}",
            )
            yield built(block, width)
        yield PaddingMask(name="masking")

        if has_words:
            yield built(keras.layers.Dense(width, activation, name="word_transform"), width)
            yield layer_norm("word_norm", width, epsilon)
        if settings.is_for("SequenceClassification"):
            yield FirstToken(name="first_token")
            yield built(keras.layers.Dense(width, "tanh", name="pooler"), width)
        if settings.is_for("SequenceClassification", "TokenClassification", "QuestionAnswering"):
            rate = (
                0.0
                if settings.is_for("QuestionAnswering")
                else settings.get("classifier_dropout", dropout)
            )
            yield keras.layers.Dropout(rate, name="classifier_dropout")
            yield built(keras.layers.Dense(len(settings.labels), name="classifier"), width)

    def call(self, inputs: Inputs, training: bool | None = None, mask: Any = None) -> Tensor:
        """The hidden states. Positions skip the padding, so it may be on either side."""
        layers, ids, padding_mask = self._named, inputs["token_ids"], inputs["padding_mask"]
        check_length(ids.shape[1], self.settings["max_position_embeddings"])
        segments = inputs["segment_ids"] if "segment_ids" in inputs else ops.zeros_like(ids)
        hidden = layers.sum([layers.embedding(ids), layers.segment_embedding(segments)])
        hidden = layers.positions(hidden, segment_ids=padding_mask)
        hidden = layers.dropout(layers.embedding_norm(hidden))
        for block in self._blocks("encoder"):
            hidden = block(hidden, padding_mask=padding_mask)
        return layers.masking([hidden, padding_mask])

    def _head(self) -> Any:
        if hasattr(self._named, "classifier"):
            return self._labels
        return self._words if hasattr(self._named, "word_transform") else None

    def _words(self, hidden: Tensor) -> Tensor:
        layers = self._named
        words = getattr(layers, "output_embedding", layers.embedding)
        return word_logits(words, layers.word_norm(layers.word_transform(hidden)))

    def _labels(self, hidden: Tensor) -> Tensor:
        if hasattr(self._named, "pooler"):
            hidden = self._named.pooler(self._named.first_token(hidden))
        return self._named.classifier(self._named.classifier_dropout(hidden))
