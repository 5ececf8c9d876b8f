"""Refusing to run a model in a forked process, where its runtime would hang."""

import os
import sys

from keras_transformer.core.errors import InputError

_first_process: dict[str, int] = {}  # The id of the process that first used each runtime.


def check_not_forked(runtime: str) -> None:
    """Raise if this process was forked from one that had used the runtime, such as "jax".

    A fork copies no threads, so the child would wait for ever for the runtime's thread pool.
    """
    if _first_process.setdefault(runtime, os.getpid()) == os.getpid():
        return
    if runtime == "torch" and sys.modules["torch"].get_num_threads() == 1:
        return  # With one thread, as in a DataLoader's workers, torch uses no pool.
    raise InputError(
        f"This process was forked after a Translator had started {runtime}, which would hang "
        "here. Load the Translator in the worker, and not before the fork, or start workers with "
        'multiprocessing.get_context("spawn"). Threads can share one Translator.'
    )
