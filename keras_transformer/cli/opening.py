"""Opening a model for a command, on the engine that suits it."""

from collections.abc import Sequence
from typing import Any

from keras_transformer.core import backend, files, gpus, progress
from keras_transformer.core.errors import InputError, warn
from keras_transformer.core.progress import say
from keras_transformer.engines import conversion
from keras_transformer.engines.search_options import SearchOptions
from keras_transformer.storage.converted_folder import ConvertedModel
from keras_transformer.storage.loading import open_ensemble, open_model
from keras_transformer.translation.translator import Translator, from_conversion, from_stored


def load_translator(
    name: files.PathLike,
    source: str | None = None,
    target: str | None = None,
    precision: str = "float32",
    ensemble: Sequence[str] = (),
    prefix: str | None = None,
    count: int = 1,
    engine: str = "keras",
    samples: bool = False,
) -> Translator:
    """Open a model for a command. Reading weights and starting a backend come after all checks.

    One check is that the model's saved beam size is at least `count`. `samples` says whether the
    command will sample, which CTranslate2 cannot do.
    """
    asked: dict[str, Any] = {"source": source, "target": target, "prefix": prefix}
    if ConvertedModel.is_in(name) and not ensemble:
        if samples:
            raise InputError("A CTranslate2 export cannot sample. Leave out the sampling flags.")
        translator = Translator.load(name, **asked, precision=precision)
    else:
        model = open_model(name, **asked, with_weights=False)
        SearchOptions(model.search.beam_size, count=count)
        if conversion.uses_ctranslate2(engine, model, precision, bool(ensemble), samples):
            translator = from_conversion(name, model)
            if engine == "auto":
                say("Translating with CTranslate2 in float32 on the CPU (see --engine)")
        else:
            translator = _load_with_keras([name, *ensemble], precision, **asked)
    warn_if_synthetic(translator.synthetic)
    return translator


def _load_with_keras(names: list[files.PathLike], precision: str, **asked: Any) -> Translator:
    with progress.announce_if_slow(f"Reading the weights of {names[0]}"):
        models = open_ensemble(names, **asked)
    progress.announce(f"Loading {names[0]} with Keras")
    framework = backend.start_backend()
    gpus.keep_first(1, framework)
    gpus.warn_if_unused(framework)
    if framework == "jax":
        backend.enable_compilation_cache(files.default_cache() / "compiled")
    return from_stored(models, precision)


def warn_if_synthetic(synthetic: bool) -> None:
    """Warn that a model is the demo's, so that nobody mistakes it for a real one."""
    if synthetic:
        warn("This model was trained on the demo's synthetic corpus, and knows only its words.")
