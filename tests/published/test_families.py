"""Imported models compute what transformers does, and everything works on them."""

import json
import shutil

import keras
import numpy as np
import pytest
import sentencepiece

import keras_transformer as kt
from keras_transformer.formats.lines import read_lines
from keras_transformer.text.packing import model_batch, pack
from tests.helpers import array, assert_close, backend_free, shared_data, slow_if_compiled
from tests.published import checkpoints
from tests.published.checkpoints import PREFIX, SOURCES, TARGETS, their_scores, torch

pytestmark = pytest.mark.filterwarnings("ignore:Line .* scores as unknown")
LONG = " ".join(SOURCES), " ".join(TARGETS)  # Beyond the last bucket of distances.
PAIRS = [*SOURCES, LONG[0], "The cat {sees} ő."], [*TARGETS, LONG[1], "Die Katze {sieht} ő."]
MODELS = {
    "t5": (checkpoints.write_t5, {}, PREFIX),
    "flan": (checkpoints.write_t5, {"version": "1.1"}, PREFIX),
    "mt5": (checkpoints.write_t5, {"version": "mt5"}, PREFIX),
    "madlad": (checkpoints.write_t5, {"version": "madlad"}, "<2de> "),
    "marian": (checkpoints.write_marian, {}, ""),
    "marian, multilingual": (
        checkpoints.write_marian,
        {"tokens": [">>fra<<", ">>deu<<"], "languages": ("en", "gem"), "decoder_layers": 3},
        ">>deu<< ",
    ),
    "marian, unscaled": (
        checkpoints.write_marian,
        {"scale_embedding": False, "activation_function": "gelu"},
        "",
    ),
}


def load(folder, **options):
    return kt.Translator.load(folder, **{"source": "en", "target": "de"} | options)


def made(name, folder):
    write, options, prefix = MODELS[name]
    return write(folder, **options), load(folder), prefix


@slow_if_compiled
@pytest.mark.parametrize("name", MODELS)
def test_scores_are_those_of_transformers(name, tmp_path):
    theirs, ours, prefix = made(name, tmp_path)
    expected = their_scores(theirs, tmp_path, *PAIRS, prefix)
    np.testing.assert_allclose(ours.score(*PAIRS), expected, rtol=0, atol=1e-3)


@backend_free
@pytest.mark.parametrize(("name", "languages"), [("en-mg", "en fr"), ("tc-big-fr-en", "fr en")])
def test_scores_with_the_real_tokenizers_of_opus_mt(name, languages, tmp_path):
    theirs = checkpoints.write_opus_mt(tmp_path, name)
    ours = kt.Translator.load(tmp_path)
    assert f"{ours.source}-{ours.target}" in name
    sides = [list(read_lines(shared_data(f"wmt-en-fr/valid.{x}.gz"))) for x in languages.split()]
    # transformers reads typographic punctuation as unknown, and we read it as ASCII.
    sides = [
        [*(x for x in y[:1000] if not set(x) & set("’‘“”„«»—–")), "Is it | 😀?"] for y in sides
    ]
    encoders = ours.tokenizer.encode_sources, ours.tokenizer.encode
    rows = json.loads((tmp_path / "vocab.json").read_text("utf-8"))
    for is_target, (encode, side) in enumerate(zip(encoders, sides, strict=True)):
        our_ids = [[rows[x] for x in ours.tokenizer.pieces(ids)] for ids in encode(side)]
        assert our_ids == checkpoints.their_ids(tmp_path, side, is_target)
    sources, targets = (side[-20:] for side in sides)
    expected = their_scores(theirs, tmp_path, sources, targets)
    np.testing.assert_allclose(ours.score(sources, targets), expected, rtol=0, atol=1e-3)


@slow_if_compiled
@pytest.mark.parametrize("name", ["flan", "marian"])
def test_cached_search_scores_are_uncached_ones(name, tmp_path):
    _, ours, _ = made(name, tmp_path)
    source = np.array(ours.tokenizer.encode_sources(SOURCES[:1]), "int32")
    (labels,), (scores,) = ours.model.generate(
        source, max_new_tokens=20, min_new_tokens=13, beam_size=3, banned_ids=[0]
    )
    logits = ours.model({"source_ids": source, "target_ids": np.array([[2, *labels[:-1]]])})
    log_probs = array(keras.ops.log_softmax(logits))[0, np.arange(len(labels)), labels]
    assert len(labels) > 12
    assert_close(np.array(scores), log_probs, 1e-3)


