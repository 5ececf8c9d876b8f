"""The export for transformers, judged by transformers itself."""

import dataclasses
import json
import re
import subprocess
import sys

import numpy as np
import pytest
import yaml

import keras_transformer as kt
from keras_transformer.storage.loading import open_model
from keras_transformer.translation.translator import raw_results
from tests.helpers import MODEL, array, backend_free, randomize, synthetic, train, write_corpus

transformers = pytest.importorskip("transformers")
torch = pytest.importorskip("torch")
pytestmark = backend_free
SOURCES = [source for source, _ in synthetic().test.pairs[:4]] + ["A  dög sees 😀, “twice”."]
TARGETS = [target for _, target in synthetic().test.pairs[:5]]
T5 = {"normalize_first": True, "normalization": "rms", "use_bias": False, "relative_buckets": 8}
SHAPES = {
    "MarianMTModel": [
        {},
        {"hidden_dim": 15, "num_heads": 3, "use_bias": False, "activation": "gelu_tanh"},
        {"tie_embeddings": False, "logit_bias": True, "num_decoder_layers": 1},
    ],
    "PegasusForConditionalGeneration": [
        {"normalize_first": True},
        {"normalize_first": True, "tie_embeddings": False, "activation": "silu"},
    ],
    "T5ForConditionalGeneration": [
        T5 | {"key_dim": 3, "value_dim": 3},
        T5 | {"gated": True, "activation": "gelu", "tie_embeddings": False},
        T5 | {"gated": True, "activation": "gelu_tanh"},
    ],
}


def random_translator(**options):
    tokenizer = kt.Tokenizer.load(MODEL / "tokenizer.model")
    sizes = {"num_layers": 2, "hidden_dim": 16, "intermediate_dim": 24, "num_heads": 2}
    model = kt.Transformer(tokenizer.vocabulary_size, **sizes | options)
    randomize(model)
    return kt.Translator(model, tokenizer, source="en", target="de")


def load(folder):
    model, report = transformers.AutoModelForSeq2SeqLM.from_pretrained(
        folder, output_loading_info=True
    )
    assert not any(report.values())
    return model, transformers.AutoTokenizer.from_pretrained(folder)


@torch.no_grad()
def assert_same_ids_and_logits(ours, folder, sources=SOURCES):
    model, tokenizer = load(folder)
    prefix = getattr(model.config, "prefix", "")
    texts = [prefix + source for source in sources]
    batch = tokenizer(texts, text_target=TARGETS[: len(texts)], padding=True, return_tensors="pt")
    inputs, labels = ours.tokenizer.encode_pairs(sources, TARGETS[: len(texts)])
    assert batch.input_ids.tolist() == inputs["source_ids"].tolist()
    assert batch.labels.tolist() == labels.tolist()
    expected, logits = array(ours.model(inputs)), model(**batch).logits.numpy()
    np.testing.assert_allclose(logits[labels > 0], expected[labels > 0], atol=1e-4)
    return model


def assert_opens_as_it_was(ours, folder):
    again = kt.Translator.load(folder)
    assert bytes(again.tokenizer) == bytes(ours.tokenizer)
    for name in ("source", "target", "beam_size", "length_penalty", "length_ratio"):
        assert getattr(again, name) == getattr(ours, name)
    np.testing.assert_allclose(again.score(SOURCES, TARGETS), ours.score(SOURCES, TARGETS), 1e-5)


@pytest.mark.parametrize(("kind", "options"), [(k, x) for k, each in SHAPES.items() for x in each])
def test_each_shape_becomes_the_stock_class_that_computes_the_same(kind, options, tmp_path):
    ours = random_translator(**options)
    ours.export(tmp_path, format="transformers")
    assert type(assert_same_ids_and_logits(ours, tmp_path)).__name__ == kind
    assert_opens_as_it_was(ours, tmp_path)


@pytest.mark.parametrize("family", ["t5", "flan", "marian"])
def test_a_fine_tuned_published_model_keeps_its_prefix_and_added_pieces(family, tmp_path):
    from tests.published.checkpoints import write_marian, write_t5

    if family == "marian":
        write_marian(tmp_path / "base", [">>deu<<", ">>fra<<"], ("en", "mul"))
    else:
        write_t5(tmp_path / "base", "1.0" if family == "t5" else "1.1")
    pairs = [(f"{x} Ω", f"{y} Ω") for x, y in synthetic().train.pairs[:60]]
    settings = {"source": "en", "target": "de", "steps": 1, "valid_bleu_sentences": 1}
    places = {"initial_model": str(tmp_path / "base"), "output": tmp_path / "run"}
    ours = kt.train(kt.TrainingSettings(train=pairs, valid=pairs[:2], **settings, **places))
    assert 1 not in ours.tokenizer.encode(["Ω"])[0]
    ours.export(tmp_path / "out", format="transformers")
    model = assert_same_ids_and_logits(ours, tmp_path / "out", [x for x, _ in pairs[:5]])
    prefix = ">>deu<< " if family == "marian" else "translate English to German: "
    assert model.config.task_specific_params == {"translation_en_to_de": {"prefix": prefix}}
    assert_opens_as_it_was(ours, tmp_path / "out")


def test_a_trained_model_gives_our_greedy_text_and_survives_saving_there(translator, tmp_path):
    translator.export(folder := tmp_path / "out", format="transformers")
    model, tokenizer = load(folder)
    assert (model.generation_config.num_beams, model.generation_config.length_penalty) == (4, 0.6)
    sources = [source for source, _ in synthetic().test.pairs[:20]]
    ids = model.generate(**tokenizer(sources, padding=True, return_tensors="pt"), num_beams=1)
    expected = [x.text for x in raw_results(translator, sources, beam_size=1)]
    assert tokenizer.batch_decode(ids, skip_special_tokens=True) == expected

    for each in (model, tokenizer):
        each.save_pretrained(tmp_path / "again")
    assert_opens_as_it_was(translator, tmp_path / "again")


