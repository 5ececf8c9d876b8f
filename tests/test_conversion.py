"""Choosing CTranslate2, and the cache of converted models."""

import concurrent.futures
import dataclasses
import errno
import shutil
import subprocess
import sys

import pytest

import keras_transformer as kt
from keras_transformer.core import cpus, files, gpus
from keras_transformer.engines import conversion, opening
from keras_transformer.storage.model_folder import StoredModel
from tests.helpers import MODEL, backend_free, expected_of_stored, small_model, synthetic

ctranslate2 = pytest.importorskip("ctranslate2")
pytestmark = backend_free
SOURCES, TRANSLATIONS = (expected_of_stored()[key] for key in ("sources", "translations"))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return files.default_cache() / "ctranslate2"


def entries(cache):
    return sorted(cache.glob("[!.]*"))


def load(model=MODEL):
    return kt.Translator.load(model, engine="ctranslate2")


def test_the_command_converts_once_and_imports_no_keras():
    code = (
        "import sys; from keras_transformer.cli.main import main; main()\n"
        "assert not {'keras', 'tensorflow', 'jax'} & set(sys.modules)"
    )
    how = {"input": SOURCES[0], "encoding": "utf-8", "capture_output": True, "check": True}
    runs = [subprocess.run([sys.executable, "-c", code, "translate", MODEL], **how) for _ in "12"]
    assert [each.stdout for each in runs] == [TRANSLATIONS[0] + "\n"] * 2
    assert ["Converting" in each.stderr for each in runs] == [True, False]
    assert runs[1].stderr.count("CTranslate2") == 1


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--top-k", 2], "cannot sample"),
        (["--precision", "mixed_bfloat16"], "mixed_bfloat16"),
        (["--ensemble", MODEL], "ensemble"),
    ],
)
def test_auto_takes_keras_where_the_named_engine_is_refused(flags, reason, run_cli, cache):
    status, _, errors = run_cli("translate", MODEL, *flags)
    assert status == 0 and "with Keras" in errors and not cache.exists()
    status, _, errors = run_cli("translate", MODEL, *flags, "--engine", "ctranslate2")
    assert (status, errors.count("\n")) == (2, 1) and reason in errors


def test_auto_takes_keras_for_a_gpu_a_rotary_model_or_a_missing_library(
    translator, tmp_path, monkeypatch
):
    def takes_keras(path=MODEL):
        return hasattr(kt.Translator.load(path, engine="auto"), "model")

    rotary = small_model(translator.tokenizer.vocabulary_size, rotary=100.0)
    kt.Translator(rotary, translator.tokenizer).save(tmp_path / "rotary")
    assert takes_keras(tmp_path / "rotary") and not takes_keras()
    with pytest.raises(kt.InputError, match="rotary"):
        load(tmp_path / "rotary")
    for module, name, value in ((gpus, "is_offered", True), (opening, "_is_installed", False)):
        with monkeypatch.context() as patch:
            patch.setattr(module, name, lambda value=value: value)
            assert takes_keras()


def test_scores_stay_with_keras_unless_asked(run_cli, cache, tmp_path):
    (text := tmp_path / "text").write_text(SOURCES[0])
    commands = ("score", "--sources", text, "--targets", text), ("evaluate", "--test", text, text)
    assert all(run_cli(name, MODEL, *flags)[0] == 0 for name, *flags in commands)
    assert hasattr(kt.Translator.load(MODEL), "model") and not cache.exists()
    for name, *flags in commands:
        status, _, errors = run_cli(name, MODEL, *flags, "--engine", "ctranslate2")
        assert status == 0 and "Keras" not in errors


def test_auto_loads_keras_for_what_ctranslate2_cannot_do(translator, tmp_path):
    auto = kt.Translator.load(MODEL, engine="auto")
    sampling = {"temperature": 2.0, "seed": 1}
    assert auto.translate(SOURCES[:2], **sampling) == translator.translate(SOURCES[:2], **sampling)
    assert auto.align(SOURCES[:2]) == translator.align(SOURCES[:2])
    auto.save(tmp_path / "saved")
    assert load(tmp_path / "saved").translate(SOURCES) == TRANSLATIONS


def test_the_key_is_the_content_and_old_entries_go(cache, tmp_path, monkeypatch):
    monkeypatch.setattr(conversion, "_MOST_CACHED_MODELS", 2)
    copy, stored = shutil.copytree(MODEL, tmp_path / "copy"), StoredModel.read(MODEL)
    scores = {load(path).score(SOURCES[:1], TRANSLATIONS[:1])[0] for path in (MODEL, copy)}
    assert len(entries(cache)) == len(scores) == 1
    for factor in (0.5, 0.25):
        weights = {name: factor * array for name, array in stored.weights.items()}
        dataclasses.replace(stored, weights=weights).write(copy)
        scores.update(load(copy).score(SOURCES[:1], TRANSLATIONS[:1]))
    assert (len(entries(cache)), len(scores)) == (2, 3)


