import ast
import doctest
import json
import operator
import os
import re
import subprocess
import sys
import tomllib

import keras
import pytest

import keras_transformer as kt
from keras_transformer.core import backend
from tests.helpers import MODEL, ROOT, STORED, backend_free, train_arguments

PACKAGE = ROOT / "keras_transformer"
# A part imports only from those before it.
ORDER = """core layers generation model text formats storage engines export translation training
    datasets server cli __main__""".split()


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", input="A dog sees a cat.")
    assert done.returncode == 0, done.stderr
    return done


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@backend_free
def test_parts_import_one_way_and_only_public_keras():
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for name in imports_of(path):
            package, used = [*name.split("."), ""][:2]
            assert (package, used) != ("keras", "src"), path
            assert part not in ("text", "formats") or package != "keras", path
            if package == "keras_transformer" and used != "__version__":
                assert ORDER.index(used) <= ORDER.index(part), f"{path} imports {name}"


def public_names():
    names = {*kt.__all__, *(f"datasets.{name}" for name in kt.datasets.__all__)} - {"datasets"}
    for name in sorted(names):
        yield pytest.param(name, marks=[backend_free] * (name in ("train", "run_recipe")))


@pytest.mark.slow_on("jax")
@pytest.mark.parametrize("name", list(public_names()))
def test_each_public_name_has_an_example_that_uses_it_and_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [])  # An example may replace it.
    member, runner = operator.attrgetter(name)(kt), doctest.DocTestRunner()
    own, *of_methods = doctest.DocTestFinder(exclude_empty=False).find(member)
    assert member.__name__ in "".join(example.source for example in own.examples)
    assert not any(runner.run(each).failed for each in (own, *of_methods))


@backend_free
def test_only_a_command_tunes_the_allocator_and_hides_logs():
    python(
        "import os, sys; from keras_transformer.core import allocator\n"
        "calls = []; allocator.keep_freed_memory = lambda: calls.append(1)\n"
        "del os.environ['TF_CPP_MIN_LOG_LEVEL']; import keras_transformer as kt\n"
        "kt.Translator.load(sys.argv[1]).translate(['A dog.'])\n"
        "assert not calls and os.environ.get('TF_CPP_MIN_LOG_LEVEL') != '3'\n"
        "from keras_transformer.cli.main import main; main(['translate', sys.argv[1]])\n"
        "assert calls",
        MODEL,
    )


@backend_free
@pytest.mark.parametrize(
    ("in_keras_json", "expected"), [("torch", None), ("jax", None), ("tensorflow", "jax")]
)
def test_without_tensorflow_the_backend_of_keras_json_is_kept(
    in_keras_json, expected, tmp_path, monkeypatch
):
    (tmp_path / "keras.json").write_text(json.dumps({"backend": in_keras_json}))
    monkeypatch.setattr(os, "environ", {"KERAS_HOME": str(tmp_path)})
    monkeypatch.setattr("importlib.util.find_spec", lambda name: name != "tensorflow")
    backend._choose_backend()
    assert os.environ.get("KERAS_BACKEND") == expected


@backend_free
def test_the_layers_know_no_export_and_ask_for_the_backend_in_two_files():
    texts = {path.name: path.read_text("utf-8") for path in (PACKAGE / "layers").glob("*.py")}
    assert not [x for x in texts if re.search("export|SavedModel|serving|server", texts[x], re.I)]
    assert {x for x in texts if "backend.backend()" in texts[x]} == {"kernels.py", "chunks.py"}


@backend_free
def test_help_and_scoring_load_no_backend():
    python(
        "import sys, contextlib; from keras_transformer.cli.main import main\n"
        "with contextlib.suppress(SystemExit): main(['train', '--help'])\n"
        "path = sys.argv[1]\n"
        "main(['evaluate', '--hypotheses', path, '--references', path, '--target=de'])\n"
        "assert not {'keras', 'tensorflow', 'jax', 'torch'} & set(sys.modules)",
        STORED / "text/valid.de",
    )


@pytest.mark.slow
@pytest.mark.only_on("jax")
@pytest.mark.parametrize(
    "imports",
    [
        "keras_transformer, keras",
        "keras, keras_transformer",
        "keras_transformer.layers.block, keras",
        "keras_transformer.generation.generator, keras",
    ],
)
def test_importing_the_package_is_enough_to_load_a_model(imports):
    python(
        f"import sys, {imports}; keras.saving.load_model(sys.argv[1], compile=False)",
        STORED / "transformer.keras",
    )


@pytest.mark.slow_on("jax")
@pytest.mark.only_on("jax", "torch")
def test_one_backend_alone_trains_and_translates(tmp_path):
    absent = {"tensorflow", "tensorflow_text", "jax", "torch", "matplotlib", "tensorboardX"}
    absent.remove(keras.backend.backend())
    done = python(
        "import os, sys; from importlib.machinery import PathFinder; find = PathFinder.find_spec\n"
        f"PathFinder.find_spec = lambda name, *more: None if name in {absent} "
        "else find(name, *more)\n"
        "del os.environ['KERAS_BACKEND']; from keras_transformer.cli.main import main\n"
        "main(sys.argv[2:]); main(['translate', sys.argv[1]])",
        MODEL,
        *train_arguments(tmp_path, steps=2),
    )
    assert done.stdout.endswith("Ein Hund sieht eine Katze.\n")
    assert "pip install matplotlib" in done.stderr


@backend_free
def test_the_oldest_environment_and_the_install_page_follow_pyproject():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    oldest = (ROOT / "tests/oldest-requirements.txt").read_text().replace(".*", "").split()
    for requirement in project["dependencies"]:
        assert re.split("[;,]", requirement)[0].replace(">=", "==") in oldest
    names = [re.split("[>;]", requirement)[0] for requirement in project["dependencies"]]
    without_tensorflow = " ".join(names[: names.index("matplotlib")])
    assert without_tensorflow in (ROOT / "docs/install.md").read_text(encoding="utf-8")
