"""`compile`, `fit` and `evaluate` that count tokens, on any number of devices."""

import importlib
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import keras
import numpy as np

from keras_transformer.errors import InputError, check_at_least, warn
from keras_transformer.model.loss import TranslationLoss


@dataclass
class StepOptions:
    """What `compile` tells the steps of `model/steps`."""

    micro_batches: int
    r_drop: float
    xla_within_replicas: bool = False


class TokenModel(keras.Model):
    """With `TranslationLoss` it runs the steps of `model/steps`; with another loss, Keras's."""

    def compile(
        self,
        optimizer: Any = "adam",
        loss: Any = None,
        *args: Any,
        micro_batches: int = 1,
        r_drop: float = 0.0,
        **kwargs: Any,
    ) -> None:
        """Keras's `compile`, with two more arguments.

        `micro_batches` runs each replica's batch in so many passes, to save memory. The update is
        that of the whole batch. `r_drop` runs each sentence under two dropout masks, and adds so
        much of the divergence between the two predictions: alpha in R-Drop (arXiv 2106.14448).
        """
        check_at_least(0, r_drop=r_drop)
        check_at_least(1, micro_batches=micro_batches)
        if (micro_batches > 1 or r_drop) and not isinstance(loss, TranslationLoss):
            raise InputError("micro_batches and r_drop need loss=TranslationLoss(). Pass that.")
        self.step_options = StepOptions(micro_batches, r_drop)
        self._counts_tokens = isinstance(loss, TranslationLoss)
        if self._counts_tokens:
            _refuse_keras_accumulation(optimizer)
            if keras.backend.backend() == "tensorflow":
                kwargs = self._tensorflow_options(kwargs)
        super().compile(optimizer, loss, *args, **kwargs)

    def _tensorflow_options(self, options: dict[str, Any]) -> dict[str, Any]:
        """Keras's "auto" leaves XLA off on a CPU and under a strategy; both gain from it."""
        use_xla = bool(options.get("jit_compile", "auto")) and not options.get("run_eagerly")
        if not _steps().is_distributed(self):
            return options | {"jit_compile": use_xla}
        if options.get("steps_per_execution", 1) != 1:
            warn("Keras cannot run several steps_per_execution under a strategy; using 1.")
        self.step_options.xla_within_replicas = use_xla
        return options | {"jit_compile": False, "steps_per_execution": 1}

    def make_train_function(self, force: bool = False) -> None:
        """Build the optimizer first, or TensorFlow traces the whole step twice."""
        if not self.optimizer.built:
            self.optimizer.build(self.trainable_variables)
        super().make_train_function(force)

    def train_step(self, *args: Any) -> Any:
        """One update, in the backend's own signature."""
        if self._counts_tokens:
            return _steps().train_step(self, *args)
        return super().train_step(*args)

    def test_step(self, *args: Any) -> Any:
        """One batch of evaluation, in the backend's own signature."""
        if self._counts_tokens:
            return _steps().test_step(self, *args)
        return super().test_step(*args)

    def _maybe_symbolic_build(self, iterator: Any = None, data_batch: Any = None) -> None:
        # Our one use of private Keras API. Under a strategy Keras averages the replicas' first
        # batches to learn their shape, which fails on uneven batches and across workers
        # (keras issue 20585). Any batch of ids tells it the same.
        if self._counts_tokens:
            ids = np.ones((1, 1), "int32")
            iterator, data_batch = None, ({"source_ids": ids, "target_ids": ids}, ids)
        super()._maybe_symbolic_build(iterator=iterator, data_batch=data_batch)

    def get_compile_config(self) -> dict[str, Any]:
        """The arguments of `compile`, for saving."""
        config = super().get_compile_config()
        if not config:
            return config
        # Saved under a strategy, XLA was on although Keras was told otherwise.
        options = self.step_options
        xla = {"jit_compile": "auto"} if options.xla_within_replicas else {}
        return config | xla | {"micro_batches": options.micro_batches, "r_drop": options.r_drop}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        """Compile as when the model was saved, on any backend."""
        options = keras.saving.deserialize_keras_object(config)
        if keras.backend.backend() == "torch":
            options["jit_compile"] = "auto"  # Another backend's XLA must not mean `torch.compile`.
        self.compile(**options)
        self.optimizer.build(self.trainable_variables)


def _steps() -> ModuleType:
    return importlib.import_module(f"keras_transformer.model.steps.{keras.backend.backend()}_step")


def _refuse_keras_accumulation(optimizer: Any) -> None:
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    if steps := getattr(inner, "gradient_accumulation_steps", None):
        raise InputError(
            "The optimizer's gradient_accumulation_steps averages means, runs the schedule too "
            f"fast and fails under a strategy. Make batches {steps} times as large, and pass "
            f"micro_batches={steps} to compile."
        )