def test_an_untied_export_whose_stacks_were_trained_apart_is_refused(tmp_path):
    random_translator(tie_embeddings=False).export(tmp_path, format="transformers")
    model = load(tmp_path)[0]
    model.model.encoder.embed_tokens.weight.data += 1
    model.save_pretrained(tmp_path)
    with pytest.raises(kt.InputError, match="one embedding for its encoder"):
        kt.Translator.load(tmp_path)


def test_the_importer_for_any_marian_model_reads_a_post_norm_export(tmp_path):
    translator = random_translator()
    translator.export(tmp_path, format="transformers")
    config = json.loads((tmp_path / "config.json").read_text())
    del config["keras_transformer"]
    (tmp_path / "config.json").write_text(json.dumps(config))
    imported = kt.Translator.load(tmp_path)
    assert imported.tokenizer.extension.source_model
    assert imported.tokenizer.encode(SOURCES) == translator.tokenizer.encode(SOURCES)
    # That importer takes the padding and start tokens out of the softmax.
    scores = [each.score(SOURCES[:4], TARGETS[:4]) for each in (imported, translator)]
    np.testing.assert_allclose(*scores, rtol=2e-3)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"rotary": 10000}, "rotary=10000"),
        ({"learned_positions": True}, "learned_positions=True"),
        ({"key_dim": 4}, "key_dim=4"),
        ({"gated": True, "normalization": "rms"}, "gated=True and normalization='rms'"),
        ({"num_key_value_heads": 1}, "num_key_value_heads=1"),
        ({"activation": "elu"}, "activation='elu'"),
        ({"layer_norm_epsilon": 1e-6}, "layer_norm_epsilon=1e-06"),
        (T5 | {"use_bias": True}, "use_bias=True and relative_buckets"),
        (T5 | {"key_dim": 4}, "key_dim=4"),
    ],
)
def test_what_no_stock_class_computes_is_refused_by_name(options, named, tmp_path):
    with pytest.raises(kt.InputError, match=re.escape(named)):
        random_translator(**options).export(tmp_path / "out", format="transformers")
    assert not list(tmp_path.iterdir())


def test_the_card_has_the_scores_of_the_final_model_alone_and_no_path(tmp_path, run_cli):
    test = write_corpus(tmp_path, "news", synthetic().test.pairs[:3])
    ours = train(tmp_path, steps=1, test=test)
    results = json.loads((tmp_path / "run/results.json").read_text())
    assert run_cli("export", tmp_path / "run", tmp_path / "out", "--format", "transformers")[0] == 0
    card = (tmp_path / "out/README.md").read_text()
    assert yaml.safe_load(card.split("---")[1])["language"] == ["en", "de"]
    assert f"on {results['train_pairs']:,} pairs" in card and "`news.en` and `news.de`" in card
    assert f"| BLEU | {results['bleu']:.2f} | `{results['signature']}`" in card.replace("\\|", "|")
    assert str(tmp_path) not in card

    settings = json.loads((tmp_path / "run/settings.json").read_text())
    settings["options"]["initial_model"] = "hf://owner/base@v1"
    (tmp_path / "run/settings.json").write_text(json.dumps(settings))
    (checkpoint,) = (tmp_path / "run/checkpoints").glob("step-*")
    assert run_cli("export", checkpoint, tmp_path / "c", "--format", "transformers")[0] == 0
    assert "base_model: owner/base\n" in (tmp_path / "c/README.md").read_text()

    assert (
        "## Scores"
        in (ours.export(tmp_path / "a", format="transformers") / "README.md").read_text()
    )
    randomize(ours.model)
    assert (
        "Scores"
        not in (ours.export(tmp_path / "b", format="transformers") / "README.md").read_text()
    )


def test_the_code_in_the_card_runs(translator, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    card = (translator.export("it's", format="transformers") / "README.md").read_text()
    code = re.search("```python\n(.*?)```", card, re.DOTALL)[1]
    exec(code.replace("Your text.", "A dog sees a cat."), {})
    assert capsys.readouterr().out == "['Ein Hund sieht eine Katze.']\n"


def test_only_an_earlier_export_is_replaced_and_only_when_asked(translator, tmp_path):
    translator.export(tmp_path, format="transformers")
    with pytest.raises(kt.InputError, match="pass --overwrite"):
        translator.export(tmp_path, format="transformers")
    translator.export(tmp_path, format="transformers", overwrite=True)
    with pytest.raises(kt.InputError, match="only en to de"):
        kt.Translator.load(tmp_path, target="fr")
    (tmp_path / "notes.txt").write_text("Mine")
    with pytest.raises(kt.InputError, match="holds other files"):
        translator.export(tmp_path, format="transformers", overwrite=True)


def test_the_command_needs_no_framework_and_loses_nothing(tmp_path):
    code = (
        "import sys; from keras_transformer.cli.main import main\n"
        "main(['export', *sys.argv[1:], '--format', 'transformers'])\n"
        "assert not {'keras', 'torch', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, MODEL, tmp_path], check=True)
    before, after = open_model(MODEL), open_model(tmp_path)
    assert before.computes_like(after)
    assert dataclasses.replace(after.config, num_decoder_layers=None) == before.config
