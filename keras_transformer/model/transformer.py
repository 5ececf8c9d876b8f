"""The encoder-decoder model (section 3, figure 1)."""

import functools
import inspect
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_transformer.core.config import TransformerConfig
from keras_transformer.core.errors import InputError
from keras_transformer.core.presets import find_preset
from keras_transformer.core.tokens import END_ID, START_ID
from keras_transformer.generation.generator import Generated
from keras_transformer.layers.adaptation import Adaptable, Changes, changes_within, repeat_changes
from keras_transformer.layers.cache import Cache
from keras_transformer.layers.common import Shape, Tensor, serializable
from keras_transformer.layers.decoder import TransformerDecoder
from keras_transformer.layers.embedding import PositionalEmbedding
from keras_transformer.layers.encoder import TransformerEncoder
from keras_transformer.model.stack import Stack
from keras_transformer.model.target_generator import TargetGenerator
from keras_transformer.model.token_model import Functional, TokenModel

Inputs = dict[str, Tensor]
_IDS = ("source_ids", "target_ids")
_SEGMENTS = ("source_segments", "target_segments")


def _listing_the_fields_of_the_config(constructor: Any) -> Any:
    """Make `help` and `inspect` show the fields of `TransformerConfig` instead of `**fields`."""
    self, _, *others, _ = inspect.signature(constructor).parameters.values()
    fields = inspect.signature(TransformerConfig).parameters.values()
    constructor.__signature__ = inspect.Signature([self, *fields, *others])
    return constructor


