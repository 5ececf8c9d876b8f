"""The model, its optimizer (section 5.3), `fit` and validation."""

import contextlib
import dataclasses
import json
import math
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from keras_transformer.core.backend import without_start_up_noise
from keras_transformer.core.config import TransformerConfig
from keras_transformer.core.errors import InputError
from keras_transformer.core.tokens import PAD_ID
from keras_transformer.layers.adaptation import Matrix, named_layers
from keras_transformer.model.loss import TranslationLoss
from keras_transformer.model.metrics import Perplexity
from keras_transformer.model.schedule import TransformerSchedule
from keras_transformer.model.steps.updates import inner_of
from keras_transformer.model.transformer import Transformer
from keras_transformer.model.weights import assign_values, float_weights, named_weights, read_values
from keras_transformer.storage.model_folder import Arrays
from keras_transformer.storage.stored_keras_model import build, dtype_policy, user_class_of
from keras_transformer.training.computation import Computation
from keras_transformer.training.data.batches import Mixture, StepShape
from keras_transformer.training.data.prepared import PreparedCorpus
from keras_transformer.training.distribution.cluster import Cluster
from keras_transformer.training.plan import Plan
from keras_transformer.training.settings import TrainingSettings

_UNAVERAGED = "weights/"
_LOSS_SCALE = ("dynamic_scale", "step_counter")
_OUT_OF_MEMORY = ("resourceexhausted", "resource_exhausted", "out of memory", "allocate memory")


