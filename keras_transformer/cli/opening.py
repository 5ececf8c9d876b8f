"""Opening a model for a command, which may start a backend as it likes."""

from typing import Any

from keras_transformer.core import backend, files, gpus, progress
from keras_transformer.core.errors import warn
from keras_transformer.engines.opening import open_engine
from keras_transformer.translation.translator import Translator, translator_of


def load_translator(name: files.PathLike, *languages: str | None, **options: Any) -> Translator:
    """Open a model with the arguments of `open_engine`."""

    def start_keras() -> None:
        progress.announce(f"Loading {name} with Keras")
        framework = backend.start_backend()
        gpus.keep_first(1, framework)
        gpus.warn_if_unused(framework)
        if framework == "jax":
            backend.enable_compilation_cache(files.default_cache() / "compiled")

    translator = translator_of(open_engine(name, *languages, **options, start_keras=start_keras))
    warn_if_synthetic(translator.synthetic)
    return translator


def warn_if_synthetic(synthetic: bool) -> None:
    """Warn that a model is the demo's, so that nobody mistakes it for a real one."""
    if synthetic:
        warn("This model was trained on the demo's synthetic corpus, and knows only its words.")
