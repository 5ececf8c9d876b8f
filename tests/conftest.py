import gc
import os
import tempfile

import pytest

from keras_transformer.core import gpus
from keras_transformer.core.backend import start_backend, take_over_process

CACHE = tempfile.TemporaryDirectory()
# Published weights stay in the user's own cache, so that they are downloaded once.
user_cache = os.environ.get("XDG_CACHE_HOME", "~/.cache")
os.environ.setdefault("HF_HOME", f"{user_cache}/huggingface")
os.environ["XDG_CACHE_HOME"] = CACHE.name
ON_GPU = bool(os.environ.get("KERAS_TRANSFORMER_TEST_GPU"))  # By `make test-gpu`.
# The models are tiny, so compiling them takes far longer than running them.
QUICK_COMPILING = (
    "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true "
    "--xla_cpu_parallel_codegen_split_count=1"
)
if not ON_GPU:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    os.environ.setdefault("XLA_FLAGS", QUICK_COMPILING)
gc.set_threshold(50_000)  # Importing and tracing make millions of objects that stay alive.
take_over_process()
BACKEND = start_backend()

# Two logical devices, for the tests of replicas. They must exist before the backend first runs.
if BACKEND == "tensorflow":
    import tensorflow as tf

    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
elif BACKEND == "jax":
    import jax

    jax.config.update("jax_num_cpu_devices", 2)
else:
    import torch

    torch.set_num_threads(1)  # Faster on such small models, above all beside another test run.
    os.environ["OMP_NUM_THREADS"] = "1"


def pytest_sessionstart():
    if ON_GPU and not gpus.is_in_use(BACKEND):
        pytest.exit(f"{BACKEND} finds no GPU, so nothing was tested. See docs/install.md.", 1)


def pytest_addoption(parser):
    parser.addoption("--backend-free-on", default="torch", help="the backend for those tests")


@pytest.hookimpl(tryfirst=True)  # Before `-m` reads the marks.
def pytest_collection_modifyitems(config, items):
    def belongs_here(item):
        if item.get_closest_marker("backend_free"):
            return config.getoption("backend_free_on") == BACKEND
        marker = item.get_closest_marker("only_on")
        return marker is None or BACKEND in marker.args

    for item in items:
        if any(BACKEND in marker.args for marker in item.iter_markers("slow_on")):
            item.add_marker("slow")
    config.hook.pytest_deselected(items=[item for item in items if not belongs_here(item)])
    items[:] = filter(belongs_here, items)


@pytest.fixture(scope="module", autouse=True)
def survivors_are_not_collected_again():
    """Keras collects garbage for each layer that it quantises, which would walk all frameworks."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def translator():
    import keras_transformer as kt
    from tests.helpers import MODEL

    return kt.Translator.load(MODEL)


@pytest.fixture
def run_cli(capsys, monkeypatch):
    """Run `keras-transformer` in this process. Gives (status, stdout, stderr)."""
    import io

    from keras_transformer.cli.main import main

    def run(*arguments, stdin=b""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capsys.readouterr()
        try:
            main([str(argument) for argument in arguments])
            status = 0
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run
