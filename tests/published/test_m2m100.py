"""M2M100 and NLLB with random weights, against transformers and on every engine and export."""

import io
import json

import numpy as np
import pytest
import sentencepiece

import keras_transformer as kt
from keras_transformer.core.languages import ordinary_code
from keras_transformer.export.transformers_tokenizers import rows_of
from keras_transformer.formats.lines import read_lines
from keras_transformer.storage.loading import language_pairs
from keras_transformer.text.directions import Directions
from tests.helpers import array, backend_free, shared_data, slow_if_compiled, synthetic
from tests.published.checkpoints import SOURCES, TARGETS, torch, transformers, write_m2m100

pytestmark = pytest.mark.filterwarnings("ignore::keras_transformer.InputWarning")
FAMILIES = ["m2m100", "nllb", "nllb, json"]
RAW = {"repair": False, "split_sentences": False, "keep_markup": False}


def their_batch(tokenizer, sources, targets, source="en", target="de"):
    if isinstance(tokenizer, transformers.NllbTokenizer):
        source, target = (
            {"en": "eng_Latn", "de": "deu_Latn", "fr": "fra_Latn"}[x] for x in (source, target)
        )
    tokenizer.src_lang, tokenizer.tgt_lang = source, target
    return tokenizer(sources, text_target=targets, return_tensors="pt", padding=True)


@torch.no_grad()
def assert_equal_to_theirs(ours, theirs, tokenizer, sources, targets):
    """Compare the ids and the logits of a padded batch, and return their scores of the pairs."""
    batch = their_batch(tokenizer, sources, targets, ours.source, ours.target)
    inputs, labels = ours.tokenizer.encode_pairs(sources, targets)
    pieces = ours.tokenizer.pieces(range(ours.tokenizer.vocabulary_size))
    rows = np.array(tokenizer.convert_tokens_to_ids(pieces))
    assert rows[inputs["source_ids"]].tolist() == batch.input_ids.tolist()
    assert rows[labels].tolist() == batch.labels.tolist()
    expected, is_named = theirs(**batch).logits, [not x.startswith("<unused") for x in pieces]
    logits = array(ours.model(inputs))[labels > 0][:, is_named]
    np.testing.assert_allclose(logits, expected[labels > 0][:, rows[is_named]], atol=1e-3)
    log_probs = expected.log_softmax(-1).gather(2, batch.labels[..., None])[..., 0].numpy()
    return (log_probs * (labels > 0))[:, 1:].sum(1)  # The tag is given.


@slow_if_compiled
@pytest.mark.parametrize("family", FAMILIES)
def test_ids_logits_and_scores_are_those_of_transformers(family, tmp_path):
    theirs, tokenizer = write_m2m100(tmp_path, family)
    ours = kt.Translator.load(tmp_path, source="en", target="de")
    pairs = [*SOURCES, "The cat sees ő."], [*TARGETS, "Die Katze sieht ő."]
    for ours.source, ours.target in (("en", "de"), ("de", "fr")):
        expected = assert_equal_to_theirs(ours, theirs, tokenizer, *pairs)
        np.testing.assert_allclose(ours.score(*pairs), expected, atol=1e-3)


@backend_free
@pytest.mark.parametrize("family", FAMILIES)
def test_a_vocabulary_of_real_text(family, tmp_path):
    sides = [list(read_lines(shared_data(f"wmt-en-de/valid.{x}.gz"))) for x in ("en", "de")]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sides[0] + sides[1]),
        model_writer=(output := io.BytesIO()),
        model_type="bpe",
        vocab_size=3_000,
        minloglevel=2,
    )
    theirs, tokenizer = write_m2m100(tmp_path, family, output.getvalue())
    # transformers reads typographic punctuation as unknown, and we read it as ASCII.
    pairs = [x for x in zip(*sides, strict=True) if not set("".join(x)) & set("’‘‚“”„«»—–")]
    ours = kt.Translator.load(tmp_path, source="en", target="de")
    assert_equal_to_theirs(ours, theirs, tokenizer, *map(list, zip(*pairs[:100], strict=True)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    model, _ = write_m2m100(folder := tmp_path_factory.mktemp("nllb"), "nllb")
    with torch.no_grad():  # A model that can end its translations tests more of the search.
        model.model.decoder.layer_norm.bias += 0.5 * model.lm_head.weight[2]
    model.save_pretrained(folder)
    return folder


@slow_if_compiled
def test_both_engines_write_what_transformers_writes_after_the_forced_tag(folder, tmp_path):
    keras, converted = (
        kt.Translator.load(folder, source="en", target="fr", engine=x)
        for x in ("keras", "ctranslate2")
    )
    first, second = (each.review(SOURCES, beam_size=1, **RAW) for each in (keras, converted))
    assert [x.text for x in first] == [x.text for x in second]
    np.testing.assert_allclose(
        converted.score(SOURCES, TARGETS), keras.score(SOURCES, TARGETS), atol=1e-3
    )
    ended = [index for index, each in enumerate(first) if not each.problems]
    assert [second[x].score for x in ended] == pytest.approx(
        [first[x].score for x in ended], abs=1e-3
    )
    keras.export(tmp_path / "export", format="transformers")
    theirs = transformers.AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "export")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "export")
    batch = tokenizer(SOURCES, return_tensors="pt", padding=True)
    written = theirs.generate(**batch, num_beams=1, max_new_tokens=9)
    assert set(written[:, 1].tolist()) == {tokenizer.convert_tokens_to_ids("fra_Latn")}
    texts = tokenizer.batch_decode(written, skip_special_tokens=True)
    assert all(
        x.text.replace(" ", "").startswith(y.replace(" ", ""))
        for x, y in zip(first, texts, strict=True)
    )
    pairs = keras.tokenizer.encode_sources(SOURCES), keras.tokenizer.encode_labels(TARGETS)
    for exact, own in zip(
        *(x.engine.cross_attention(*pairs) for x in (keras, converted)), strict=True
    ):
        words = exact[-1].mean(0)[:-1, :-1]  # CTranslate2 leaves out the end tokens.
        np.testing.assert_allclose(own[0, 0, :-1, :-1], words, atol=1e-3)
    attention = keras.attention(SOURCES[0], TARGETS[0])
    assert attention.cross.shape[2:] == (len(attention.target_tokens), len(attention.source_tokens))
    np.testing.assert_allclose(attention.decoder.sum(-1), 1, atol=1e-4)


