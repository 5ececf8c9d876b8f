"""The code in the README and the docs runs, their commands parse, and their links exist."""

import argparse
import inspect
import re
import shlex
import shutil

import pytest

import keras_transformer as kt
from keras_transformer.cli.main import build_parser
from keras_transformer.cli.recipe import recipe_parser
from tests.helpers import MODEL, ROOT, backend_free, training_options

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
OPTIONAL = ("keras_nlp", "tensorflow_serving", "ctranslate2")


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", PAGES[page].read_text("utf-8"), re.DOTALL)


def programs():
    """A page's blocks run as one program, but for those that need an optional package."""
    for page in PAGES:
        plain = ""
        for block in blocks(page, "python"):
            if needs := next((name for name in OPTIONAL if name in block), None):
                yield pytest.param(
                    block,
                    needs,
                    id=f"{page} with {needs}",
                    marks=[backend_free] * (needs == "ctranslate2"),
                )
            else:
                plain += block
        if plain:
            yield pytest.param(plain, None, id=page, marks=backend_free)


@pytest.mark.parametrize(("code", "needs"), list(programs()))
def test_the_python_runs(code, needs, tmp_path, monkeypatch, run_cli):
    if needs:
        pytest.importorskip(needs, exc_type=ImportError)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(MODEL, "runs/en-de")
    training_options(tmp_path)
    if needs == "ctranslate2":
        assert run_cli("export", "runs/en-de", "converted", "--format", "ctranslate2")[0] == 0
    exec(code, {})


@backend_free
@pytest.mark.parametrize("page", PAGES)
def test_the_commands_parse_and_the_links_exist(page):
    for line in "".join(blocks(page, "bash")).splitlines():
        words = shlex.split(line, comments=True)
        if "keras-transformer" in words:
            build_parser().parse_args(words[words.index("keras-transformer") + 1 :])
        elif words[:2] == ["python", "recipes/wmt_en_de.py"]:
            recipe_parser(argparse.ArgumentParser()).parse_args(words[2:])
    for link, anchor in re.findall(
        r"\]\((?!http)([^)#]+)#?([^)]*)\)", PAGES[page].read_text("utf-8")
    ):
        target = PAGES[page].parent / link
        assert target.exists(), link
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [heading.replace(" ", "-") for heading in headings], link


@backend_free
def test_the_reference_names_every_argument():
    reference = PAGES["reference.md"].read_text("utf-8")
    methods = [getattr(kt.Translator, name) for name in vars(kt.Translator) if name[0] != "_"]
    classes = (kt.MultiHeadAttention, kt.TransformerEncoder, kt.PositionalEmbedding, kt.Transformer)
    classes += (kt.PositionalEncoding, kt.RelativePositionBias)
    for member in (
        *methods,
        *(each.__init__ for each in classes),
        kt.CachedDecoder,
        kt.beam_search,
    ):
        names = set(inspect.signature(member).parameters) - {"self", "kwargs", "trainable"}
        assert not [name for name in names if name not in reference]