@slow_if_compiled
def test_packed_rows_equal_unpacked_ones_under_relative_positions(t5_folder):
    ours = load(t5_folder)
    sources, labels = ours.tokenizer.encode_sources(SOURCES), ours.tokenizer.encode(TARGETS)
    inputs, packed = model_batch(pack(sources, labels, 128))
    assert len(packed) < len(labels)
    losses = array(kt.TranslationLoss(label_smoothing=0).call(packed, ours.model(inputs)))
    segments = inputs["target_segments"]
    each = [
        -row[own == n].sum()
        for row, own in zip(losses, segments, strict=True)
        for n in range(1, own.max() + 1)
    ]
    np.testing.assert_allclose(sorted(each), sorted(ours.score(SOURCES, TARGETS)), atol=1e-3)


@backend_free
@pytest.mark.parametrize("name", ["flan", "marian, multilingual"])
def test_a_saved_folder_and_a_keras_file_hold_all_of_it(name, tmp_path):
    _, ours, _ = made(name, tmp_path / "theirs")
    ours.length_penalty = 1.2
    ours.save(tmp_path / "ours")
    shutil.rmtree(tmp_path / "theirs")
    again = kt.Translator.load(tmp_path / "ours")
    assert (again.source, again.target, again.length_penalty) == ("en", "de", 1.2)
    assert again.candidates(SOURCES[:1]) == ours.candidates(SOURCES[:1])
    assert json.loads((tmp_path / "ours/config.json").read_text())["format_version"] == 3
    assert load(tmp_path / "ours", target="fr").target == "fr"
    with pytest.raises(kt.InputError, match="en to ja"):
        load(tmp_path / "ours", target="ja")

    ours.model.save(tmp_path / "model.keras")
    ours.tokenizer.save(tmp_path / "tokenizer.model")
    parts = (
        keras.saving.load_model(tmp_path / "model.keras"),
        kt.Tokenizer.load(tmp_path / "tokenizer.model"),
    )
    assert kt.Translator(*parts).score(*PAIRS) == ours.score(*PAIRS)
    inputs, _ = ours.tokenizer.encode_pairs(SOURCES, TARGETS)
    clone = keras.models.clone_model(ours.model)
    clone.set_weights(ours.model.get_weights())
    assert_close(clone(inputs), ours.model(inputs))


@backend_free
@pytest.mark.parametrize("name", ["t5", "flan", "madlad", "marian, multilingual"])
def test_ctranslate2_gives_our_scores_and_our_greedy_tokens(name, tmp_path):
    ctranslate2 = pytest.importorskip("ctranslate2")
    _, ours, _ = made(name, tmp_path / "theirs")
    for overwrite in (False, True):
        folder = ours.export(tmp_path / "converted", format="ctranslate2", overwrite=overwrite)
    files = sorted(folder.glob("*tokenizer.model"))
    source, target = (sentencepiece.SentencePieceProcessor(str(files[i])) for i in (0, -1))
    prefix = json.loads((folder / "config.json").read_text())["source_prefix"]
    sources = [prefix + pieces for pieces in source.encode(PAIRS[0], out_type=str)]
    engine = ctranslate2.Translator(str(folder))
    results = engine.score_batch(sources, target.encode(PAIRS[1], out_type=str))
    np.testing.assert_allclose([sum(x.log_probs) for x in results], ours.score(*PAIRS), atol=2e-3)

    ids = np.array(ours.tokenizer.encode_sources(SOURCES[:1]))
    (found,) = engine.translate_batch(
        sources[:1],
        beam_size=1,
        max_decoding_length=20,
        min_decoding_length=20,
        suppress_sequences=[["<pad>"]],
    )
    labels = target.piece_to_id(found.hypotheses[0])
    logits = array(ours.model({"source_ids": ids, "target_ids": np.array([[2, *labels[:-1]]])}))[0]
    assert (logits + -1e9 * np.isin(np.arange(logits.shape[1]), [0, 3])).argmax(
        1
    ).tolist() == labels


