"""Whisper: two convolutions over a spectrogram, and then a pre-norm encoder and decoder."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import keras
import numpy as np
from keras import ops

from keras_transformer.core.errors import InputError, require
from keras_transformer.generation.generator import Generated
from keras_transformer.generation.rules import Positional
from keras_transformer.layers.common import Tensor, serializable
from keras_transformer.model.pretrained.bart import stack_layers, stack_names
from keras_transformer.model.pretrained.base import Inputs, built, table, token_inputs
from keras_transformer.model.pretrained.decoding import PretrainedDecoder
from keras_transformer.model.pretrained.graph_layers import PaddingMask
from keras_transformer.model.pretrained.settings import Settings


@serializable
class Whisper(PretrainedDecoder):
    """Maps a spectrogram, and a transcript's ids and mask, to the decoder's hidden states."""

    names: ClassVar[dict[str, str]] = {
        "embedding": "decoder.embed_tokens proj_out",
        "output_embedding": "proj_out",
        "convolution_{}": "encoder.conv{}",
        **stack_names("encoder"),
        **stack_names("decoder"),
    }

    @classmethod
    def make_layers(cls, settings: Settings) -> Iterator[keras.Layer]:
        """The layers."""
        width = settings["d_model"]
        yield table("embedding", settings["vocab_size"], width)
        if not settings.get("tie_word_embeddings", True):
            yield table("output_embedding", settings["vocab_size"], width)
        yield keras.layers.ZeroPadding1D(1, "channels_last", name="padding")
        # The second convolution has a stride of 2, and so halves the frames.
        for number, channels in ((1, settings["num_mel_bins"]), (2, width)):
            how = {"strides": number, "activation": "gelu", "data_format": "channels_last"}
            yield built(
                keras.layers.Conv1D(width, 3, name=f"convolution_{number}", **how), channels
            )
        for stack, side in (("encoder", "source"), ("decoder", "target")):
            length = settings[f"max_{side}_positions"]
            for layer in stack_layers(settings, stack, length, normalize_first=True):
                layer.trainable = layer.name != "encoder_positions"  # Those are sinusoids.
                yield layer
        yield PaddingMask(name="masking")

    @property
    def max_length(self) -> int:
        """The most tokens that the decoder can read."""
        return self.settings["max_target_positions"]

    def make_inputs(self) -> Any:
        """The spectrogram, `(batch, frames, mel bands)`, the ids and their mask."""
        features = keras.Input((None, self.settings["num_mel_bins"]), name="encoder_features")
        return {"encoder_features": features} | token_inputs(
            "decoder_token_ids", "decoder_padding_mask"
        )

    def call(self, inputs: Inputs, training: bool | None = None, mask: Any = None) -> Tensor:
        """The decoder's hidden states. On symbolic inputs, this makes the functional graph."""
        memory = self._encode(inputs["encoder_features"])
        ids, padding_mask = inputs["decoder_token_ids"], inputs["decoder_padding_mask"]
        return self._decode(ids, padding_mask, encoder_sequence=memory)

    def _encode(self, hidden: Tensor) -> Tensor:
        layers = self._named
        for convolution in self._blocks("convolution"):
            hidden = convolution(layers.padding(hidden))
        hidden = layers.encoder_dropout(layers.encoder_positions(hidden))
        for block in self._blocks("encoder"):
            hidden = block(hidden)
        return layers.encoder_norm(hidden)

    def _embed(self, ids: Tensor, positions: Tensor | None, **where: Tensor) -> Tensor:
        layers = self._named
        hidden = layers.decoder_positions(layers.embedding(ids), positions=positions, **where)
        return layers.decoder_dropout(hidden)

    def read_audio(self, path: str | Path) -> np.ndarray:
        """The spectrogram, `(frames, mel bands)`, of a WAV file of at most 30 seconds."""
        require("scipy", "Reading a recording")
        from keras_transformer.model.pretrained import audio

        return audio.log_mel_spectrogram(
            audio.read_wav(path, self.preprocessing), self.preprocessing
        )

    def generate(  # type: ignore[override]
        self,
        features: Any,
        *,
        max_new_tokens: int | None = None,
        language: str | None = None,
        **options: Any,
    ) -> Generated:
        """Transcribe each spectrogram, without timestamps and under the checkpoint's rules.

        `language` is a code such as "de". Without it, a multilingual model takes the language that
        its checkpoint sets, or else detects that of each spectrogram. The other arguments are as in
        `PretrainedDecoder.generate`.
        """
        settings = self.generation
        # Older checkpoints force the language and the task as the tokens at positions 1 and 2.
        forced = dict(settings.get("forced_decoder_ids", ()))
        language = language or settings.get("language")
        language_id = _language_id(language, settings) if language else forced.get(1)
        features = np.stack(features) if isinstance(features, list) else features
        encoded = {"encoder_sequence": self._encode(ops.convert_to_tensor(features))}
        prompts = [[settings["decoder_start_token_id"]] for _ in range(features.shape[0])]
        if settings.get("is_multilingual"):
            found = [[language_id]] * len(prompts)
            if language_id is None:
                rule = Positional(forced_second=tuple(settings["lang_to_id"].values()))
                detect = self._generator.generate
                found = detect(prompts, max_new_tokens=1, rules=[rule], **encoded).ids
            task = settings["task_to_id"][settings.get("task", "transcribe")]
            task = task if "task" in settings else forced.get(2) or task
            prompts = [[*start, *code, task] for start, code in zip(prompts, found, strict=True)]
        ids = np.array([[*prompt, settings["no_timestamps_token_id"]] for prompt in prompts])
        return self._continue(ids, max_new_tokens, options | encoded)


def _language_id(language: str, settings: Settings) -> int | None:
    """The token of a language, given as "de", "<|de|>" or "german". An English model has none."""
    from keras_transformer.core.languages import english_name  # It needs more than Keras.

    ids = {token.strip("<|>"): x for token, x in settings.get("lang_to_id", {"en": None}).items()}
    for code, token_id in ids.items():
        if language.strip("<|>").lower() in (code, english_name(code).lower()):
            return token_id
    raise InputError(f"The language is {language!r}. Pass one of these: {', '.join(sorted(ids))}.")
