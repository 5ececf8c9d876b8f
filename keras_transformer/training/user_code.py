"""The model, the optimizer and the callbacks that a user passes to `train`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from keras_transformer.core.config import TransformerConfig
from keras_transformer.core.errors import InputError

BuildModel = Callable[[TransformerConfig], Any]
BuildOptimizer = Callable[[Any], Any]
PAPERS_ADAM = {"beta_1": 0.9, "beta_2": 0.98, "epsilon": 1e-9}  # Section 5.3.


class UserCode(NamedTuple):
    """`train` documents the fields. With the defaults, the run is the paper's."""

    build_model: BuildModel | None = None
    build_optimizer: BuildOptimizer | None = None
    callbacks: Sequence[Any] = ()

    def model(self, config: TransformerConfig) -> Any:
        """A new model of the user's, or else a `Transformer`."""
        from keras_transformer.model.transformer import Transformer

        if isinstance(self.build_model, Transformer | type):
            raise InputError("build_model must take a config. Pass YourClass.from_config.")
        model = (self.build_model or Transformer.from_config)(config)
        if not isinstance(model, Transformer):
            raise InputError(
                f"build_model returned a {type(model).__name__}. Return a kt.Transformer, or an "
                "instance of a subclass."
            )
        for name in ("vocabulary_size", "max_length"):
            if getattr(model.config, name) != getattr(config, name):
                raise InputError(f"build_model changed {name}. Set that in the settings instead.")
        return model

    def optimizer(self, schedule: Any) -> Any:
        """A new optimizer of the user's, or else the paper's Adam."""
        import keras

        if self.build_optimizer is None:
            return keras.optimizers.Adam(schedule, **PAPERS_ADAM)
        optimizer = self.build_optimizer(schedule) if callable(self.build_optimizer) else None
        if not isinstance(optimizer, keras.Optimizer):
            raise InputError(
                "build_optimizer must be a function that returns a Keras optimizer, such as "
                "lambda schedule: keras.optimizers.Lion(schedule)."
            )
        return optimizer