@backend_free
@pytest.mark.filterwarnings("ignore:Line .* leaves that out")
def test_attention_shows_the_prefix_and_alignment_leaves_it_out(t5_folder, marian_folder):
    for folder, first in ((t5_folder, "translate"), (marian_folder, ">>deu<<")):
        ours = load(folder)
        attention = ours.attention("The dog sees Győr.", "Der Hund sieht Győr.")
        assert "".join(attention.source_tokens).strip("▁").startswith(first)
        assert attention.translation == "Der Hund sieht Győr." and "ő" in attention.source_tokens
        sizes = len(attention.target_tokens), len(attention.source_tokens)
        assert attention.cross.shape[2:] == sizes and len(attention.encoder) == 2 * len(
            attention.cross
        )
        (pairs,) = ours.align(["ő dog"], ["Der {Hund} sieht"])
        assert [target for _, target in pairs] == [0, 1, 2] and {x for x, _ in pairs} <= {0, 1}
        assert ours.attention("A ő").translation == ours.attention("A ő").translation != ""


@backend_free
@pytest.mark.parametrize("layout", ["shards", "float16", "bfloat16", "pickle", "pickled shards"])
def test_other_layouts_of_the_weights(layout, tmp_path):
    theirs = checkpoints.write_marian(tmp_path)
    (tmp_path / "model.safetensors").unlink()
    if layout == "shards":
        theirs.save_pretrained(tmp_path, max_shard_size="10KB")
        assert len(list(tmp_path.glob("*.safetensors"))) > 2
    elif layout == "pickle":
        torch.save(theirs.state_dict(), tmp_path / "pytorch_model.bin")
    elif layout == "pickled shards":
        files = {name: f"pytorch_model-{len(name) % 2}.bin" for name in theirs.state_dict()}
        for file in set(files.values()):
            torch.save(
                {k: x for k, x in theirs.state_dict().items() if files[k] == file}, tmp_path / file
            )
        (tmp_path / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": files}))
    else:
        theirs.to(getattr(torch, layout)).save_pretrained(tmp_path)
        theirs = type(theirs).from_pretrained(tmp_path, dtype=torch.float32)
    expected = their_scores(theirs, tmp_path, SOURCES, TARGETS)
    np.testing.assert_allclose(load(tmp_path).score(SOURCES, TARGETS), expected, atol=1e-3)


@backend_free
def test_a_t5_folder_with_only_tokenizer_json(t5_folder, tmp_path):
    shutil.copytree(t5_folder, tmp_path, dirs_exist_ok=True)
    checkpoints.transformers.T5Tokenizer.from_pretrained(t5_folder, extra_ids=4).save_pretrained(
        tmp_path
    )
    (tmp_path / "spiece.model").unlink(missing_ok=True)
    sources = [*PAIRS[0][1:], "Ａ ﬁne  dog…"]
    assert load(tmp_path).score(sources, PAIRS[1]) == load(t5_folder).score(sources, PAIRS[1])


@backend_free
def test_the_commands_take_a_published_folder(t5_folder, run_cli, tmp_path):
    ours, model = load(t5_folder), (t5_folder, "--source", "en-GB", "--target", "deu")
    assert ours.beam_size == 3  # The publisher's, for this task.
    _, output, _ = run_cli("translate", *model, "--n-best=3", "--engine=keras", stdin=b"A dog.\n")
    assert [tuple(x.values()) for x in json.loads(output)] == ours.candidates(["A dog."])[0]
    (path := tmp_path / "text").write_text("A dog.\n")
    _, output, _ = run_cli("score", *model, "--sources", path, "--targets", path)
    assert float(output) == pytest.approx(ours.score(["A dog."], ["A dog."])[0])
    assert run_cli("evaluate", *model, "--test", path, path)[0] == 0
    assert run_cli("attention", *model, "A dog.", "--output", tmp_path / "page.html")[0] == 0
    assert run_cli("export", *model, tmp_path / "converted", "--format", "ctranslate2")[0] == 0
    assert run_cli("average", t5_folder, *model, "--output", tmp_path / "mean")[0] == 0
    assert kt.Translator.load(tmp_path / "mean").score(*PAIRS) == ours.score(*PAIRS)
