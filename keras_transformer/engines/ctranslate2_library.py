"""Importing CTranslate2, with threads that suit both an idle machine and a busy one."""

import os
import sys
from types import ModuleType

from keras_transformer.core.errors import require

# Between two operations, an OpenMP thread spins this many times before it sleeps. With OpenMP's
# own 300,000, a sentence takes seconds whenever another process is using one of the cores.
_SPIN_COUNT = "300"


def import_ctranslate2(purpose: str) -> ModuleType:
    """The module. OpenMP reads its settings during the import, so only CTranslate2 gets ours."""
    if "ctranslate2" in sys.modules or {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys():
        return require("ctranslate2", purpose)
    os.environ["GOMP_SPINCOUNT"] = _SPIN_COUNT
    try:
        return require("ctranslate2", purpose)
    finally:
        os.environ.pop("GOMP_SPINCOUNT", None)
