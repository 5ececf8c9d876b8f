"""The JSON files of a checkpoint in Hugging Face's layout."""

import collections
from typing import Any

from keras_transformer.core.config import ACTIVATIONS_OF_TRANSFORMERS
from keras_transformer.core.errors import InputError
from keras_transformer.model.stack import gelu_tanh


class Settings(collections.UserDict[str, Any]):
    """A file's entries. It is no `dict`, because Keras would wrap one to look for layers in it."""

    def __missing__(self, key: str) -> Any:
        raise InputError(f"The checkpoint's JSON files lack {key!r}. Add those of its base model.")

    def get(self, key: str, default: Any = None) -> Any:
        """The entry, or `default`. The inherited method would go through `__missing__`."""
        return self.data.get(key, default)

    def activation(self, key: str) -> Any:
        """The activation that is named under `key`, for Keras."""
        if (name := self[key]) not in ACTIVATIONS_OF_TRANSFORMERS:
            known = ", ".join(ACTIVATIONS_OF_TRANSFORMERS)
            raise InputError(
                f"The checkpoint's {key} is {name!r}. Choose a model with one of these: {known}."
            )
        name = ACTIVATIONS_OF_TRANSFORMERS[name]
        return gelu_tanh if name == "gelu_tanh" else name

    def ids(self, key: str) -> tuple[int, ...]:
        """The token ids under `key`, which may be one id, a list, or absent."""
        value = self.get(key, ())
        return (value,) if isinstance(value, int) else tuple(value)

    @property
    def labels(self) -> list[str]:
        """A classifier's labels. transformers leaves them out if they are its default two."""
        labels = self.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
        return [labels[key] for key in sorted(labels, key=int)]

    def is_for(self, *tasks: str) -> bool:
        """Whether the checkpoint's class names one of these tasks, such as "MaskedLM"."""
        return any(task in name for task in tasks for name in self.get("architectures", ()))
