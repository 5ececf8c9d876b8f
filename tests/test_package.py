import ast
import doctest
import inspect
import re
import subprocess
import sys
import tomllib

import keras
import pytest

import keras_transformer as kt
from tests.helpers import MODEL, ROOT, STORED, backend_free, train_arguments

PACKAGE = ROOT / "keras_transformer"
# A part imports only from those before it.
ORDER = (
    "errors files tokens languages config presets gpus allocator backend layers generation "
    "model data datasets model_folder run_folder converted_folder published loading text "
    "attention decoding evaluation export translator training cli __main__"
).split()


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
            assert (part, package) != ("data", "keras"), path
            if package == "keras_transformer" and used != "__version__":
                assert ORDER.index(used) <= ORDER.index(part), f"{path} imports {name}"


@pytest.mark.slow_on("jax")
@pytest.mark.parametrize("name", kt.__all__)
def test_public_names_are_documented_with_examples_that_run(name):
    member = getattr(kt, name)
    assert member.__doc__
    assert f"kt.{name}" in (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert not doctest.testmod(inspect.getmodule(member)).failed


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
