"""From a WAV file to Whisper's input. This module needs SciPy."""

from pathlib import Path

import numpy as np
from scipy import signal
from scipy.io import wavfile

from keras_transformer.core.errors import InputError
from keras_transformer.model.pretrained.settings import Settings


def read_wav(path: str | Path, settings: Settings) -> np.ndarray:
    """A WAV file as one channel at the model's rate, padded with silence to the model's length."""
    try:
        rate, samples = wavfile.read(path)
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is no WAV file ({error}). Convert it to one.") from error
    if not 0 < (seconds := len(samples) / rate) <= settings["chunk_length"]:
        raise InputError(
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
