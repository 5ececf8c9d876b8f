"""Each contestant runs in a process of its own, one after another, and reports in JSON."""

import json
import os
import platform
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Figures = dict[str, Any]


def in_own_process(
    function: Callable[..., Figures],
    *arguments: Any,
    backend: str = "torch",
    python: str | None = None,
    keeps_memory: bool = True,
) -> Figures:
    """Call `function` in a new process. If it fails, the result is `{"failed": message}`.

    With `keeps_memory`, the process gets the allocator settings of our commands, whichever
    contestant it runs.
    """
    module = f"benchmarks.{Path(function.__code__.co_filename).stem}"
    code = (
        f"import json, sys; from {module} import {function.__name__} as function; "
        "print('\\n' + json.dumps(function(*json.loads(sys.argv[1]))))"
    )
    if keeps_memory:
        code = (
            f"from keras_transformer.core import allocator; allocator.keep_freed_memory(); {code}"
        )
    done = subprocess.run(
        [python or sys.executable, "-c", code, json.dumps(arguments, default=str)],
        env={"TF_CPP_MIN_LOG_LEVEL": "3", **os.environ, "KERAS_BACKEND": backend},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        return {"failed": (done.stderr.strip().splitlines() or [f"status {done.returncode}"])[-1]}
    return json.loads(done.stdout.splitlines()[-1])


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median time of `work`."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def device() -> str:
    """The kind of device in use. Without its CUDA build, a framework silently uses the CPU."""
    return "CPU" if _peak_gpu_megabytes() is None else "GPU"


def peak_megabytes() -> int:
    """The peak memory of the GPU if this process has used one, and otherwise of the process."""
    if (peak := _peak_gpu_megabytes()) is not None:
        return peak
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (
        20 if sys.platform == "darwin" else 10
    )


def _peak_gpu_megabytes() -> int | None:
    torch, jax, tensorflow = map(sys.modules.get, ("torch", "jax", "tensorflow"))
    backend = os.environ.get("KERAS_BACKEND")
    if backend == "torch" and torch and torch.cuda.is_initialized():
        return torch.cuda.max_memory_allocated() >> 20
    if backend == "jax" and jax and jax.default_backend() == "gpu":
        return jax.devices()[0].memory_stats()["peak_bytes_in_use"] >> 20
    if backend == "tensorflow" and tensorflow and tensorflow.config.get_visible_devices("GPU"):
        return tensorflow.config.experimental.get_memory_info("GPU:0")["peak"] >> 20
    return None


def print_machine() -> None:
    """Print the line that heads a benchmark."""
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")


def print_row(name: str, figures: Figures) -> None:
    """Print one contestant's figures."""

    def text(value: Any) -> str:
        if isinstance(value, int | float):
            return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
        return str(value)

    print(f"{name:<27} " + "; ".join(f"{k} {text(v)}" for k, v in figures.items()), flush=True)
