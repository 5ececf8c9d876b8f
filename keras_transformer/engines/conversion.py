"""The cache of models that have been converted for CTranslate2."""

import contextlib
import importlib.metadata
import os
import tempfile
from pathlib import Path

from keras_transformer import __version__
from keras_transformer.core import files
from keras_transformer.core.errors import InputError, warn
from keras_transformer.core.progress import announce, announce_if_slow
from keras_transformer.engines import forks, quantization
from keras_transformer.engines.ctranslate2_engine import CTranslate2Engine
from keras_transformer.engines.ctranslate2_model import export_ctranslate2
from keras_transformer.formats.corpus import digest
from keras_transformer.storage import loading
from keras_transformer.storage.converted_folder import WEIGHTS, ConvertedModel
from keras_transformer.storage.model_folder import StoredModel

# Raise this number whenever a change to an importer or to the export changes a converted model.
_CONVERTER_VERSION = 2
_MOST_CACHED_MODELS = 8
_CHECKSUMS, _TRIAL = "checksums.json", "int8.json"


def converted_engine(
    name: files.PathLike, model: StoredModel, in_int8: bool | None = False
) -> CTranslate2Engine:
    """An engine for the model called `name`, which is converted unless the cache holds it.

    `model` is that model without its weights. All directions of a model share one conversion.
    If `in_int8` is None, the engine is in int8 unless that harms the model.
    """
    forks.check_not_forked("ctranslate2")
    with announce_if_slow(f"Checking the files of {name}"):
        fingerprint = loading.fingerprint(name)
    versions = _CONVERTER_VERSION, __version__, importlib.metadata.version("ctranslate2")
    cache = files.default_cache() / "ctranslate2"
    folder = cache / digest(fingerprint, model.config.max_length, *versions)
    if engine := _cached_engine(folder, model, in_int8):
        return engine
    try:
        # One lock serves the whole cache, so that no process removes another's unfinished work.
        with contextlib.ExitStack() as held:
            with announce_if_slow(f"Waiting for another process that is converting in {cache}"):
                held.enter_context(files.locked(cache / ".lock"))
            # Another process may have just converted it.
            if engine := _cached_engine(folder, model, in_int8):
                return engine
            _convert(name, model, fingerprint, folder)
            _remove_least_recently_used(cache)
            return _engine(folder, model, in_int8)
    except OSError as error:
        warn(
            f"The converted model cannot be kept in {cache} ({error.strerror}), so every start "
            "converts it again. Set XDG_CACHE_HOME to a folder that you can write to."
        )
    with tempfile.TemporaryDirectory() as scratch:
        _convert(name, model, fingerprint, Path(scratch, "model"))
        return _engine(Path(scratch, "model"), model, in_int8)


def _engine(folder: Path, model: StoredModel, in_int8: bool | None) -> CTranslate2Engine:
    if in_int8 is None:
        is_harmless = files.read_json(folder / _TRIAL, 1, "")["int8_is_harmless"]
        in_int8 = is_harmless and quantization.is_supported()  # Two machines may share a cache.
    return CTranslate2Engine(folder, ConvertedModel.read(folder), model.tokenizer, in_int8)


def _cached_engine(
    folder: Path, model: StoredModel, in_int8: bool | None
) -> CTranslate2Engine | None:
    """The engine for a folder of the cache, or None if that folder is absent or damaged."""
    try:
        if files.read_json(folder / _CHECKSUMS, 1, "").get("sha256") != _checksums(folder):
            return None
        engine = _engine(folder, model, in_int8)
    except (OSError, InputError):
        return None
    with contextlib.suppress(OSError):
        os.utime(folder)  # The folder's time records its last use.
    return engine


def _checksums(folder: Path) -> dict[str, str]:
    """The checksums of the small files. An export's config has the checksum of its weights."""
    paths = (path for path in folder.iterdir() if path.name not in (_CHECKSUMS, WEIGHTS))
    return {path.name: files.sha256(path) for path in paths}


def _convert(name: files.PathLike, model: StoredModel, fingerprint: str, folder: Path) -> None:
    with announce_if_slow(f"Reading the weights of {name}"):
        whole = loading.read_weights(name, model)
    announce(f"Converting {name} for CTranslate2, into {folder.parent}")
    if loading.fingerprint(name) != fingerprint:
        raise InputError(f"{name} changed while it was being read. Try again.")
    files.remove(folder)
    with files.atomic_path(folder) as scratch:
        export_ctranslate2(whole, scratch, None, False)
        del whole  # The trial loads the model twice.
        is_harmless = quantization.is_harmless(scratch, model)
        files.write_json(scratch / _TRIAL, {"format_version": 1, "int8_is_harmless": is_harmless})
        files.write_json(scratch / _CHECKSUMS, {"format_version": 1, "sha256": _checksums(scratch)})


def _remove_least_recently_used(cache: Path) -> None:
    with contextlib.suppress(OSError):  # In a shared cache, a folder may be another user's.
        folders = sorted(cache.glob("[!.]*"), key=lambda path: -path.stat().st_mtime)
        for folder in folders[_MOST_CACHED_MODELS:]:
            files.remove(folder)
