"""The recipes that build other models from the layers, in short runs."""

import re
import runpy

import pytest

from tests.helpers import ROOT, synthetic, write_corpus

pytestmark = pytest.mark.slow


@pytest.fixture
def run_recipe(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.syspath_prepend(ROOT / "recipes")
        monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
        names = runpy.run_path(str(ROOT / "recipes" / name))
        return names, capsys.readouterr().out

    return run


@pytest.fixture
def captions(tmp_path):
    for stem, pairs in (
        ("train", slice(2400)),
        ("val", slice(1)),
        ("test_2016_flickr", slice(-150, None)),
    ):
        write_corpus(tmp_path, stem, synthetic().train.pairs[pairs])
    return "--data-dir", tmp_path, "--epochs", 5


def perplexities(output):
    return map(float, re.search(r": ([\d.]+); of a bigram model: ([\d.]+)", output).groups())


def test_the_language_model_learns_and_its_cached_search_follows_it(run_recipe, captions):
    names, output = run_recipe("language_model.py", *captions, "--epochs", 8)
    ours, bigram = perplexities(output)
    assert ours < bigram and re.search(r"^A dog \w+ .*\.$", output, re.MULTILINE)
    assert names["bigram_table"](names["captions"]).sum(axis=1) == pytest.approx(1)


def test_the_masked_language_model_learns(run_recipe, captions):
    names, output = run_recipe("masked_language_model.py", *captions)
    assert next(perplexities(output)) < names["tokenizer"].vocabulary_size / 8


def test_the_vision_transformer_learns(run_recipe):
    pytest.importorskip("sklearn")
    _, output = run_recipe("vision_transformer.py", "--epochs", 5)
    assert float(re.search(r"Held-out accuracy: ([\d.]+)%", output)[1]) > 70
