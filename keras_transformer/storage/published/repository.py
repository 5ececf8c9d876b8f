"""The files of a published model: on the hub, or in a folder. None of them is ever run."""

import collections
import importlib.util
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors

from keras_transformer.core.errors import InputError

Content = TypeVar("Content")
HUB = "hf://"
_SAFETENSORS, _PICKLE = "model.safetensors", "pytorch_model.bin"
_INDEX = ".index.json"


class Repository:
    """The files of a published model: `hf://OWNER/NAME[@REVISION]`, or a folder in that layout.

    Each file is downloaded by its name when it is first needed. The repository is never listed,
    because a mirror of the hub may refuse that. A missing or damaged file raises `InputError`.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = Path(folder, "config.json").write_text('{"model_type": "gpt2"}')
        ...     Repository(folder).json("config.json")
        {'model_type': 'gpt2'}
    """

    def __init__(self, name: str) -> None:
        self.name, self._folder = name, Path(name)
        self._hub_name = self._revision = None
        if name.startswith(HUB):
            self._hub_name, self._revision = _hub_name_and_revision(name)
            self._download("config.json", is_required=True)

    def _download(self, filename: str, is_required: bool = False) -> None:
        import huggingface_hub as hub

        assert self._hub_name
        # The cache also remembers which files a commit lacks.
        if not is_required and hub.try_to_load_from_cache(
            self._hub_name, filename, revision=self._revision
        ):
            return
        try:
            path = hub.hf_hub_download(self._hub_name, filename, revision=self._revision)
        except Exception as error:  # The errors of the hub's HTTP client share no other base.
            cause = error.__cause__ or error
            is_absent = getattr(getattr(cause, "response", None), "status_code", None) == 404
            if not is_required and (is_absent or hub.constants.HF_HUB_OFFLINE):
                return
            reason = str(cause).strip().partition("\n")[0]
            raise InputError(
                f"Cannot get {self.name} ({reason}). Check the name, the network and "
                "HF_HUB_OFFLINE; a private model needs HF_TOKEN. Or give the model's folder."
            ) from error
        if is_required:
            # The folder is named after the commit. All other files must come from that commit.
            self._folder = Path(path).parent
            self._revision = self._folder.name

    def has(self, filename: str) -> bool:
        """Whether the model has this file. A file on the hub is downloaded to find out."""
        if self._hub_name:
            self._download(filename)
        return (self._folder / filename).is_file()

    def read(self, filename: str, reader: Callable[[Path], Content]) -> Content:
        """Call `reader` with the path of a file that the model must have, and return its result."""
        path = self._folder / filename
        if not self.has(filename):
            raise InputError(f"{self.name} has no {filename}. Get the whole model again.")
        try:
            return reader(path)
        except Exception as error:  # Each format's library has errors of its own.
            cause = str(error).strip().partition("\n")[0][:120] or type(error).__name__
            raise InputError(
                f"{path} is damaged ({cause}). Delete it, and get it again."
            ) from error

    def json(self, filename: str, required: bool = True) -> dict[str, Any]:
        """A JSON object, without the entries that are null."""
        if not required and not self.has(filename):
            return {}
        entries = self.read(filename, lambda path: json.loads(path.read_bytes()).items())
        return {key: value for key, value in entries if value is not None}

    def tensors(self) -> collections.ChainMap[str, np.ndarray]:
        """All weights in float32, from one file or from shards. Each is read when it is used."""
        if "quantization_config" in self.json("config.json", required=False):
            raise InputError(
                f"{self.name} is quantised, and its weights cannot be read. Choose the model that "
                "it was made from."
            )
        for whole, reader in ((_SAFETENSORS, _open_safetensors), (_PICKLE, _open_pickle)):
            if self.has(whole):
                shards = [whole]
            elif self.has(whole + _INDEX):
                shards = self.read(whole + _INDEX, _read_index)
            else:
                continue
            if whole == _PICKLE and not importlib.util.find_spec("torch"):
                raise InputError(
                    f"Reading the {_PICKLE} of {self.name} needs torch. Install its CPU-only "
                    "build, as PyTorch's installation page describes. On Linux, its default build "
                    "replaces the CUDA libraries of TensorFlow and JAX with ones they cannot use."
                )
            opened: list[Any] = [self.read(shard, reader) for shard in shards]
            return collections.ChainMap({}, *opened)
        raise InputError(
            f"{self.name} has neither {_SAFETENSORS} nor {_PICKLE}. Get the whole model again."
        )


def _hub_name_and_revision(name: str) -> tuple[str, str | None]:
    if not (parts := re.fullmatch(rf"{HUB}([\w.-]+(?:/[\w.-]+)?)(?:@(\S+?))?/?", name)):
        raise InputError(f"{name} is no model's name. Write hf://OWNER/NAME[@REVISION].")
    return parts[1], parts[2]


def cached_config(name: str) -> dict[str, Any]:
    """The config.json of a model on the hub as last downloaded, if any. No request is made."""
    import huggingface_hub as hub

    hub_name, revision = _hub_name_and_revision(name)
    path = hub.try_to_load_from_cache(hub_name, "config.json", revision=revision)
    return Repository(str(Path(path).parent)).json("config.json") if isinstance(path, str) else {}


def commit_of(name: str) -> str:
    """The name and commit of a model on the hub, as last downloaded. No request is made."""
    import huggingface_hub as hub

    hub_name, revision = _hub_name_and_revision(name)
    path = hub.hf_hub_download(hub_name, "config.json", revision=revision, local_files_only=True)
    return f"{hub_name}@{Path(path).parent.name}"


def _read_index(path: Path) -> list[str]:
    return sorted(
        {Path(name).name for name in json.loads(path.read_bytes())["weight_map"].values()}
    )


class _Tensors(Mapping[str, np.ndarray]):
    """A file's tensors, none of which is kept in memory."""

    def __init__(self, names: Iterable[str], read: Callable[[str], np.ndarray]) -> None:
        self._names, self._read = dict.fromkeys(names), read

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._names:
            raise KeyError(name)
        return self._read(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def _open_safetensors(path: Path) -> _Tensors:
    import ml_dtypes  # noqa: F401  Teaches NumPy bfloat16.

    def read(name: str) -> np.ndarray:
        # An open file is mapped into memory, and keeps each page that has been read.
        with safetensors.safe_open(path, "np") as file:
            tensor = file.get_tensor(name)
        return tensor.astype("float32", copy=False)

    with safetensors.safe_open(path, "np") as file:
        return _Tensors(file.keys(), read)


def _open_pickle(path: Path) -> _Tensors:
    import pickle

    import torch

    try:
        tensors = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:  # torch's own message advises to run it anyway.
        raise ValueError("it holds something other than tensors, and was not run") from error
    arrays = {name: tensor.detach() for name, tensor in tensors.items()}
    return _Tensors(arrays, lambda name: arrays[name].float().numpy())
