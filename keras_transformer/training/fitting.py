"""The model, its optimizer (section 5.3) and the calls to `fit` and `evaluate`."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from keras_transformer.backend import without_start_up_noise
from keras_transformer.data.batches import ShuffledRows, StepShape, rows_for_tokens, rows_in_order
from keras_transformer.data.prepared import PreparedCorpus
from keras_transformer.errors import InputError
from keras_transformer.model.loss import TranslationLoss
from keras_transformer.model.metrics import Perplexity
from keras_transformer.model.schedule import TransformerSchedule
from keras_transformer.model.transformer import Transformer
from keras_transformer.model.weights import assign_values, named_weights, read_values
from keras_transformer.model_folder import Arrays
from keras_transformer.training.distribution.cluster import Cluster

_RAW = "weights/"
_LOSS_SCALE = ("dynamic_scale", "step_counter")
_OUT_OF_MEMORY = ("resourceexhausted", "resource_exhausted", "out of memory", "allocate memory")


class Fitter:
    """Between calls, the model holds the weights to translate with: the moving average, if any."""

    def __init__(
        self, settings: Any, architecture: dict[str, Any], cluster: Cluster, corpus: PreparedCorpus
    ) -> None:
        self._settings, self._cluster = settings, cluster
        rows = rows_for_tokens(corpus, settings.tokens_per_step)
        self.tokens_per_step = rows * corpus.target_tokens / len(corpus.rows)
        self.shape = step_shape(rows, settings, architecture, cluster)
        self._rows = ShuffledRows(corpus, rows, settings.seed)
        self._raw_weights: Arrays = {}
        self.schedule = TransformerSchedule(
            architecture["hidden_dim"],
            warmup_steps=settings.warmup_steps,
            peak_rate=settings.peak_rate,
        )

        with without_start_up_noise():  # This imports TensorFlow, whatever the backend.
            keras.utils.set_random_seed(settings.seed)
        with cluster.scope():
            self.model = Transformer(**architecture, dtype=cluster.precision(settings.precision))
            optimizer = keras.optimizers.Adam(
                self.schedule,
                beta_1=0.9,
                beta_2=0.98,
                epsilon=1e-9,
                global_clipnorm=settings.clip_norm,
                weight_decay=settings.weight_decay,
                use_ema=bool(settings.moving_average),
                ema_momentum=settings.moving_average or 0.0,
            )
            optimizer.exclude_from_weight_decay(var_names=["bias", "beta", "gamma"])
            self.model.compile(
                optimizer,
                TranslationLoss(label_smoothing=settings.label_smoothing),
                metrics=[Perplexity()],
                micro_batches=self.shape.micro_batches,
                r_drop=settings.r_drop or 0.0,
            )
            self.model.optimizer.build(self.model.trainable_variables)
        self._weights = named_weights(self.model)

    def fit(self, start: int, stop: int, callbacks: list[Any]) -> dict[str, float]:
        """Make updates `start` to `stop`, unless a callback ends them sooner."""

        def steps() -> Iterator[np.ndarray]:
            return (self.shape.fill(self._rows[step]) for step in range(start, stop))

        def keep_raw_weights(*_: Any) -> None:
            # `fit` is about to overwrite them with their moving average.
            self._raw_weights = read_values(named_weights(saver.model))

        if self._raw_weights:
            self.set_weights(self._raw_weights)
        saver = keras.callbacks.LambdaCallback(on_epoch_end=keep_raw_weights)
        with self._cluster.scope(), self._naming_the_memory_option():
            history = self.model.fit(
                self._cluster.dataset(steps),
                steps_per_epoch=stop - start,
                shuffle=False,
                verbose=0,
                callbacks=[*callbacks, saver] if self._settings.moving_average else callbacks,
            )
        if self._raw_weights:
            # Weights and averages now share buffers, which JAX would give away twice.
            self.set_weights(self.weights())
        return {name: float(values[-1]) for name, values in history.history.items()}

    def validation_loss(self, corpus: PreparedCorpus) -> float:
        """Cross-entropy per target token, without label smoothing."""

        def steps() -> Iterator[np.ndarray]:
            return map(self.shape.fill, rows_in_order(corpus, self.shape.rows))

        with self._cluster.scope(), self._naming_the_memory_option():
            logs = self.model.evaluate(
                self._cluster.dataset(steps),
                steps=math.ceil(len(corpus.rows) / self.shape.rows),
                verbose=0,
                return_dict=True,
            )
        return math.log(logs["perplexity"])

    def rate(self) -> float:
        """That of the latest update. Steps that an overflow skipped do not count."""
        return float(self.schedule(max(0, int(self.model.optimizer.iterations.numpy()) - 1)))

    def weights(self) -> Arrays:
        return read_values(self._weights)

    def set_weights(self, weights: Arrays) -> None:
        assign_values(self._weights, weights)

    def state(self) -> Arrays:
        """All that training needs beside `weights()` and the step."""
        raw = {_RAW + name: value for name, value in self._raw_weights.items()}
        return read_values(self._optimizer_variables()) | raw

    def set_state(self, state: Arrays) -> None:
        self._raw_weights = {
            name.removeprefix(_RAW): value for name, value in state.items() if name.startswith(_RAW)
        }
        # With `auto` precision, only some of a run's machines may scale the loss.
        variables = {
            name: variable
            for name, variable in self._optimizer_variables().items()
            if name in state or name not in _LOSS_SCALE
        }
        assign_values(variables, {name: state[name] for name in variables.keys() & state.keys()})

    def _optimizer_variables(self) -> dict[str, keras.Variable]:
        """By names of our own, such as `momentum/embedding/embeddings`, on every backend."""
        ours = {
            f"{weight.path.replace('/', '_')}_{slot}": f"{slot}/{name}"
            for name, weight in self._weights.items()
            for slot in ("momentum", "velocity", "average")
        }
        outer = self.model.optimizer
        inner: Any = getattr(outer, "inner_optimizer", outer)
        scaling = [each for each in outer.variables if each.name in _LOSS_SCALE]
        return {ours.get(each.name, each.name): each for each in [*inner.variables, *scaling]}

    @contextlib.contextmanager
    def _naming_the_memory_option(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            text = f"{type(error).__name__} {error}".lower()
            if not isinstance(error, MemoryError) and not any(s in text for s in _OUT_OF_MEMORY):
                raise
            tokens = self.shape.rows_per_pass * _tokens_per_row(
                self._settings, self.model.get_config()
            )
            raise InputError(
                f"Out of memory with {tokens:,} tokens on a device at once. Run the command again "
                f"with --micro-batch-tokens {tokens // 2}; the updates stay the same."
            ) from error


def _tokens_per_row(settings: Any, architecture: dict[str, Any]) -> int:
    return architecture["max_length"] * (2 if settings.r_drop else 1)


def step_shape(
    rows: int, settings: Any, architecture: dict[str, Any], cluster: Cluster
) -> StepShape:
    most_rows = settings.micro_batch_tokens // _tokens_per_row(settings, architecture)
    return StepShape.fitting(rows, cluster.replicas, most_rows)
