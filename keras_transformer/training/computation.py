"""How a run computes: its precision, and whether XLA compiles its step.

docs/performance.md has the measurements behind these rules.
"""

import os
from typing import NamedTuple

from keras_transformer.core import cpus
from keras_transformer.core.config import TransformerConfig
from keras_transformer.core.errors import InputError
from keras_transformer.training.distribution.cluster import Cluster
from keras_transformer.training.plan import Plan

# The gain was measured at this width. A narrower model has smaller products, and keeps float32.
_LEAST_WIDTH_FOR_BFLOAT16 = 512


class Computation(NamedTuple):
    """The choices for a run, and the reason for its precision if that was not the user's."""

    precision: str
    xla: bool | None  # None on JAX and torch, where there is no choice.
    reason: str = ""

    def describe(self) -> str:
        """The choices in words."""
        xla = {None: "", True: ", with XLA", False: ", without XLA"}[self.xla]
        return f"{self.precision}{f' ({self.reason})' if self.reason else ''}{xla}"


def choose(plan: Plan, cluster: Cluster, backend: str) -> Computation:
    """The user's choices, or else the fastest that suit the devices and the model."""
    settings, config = plan.settings, plan.config
    on_cpu = cluster.gpu_generation is None
    instructions = _fast_bfloat16(config, backend) if on_cpu else None
    usual = _usual_precision(config, cluster.gpu_generation)
    if settings.precision != "auto":
        precision, reason = settings.precision, ""
    elif plan.folder.has_models():
        # Older runs recorded no precision. They used the one asked for, or the device's default.
        record = plan.recorded()
        asked = record.get("options", {}).get("precision", "auto")
        precision = record.get("precision", usual if asked == "auto" else asked)
        reason = "kept from before the pause"
    elif instructions and cluster.workers == 1:  # Other workers may have other processors.
        precision, reason = "mixed_bfloat16", f"the processor has {instructions}"
    else:
        precision, reason = usual, ""

    if backend != "tensorflow":
        if settings.xla is not None:
            raise InputError(f"--xla and --no-xla do not apply to {backend}. Leave the flag out.")
        return Computation(precision, None, reason)
    # XLA has matrix products of its own, which are slower in bfloat16 than those of oneDNN.
    prefers_xla = not (instructions and precision == "mixed_bfloat16")
    return Computation(precision, prefers_xla if settings.xla is None else settings.xla, reason)


def _fast_bfloat16(config: TransformerConfig, backend: str) -> str | None:
    """The processor's bfloat16 instructions, if they speed up this model on this backend."""
    has_onednn = {"tensorflow": os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0", "torch": True}
    gains = has_onednn.get(backend) and config.hidden_dim >= _LEAST_WIDTH_FOR_BFLOAT16
    return cpus.bfloat16_instructions() if gains else None


def _usual_precision(config: TransformerConfig, gpu_generation: int | None) -> str:
    if gpu_generation is None:
        return "float32"
    if gpu_generation >= 8:
        return "mixed_bfloat16"
    return "float32" if config.overflows_in_float16 else "mixed_float16"
