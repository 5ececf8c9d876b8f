"""The Transformer of "Attention Is All You Need" for Keras 3.

The names in `__init__.pyi` are the public interface; the modules behind them are not. The layers
must work where only Keras is installed, so this file uses nothing but the standard library.
"""

import ast
import importlib
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

__version__ = "2.0.0"

_MODULES = {
    alias.name: node.module
    for node in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(node, ast.ImportFrom)
    for alias in node.names
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    # Names load on first use, so that `--help` and scoring never wait for a backend.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        module = importlib.import_module(f"{__name__}.{_MODULES[name] or name}")
    except ModuleNotFoundError as error:
        from keras_transformer.core.errors import lacking_package

        raise ModuleNotFoundError(lacking_package(f"kt.{name}", error), name=error.name) from error
    return getattr(module, name) if _MODULES[name] else module


def __dir__() -> list[str]:
    return __all__


def _register_with_keras() -> None:
    for module in (
        "model.transformer",
        "model.metrics",
        "model.schedule",
        "model.pretrained.families",
    ):
        importlib.import_module(f"{__name__}.{module}")


class _AfterKeras:
    """An import hook that registers our classes once Keras has been imported."""

    @staticmethod
    def find_spec(name: str, *where: Any) -> ModuleSpec | None:
        if name != "keras" or not (spec := PathFinder.find_spec(name, *where)):
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_register(module: ModuleType) -> None:
            execute(module)
            _register_with_keras()

        loader.exec_module = execute_and_register
        return spec


# `keras.saving.load_model` must know our classes, whichever package is imported first.
if "keras" in sys.modules:
    _register_with_keras()
else:
    sys.meta_path.insert(0, _AfterKeras)