@pytest.mark.parametrize("name", ["model.bin", "shared_vocabulary.json", "checksums.json"])
def test_a_damaged_cache_is_made_again(name, cache):
    load()
    path = entries(cache)[0] / name
    intact = path.read_bytes()
    middle = len(intact) // 2
    path.write_bytes(intact[:middle] + b"77" + intact[middle + 2 :])
    assert load().translate(SOURCES) == TRANSLATIONS and path.read_bytes() == intact


def test_a_read_only_cache_is_used_or_passed_by(cache, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    load()
    monkeypatch.setattr(files, "locked", refuse)
    monkeypatch.setattr("os.utime", refuse)
    assert load().translate(SOURCES) == TRANSLATIONS
    shutil.rmtree(cache)
    with pytest.warns(kt.InputWarning, match="cannot be kept.*XDG_CACHE_HOME"):
        assert load().translate(SOURCES * 9) == TRANSLATIONS * 9


def test_several_starts_at_once_share_one_conversion(cache):
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert all(x.translate(SOURCES) == TRANSLATIONS for x in pool.map(load, [MODEL] * 4))
    assert len(entries(cache)) == 1


@pytest.fixture
def loaded(monkeypatch):
    """The options of each of CTranslate2's translators. One on the GPU lacks cuBLAS."""
    real, options = ctranslate2.Translator, []

    class WithoutCublas:
        def translate_batch(self, *_, **__):
            raise RuntimeError("Library libcublas.so.12 is not found or cannot be loaded")

    def translator(folder, device="cpu", compute_type=None, **threads):
        options.append(threads)
        return WithoutCublas() if device == "cuda" else real(folder, device, **threads)

    load()
    monkeypatch.setattr(ctranslate2, "Translator", translator)
    return options


def test_one_sentence_gets_all_cores_and_many_get_a_batch_for_each(loaded, translator, monkeypatch):
    monkeypatch.setattr(cpus, "count", lambda: 3)
    theirs, lines = load(), [source for source, _ in synthetic().test.pairs[:40]]
    alone = [theirs.translate([line])[0] for line in lines]
    assert loaded == [{"intra_threads": 3}]
    assert theirs.translate(lines) == alone
    assert loaded[1:] == [{"inter_threads": 3, "intra_threads": 1}]


def test_a_gpu_without_cublas_gives_a_warning(loaded, monkeypatch):
    monkeypatch.setattr(ctranslate2, "get_cuda_device_count", lambda: 1)
    with pytest.warns(kt.InputWarning, match="libcublas.so.12.*runs on the CPU"):
        assert load().translate(SOURCES) == TRANSLATIONS


def test_auto_searches_in_int8_and_scores_in_float32(translator, run_cli, cache, monkeypatch):
    # On a processor with only AVX2, int8 is rough enough for this model to fail the usual trial.
    monkeypatch.setattr("keras_transformer.engines.quantization._LARGEST_CHANGE", 1.0)
    auto = kt.Translator.load(MODEL, engine="auto")
    exact = kt.Translator.load(MODEL, engine="auto", precision="float32")
    assert auto.translate(SOURCES) == TRANSLATIONS and len(entries(cache)) == 1
    rough, fine = ([x.score for x in each.review(SOURCES)] for each in (auto, exact))
    assert rough != fine and fine == [x.score for x in load().review(SOURCES)]
    assert auto.score(SOURCES, TRANSLATIONS) == exact.score(SOURCES, TRANSLATIONS)
    for flags, precision in (((), "int8"), (("--precision", "float32"), "float32")):
        assert f"CTranslate2 in {precision} " in run_cli("translate", MODEL, *flags)[2]
    status, _, errors = run_cli("translate", MODEL, "--precision", "int8", "--engine", "keras")
    assert (status, errors.count("\n")) == (2, 1)


def test_a_model_that_int8_harms_stays_in_float32(tmp_path, run_cli):
    # A few huge activations, which the next projection scales back, leave float32's results as they
    # are. In int8 they use up the range of their row.
    stored = StoredModel.read(MODEL)
    weights = {name: array.copy() for name, array in stored.weights.items()}
    for name in (x.removesuffix("/expand/bias") for x in weights if x.endswith("/expand/bias")):
        weights[f"{name}/expand/bias"][:8] *= 1e4
        weights[f"{name}/expand/kernel"][:, :8] *= 1e4
        weights[f"{name}/narrow/kernel"][:8] /= 1e4
    dataclasses.replace(stored, weights=weights).write(tmp_path / "model")
    _, output, errors = run_cli("translate", tmp_path / "model", stdin="\n".join(SOURCES).encode())
    assert (
        output.splitlines() == TRANSLATIONS and "in float32" in errors and "int8 does not" in errors
    )
    assert (
        kt.Translator.load(tmp_path / "model", engine="auto", precision="int8").translate(SOURCES)
        != TRANSLATIONS
    )
