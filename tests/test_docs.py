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
from keras_transformer.generation.options import GenerationOptions
from tests.helpers import MODEL, ROOT, backend_free, training_options

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
# The methods whose arguments the reference must list, beside those of each constructor.
METHODS = {
    "Generator": "generate stream",
    "Repository": "has read json tensors",
    "Tokenizer": "train load save encode encode_sources decode pieces encode_pairs",
    "Transformer": "from_preset make_block encode decode generate",
    "Translator": " ".join(name for name in vars(kt.Translator) if name[0] != "_"),
}
UNDOCUMENTED_ARGUMENTS = {"self", "kwargs", "name", "options"}
OPTIONAL = ("keras_nlp", "tensorflow_serving", "ctranslate2", "transformers")


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", PAGES[page].read_text("utf-8"), re.DOTALL)


def programs():
    """A page's blocks run as one program, but for those that need another package or the hub."""
    for page in PAGES:
        plain = ""
        for block in blocks(page, "python"):
            if "hf://" in block:
                marks = [pytest.mark.slow, pytest.mark.published, backend_free]
                yield pytest.param(block, None, id=f"{page} with the hub", marks=marks)
            elif needs := next((name for name in OPTIONAL if name in block), None):
                yield pytest.param(
                    block,
                    needs,
                    id=f"{page} with {needs}",
                    marks=[backend_free] * (needs in ("ctranslate2", "transformers")),
                )
            else:
                plain += block
        if plain:
            where = pytest.mark.only_on("tensorflow") if "tf.function" in plain else backend_free
            yield pytest.param(plain, None, id=page, marks=where)


@pytest.mark.parametrize(("code", "needs"), list(programs()))
def test_the_python_runs(code, needs, tmp_path, monkeypatch, run_cli):
    if needs:
        pytest.importorskip(needs, exc_type=ImportError)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(MODEL, "runs/en-de")
    training_options(tmp_path)
    if needs == "ctranslate2":
        assert run_cli("export", "runs/en-de", "converted", "--format", "ctranslate2")[0] == 0
    if needs == "transformers":
        assert run_cli("export", "runs/en-de", "my-model", "--format", "transformers")[0] == 0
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
            assert anchor in [heading.replace(" ", "-").replace("'", "") for heading in headings], (
                link
            )


@backend_free
@pytest.mark.parametrize("name", kt.__all__)
def test_the_reference_names_every_argument_in_the_section_of_its_owner(name):
    sections = re.split("^#+ ", PAGES["reference.md"].read_text("utf-8"), flags=re.MULTILINE)
    owner = rf"`kt\.{name}\b"
    found = [x for x in sections if re.search(owner, x.partition("\n")[0])]
    found = found or [x for x in sections if re.search(owner, x)]
    words = set(re.findall(r"\w+", " ".join(re.findall("`([^`]+)`", found[0]))))
    member = getattr(kt, name)
    functions = [member] if inspect.isfunction(member) else []
    if name not in ("TrainingSettings", "Transformer", "TokenModel") and inspect.isclass(member):
        functions += filter(inspect.isfunction, [member.__init__])
    for method in METHODS.get(name, "").split():
        assert method in words
        functions += filter(callable, [getattr(member, method)])  # A property has no arguments.
    arguments = {x for each in functions for x in inspect.signature(each).parameters}
    if name == "Generator":
        arguments |= vars(GenerationOptions()).keys()
    assert arguments - UNDOCUMENTED_ARGUMENTS <= words


@backend_free
def test_generation_with_a_gpt_and_with_a_speech_model_takes_ten_lines_at_most():
    examples = [x for x in blocks("generating.md", "python") if "kt.Generator(" in x]
    assert len(examples) >= 2 and all(len(x.splitlines()) <= 10 for x in examples[:2])
    assert "encoder_sequence" in examples[1]
