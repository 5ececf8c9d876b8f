"""The Transformer of "Attention Is All You Need" for Keras 3.

The names in `__init__.pyi` are the public interface; the modules behind them are not.
"""

import importlib

import lazy_loader
import wrapt

__version__ = "1.0.0"

# Names load on first use, so that `--help` and scoring never wait for a backend.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def _register_with_keras(_keras: object) -> None:
    for module in ("model.transformer", "model.metrics", "model.schedule"):
        importlib.import_module(f"{__name__}.{module}")


# `keras.saving.load_model` must know our classes, whichever package is imported first.
wrapt.register_post_import_hook(_register_with_keras, "keras")
