"""Print Whisper's greedy transcript of up to 30 seconds of speech. Try hf://openai/whisper-tiny."""

from typing import Any

import keras
import numpy as np
from checkpoint import Checkpoint, Settings, command_line, learned_positions, load, table
from published_rules import allow_only_at, greedy
from scipy import signal
from scipy.io import wavfile

import keras_transformer as kt


class Whisper(keras.Model):
    """Two convolutions over a spectrogram, then a pre-norm encoder and decoder."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        config = checkpoint.config
        shape, self.max_length = (None, None, config["d_model"]), config["max_target_positions"]
        self.convolutions = []
        for number in (1, 2):  # The second one has a stride of 2, and so halves the frames.
            kernel = checkpoint.tensor(f"encoder.conv{number}.weight").transpose(2, 1, 0)
            weights = [kernel, checkpoint.tensor(f"encoder.conv{number}.bias")]
            layer = keras.layers.Conv1D(config["d_model"], 3, strides=number, activation="gelu")
            self.convolutions.append(load(layer, weights, (None, None, kernel.shape[1])))

        def stack(side: str, block_type: type, *input_shapes: tuple[Any, ...]) -> tuple[Any, ...]:
            blocks = checkpoint.bart_blocks(side, block_type, input_shapes, normalize_first=True)
            positions = learned_positions(checkpoint.tensor(f"{side}.embed_positions.weight"))
            norm = keras.layers.LayerNormalization(epsilon=1e-5)
            return positions, blocks, load(norm, checkpoint.norm(f"{side}.layer_norm"), shape)

        encoder = stack("encoder", kt.TransformerEncoder, shape)
        self.frame_positions, self.encoder_blocks, self.encoder_norm = encoder
        decoder = stack("decoder", kt.TransformerDecoder, shape, shape)
        self.token_positions, self.blocks, self.decoder_norm = decoder
        self.tokens = table(checkpoint.tensor("decoder.embed_tokens.weight", "proj_out.weight"))

    def encode(self, spectrogram: Any) -> Any:
        """The encoder's output for `(batch, frames, mel bands)`."""
        hidden = spectrogram
        for convolution in self.convolutions:
            hidden = convolution(keras.ops.pad(hidden, [(0, 0), (1, 1), (0, 0)]))
        hidden = self.frame_positions(hidden)
        for block in self.encoder_blocks:
            hidden = block(hidden)
        return self.encoder_norm(hidden)

    def embed(self, ids: Any, positions: Any = None) -> Any:
        """The first decoder block's input."""
        return self.token_positions(self.tokens(ids), positions=positions)

    def logits(self, hidden: Any) -> Any:
        """The logits for the last decoder block's output."""
        return self.tokens(self.decoder_norm(hidden), reverse=True)

    def call(self, spectrogram: Any, target_ids: Any) -> Any:
        """The logits of each next token of the transcript."""
        memory, hidden = self.encode(spectrogram), self.embed(target_ids)
        for block in self.blocks:
            hidden = block(hidden, memory)
        return self.logits(hidden)


def read_audio(path: str, settings: Settings) -> np.ndarray:
    """A WAV file as one channel at the model's rate, padded with silence to the model's length."""
    try:
        rate, samples = wavfile.read(path)
    except (ValueError, EOFError) as error:
        raise kt.InputError(f"{path} is no WAV file ({error}). Convert it to one.") from error
    if not 0 < (seconds := len(samples) / rate) <= settings["chunk_length"]:
        raise kt.InputError(
            f"{path} lasts {seconds:.1f} seconds. Give a recording of at most "
            f"{settings['chunk_length']} seconds, and cut a longer one into parts."
        )
    if samples.dtype.kind != "f":
        limits = np.iinfo(samples.dtype)
        samples = 2 * (samples.astype(float) - limits.min) / (limits.max - limits.min + 1) - 1
    mono = samples.reshape(len(samples), -1).mean(axis=1)
    audio = signal.resample_poly(mono, settings["sampling_rate"], rate)
    return np.pad(audio, (0, settings["chunk_length"] * settings["sampling_rate"] - len(audio)))


def log_mel_spectrogram(audio: np.ndarray, settings: Settings) -> np.ndarray:
    """`(frames, mel bands)`, scaled as in Whisper's training."""
    size = settings["n_fft"]
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(audio, size // 2, "reflect"), size)
    windowed = frames[:: settings["hop_length"]][:-1] * signal.get_window("hann", size)
    power = np.abs(np.fft.rfft(windowed)) ** 2

    # Slaney's mel scale is linear up to 1,000 Hz, which is 15 mel, and logarithmic above that.
    hertz, step = np.fft.rfftfreq(size, 1 / settings["sampling_rate"]), np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(hertz[-1] / 1000) / step, settings["feature_size"] + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * step))
    corners = np.lib.stride_tricks.sliding_window_view(edges, 3)
    triangles = [np.interp(hertz, each, [0, 2 / (each[2] - each[0]), 0]) for each in corners]
    logs = np.log10(np.maximum(power @ np.transpose(triangles), 1e-10))
    return ((np.maximum(logs, logs.max() - 8) + 4) / 4).astype("float32")


def transcription_prompt(model: Whisper, settings: Settings, memory: Any) -> list[int]:
    """The start token, the tokens for the language and the task, and the one for no timestamps.

    Only a multilingual model gets the two in the middle. That model detects the language itself.
    """
    prompt = [settings["decoder_start_token_id"]]
    if settings.get("is_multilingual"):
        any_language = allow_only_at(1, list(settings["lang_to_id"].values()))
        found = kt.Generator(model.embed, model.blocks, model.logits).generate(
            [prompt], max_new_tokens=1, encoder_sequence=memory, rules=[any_language]
        )
        prompt += [*found.ids[0], settings["task_to_id"]["transcribe"]]
    return [*prompt, settings["no_timestamps_token_id"]]


if __name__ == "__main__":
    with command_line(__doc__, "audio", generates=True) as options:
        checkpoint = Checkpoint(options.model, "whisper")
        features = checkpoint.settings("preprocessor_config.json")
        spectrogram = log_mel_spectrogram(read_audio(options.audio, features), features)
        model = Whisper(checkpoint)
        memory = model.encode(spectrogram[None])
        prompt = transcription_prompt(model, checkpoint.generation_settings, memory)
        print(greedy(model, checkpoint, prompt, options.tokens, memory).strip())
