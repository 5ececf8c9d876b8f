import shutil
import subprocess
import sys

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


@pytest.fixture(scope="module")
def converted(translator, tmp_path_factory):
    return translator.export(tmp_path_factory.mktemp("converted"), format="ctranslate2")


def test_translator_opens_an_export_with_the_whole_text_pipeline(converted, translator):
    theirs = kt.Translator.load(converted)
    lines = [*SOURCES, " ".join(SOURCES[:3]), SOURCES[0].upper(), "", "42"]
    assert (theirs.source, theirs.target) == ("en", "de")
    assert theirs.translate(lines) == translator.translate(lines)
    best = [[each[0].score for each in x.candidates(lines)] for x in (theirs, translator)]
    np.testing.assert_allclose(*best, rtol=0.02)  # Its softmax leaves the banned ids out.
    scores = [x.score(["", *SOURCES], [*TRANSLATIONS, ""]) for x in (theirs, translator)]
    np.testing.assert_allclose(*scores, rtol=0, atol=1e-3)
    tagged = ["The <b>dog</b> sees a <i>cat</i>.<br/>"]
    assert theirs.translate(tagged, keep_markup=True) == translator.translate(
        tagged, keep_markup=True
    )
    assert theirs.translate([]) == theirs.score([], []) == []


def test_its_attention_is_the_mean_of_one_layers_heads(converted, translator):
    pair = [translator.tokenizer.encode(side[:1]) for side in (SOURCES, TRANSLATIONS)]
    theirs, ours = (
        each.engine.cross_attention(*pair)[0][..., :-1, :-1]
        for each in (kt.Translator.load(converted), translator)
    )
    np.testing.assert_allclose(theirs[0, 0], ours[1].mean(axis=0), atol=1e-4)


def test_an_int8_export_translates_without_keras(translator, tmp_path):
    translator.export(tmp_path, format="ctranslate2", quantization="int8")
    code = (
        "import sys; from keras_transformer.cli.main import main; main(sys.argv[1:])\n"
        "assert not {'keras', 'tensorflow', 'jax'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", code, "translate", tmp_path]
    assert subprocess.check_output(command, input=SOURCES[0], text=True) == TRANSLATIONS[0] + "\n"


def test_a_loop_in_an_export_is_ended_and_named(translator, tmp_path):
    ours = kt.Translator(small_model(translator.tokenizer.vocabulary_size), translator.tokenizer)
    theirs = kt.Translator.load(ours.export(tmp_path, format="ctranslate2"))
    with pytest.warns(kt.InputWarning, match="Line 1: the translation kept repeating"):
        found = theirs.translate(SOURCES[:1], beam_size=1, repair=False)
    with pytest.warns(kt.InputWarning):
        assert found == ours.translate(SOURCES[:1], beam_size=1, repair=False)


def test_what_an_export_cannot_do_is_refused_by_name(converted, run_cli, tmp_path):
    theirs = kt.Translator.load(converted)
    attempts = {
        "Sampling": lambda: theirs.translate(SOURCES, sampler=object()),
        "Showing attention": lambda: theirs.attention(SOURCES[0]),
        "Aligning": lambda: theirs.align(SOURCES),
        "Saving": lambda: theirs.save(tmp_path / "new"),
        "Exporting": lambda: theirs.export(tmp_path / "new"),
        "mixed_bfloat16": lambda: kt.Translator.load(converted, precision="mixed_bfloat16"),
        "on its own": lambda: kt.Translator.load(converted, ensemble=[MODEL]),
        "only en to de": lambda: kt.Translator.load(converted, target="fr"),
    }
    for name, attempt in attempts.items():
        with pytest.raises(kt.InputError, match=name):
            attempt()
    for command in (("export", converted, tmp_path), ("translate", converted, "--top-k", 2)):
        status, _, errors = run_cli(*command)
        assert status == 2 and "CTranslate2 export" in errors


@pytest.mark.parametrize("name", ["model.bin", "config.json", "shared_vocabulary.json"])
def test_a_damaged_export_is_named(name, converted, tmp_path):
    copy = shutil.copytree(converted, tmp_path / "copy")
    (copy / name).write_bytes((copy / name).read_bytes()[:40])
    with pytest.raises(kt.InputError, match="copy is no whole CTranslate2 export"):
        kt.Translator.load(copy)


def test_an_export_without_our_record_opens(converted, tmp_path):
    config = shutil.copytree(converted, tmp_path / "copy") / "config.json"
    config.write_text(config.read_text().replace('"keras_transformer"', '"unknown"'))
    assert kt.Translator.load(config.parent).translate(SOURCES) == TRANSLATIONS


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("model.bin", b"?", b"!"),
        ("shared_vocabulary.json", b"<s>", b"<z>"),
        ("config.json", b'"max_length": ', b'"max_length": -'),
        ("tokenizer.model", b"\x12", b"\xff"),
    ],
)
def test_an_export_that_was_changed_gets_one_message(name, old, new, converted, tmp_path, run_cli):
    path = shutil.copytree(converted, tmp_path / "copy") / name
    path.write_bytes(path.read_bytes().replace(old, new))
    status, _, errors = run_cli("translate", path.parent, stdin=b"A dog.")
    assert (status, errors.count("\n")) == (2, 1) and "no whole CTranslate2 export" in errors
