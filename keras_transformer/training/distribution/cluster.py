"""What training needs to know about where it runs. As it stands, one device in one process."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from keras_transformer.data.packing import model_batch
from keras_transformer.errors import InputError

Result = TypeVar("Result")
# Makes a new iterator over steps, each the packed rows of all replicas.
Steps = Callable[[], Iterator[np.ndarray]]


@dataclass
class Cluster:
    device_names: list[str]  # Of this process.
    gpu_generation: int | None  # CUDA's major compute capability; None on a CPU.
    engine: str = "one device"
    workers: int = 1
    worker: int = 0

    @property
    def replicas(self) -> int:
        return len(self.device_names) * self.workers

    @property
    def is_chief(self) -> bool:
        return self.worker == 0

    def describe(self) -> str:
        names = ", ".join(dict.fromkeys(self.device_names))
        workers = f" in {self.workers} processes" if self.workers > 1 else ""
        return f"{self.replicas} x {names}{workers} ({self.engine})"

    def precision(self, asked: str) -> str:
        if asked != "auto":
            return asked
        if self.gpu_generation is None:
            return "float32"
        return "mixed_bfloat16" if self.gpu_generation >= 8 else "mixed_float16"

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext()

    def dataset(self, steps: Steps) -> Any:
        """This process's share of the steps, in a form that `fit` takes."""
        return (model_batch(np.split(rows, self.workers)[self.worker]) for rows in steps())

    def anyone(self, vote: bool) -> bool:
        """Whether any process votes yes. It waits until all have voted."""
        return vote

    def on_chief(self, work: Callable[[], Result]) -> Result | None:
        """Do `work` in the one process that writes. The others wait, and stop if it fails."""
        try:
            result = work() if self.is_chief else None
        except BaseException:
            self.anyone(True)
            raise
        if self.anyone(False):
            raise InputError("The first worker stopped with an error. See its output.")
        return result


def first_gpus(gpus: list[Any], devices: int | None) -> list[Any]:
    if devices and devices > len(gpus):
        raise InputError(f"--devices is {devices}, but there are only {len(gpus)} GPUs. Lower it.")
    return gpus[:devices]


def too_late(devices: int | None) -> InputError:
    return InputError(
        f"Cannot make {devices} logical CPU devices, as the backend has already started. "
        "Call train before any other use of Keras."
    )
