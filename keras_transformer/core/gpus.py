"""Taking no more of a machine's GPUs than the work needs, and noticing those that go unused."""

import contextlib
import os
import sys
from pathlib import Path

from keras_transformer.core.errors import warn

# NVIDIA's driver has an entry here for each GPU.
_DRIVER = Path("/proc/driver/nvidia/gpus")
_CUDA_BUILDS = {
    "tensorflow": "pip install 'tensorflow[and-cuda]'",
    "jax": "pip install 'jax[cuda12]'",
    "torch": "pip install --force-reinstall torch",
}


def let_memory_grow() -> None:
    """Allocate GPU memory on demand. By default TensorFlow takes nearly all of it, and JAX 75%."""
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def keep_first(count: int, backend: str) -> None:
    """Hide all but the first `count` GPUs, unless the backend has already initialised them.

    torch needs nothing here, because a torch process uses only one GPU.
    """
    with contextlib.suppress(RuntimeError):
        if backend == "tensorflow":
            config = sys.modules["tensorflow"].config
            config.set_visible_devices(config.get_visible_devices("GPU")[:count], "GPU")
        elif backend == "jax" and on_machine():
            config = sys.modules["jax"].config
            if config.values["jax_cuda_visible_devices"] == "all":
                config.update("jax_cuda_visible_devices", ",".join(map(str, range(count))))


def warn_if_unused(backend: str) -> None:
    """Warn if the machine has a GPU that the user has not hidden, but the backend sees none."""
    if is_offered() and not os.environ.get("JAX_PLATFORMS") and not is_in_use(backend):
        warn(
            f"This machine has an NVIDIA GPU, but {backend} cannot use it, and runs on the CPU. "
            f"For its CUDA build, run: {_CUDA_BUILDS[backend]}"
        )


def is_offered() -> bool:
    """Whether the machine has an NVIDIA GPU that the user has not hidden."""
    return on_machine() and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")


def on_machine() -> bool:
    """Whether the machine has an NVIDIA GPU."""
    return any(_DRIVER.glob("*"))


def is_in_use(backend: str) -> bool:
    """Whether the backend, which has been imported, has a GPU."""
    framework = sys.modules[backend]
    if backend == "tensorflow":
        return bool(framework.config.list_physical_devices("GPU"))
    if backend == "jax":
        return framework.default_backend() != "cpu"
    return framework.cuda.is_available()
