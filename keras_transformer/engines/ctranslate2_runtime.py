"""Loading a model into CTranslate2, on the device and with the threads that suit the work."""

import contextlib
import ctypes
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from keras_transformer.core import cpus
from keras_transformer.core.errors import warn
from keras_transformer.engines import forks
from keras_transformer.engines.ctranslate2_library import import_ctranslate2
from keras_transformer.storage.converted_folder import WEIGHTS, ConvertedModel

# A larger model is loaded only once, because one batch of it already keeps all cores busy.
_MOST_BYTES_TO_LOAD_TWICE = 2**30


class Runtime:
    """One model, in up to two of CTranslate2's translators.

    CTranslate2 fixes a translator's threads when it loads the weights. A few sentences are fastest
    when all cores share one batch, and many are fastest with a batch for each core. So a second
    translator is loaded when a large job first needs it.

    Attributes:
        shared: The translator that uses all cores, or the GPU, for one batch.
        lanes: How many batches can run at once.
    """

    def __init__(self, folder: Path, in_int8: bool = False) -> None:
        # CTranslate2's "default" is the type in which the weights are stored.
        self._compute_type = "int8" if in_int8 else "default"
        self._library = import_ctranslate2(str(folder))
        forks.check_not_forked("ctranslate2")
        self._folder, self._version = folder.resolve(), _version_of(folder)
        try:
            self.shared = self._load_on_gpu() or self._load("cpu", intra_threads=cpus.count())
        except (RuntimeError, ValueError, MemoryError, IndexError) as error:
            raise ConvertedModel.damage_error(folder, error) from error
        is_small = (folder / WEIGHTS).stat().st_size <= _MOST_BYTES_TO_LOAD_TWICE
        self.lanes = cpus.count() if is_small and self.shared.device == "cpu" else 1
        self._second: Any = self.shared if self.lanes == 1 else None
        self._loading, self._process = threading.Lock(), os.getpid()

    def __del__(self, getpid: Any = os.getpid) -> None:  # At exit, `os` may be gone.
        # A translator's destructor waits for its threads, which a forked process does not have. So
        # that process keeps the translators for ever, and can exit.
        if getattr(self, "_process", None) not in (None, getpid()):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object((self.shared, self._second)))

    def _load(self, device: str, **threads: int) -> Any:
        # Load in a temporary thread, because the OpenMP threads that loading starts live as long as
        # their caller. If OpenMP has more threads than cores, a single sentence is far slower.
        with ThreadPoolExecutor(1) as loader:
            options = {"compute_type": self._compute_type, **threads}
            loading = loader.submit(self._library.Translator, str(self._folder), device, **options)
            return loading.result()

    def _load_on_gpu(self) -> Any:
        """A translator on the GPU, or None if there is no GPU that CTranslate2 can use."""
        if not self._library.get_cuda_device_count():
            return None
        try:
            translator = self._load("cuda")
            # CTranslate2 looks for cuBLAS only when it first translates.
            translator.translate_batch([["<unk>"]], max_decoding_length=1)
        except (RuntimeError, ValueError) as error:
            warn(
                f"CTranslate2 cannot use the GPU ({error}), and runs on the CPU. On a GPU it needs "
                "the cuBLAS library of CUDA 12, in a folder of LD_LIBRARY_PATH."
            )
            return None
        return translator

    def side_by_side(self) -> Any:
        """The translator that runs one batch on each core.

        It is `shared` if the folder's weights were replaced, or cannot be loaded again.
        """
        with self._loading:
            if self._second is None:
                self._second = self.shared
                with contextlib.suppress(OSError, RuntimeError, ValueError):
                    second = self._load("cpu", inter_threads=self.lanes, intra_threads=1)
                    if _version_of(self._folder) == self._version:
                        self._second = second
            return self._second


def _version_of(folder: Path) -> tuple[int, ...]:
    """A value that changes when the folder's weights are replaced."""
    status = (folder / WEIGHTS).stat()
    return status.st_ino, status.st_size, status.st_mtime_ns
