"""The public interface: what each release offered, and the commands' work from Python."""

import ast
import dataclasses
import inspect
import json
import operator
import re

import pytest

import keras_transformer as kt
from keras_transformer.core.config import SearchSettings
from tests.helpers import ROOT, STORED, backend_free, synthetic, training_options, write_corpus

pytestmark = backend_free


def released(kind):
    for path in sorted(STORED.parent.glob("*/interface.json")):
        for name, words in json.loads(path.read_text())[kind].items():
            if not name.startswith("CachedDecoder"):  # The changelog has its upgrading step.
                yield pytest.param(name, words, id=f"{path.parent.name} {name}")


@pytest.mark.parametrize(("name", "signature"), list(released("calls")))
def test_a_released_call_keeps_its_arguments_their_order_and_their_defaults(name, signature):
    present = inspect.signature(operator.attrgetter(name)(kt)).parameters
    positional = [
        n for n, p in present.items() if p.kind == p.POSITIONAL_OR_KEYWORD and n != "self"
    ]
    arguments = re.findall(r"(\*?)(\w+)(?:=(\S+))?", signature)
    for position, (keyword_only, argument, default) in enumerate(arguments):
        assert argument in present and (keyword_only or positional[position] == argument)
        now = present[argument].default
        # These now follow the model. The changelog has their upgrading steps.
        is_corrected = argument in ("split_sentences", "keep_markup", "precision") and now is None
        if now is None and default != "None":  # None now stands for the search of the model folder.
            now = getattr(SearchSettings, argument, None)
        assert not default or is_corrected or repr(now) == default
    required = {n for n, p in present.items() if p.default is p.empty and "VAR" not in p.kind.name}
    assert required <= {"self", *(argument for _, argument, default in arguments if not default)}


@pytest.mark.parametrize(("command", "flags"), list(released("flags")))
def test_a_command_keeps_its_released_flags(command, flags, run_cli):
    shown = re.findall(r"-[\w-]+", run_cli(command, "--help")[1])
    assert set(flags.split()) <= set(shown)


def test_no_recipe_imports_an_inner_module():
    for path in (ROOT / "recipes").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert "keras_transformer." not in ast.unparse(node), path
            elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "kt":
                assert node.attr in kt.__all__, path


def test_the_config_is_frozen_and_has_the_models_own_defaults():
    config = kt.TransformerConfig(9)
    with pytest.raises(dataclasses.FrozenInstanceError):
        config.num_layers = 1
    arguments = inspect.signature(kt.Transformer.__init__).parameters
    defaults = {name: arguments[name].default for name in vars(config)}
    assert vars(config) == defaults | {"vocabulary_size": 9}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"num_layers": 0}, "num_layers must be at least 1"),
        ({"hidden_dim": 8.5}, "hidden_dim must be a whole number"),
        ({"num_heads": None}, "num_heads must be a whole number"),
        ({"num_heads": 7}, "multiple of num_heads"),
        ({"attention_dropout": 1}, "attention_dropout must be"),
        ({"max_length": 1}, "max_length must be at least 2"),
    ],
)
def test_a_config_is_checked_when_it_is_made(change, message):
    with pytest.raises(kt.InputError, match=message):
        dataclasses.replace(kt.TransformerConfig(9), **change)


def test_evaluate_gives_the_commands_json(run_cli, tmp_path):
    references = [target for _, target in synthetic().test.pairs[:20]]
    translations = [line.replace("der", "die") for line in references]
    ours, theirs = write_corpus(tmp_path, "x", list(zip(translations, references, strict=True)))
    _, output, _ = run_cli(
        "evaluate", "--hypotheses", ours, "--references", theirs, "--target", "de", "--json"
    )
    assert kt.evaluate(iter(translations), references, target="de") == json.loads(output)


def test_a_three_letter_code_scores_like_its_two_letter_one():
    texts = ["Der EU-Gipfel ist heute zu Ende."], ["Der EU-Rat ist heute zu Ende."]
    de, deu, en = (kt.evaluate(*texts, target=code) for code in ("de", "deu_Latn", "en"))
    assert de == deu != en


def test_a_datasets_splits_go_into_the_settings(tmp_path):
    options = training_options(tmp_path, steps=1)
    write_corpus(tmp_path, "test", synthetic().test.pairs[:2])
    splits = kt.datasets.wmt14("de", data_dir=str(tmp_path))
    assert list(splits.test) == synthetic().test.pairs[:2]
    kt.train(kt.TrainingSettings(**(options | splits._asdict())))
    assert json.loads((tmp_path / "run/results.json").read_text())["sentences"] == 2


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda *_: kt.datasets.wmt14("en"), '"de" or "fr"'),
        (lambda _, path: kt.datasets.multi30k("de", data_dir=path), "neither train.en nor"),
        (lambda *_: kt.evaluate(["a"], ["a", "b"], target="de"), "1 translations and 2 references"),
        (lambda *_: kt.evaluate("a", "a", target="de"), "Wrap a single sentence"),
        (lambda *_: kt.evaluate(["a"], [5], target="de"), "Item 1 of references is int"),
        (lambda *_: kt.evaluate(["a"], ["a"], target=None), "Give a language code"),
        (lambda t, path: t.export(path, format="onnx"), "saved-model, ctranslate2"),
        (lambda t, path: t.export(path, quantization="int8"), "quantization does not apply"),
        (lambda t, path: t.export(path, n_best=9), "Raise the beam size"),
        (lambda t, path: t.export(path, format="ctranslate2", quantization="int4"), "Pass int8"),
        (
            lambda t, path: kt.Translator(t.model, t.tokenizer, ensemble=[t.model]).export(path),
            "one by one",
        ),
    ],
)
def test_mistakes_are_named(mistake, message, translator, tmp_path):
    with pytest.raises(kt.InputError, match=message):
        mistake(translator, tmp_path)
    assert not list(tmp_path.iterdir())
