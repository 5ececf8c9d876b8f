"""The Transformer of "Attention Is All You Need" for Keras 3.

The names in `__all__` are the public interface; the modules behind them are not.
"""

import importlib
from typing import TYPE_CHECKING, Any

import wrapt

if TYPE_CHECKING:
    from keras_transformer.data.tokenizer import Tokenizer
    from keras_transformer.decoding.cache import CachedDecoder
    from keras_transformer.decoding.search import beam_search
    from keras_transformer.decoding.translator import Translator
    from keras_transformer.errors import InputError, InputWarning
    from keras_transformer.layers.attention import MultiHeadAttention
    from keras_transformer.layers.decoder import TransformerDecoder
    from keras_transformer.layers.embedding import PositionalEmbedding
    from keras_transformer.layers.encoder import TransformerEncoder
    from keras_transformer.model.loss import TranslationLoss
    from keras_transformer.model.metrics import Perplexity, TokenAccuracy
    from keras_transformer.model.schedule import TransformerSchedule
    from keras_transformer.model.transformer import Transformer
    from keras_transformer.training.run import train
    from keras_transformer.training.settings import TrainingSettings

__version__ = "1.0.0"
__all__ = [
    "CachedDecoder",
    "InputError",
    "InputWarning",
    "MultiHeadAttention",
    "Perplexity",
    "PositionalEmbedding",
    "TokenAccuracy",
    "Tokenizer",
    "TrainingSettings",
    "Transformer",
    "TransformerDecoder",
    "TransformerEncoder",
    "TransformerSchedule",
    "TranslationLoss",
    "Translator",
    "beam_search",
    "train",
]

# Names load on first use, so that `--help` and scoring never wait for a backend.
_MODULES = {
    "CachedDecoder": "decoding.cache",
    "InputError": "errors",
    "InputWarning": "errors",
    "MultiHeadAttention": "layers.attention",
    "Perplexity": "model.metrics",
    "PositionalEmbedding": "layers.embedding",
    "TokenAccuracy": "model.metrics",
    "Tokenizer": "data.tokenizer",
    "TrainingSettings": "training.settings",
    "Transformer": "model.transformer",
    "TransformerDecoder": "layers.decoder",
    "TransformerEncoder": "layers.encoder",
    "TransformerSchedule": "model.schedule",
    "TranslationLoss": "model.loss",
    "Translator": "decoding.translator",
    "beam_search": "decoding.search",
    "train": "training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def _register_with_keras(_keras: object) -> None:
    for module in ("model.transformer", "model.metrics", "model.schedule"):
        importlib.import_module(f"{__name__}.{module}")


# `keras.saving.load_model` must know our classes, whichever package is imported first.
wrapt.register_post_import_hook(_register_with_keras, "keras")