@serializable
class Transformer(TokenModel, Adaptable, Functional):
    """The paper's translation model, as a functional Keras model. The defaults are `base`.

    Pass a `TransformerConfig`, or its fields as arguments. The model keeps them as `config`.
    Do not pass `changes` yourself: `get_config` records in it which layers were frozen, quantised
    or given LoRA, so that loading the model can restore them.

    Inputs, a dictionary of integer arrays in which 0 is padding:
        source_ids: `(batch, source length)`.
        target_ids: `(batch, target length)`: the start token, then the labels but the last.
        source_segments, target_segments: Optional, for rows that hold several sentences: the
            number, from 1, of the sentence to which each token belongs.

    Returns:
        float32 logits, `(batch, target length, vocabulary_size)`.

    Example:
        >>> model = Transformer.from_preset("tiny", vocabulary_size=100)
        >>> ids = {"source_ids": ops.array([[7, 8, 3]]), "target_ids": ops.array([[2, 9]])}
        >>> tuple(model(ids).shape)
        (1, 2, 100)
    """

    @_listing_the_fields_of_the_config
    def __init__(
        self,
        vocabulary_size: int | TransformerConfig,
        *,
        dtype: str | keras.DTypePolicy | None = None,
        name: str = "transformer",
        trainable: bool = True,
        changes: Changes | None = None,
        **fields: Any,
    ) -> None:
        if isinstance(vocabulary_size, TransformerConfig):
            config = replace(vocabulary_size, **fields)
        else:
            config = TransformerConfig(vocabulary_size, **fields)
        self._config = config
        # The segments say where the padding is, so the embeddings make no Keras mask.
        table = functools.partial(
            PositionalEmbedding,
            config.vocabulary_size,
            config.hidden_dim,
            mask_zero=False,
            dtype=dtype,
        )
        embedding = table(
            learned_positions=config.learned_positions,
            max_length=config.max_length,
            add_positions=not (config.relative_buckets or config.rotary),
            logit_bias=config.logit_bias and config.tie_embeddings,
            fairseq=config.fairseq,
            name="embedding",
        )
        embedding.build()
        shape: Shape = (None, None, config.hidden_dim)
        self._encoder = Stack("encoder", self.make_block, [shape], embedding, config)
        self._decoder = Stack("decoder", self.make_block, [shape, shape], embedding, config)
        if not config.tie_embeddings:
            embedding = table(logit_bias=config.logit_bias, name="output_embedding")
            embedding.build()
        self._decoder.output_embedding = embedding

        # The segments are not inputs of the graph, because Keras can neither nest nor clone a
        # model with optional inputs. `call` takes them instead.
        inputs = {key: keras.Input((None,), dtype="int32", name=key) for key in _IDS}
        super().__init__(inputs=inputs, outputs=self.call(inputs), name=name)
        self.input_spec = None  # `__call__` checks the inputs, which may hold segments.
        if not trainable:  # Assigning True would unfreeze the layers that a subclass has frozen.
            self.trainable = False
        # `compile` reads the model's policy to decide whether the loss needs scaling.
        self.dtype_policy = embedding.dtype_policy
        repeat_changes(self, changes or {})
        self._generator = TargetGenerator(self)

    @property
    def config(self) -> TransformerConfig:
        """The model's shape."""
        return self._config

    @classmethod
    def from_preset(cls, preset: str, *, vocabulary_size: int, **overrides: Any) -> "Transformer":
        """A new, untrained model: `base`, `big`, `small`, `tiny` or a row of Table 3."""
        config = replace(find_preset(preset).config, vocabulary_size=vocabulary_size)
        return cls(**(asdict(config) | overrides))

    def make_block(self, stack: str, index: int, **options: Any) -> keras.Layer:
        """Create block number `index` of the "encoder" or the "decoder".

        Override this method to return a subclass of `TransformerEncoder` or `TransformerDecoder`,
        and pass it the `options`. The constructor calls this method, so set any attribute that it
        reads before `super().__init__`.
        """
        return (TransformerEncoder if stack == "encoder" else TransformerDecoder)(**options)

    def encode(
        self,
        source_ids: Tensor,
        *,
        source_segments: Tensor | None = None,
        training: bool | None = None,
        return_attention_scores: bool = False,
    ) -> Tensor:
        """The encoder's output, `(batch, source length, hidden_dim)`, for `decode` to attend to.

        `return_attention_scores` adds the weights, `(batch, layers, heads, queries, keys)`.
        """
        source = _segments(source_ids, source_segments)
        memory, scores = self._encoder(
            source_ids, source, training, return_attention_scores, segment_ids=source
        )
        return (memory, *scores) if return_attention_scores else memory

    def decode(
        self,
        target_ids: Tensor,
        memory: Tensor,
        source_mask: Tensor,
        *,
        source_segments: Tensor | None = None,
        target_segments: Tensor | None = None,
        training: bool | None = None,
        return_attention_scores: bool = False,
        cache: Cache | None = None,
    ) -> Tensor:
        """The logits of each next token, given the result of `encode`.

        `source_mask`, `(batch, source length)`, is false at the source's padding.
        `return_attention_scores` adds the weights of self-attention and of cross-attention.
        In generation there is a `cache`, and `target_ids` are only the newest tokens. A subclass
        that overrides this method should pass `cache` on, or generation is much slower.
        """
        _check_segments(source_segments, target_segments)
        source = _segments(source_mask, source_segments)
        target = _segments(target_ids, target_segments)
        if self.config.fairseq:
            target_ids = ops.where(ops.equal(target_ids, START_ID), END_ID, target_ids)
        hidden, scores = self._decoder(
            target_ids,
            target,
            training,
            return_attention_scores,
            cache,
            encoder_sequence=memory,
            decoder_segment_ids=target,
            encoder_segment_ids=source,
        )
        logits = self._decoder.output_embedding(hidden, reverse=True)
        return (logits, *scores) if return_attention_scores else logits

    def generate(
        self,
        source_ids: Any,
        *,
        prompts: Any = None,
        end_ids: Sequence[int] = (END_ID,),
        **options: Any,
    ) -> Generated:
        """Generate a target for each source, with the options of `Generator.generate`.

        `source_ids` are lists of ids, or an array or tensor that is padded with 0. `prompts`, in
        the same form, are the first tokens of each target. They are not part of the result.

        Example:
            >>> model = Transformer.from_preset("tiny", vocabulary_size=100)
            >>> len(model.generate([[7, 8, 3]], max_new_tokens=5, min_new_tokens=5).ids[0])
            5
        """
        return self._generator.translate(source_ids, prompts, end_ids=end_ids, **options)

    def __call__(self, inputs: Inputs, *args: Any, **kwargs: Any) -> Tensor:
        """The logits for a dictionary of inputs, in which the segments may be left out."""
        given = sorted(inputs) if isinstance(inputs, dict) else None
        if given is None or not set(_IDS) <= set(given) <= set(_IDS + _SEGMENTS):
            raise InputError(
                f"A Transformer takes a dictionary with the keys {_IDS} and, for packed rows, "
                f"{_SEGMENTS}, but received {type(inputs).__name__ if given is None else given}."
            )
        _check_segments(*map(inputs.get, _SEGMENTS))
        return super().__call__({n: x for n, x in inputs.items() if x is not None}, *args, **kwargs)

    def call(self, inputs: Inputs, training: bool | None = None, mask: Any = None) -> Tensor:
        """`encode`, then `decode`. On symbolic ids, this makes the functional graph."""
        source_ids = inputs["source_ids"]
        segments: Inputs = {key: inputs.get(key) for key in _SEGMENTS}
        memory = self.encode(
            source_ids, source_segments=segments["source_segments"], training=training
        )
        return self.decode(inputs["target_ids"], memory, source_ids, **segments, training=training)

    def compute_output_spec(self, inputs: Inputs, *args: Any, **kwargs: Any) -> keras.KerasTensor:
        """The shape and type of the logits."""
        shape = (*inputs["target_ids"].shape, self.config.vocabulary_size)
        return keras.KerasTensor(shape, self.variable_dtype)

    def parts(self) -> list[keras.Layer]:
        """The embeddings, the blocks, the norms and any relative positions."""
        return [layer for layer in self.layers if layer.weights]

    def _sample_batch(self, iterator: Any) -> tuple[Inputs, Tensor]:
        ids = np.ones((1, 1), "int32")  # Any ids will do, and these need no input pipeline.
        return dict.fromkeys(_IDS, ids), ids

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments, for saving."""
        own = {"dtype": self.dtype_policy.name, "name": self.name, "trainable": self.trainable}
        if changes := changes_within(self):  # Keras reads no build config for a built model.
            own["changes"] = changes
        return asdict(self.config) | own

    def get_build_config(self) -> None:
        """There is no build config, because the constructor builds the model."""

    @classmethod
    def from_config(
        cls, config: TransformerConfig | dict[str, Any], custom_objects: Any = None
    ) -> "Transformer":
        """A new, untrained model from a `TransformerConfig`, or from what `get_config` gave."""
        return cls(**(asdict(config) if isinstance(config, TransformerConfig) else config))


def _segments(ids: Tensor, segments: Tensor | None) -> Tensor:
    """Each token's sentence number: 0 at padding, and otherwise 1 in a row that is not packed."""
    is_real = ops.cast(ops.cast(ids, "bool"), "int32")
    return is_real if segments is None else is_real * ops.cast(segments, "int32")


def _check_segments(source: Tensor | None, target: Tensor | None) -> None:
    if (source is None) != (target is None):
        raise InputError(f"Packed rows need both of {_SEGMENTS}, but only one was given.")
