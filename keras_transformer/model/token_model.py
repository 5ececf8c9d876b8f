"""`compile`, `fit` and `evaluate` that count tokens, on any number of devices."""

import functools
import importlib
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import keras

from keras_transformer.core.errors import InputError, check_at_least, warn
from keras_transformer.layers.common import serializable
from keras_transformer.model.loss import TranslationLoss
from keras_transformer.model.steps.updates import inner_of

_ids = keras.Input((1,), name="ids")
# Keras does not export the class of functional models, so it is taken from an instance.
Functional: Any = type(keras.Model(_ids, _ids, name="identity"))


@dataclass
class StepOptions:
    """What `compile` tells the steps of `model/steps`."""

    micro_batches: int
    r_drop: float
    padding_id: int | None  # That of the loss.
    xla_within_replicas: bool = False
    # `train` sets these two metrics, and the steps then feed them.
    gradient_norm: keras.metrics.Mean | None = None
    added_loss: keras.metrics.Mean | None = None
    # torch's step keeps the dropout seed and the number of updates on the host. To read them from
    # their variables, it would have to wait for the GPU in every step.
    host_seed: list[int] | None = None


@serializable
class TokenModel(keras.Model):
    """A `keras.Model` whose update on any number of devices is exactly that of one device.

    Use it as you would `keras.Model`: call it with `inputs` and `outputs`, or subclass it. Compiled
    with `TranslationLoss`, it weighs each replica and micro-batch by its real tokens, clips and
    looks for overflows across replicas, and gives each its own dropout masks. With another loss it
    runs Keras's own step.

    Example:
        >>> ids = keras.Input((None,), dtype="int32")
        >>> model = TokenModel(ids, keras.layers.Embedding(100, 100)(ids))
        >>> model.compile("adam", TranslationLoss(), micro_batches=2)
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> "TokenModel":
        """Calling `TokenModel` itself, with `inputs` and `outputs`, makes a functional model."""
        return super().__new__(FunctionalTokenModel if cls is TokenModel else cls, *args, **kwargs)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        is_functional = len(args) + len(kwargs.keys() & {"inputs", "outputs"}) >= 2
        if is_functional and not isinstance(self, Functional):
            # Keras would rewrite the bases of the user's class and of this one, which breaks all
            # other subclasses. Instead, this one instance moves to a functional subclass.
            users_class: type = type(self)
            object.__setattr__(self, "__class__", _functional_subclass(users_class))
        super().__init__(*args, **kwargs)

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

        `micro_batches` splits each replica's batch into that many passes, to save memory. The
        update is still that of the whole batch. `r_drop` runs each sentence under two dropout
        masks, and adds the divergence between the two predictions to the loss. Its value is the
        weight alpha of R-Drop (arXiv 2106.14448).
        """
        check_at_least(0, r_drop=r_drop)
        check_at_least(1, micro_batches=micro_batches)
        if (micro_batches > 1 or r_drop) and not isinstance(loss, TranslationLoss):
            raise InputError("micro_batches and r_drop need loss=TranslationLoss(). Pass that.")
        self.step_options = StepOptions(micro_batches, r_drop, getattr(loss, "padding_id", None))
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
        if self.built and not self.optimizer.built:
            self.optimizer.build(self.trainable_variables)
        self.step_options.host_seed = None  # The variables may have changed since the last `fit`.
        super().make_train_function(force)

    @property
    def metrics(self) -> list[keras.Metric]:
        """Keras's metrics, and those of `step_options`."""
        options = getattr(self, "step_options", None)
        own = (options.gradient_norm, options.added_loss) if options else ()
        return [*super().metrics, *filter(None, own)]

    @property
    def losses(self) -> list[Any]:
        """The added losses, in float32. Keras cannot sum losses of different precisions."""
        return [keras.ops.cast(loss, "float32") for loss in super().losses]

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
        # Our one use of private Keras API, which is why pyproject.toml bounds Keras from above.
        # Under a strategy Keras averages the replicas' first batches to learn their shape, which
        # fails on uneven batches and across workers (keras issue 20585).
        if self._counts_tokens and data_batch is None:
            data_batch = self._sample_batch(iterator)
        if self._counts_tokens and data_batch is not None:
            iterator = None
            if keras.backend.backend() == "tensorflow":  # One replica's share will do.
                data_batch = self.distribute_strategy.experimental_local_results(data_batch)[0]
            if not self.built:  # Keras would leave that to the step, but ours makes no weights.
                with self.distribute_strategy.scope():
                    self(keras.utils.unpack_x_y_sample_weight(data_batch)[0])
        super()._maybe_symbolic_build(iterator=iterator, data_batch=data_batch)

    def _sample_batch(self, iterator: Any) -> Any:
        """The first batch, if TensorFlow needs one to build the model or its metrics."""
        is_tensorflow = keras.backend.backend() == "tensorflow"
        if not is_tensorflow or (self.built and not _steps().is_distributed(self)):
            return None
        *_, batches = next(iter(iterator))  # Keras rewinds it afterwards.
        return next(batches)

    def get_compile_config(self) -> dict[str, Any]:
        """The arguments of `compile`, for saving."""
        config = super().get_compile_config()
        if not config:
            return config
        # Under a strategy we compile each replica's step ourselves, and tell Keras that XLA is off.
        options = self.step_options
        xla = {"jit_compile": "auto"} if options.xla_within_replicas else {}
        return config | xla | {"micro_batches": options.micro_batches, "r_drop": options.r_drop}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        """Compile as when the model was saved, on any backend."""
        options = keras.saving.deserialize_keras_object(config)
        if keras.backend.backend() == "torch":
            options["jit_compile"] = "auto"  # Another backend's XLA must not mean `torch.compile`.
        self.compile(**options)
        if self.built:
            self.optimizer.build(self.trainable_variables)


@serializable
class FunctionalTokenModel(TokenModel, Functional):
    """What `TokenModel(inputs, outputs)` makes."""

    def __init__(self, inputs: Any, outputs: Any, name: str | None = None, **kwargs: Any) -> None:
        super().__init__(inputs=inputs, outputs=outputs, name=name, **kwargs)


@functools.cache
def _functional_subclass(cls: type) -> type:
    """A functional subclass of `cls`, which Keras saves under the name of `cls`."""
    names = {"__module__": cls.__module__, "__qualname__": cls.__qualname__}
    subclass = type(cls.__name__, (cls, Functional), names)
    package, _, name = keras.saving.get_registered_name(cls).rpartition(">")
    for each in (subclass, cls) if package else ():  # Loading finds the one registered last.
        keras.saving.register_keras_serializable(package, name)(each)
    return subclass


def _steps() -> ModuleType:
    return importlib.import_module(f"keras_transformer.model.steps.{keras.backend.backend()}_step")


def _refuse_keras_accumulation(optimizer: Any) -> None:
    if steps := getattr(inner_of(optimizer), "gradient_accumulation_steps", None):
        raise InputError(
            "The optimizer's gradient_accumulation_steps averages means, runs the schedule too "
            f"fast and fails under a strategy. Make batches {steps} times as large, and pass "
            f"micro_batches={steps} to compile."
        )
