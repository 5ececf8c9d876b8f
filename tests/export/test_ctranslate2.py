import numpy as np
import pytest
import sentencepiece

import keras_transformer as kt
from tests.helpers import MODEL, backend_free, expected_of_stored, small_model

ctranslate2 = pytest.importorskip("ctranslate2")
pytestmark = backend_free
SOURCES, TRANSLATIONS = (expected_of_stored()[key] for key in ("sources", "translations"))
FORMAT = ("--format", "ctranslate2")


def load(folder):
    pieces = sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model"))
    return ctranslate2.Translator(str(folder)), pieces


@pytest.mark.parametrize("quantization", [(), ("--quantization", "int8")])
def test_greedy_output_is_ours(quantization, run_cli, translator, tmp_path):
    assert run_cli("export", MODEL, tmp_path, *FORMAT, *quantization)[0] == 0
    engine, pieces = load(tmp_path)
    assert engine.compute_type.startswith("int8" if quantization else "float32")
    results = engine.translate_batch(pieces.encode(SOURCES, out_type=str), beam_size=1)
    texts = [pieces.decode(result.hypotheses[0]) for result in results]
    assert texts == translator.translate(SOURCES, beam_size=1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"normalize_first": True, "activation": "gelu"},
        {"learned_positions": True, "activation": "silu", "key_dim": 4},
    ],
)
def test_scores_are_ours(options, translator, tmp_path):
    tokenizer = translator.tokenizer
    ours = kt.Translator(small_model(tokenizer.vocabulary_size, num_layers=2, **options), tokenizer)
    engine, pieces = load(ours.export(tmp_path / "theirs", format="ctranslate2"))
    results = engine.score_batch(*(pieces.encode(x, out_type=str) for x in (SOURCES, TRANSLATIONS)))
    scores = [sum(result.log_probs) for result in results]
    np.testing.assert_allclose(scores, ours.score(SOURCES, TRANSLATIONS), rtol=0, atol=1e-3)


@pytest.mark.parametrize("option", [{"key_dim": 2}, {"value_dim": 2}, {"activation": "elu"}])
def test_what_it_cannot_express_is_refused_by_name(option, run_cli, translator, tmp_path):
    tokenizer = translator.tokenizer
    kt.Translator(small_model(tokenizer.vocabulary_size, **option), tokenizer).save(tmp_path / "m")
    status, _, errors = run_cli("export", tmp_path / "m", tmp_path / "theirs", *FORMAT)
    assert status == 2 and f"{next(iter(option))}=" in errors and not (tmp_path / "theirs").exists()


def test_only_an_earlier_export_is_replaced_and_only_on_request(run_cli, tmp_path):
    command = ("export", MODEL, tmp_path, *FORMAT)
    assert [run_cli(*command, *more)[0] for more in ((), (), ["--overwrite"])] == [0, 2, 0]
    (tmp_path / "notes.txt").write_text("mine")
    assert run_cli(*command, "--overwrite")[0] == 2 and (tmp_path / "notes.txt").exists()
    assert "--beam-size does not apply" in run_cli(*command, "--beam-size", 2)[2]
