"""The errors, warnings and argument checks that report problems in a user's input."""

import contextlib
import importlib
import numbers
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from types import ModuleType

# The packages whose names differ from their modules'.
_PACKAGES = {
    "PIL": "pillow",
    "google": "protobuf",
    "markdown_it": "markdown-it-py",
    "yaml": "pyyaml",
}
_collected: ContextVar[list[str] | None] = ContextVar("collected warnings", default=None)


class InputError(ValueError):
    """A mistake that the user can mend. The message names the cause and the remedy.

    Example:
        >>> import keras_transformer as kt
        >>> try:
        ...     kt.TransformerConfig(8000, num_layers=0)
        ... except InputError as error:
        ...     print(error)
        num_layers must be at least 1, but is 0.
    """


class InputWarning(UserWarning):
    """A problem in the user's input that does not stop the work.

    Example:
        >>> with warnings.catch_warnings(action="error", category=InputWarning):
        ...     pass  # Within this block, such a warning is raised as an exception.
    """


def warn(message: str) -> None:
    """Issue an `InputWarning`, unless this thread is collecting its warnings."""
    if (collected := _collected.get()) is None:
        warnings.warn(message, InputWarning, stacklevel=3)
    else:
        collected.append(message)


@contextlib.contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Within this block, the thread's warnings go into the yielded list and are not shown.

    `warnings.catch_warnings` would catch those of all threads, and so of a server's other requests.
    """
    collected: list[str] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)


def require(module: str, purpose: str) -> ModuleType:
    """Import an optional module, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        root = module.partition(".")[0]
        package = _PACKAGES.get(root, root.replace("_", "-"))
        raise InputError(
            f"{purpose} needs {package} ({error}). Run: pip install {package}"
        ) from error


def lacking_package(purpose: str, error: ModuleNotFoundError) -> str:
    """The message for a dependency that an install with --no-deps has left out."""
    module = (error.name or "").partition(".")[0]
    package = _PACKAGES.get(module, module)
    return (
        f"{purpose} needs the package {package}. Run: pip install {package}. "
        "To get all dependencies, install keras-transformer again without --no-deps."
    )


def flag(name: str) -> str:
    """A setting's spelling on the command line."""
    return "--" + name.replace("_", "-")


def check_at_least(minimum: float, **values: float | None) -> None:
    """Raise an error that names any argument below `minimum`. None is accepted."""
    for name, value in values.items():
        if value is not None and not value >= minimum:
            raise InputError(f"{name} must be at least {minimum}, but is {value}.")


def check_counts(**values: int | None) -> None:
    """Raise an error that names any argument that is not a positive integer. None is accepted."""
    for name, value in values.items():
        if value is not None and not isinstance(value, numbers.Integral):
            raise InputError(f"{name} must be a whole number, but is {value!r}.")
    check_at_least(1, **values)


def check_fraction(**values: float | None) -> None:
    """Raise an error that names any argument outside [0, 1). None is accepted."""
    for name, value in values.items():
        if value is not None and not 0 <= value < 1:
            raise InputError(f"{name} must be at least 0 and below 1, but is {value}.")
