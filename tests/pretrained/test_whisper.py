"""The Whisper recipe beside transformers, on speech that espeak-ng synthesises."""

import shutil
import subprocess

import numpy as np
import pytest

pytestmark = pytest.mark.slow
NAME = "openai/whisper-tiny"
SPEECH = {"en": "The committee meets on Friday.", "de": "Der Hund sieht eine kleine Katze."}


def speak(language, path):
    if not shutil.which("espeak-ng"):
        pytest.skip("needs espeak-ng")
    subprocess.run(
        ["espeak-ng", "-v", language, "-s", "140", "-w", path, SPEECH[language]], check=True
    )
    return path


@pytest.mark.parametrize(
    "language",
    [
        pytest.param("en", marks=pytest.mark.only_on("torch")),
        pytest.param("de", marks=pytest.mark.published),
    ],
)
def test_the_spectrogram_logits_and_transcript_are_those_of_transformers(
    language, oracle, tmp_path
):
    from keras_transformer.model.pretrained.audio import read_wav

    path = speak(language, tmp_path / "speech.wav")
    printed, names = oracle.run_recipe("whisper", f"hf://{NAME}", path)

    processor = oracle.transformers.AutoProcessor.from_pretrained(NAME)
    theirs = oracle.transformers.WhisperForConditionalGeneration.from_pretrained(NAME).eval()
    model = names["model"]
    audio = read_wav(path, model.preprocessing)
    features = processor(audio, sampling_rate=16_000, return_tensors="pt").input_features
    np.testing.assert_allclose(model.read_audio(path), features[0].T, atol=1e-3)
    ids = theirs.generate(features, task="transcribe")
    assert printed == processor.decode(ids[0], skip_special_tokens=True).strip() + "\n"
    assert len(printed.split()) > 3
    difference = oracle.padded_difference("whisper", model, theirs)
    print(f"{NAME}: logits within {difference:.1e}")
    assert difference < 1e-2
    if language == "de":
        asked = model.generate([model.read_audio(path)], language="en").ids[0]
        assert asked[:-1] == theirs.generate(features, task="transcribe", language="en")[0].tolist()


@pytest.mark.only_on("torch")
def test_recordings_in_other_forms_are_read_alike_or_refused(oracle, tmp_path, capsys):
    from scipy.io import wavfile

    from keras_transformer.model.pretrained.audio import read_wav

    for seconds, message in ((31, "cut a longer one into parts"), (None, "is no WAV file")):
        path = tmp_path / "bad.wav"
        path.write_text("text")
        if seconds:
            wavfile.write(path, 8_000, np.zeros(8_000 * seconds, "int16"))
        with pytest.raises(SystemExit, match="2"):
            oracle.run_recipe("whisper", f"hf://{NAME}", path)
        assert message in capsys.readouterr().err

    settings = {"chunk_length": 1, "sampling_rate": 16_000}

    def tone(rate):
        return 0.5 * np.sin(np.arange(rate) * 2 * np.pi * 200 / rate)

    forms = [
        (16_000, tone(16_000).astype("float32")),
        (44_100, (np.stack([tone(44_100)] * 2, axis=1) * 2**15).astype("int16")),
        (8_000, (tone(8_000) * 128 + 128.5).astype("uint8")),
    ]
    for rate, samples in forms:
        wavfile.write(tmp_path / "tone.wav", rate, samples)
        found = read_wav(tmp_path / "tone.wav", settings)
        np.testing.assert_allclose(found[100:-100], tone(16_000)[100:-100], atol=0.01)