class Fitter:
    """The model of a run, on the run's devices, with the rows that it trains on."""

    def __init__(
        self,
        plan: Plan,
        config: TransformerConfig,
        cluster: Cluster,
        computation: Computation,
        corpora: list[PreparedCorpus],
    ) -> None:
        self._plan, self._cluster = plan, cluster
        settings, regime = plan.settings, plan.regime
        shares = plan.corpora.shares([corpus.pairs for corpus in corpora])
        if plan.is_multilingual:
            # `Mixture` draws rows, so convert the shares of target tokens into shares of rows.
            rows_per_token = (len(corpus.rows) / corpus.target_tokens for corpus in corpora)
            shares = [x * y for x, y in zip(shares, rows_per_token, strict=True)]
        data_seed = settings.seed if settings.data_seed is None else settings.data_seed
        self.rows = Mixture(corpora, shares, regime.tokens_per_step, data_seed)
        self.tokens_per_step = self.rows.tokens_per_step
        self._row_length = corpora[0].row_length
        self.shape = step_shape(self.rows.rows_per_step, self._row_length, plan, cluster)
        self._unaveraged: Arrays = {}
        with without_start_up_noise():  # This imports TensorFlow, whatever the backend.
            keras.utils.set_random_seed(settings.seed)
        with cluster.scope():
            with dtype_policy(computation.precision):
                self.model: Transformer = build_model(plan, config)
            if settings.lora_rank:
                self.model.enable_lora(settings.lora_rank)
            width, warmup_steps = self.model.config.hidden_dim, regime.warmup_steps
            schedule = TransformerSchedule(
                width, warmup_steps=warmup_steps, peak_rate=plan.peak_rate
            )
            optimizer = plan.code.optimizer(schedule)
            self._optimizer = inner_of(optimizer)
            _apply_settings(self._optimizer, settings)
            # Describe the optimizer now, because a callback may change its rate later.
            is_users = plan.code.build_optimizer is not None
            self.users_optimizer = _described(self._optimizer) if is_users else None
            self.model.compile(
                optimizer,
                TranslationLoss(label_smoothing=regime.label_smoothing),
                metrics=[Perplexity()],
                micro_batches=self.shape.micro_batches,
                r_drop=settings.r_drop or 0.0,
                jit_compile="auto" if computation.xla is None else computation.xla,
            )
            self.model.step_options.gradient_norm = keras.metrics.Mean(name="gradient_norm")
            if user_class_of(self.model):
                self.model.step_options.added_loss = keras.metrics.Mean(name="added_loss")
            self.model.optimizer.build(self.model.trainable_variables)
        self._weights = named_weights(self.model)
        matrices = [x for _, x in named_layers(self.model) if isinstance(x, Matrix)]
        factors = {id(x) for each in matrices for x in each.weights if x.name.startswith("lora_")}
        self._lora = {name: x for name, x in self._weights.items() if id(x) in factors}
        self.uses_lora = bool(self._lora)

    def fit(self, start: int, stop: int, callbacks: list[keras.callbacks.Callback]) -> None:
        """Make updates `start` to `stop`, as one epoch, unless a callback ends it sooner."""

        def steps() -> Iterator[np.ndarray]:
            return (self.shape.fill(self.rows[step]) for step in range(start, stop))

        if self._unaveraged:
            assign_values(self._weights, self._unaveraged)
        with self._cluster.scope(), self._explaining_out_of_memory():
            self.model.fit(
                self._cluster.dataset(steps),
                steps_per_epoch=stop - start,
                shuffle=False,
                verbose=0,
                callbacks=callbacks,
            )

    @contextlib.contextmanager
    def averaged(self) -> Iterator[None]:
        """Within this block, the model holds the moving average of its weights, if any."""
        if self._optimizer.use_ema:
            self._unaveraged = read_values(self._weights)
            self.model.optimizer.finalize_variable_values(self.model.trainable_weights)
            # The weights now share their buffers with the averages. Copy them, because JAX's
            # step frees its inputs, and would free each shared buffer twice.
            assign_values(self._weights, read_values(self._weights))
        yield
        if self._unaveraged:
            assign_values(self._weights, self._unaveraged)

    def validation_loss(self, corpus: PreparedCorpus) -> float:
        """Cross-entropy per target token, without label smoothing.

        This avoids `model.evaluate`, which would open and close an input pipeline each time.
        """
        total = 0.0
        with self._cluster.scope(), self._explaining_out_of_memory():
            for start in range(0, len(corpus.rows), self.shape.rows):
                rows = corpus.rows[start : start + self.shape.rows]
                batch = self._cluster.batch(self.shape.fill(rows))
                logs = self.model.test_on_batch(*batch, return_dict=True)
                total += math.log(logs["perplexity"]) * np.count_nonzero(rows[:, 1] != PAD_ID)
        return float(total / corpus.target_tokens)

    def rate(self) -> float:
        """The learning rate of the latest update. Steps that an overflow skipped do not count."""
        iterations = self._optimizer.iterations
        with keras.StatelessScope([(iterations, max(0, int(iterations.numpy()) - 1))]):
            return float(keras.ops.convert_to_numpy(self._optimizer.learning_rate))

    def loss_scale(self) -> float | None:
        """The present loss scale, or None if the precision needs none."""
        optimizer = self.model.optimizer
        return None if optimizer is self._optimizer else float(optimizer.dynamic_scale.numpy())

    def weights(self) -> Arrays:
        """A copy of the weights to translate with. LoRA's updates are merged in."""
        return float_weights(self.model) if self._lora else read_values(self._weights)

    def set_weights(self, weights: Arrays) -> None:
        """Assign a result of `weights()`, and reset LoRA's updates to zero."""
        factors = read_values(self._lora)
        nothing = {name: 0 * x if name.endswith("_b") else x for name, x in factors.items()}
        assign_values(self._weights, weights | nothing)

    def state(self) -> Arrays:
        """The optimizer's variables, LoRA's factors, and any weights before averaging."""
        unaveraged = {_UNAVERAGED + name: value for name, value in self._unaveraged.items()}
        return read_values(self._optimizer_variables() | self._lora) | unaveraged

    def set_state(self, state: Arrays) -> None:
        """Assign a result of `state()`."""
        names = [name for name in state if name.startswith(_UNAVERAGED)]
        self._unaveraged = {name.removeprefix(_UNAVERAGED): state[name] for name in names}
        # A run whose precision is changed may gain or lose a loss scale.
        variables = {
            name: variable
            for name, variable in (self._optimizer_variables() | self._lora).items()
            if name in state or name not in _LOSS_SCALE
        }
        assign_values(variables, {name: state[name] for name in variables.keys() & state.keys()})

    def _optimizer_variables(self) -> dict[str, keras.Variable]:
        """The variables, by names such as `momentum/embedding/embeddings` on every backend."""
        variables = self._optimizer.variables
        scaling = {x.name: x for x in self.model.optimizer.variables if x.name in _LOSS_SCALE}
        if self._plan.code.build_optimizer or user_class_of(self.model):
            # A user's variables may have equal names, or names that vary between processes.
            return {f"optimizer/{index}": each for index, each in enumerate(variables)} | scaling
        ours = {
            f"{weight.path.replace('/', '_')}_{slot}": f"{slot}/{name}"
            for name, weight in self._weights.items()
            for slot in ("momentum", "velocity", "average")
        }
        return {ours.get(each.name, each.name): each for each in variables} | scaling

    @contextlib.contextmanager
    def _explaining_out_of_memory(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            text = f"{type(error).__name__} {error}".lower()
            if not isinstance(error, MemoryError) and not any(s in text for s in _OUT_OF_MEMORY):
                raise
            tokens = self.shape.rows_per_pass * _tokens_per_row(self._row_length, self._plan)
            raise InputError(
                f"Out of memory with {tokens:,} tokens on a device at once. Run the command again "
                f"with --micro-batch-tokens {tokens // 2}; the updates stay the same."
            ) from error


def build_model(plan: Plan, config: TransformerConfig) -> Transformer:
    """Call the user's `build_model`, or else build the initial model's class or a `Transformer`."""
    initial = plan.initial_model
    if initial and initial.user_class and not plan.code.build_model:
        precision = keras.config.dtype_policy().name
        return build(dataclasses.replace(initial, config=config), precision, "--initial-model")
    return plan.code.model(config)


def _apply_settings(optimizer: keras.Optimizer, settings: TrainingSettings) -> None:
    """Apply the settings that belong to any optimizer. They override the optimizer's own."""
    if settings.clip_norm:
        optimizer.clipnorm, optimizer.global_clipnorm = None, settings.clip_norm
    if settings.weight_decay is not None:
        if optimizer.weight_decay is None:  # Otherwise the user has chosen which weights decay.
            optimizer.exclude_from_weight_decay(var_names=["bias", "beta", "gamma", "scale"])
        optimizer.weight_decay = settings.weight_decay
    if settings.moving_average is not None:
        optimizer.use_ema = settings.moving_average > 0
        optimizer.ema_momentum = settings.moving_average


def _described(optimizer: keras.Optimizer) -> dict[str, Any]:
    """The optimizer's class and config, in JSON values."""
    config = {}
    with contextlib.suppress(NotImplementedError):  # A user's schedule may have no config.
        config = keras.saving.serialize_keras_object(optimizer.get_config())
    config.pop("name", None)
    if isinstance(rate := config.get("learning_rate"), dict):
        config["learning_rate"] = {rate["class_name"]: rate["config"]}
    return json.loads(json.dumps({"class": type(optimizer).__name__, **config}))


def _tokens_per_row(row_length: int, plan: Plan) -> int:
    return row_length * (2 if plan.settings.r_drop else 1)


def step_shape(rows: int, row_length: int, plan: Plan, cluster: Cluster) -> StepShape:
    """How a step's rows are shared among replicas and micro-batches."""
    most_rows = plan.settings.micro_batch_tokens // _tokens_per_row(row_length, plan)
    return StepShape.fitting(rows, cluster.replicas, most_rows)
