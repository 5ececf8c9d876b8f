"""Starting Keras quietly, on a backend that is installed."""

import contextlib
import importlib.util
import json
import logging
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from keras_transformer.core import allocator, gpus
from keras_transformer.core.errors import InputError

BACKENDS = ("tensorflow", "jax", "torch")
PRECISIONS = ("auto", "float32", "mixed_float16", "mixed_bfloat16")
_HIDES_LOGS = threading.Event()


def start_backend() -> str:
    """Import Keras, and return its backend's name."""
    gpus.let_memory_grow()
    if "keras" not in sys.modules:
        _choose_backend()
    with without_start_up_noise():
        import keras

    if "tensorflow" in sys.modules and _HIDES_LOGS.is_set():
        logging.getLogger("tensorflow").setLevel(logging.ERROR)
    return keras.backend.backend()


def enable_compilation_cache(folder: Path) -> None:
    """Let JAX reuse what an earlier process compiled, unless the user has set that up."""
    import jax

    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        if jax.config.jax_compilation_cache_dir is None:
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def take_over_process() -> None:
    """Tune the allocator and hide the frameworks' logs, which only a command may do.

    Users who want those logs set TF_CPP_MIN_LOG_LEVEL=0.
    """
    allocator.keep_freed_memory()
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "3":
        _HIDES_LOGS.set()


@contextlib.contextmanager
def without_start_up_noise() -> Iterator[None]:
    """In a command, drop what TensorFlow writes to stderr before it has read its log level."""
    if not _HIDES_LOGS.is_set() or sys.__stderr__ is None:
        yield
        return
    sys.__stderr__.flush()
    original = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)


def _choose_backend() -> None:
    installed = [name for name in BACKENDS if importlib.util.find_spec(name)]
    chosen = os.environ.get("KERAS_BACKEND")
    if chosen and chosen not in BACKENDS:
        raise InputError(f"KERAS_BACKEND is {chosen!r}. Set it to one of: {', '.join(BACKENDS)}.")
    if chosen and chosen not in installed:
        raise InputError(
            f"KERAS_BACKEND is {chosen!r}, which is not installed. Run: pip install {chosen}"
        )
    if not installed:
        raise InputError(f"Keras needs a backend. Install one of: {', '.join(BACKENDS)}.")
    if not chosen and _backend_in_keras_json() not in installed:  # Keras's import would fail.
        os.environ["KERAS_BACKEND"] = installed[0]


def _backend_in_keras_json() -> str:
    path = Path(os.environ.get("KERAS_HOME", "~/.keras"), "keras.json").expanduser()
    with contextlib.suppress(OSError, ValueError, KeyError):
        return json.loads(path.read_bytes())["backend"]
    return "tensorflow"
