"""Keeping freed memory for the next step, in commands that compute on the CPU.

glibc hands every large block back to the system, and each page of the next one then costs a fault.
In a virtual machine, that can take as long as the step itself.
"""

import ctypes
import os
import platform

from keras_transformer.core import gpus

# The numbers are those of `mallopt` in malloc.h.
_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """Tune glibc's allocator, unless the user has. Call it before a framework starts threads."""
    is_tuned = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if is_tuned or gpus.on_machine() or platform.libc_ver()[0] != "glibc":
        return
    # A thread's own arena would still map each block above 64 MB anew.
    for option, value in ((_TRIM_THRESHOLD, -1), (_MMAP_MAX, 0), (_ARENA_MAX, 1)):
        ctypes.CDLL(None).mallopt(option, value)
