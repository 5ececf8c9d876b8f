"""Facts about the machine's processor that decide how to run a model on it."""

import contextlib
import os
from pathlib import Path

_CPU_INFO = Path("/proc/cpuinfo")
_BFLOAT16_FLAGS = {"amx_bf16": "AMX", "avx512_bf16": "AVX512-BF16"}  # The faster one is first.


def count() -> int:
    """The number of cores that this process may use. OMP_NUM_THREADS can lower it."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(limit) or cores) if limit.isdecimal() else cores


def bfloat16_instructions() -> str | None:
    """The name of the processor's instructions for bfloat16 products, if Linux reports any."""
    with contextlib.suppress(OSError):
        flags = set(_CPU_INFO.read_text().split())
        return next((name for flag, name in _BFLOAT16_FLAGS.items() if flag in flags), None)
    return None
