"""Characters that a published vocabulary lacks or changes, and OPUS-MT's conventions."""

import json
import random
import shutil

import numpy as np
import pytest

import keras_transformer as kt
from keras_transformer.core.languages import target_label
from keras_transformer.formats.corpus import ListCorpus
from keras_transformer.storage.loading import open_model, open_to_train
from keras_transformer.storage.published import t5_letters
from keras_transformer.text import shielding
from keras_transformer.training.data import added_pieces
from tests.export.test_saved_model import load
from tests.helpers import backend_free
from tests.published.checkpoints import SOURCES, TARGETS, write_opus_mt

GERMAN = t5_letters._RULES["de"]


def tokens(text):
    """One token for each part between bars. `?` is the unknown token."""
    pieces = text.replace(" ", "▁").split("|")
    return [1 if piece == "?" else 4 + sum(piece.encode()) for piece in pieces], pieces


@backend_free
@pytest.mark.parametrize(
    "word",
    "Öl Öltank Ältere Österreich Ästhetik Äste Öffnung Änderung Ärzte Örtlich ÖPNV".split(),
)
def test_the_rest_of_a_word_tells_its_first_letter(word):
    _, pieces = t5_letters.restore(GERMAN, [], *tokens(f" |?|{word[1:3]}|{word[3:]}| da"))
    assert "".join(pieces) == f"▁{word}▁da"
    _, pieces = t5_letters.restore(GERMAN, [], *tokens(f" |Ä|{word[1:3]}|{word[3:]}| da"))
    assert "".join(pieces) == f"▁{word}▁da"


@backend_free
def test_a_copy_of_the_sources_unknown_text_is_no_letter():
    ids, pieces = t5_letters.restore(GERMAN, tokens("?|foo")[0], *tokens(" |?|foo| a|?|l"))
    assert pieces.count("?") == ids.count(1) == 2
    ids, _ = t5_letters.restore(GERMAN, tokens("10|?| a")[0], *tokens("10|Ä| b| |Ö|l"))
    assert [index for index, each in enumerate(ids) if each == 1] == [1]


@pytest.mark.only_on("tensorflow")
@pytest.mark.parametrize("language", ["de", "fr", "ro"])
def test_the_graph_restores_the_same_letters(language):
    import tensorflow as tf

    from keras_transformer.export.serving_unknowns import restore_letters

    rules, chance = t5_letters._RULES[language], random.Random(0)
    signature = [tf.TensorSpec([None], kind) for kind in ("int32", "int32", "string")]
    in_graph = tf.function(lambda *x: restore_letters(rules, *x), signature, autograph=False)
    parts = [*"??? ", " a", "l", "te", "st", "e", "h", "ur", "Ä", "Ö", "tre", "i", "-"]
    for _ in range(300):
        source, written = (tokens("|".join(chance.choices(parts, k=size))) for size in (2, 6))
        ids, pieces = in_graph(source[0], *written)
        served = ids.numpy().tolist(), [piece.decode() for piece in pieces.numpy()]
        assert served == t5_letters.restore(rules, source[0], *written)


@backend_free
def test_a_normaliser_never_changes_a_number(t5_folder, translator):
    tokenizer = open_model(t5_folder, "en", "de", with_weights=False).tokenizer
    text = "10⁶ 1½ 10⁻³ H₂O ＜a＞"
    assert tokenizer.join(tokenizer.split(text, True)) != text
    pieces = tokenizer.split(shielding.shield(text, tokenizer), True)
    assert shielding.unshield(tokenizer.join(pieces), tokenizer) == text
    assert shielding.shield(text, translator.tokenizer) == text


@backend_free
@pytest.mark.parametrize("family", ["t5", "marian"])
def test_added_pieces_leave_all_other_ids_alone(family, request):
    folder = request.getfixturevalue(f"{family}_folder")
    old = open_model(folder, "en", "de", with_weights=False).tokenizer
    pairs = [("A {dog} m²", "Ein {Hund} ñ m²")] * 3 + [("A cat", "ő")]
    characters = added_pieces.needed_characters([ListCorpus("pairs", pairs)], old)
    assert set("{}ñ²") <= set(characters) and not set("őA ") & set(characters)
    new = old.with_pieces(characters)
    assert new.vocabulary_size == old.vocabulary_size + len(characters)
    assert new.encode_sources(SOURCES) == old.encode_sources(SOURCES)
    assert new.encode(TARGETS) == old.encode(TARGETS)
    assert new.decode(new.encode([pairs[0][1]])) == [pairs[0][1]]
    assert 1 not in new.encode_sources([pairs[0][0]])[0]


