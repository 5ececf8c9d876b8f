"""What training needs to know about where it runs."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from keras_transformer.core.errors import InputError
from keras_transformer.text.packing import model_batch

Result = TypeVar("Result")
# Makes a new iterator over steps, each the packed rows of all replicas.
Steps = Callable[[], Iterator[np.ndarray]]


@dataclass
class Cluster:
    """The devices of one process. TensorFlow and torch have subclasses for several processes."""

    device_names: list[str]  # Of this process.
    gpu_generation: int | None  # CUDA's major compute capability; None on a CPU.
    engine: str = "one device"
    workers: int = 1
    worker: int = 0
    strategy: Any = None  # TensorFlow's strategy, or JAX's distribution. One device needs none.

    @property
    def replicas(self) -> int:
        """The devices of all processes."""
        return len(self.device_names) * self.workers

    @property
    def is_chief(self) -> bool:
        """Whether this is the one process that writes."""
        return self.worker == 0

    def describe(self) -> str:
        """The devices in words."""
        names = ", ".join(dict.fromkeys(self.device_names))
        workers = f" in {self.workers} processes" if self.workers > 1 else ""
        return f"{self.replicas} x {names}{workers} ({self.engine})"

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        """The context in which to build and fit the model."""
        return self.strategy.scope() if self.strategy else contextlib.nullcontext()

    def dataset(self, steps: Steps) -> Any:
        """This process's share of the steps, in a form that `fit` takes."""
        return (self.batch(rows) for rows in steps())

    def batch(self, rows: np.ndarray) -> Any:
        """This process's share of one step, as the `(x, y)` that `test_on_batch` takes."""
        return model_batch(np.split(rows, self.workers)[self.worker])

    def any_worker(self, flag: bool) -> bool:
        """Whether any process passes True. It waits for all of them."""
        return flag

    def on_chief(self, work: Callable[[], Result]) -> Result | None:
        """Do `work` in the one process that writes. The others wait, and stop if it fails."""
        try:
            result = work() if self.is_chief else None
        except BaseException:
            self.any_worker(True)
            raise
        if self.any_worker(False):
            raise InputError("The first worker stopped with an error. See its output.")
        return result


def first_gpus(gpus: list[Any], devices: int | None) -> list[Any]:
    """The GPUs that `--devices` asks for."""
    if devices and devices > len(gpus):
        raise InputError(f"--devices is {devices}, but there are only {len(gpus)} GPUs. Lower it.")
    return gpus[:devices]


def devices_already_initialized_error(devices: int | None) -> InputError:
    """A backend's CPU can be split into logical devices only before its first use."""
    return InputError(
        f"Cannot make {devices} logical CPU devices, as the backend has already started. "
        "Call train before any other use of Keras."
    )
