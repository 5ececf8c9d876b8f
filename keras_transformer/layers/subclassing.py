"""Letting a subclass of a block or of the attention take its options as `**options`.

Keras treats such a dictionary as one nested argument, and refuses it if it holds both tensors and
other values, such as a mask and a cache. So Keras is shown a signature that names each option.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

# These stay out of the signature, or Keras would start to pass its implicit masks in them.
_IMPLICIT_MASKS = ("mask", "inputs_mask", "decoder_sequence_mask", "encoder_sequence_mask")


def with_named_options(
    call: Callable[..., Any], inherited_call: Callable[..., Any]
) -> Callable[..., Any] | None:
    """`call`, with the options of `inherited_call` in its signature. None if it has no `**`."""
    own = inspect.signature(call).parameters
    *named, rest = own.values()
    if rest.kind is not rest.VAR_KEYWORD:
        return None
    options = [
        each.replace(kind=each.KEYWORD_ONLY)
        for each in inspect.signature(inherited_call).parameters.values()
        if each.default is not each.empty and each.name not in (*own, *_IMPLICIT_MASKS)
    ]
    wrapper: Any = functools.wraps(call)(lambda *args, **kwargs: call(*args, **kwargs))
    wrapper.__signature__ = inspect.Signature([*named, *options, rest])
    return wrapper