@backend_free
def test_users_give_ordinary_codes(folder):
    def tags(source, target):
        tokenizer = kt.Translator.load(folder, source=source, target=target).tokenizer
        return tokenizer.pieces(tokenizer.prefix_ids + tokenizer.target_tag_ids)

    assert tags("ar", "zh-TW") == ["arb_Arab", "zho_Hant"]
    assert tags("zh", "ko") == ["zho_Hans", "kor_Hang"]
    assert tags("de-AT", "eng_Latn") == ["deu_Latn", "eng_Latn"]
    for asked, message in (
        ({}, "Pass --source and --target"),
        ({"target": "de"}, r"Pass --source\."),
        ({"source": "en", "target": "es"}, "en to es. It translates between"),
        ({"source": "en", "target": "de", "prefix": "a"}, "no task prefix"),
    ):
        with pytest.raises(kt.InputError, match=message):
            kt.Translator.load(folder, **asked)


@backend_free
def test_every_language_of_nllb_has_a_code_that_finds_it():
    labels = transformers.models.nllb.tokenization_nllb.FAIRSEQ_LANGUAGE_CODES
    tags = {label: label for label in labels}
    table = Directions(tags, tags, tags_the_decoder=True)
    found = {x: table.route("en" if x != "en" else "de", x).target_tag for x in table.target_codes}
    assert found == table.target_codes and len(found) == len(labels)
    for code in "ar az et fa fil he lv mn ms nb ne no sq sr sw tl uz yi zh-CN pt-BR".split():
        assert table.route("en", code).target_tag
    assert ordinary_code("ace_Arab") == "ace-Arab"


@backend_free
@pytest.mark.parametrize("family", ["m2m100", "nllb"])
def test_a_fine_tuned_model_keeps_its_directions_and_is_exported(family, tmp_path):
    write_m2m100(tmp_path / "initial", family)
    pairs = [(x, f"{y} ő") for x, y in synthetic().train.pairs[:60]]  # This adds a piece.
    data = {"train": pairs, "valid": pairs[:8], "output": tmp_path / "run", "steps": 4}
    settings = {"initial_model": tmp_path / "initial", "valid_bleu_sentences": 2, "peak_rate": 0.01}
    tuned = kt.train(kt.TrainingSettings(source="en", target="de", **data, **settings))
    assert json.loads((tmp_path / "run/model/config.json").read_text())["format_version"] == 4
    assert kt.Translator.load(tmp_path / "run").target == "de"
    tuned.export(tmp_path / "transformers", format="transformers")
    tuned.export(tmp_path / "transformers", format="transformers", overwrite=True)
    tuned.export(tmp_path / "ctranslate2", format="ctranslate2")
    theirs = transformers.AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "transformers")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "transformers")
    assert sorted(rows_of(tuned.tokenizer)) == list(range(tuned.tokenizer.vocabulary_size))
    texts = SOURCES, [f"{x} ő" for x in TARGETS]
    for languages in ({"source": "en", "target": "de"}, {"source": "de", "target": "fr"}):
        ours = kt.Translator.load(tmp_path / "run", **languages)
        expected = assert_equal_to_theirs(ours, theirs, tokenizer, *texts)
        for name in ("run", "transformers", "ctranslate2"):
            scores = kt.Translator.load(tmp_path / name, **languages).score(*texts)
            np.testing.assert_allclose(scores, expected, atol=1e-3)
    assert kt.Translator.load(tmp_path / "transformers").target == "de"
    assert language_pairs(tmp_path / "transformers")[0] == ("en", "de")  # The server's default.


@pytest.mark.slow
@pytest.mark.only_on("tensorflow")
@pytest.mark.parametrize(("family", "xla"), [("m2m100", False), ("nllb", True)])
def test_the_saved_model_takes_each_rows_languages(family, xla, tmp_path):
    import tensorflow as tf

    write_m2m100(tmp_path / "model", family)
    ours = kt.Translator.load(tmp_path / "model", source="en", target="de")
    signatures = tf.saved_model.load(
        ours.export(tmp_path / "export", beam_size=2, xla=xla)
    ).signatures
    rows = [("en", "de"), ("de", "fr"), ("FR", "zh-CN"), ("en", "en"), ("en", "xx"), ("xx", "de")]
    source, target = map(tf.constant, zip(*rows, strict=True))
    served = signatures["between"](text=tf.constant(SOURCES), source=source, target=target)
    assert served["status"].numpy().tolist() == [b"ok"] * 3 + [b"unknown_direction"] * 3
    for row, (ours.source, ours.target) in enumerate(rows[:3]):
        (expected,) = ours.review([SOURCES[row]], beam_size=2, **RAW)
        assert served["translation"][row].numpy().decode() == expected.text
        assert float(served["score"][row]) == pytest.approx(expected.score, abs=1e-3)
    ours.source, ours.target = rows[0]
    scores = signatures["score"](source=tf.constant(SOURCES), target=tf.constant(TARGETS))["score"]
    np.testing.assert_allclose(scores, ours.score(SOURCES, TARGETS), atol=1e-3)