@pytest.mark.slow_on("tensorflow")
@pytest.mark.only_on("tensorflow", "torch")
def test_fine_tuning_learns_to_write_new_pieces_and_exports_carry_them(t5_folder, tmp_path, capsys):
    import keras

    pairs = [("dog dog dog", "ñ"), ("A cat sees a key.", "{")] * 8
    data = {"source": "en", "target": "de", "train": pairs, "valid": pairs[:2]}
    regime = {"steps": 120, "peak_rate": 0.01, "tokens_per_step": 32, "valid_bleu_sentences": 0}
    settings = {"initial_model": t5_folder, "output": tmp_path / "run", "dropout": 0.0}
    ours = kt.train(kt.TrainingSettings(**data, **regime, **settings))
    assert "adding pieces for ñ {" in capsys.readouterr().err
    sources, targets = map(list, zip(*pairs[:2], strict=True))
    assert [each.text for each in ours.review(sources, repair=False)] == targets
    if keras.backend.backend() == "tensorflow":
        served = load(ours.export(tmp_path / "served"))("serving_default", text=sources)
        assert served["translation"] == targets
    else:
        theirs = kt.Translator.load(ours.export(tmp_path / "converted", format="ctranslate2"))
        assert [each.text for each in theirs.review(sources, repair=False)] == targets


@backend_free
def test_classic_opus_mt_reads_typographic_punctuation_as_ascii(tmp_path):
    write_opus_mt(tmp_path, "en-mg")
    tokenizer = open_model(tmp_path, with_weights=False).tokenizer
    typographic, plain = ["“I don’t” – «no» — „ok“"], ['"I don\'t" - "no" - "ok"']
    assert tokenizer.encode_sources(typographic) == tokenizer.encode_sources(plain)
    assert tokenizer.encode(typographic) == tokenizer.encode(plain)


@backend_free
def test_the_padding_row_is_out_of_the_softmax_when_fine_tuning_too(marian_folder):
    bias = open_to_train(marian_folder, "en", "de", None)[0].weights["embedding/bias"]
    np.testing.assert_array_equal(
        bias, open_model(marian_folder, "en", "de").weights["embedding/bias"]
    )
    assert np.flatnonzero(bias < -100).tolist() == [0, 2]


@backend_free
def test_a_vocabulary_that_lacks_many_pieces_is_refused(marian_folder, tmp_path):
    path = shutil.copytree(marian_folder, tmp_path / "copy") / "vocab.json"
    rows = json.loads(path.read_bytes())
    path.write_text(json.dumps({x + "!" * (x[0] == "▁"): row for x, row in rows.items()}))
    with pytest.raises(kt.InputError, match=r"lacks \d+% of the pieces of its source.spm"):
        kt.Translator.load(path.parent)


@backend_free
def test_a_missing_pair_names_a_model_to_try(t5_folder):
    with pytest.raises(kt.InputError, match=r"hf://Helsinki-NLP/opus-mt-en-pt\.$"):
        kt.Translator.load(t5_folder, source="en", target="pt-BR")


OPUS = "cmn cmn_Hans cmn_Hant yue_Hant pob por nno nob srp_Cyrl srp_Latn fra".split()
MADLAD = "RU ru zh zh_Hant zh_Latn pt no fr fr_CA sr".split()


@backend_free
@pytest.mark.parametrize(
    ("code", "opus", "madlad"),
    [
        ("zh", "cmn_Hans", "zh"),
        ("zh-CN", "cmn_Hans", "zh"),
        ("zh-TW", "cmn_Hant", "zh_Hant"),
        ("zh_HK", "cmn_Hant", "zh_Hant"),
        ("zh-Hant-TW", "cmn_Hant", "zh_Hant"),
        ("pt-BR", "pob", "pt"),
        ("pt-PT", "por", "pt"),
        ("no", "nob", "no"),
        ("nb-NO", "nob", "no"),
        ("fr-CA", "fra", "fr_CA"),
        ("sr-Latn", "srp_Latn", None),
        ("RU", None, "ru"),
    ],
)
def test_the_target_token_follows_the_variety(code, opus, madlad):
    assert (target_label(code, OPUS), target_label(code, MADLAD)) == (opus, madlad)


@backend_free
def test_the_figures_before_fine_tuning_do_not_depend_on_the_added_pieces_random_part(
    t5_folder, tmp_path, monkeypatch
):
    pairs = [
        (f"{source} Ω", f"{target} Ω") for source, target in zip(SOURCES, TARGETS, strict=True)
    ]
    figures = []
    for noise in (0.5, 50):
        monkeypatch.setattr("keras_transformer.training.fine_tuning._NEW_PIECE_NOISE", noise)
        run = {"initial_model": str(t5_folder), "output": tmp_path / str(noise), "steps": 1}
        run |= {"source": "en", "target": "de", "valid_bleu_sentences": 1}
        kt.train(kt.TrainingSettings(train=pairs * 10, valid=pairs[:2], **run))
        figures.append(json.loads((run["output"] / "results.json").read_text()))
    assert figures[0]["initial_valid_loss"] == figures[1]["initial_valid_loss"]
    assert figures[0]["valid_loss"] != figures[1]["valid_loss"]
