"""The training loop: fit, validate and checkpoint, then average, translate and score."""

import dataclasses
import functools
import math
import signal
import statistics
from typing import Any

import numpy as np

from keras_transformer.core.errors import InputError, warn
from keras_transformer.core.progress import announce, say
from keras_transformer.core.signals import Interrupted
from keras_transformer.storage.model_folder import Arrays, StoredModel
from keras_transformer.text.tokenizer import Tokenizer
from keras_transformer.training import checkpoints, fine_tuning, finishing, history, validation
from keras_transformer.training.callbacks import Checkpoints, Progress, Stopper
from keras_transformer.training.checkpoints import Checkpoint
from keras_transformer.training.computation import Computation
from keras_transformer.training.distribution.cluster import Cluster
from keras_transformer.training.finishing import Candidate
from keras_transformer.training.fitting import Fitter
from keras_transformer.training.history import History, Measure, Validation
from keras_transformer.training.logs import Logs
from keras_transformer.training.plan import Plan
from keras_transformer.training.preparation import Texts, prepared_corpora
from keras_transformer.training.starting import check_same_code, describe_model, initial_weights
from keras_transformer.training.user_callbacks import UserCallbacks
from keras_transformer.training.validation import Figures, Samples, Validator
from keras_transformer.translation.translator import Translator

_SAMPLES = 5


class TrainingLoop:
    """The loop that all processes run in lockstep. Only the chief has `texts` and writes files."""

    def __init__(
        self, plan: Plan, cluster: Cluster, computation: Computation, texts: Texts | None
    ) -> None:
        self._plan, self._settings = plan, plan.settings
        self._measure = Measure.parse(plan.settings.best_by)
        self._folder, self._cluster = plan.folder, cluster
        self._texts = texts or Texts({}, {})
        if not self._folder.settings.exists():
            raise InputError(f"This worker cannot see {self._folder}. Use a shared file system.")
        tokenizer = Tokenizer.load(self._folder.tokenizer)
        if plan.initial_model:
            self._initial_pieces = plan.initial_model.config.vocabulary_size
            plan.initial_model = fine_tuning.with_tokenizer(plan.initial_model, tokenizer)
        corpora, self._valid = prepared_corpora(plan, tokenizer)
        self._regime, self._sizes = plan.regime, [corpus.pairs for corpus in corpora]
        self._ends_with_best = plan.has_fine_tuning_regime and plan.regime.average_last == 1
        config = dataclasses.replace(plan.config, vocabulary_size=tokenizer.vocabulary_size)
        announce("Building the model")
        self._fitter = Fitter(plan, config, cluster, computation, corpora)
        self._model_metadata = describe_model(plan, self._fitter.model, tokenizer, corpora[0])
        self._callbacks = plan.code.callbacks if cluster.is_chief else ()
        self._validator = Validator(self._texts.valid)
        announce(
            f"Model       {self._fitter.model.count_params():,} parameters; "
            f"{self._fitter.tokens_per_step:,.0f} tokens a step in {self._fitter.shape.describe()}"
        )

        self._step, self._was_stopped = 0, False
        self._history: History = []
        # The validations that this process has made, by step.
        self._validated: dict[int, Figures] = {}
        self._initial = plan.initial_model and self._start_from(initial_weights(plan, self._fitter))
        if folders := self._folder.checkpoints():
            newest = Checkpoint.read(folders[-1])
            check_same_code(plan, newest, self._model_metadata, self._fitter.users_optimizer)
            self._was_stopped = self._regime.steps <= (newest.stopped_short_of or 0)
            self._step, self._history = newest.step, newest.history
            if not self._fitter.uses_lora:
                self._fitter.set_weights(newest.model.weights)
            self._fitter.set_state(newest.state)
            announce(f"Resuming from step {self._step}")

    def _start_from(self, weights: Arrays) -> Figures:
        """Load the initial model's weights, and report and return their validation figures."""
        try:
            self._fitter.set_weights(weights)
        except InputError as error:
            raise InputError(
                f"The weights of --initial-model do not fit the model of build_model ({error}). "
                "It may add weights, but must keep every weight of the initial model."
            ) from error
        sentences = self._settings.valid_bleu_sentences
        figures = (
            validation.read_initial(self._folder, sentences) if self._folder.has_models() else None
        )
        if self._cluster.any_worker(figures is None) or figures is None:
            as_before = fine_tuning.with_added_pieces_unknown(weights, self._initial_pieces)
            self._fitter.set_weights(as_before)
            found = figures = self._validate(
                dataclasses.replace(self._model_metadata, weights=as_before)
            )
            self._fitter.set_weights(weights)
            self._cluster.on_chief(lambda: validation.write_initial(self._folder, sentences, found))
        each = validation.describe_each(figures, self._valid)
        announce(f"Before fine-tuning: {validation.describe(figures)}{each}")
        return figures

    def _validate(self, model: StoredModel) -> Figures:
        """Validate `model`, whose weights the fitter must already hold.

        BLEU is computed only when fine-tuning.
        """
        announce("Computing the validation loss")
        figures = self._losses() | {"valid_bleu": None}
        return figures | self._validator.bleu(model)[0] if self._settings.initial_model else figures

    def _losses(self) -> Figures:
        losses = {x: self._fitter.validation_loss(corpus) for x, corpus in self._valid.items()}
        return validation.with_mean("valid_loss", losses)

    @functools.cached_property
    def _logs(self) -> Logs:
        kind = ", synthetic corpus" if self._model_metadata.synthetic else ""
        sides = (", ".join(dict.fromkeys(side)) for side in zip(*self._valid, strict=True))
        return Logs(self._folder, " to ".join(sides) + kind)

    def train(self) -> None:
        """Train to the last step, or until patience runs out or a callback ends the run."""
        steps, cluster = self._regime.steps, self._cluster
        # A killed run may have written a checkpoint without updating the best model and the logs.
        cluster.on_chief(self._update_best_and_logs)
        stopper = Stopper(cluster)
        progress = Progress(self._step, steps, self._fitter.tokens_per_step, cluster.is_chief)
        users = UserCallbacks(self._callbacks, self._regime, self._step, len(self._history))
        save = functools.partial(self._checkpoint, stopper, progress, users)
        saver = Checkpoints(self._step, self._regime.checkpoint_every, save)
        try:
            with stopper.catching_signals():
                if self._was_stopped:
                    announce("A callback ended this run. To train it further, raise --steps")
                elif self._step < steps and not self._is_out_of_patience():
                    announce("Starting to train. The first step is slow while it is compiled")
                    self._fitter.fit(self._step, steps, [saver, stopper, progress, users])
        finally:
            progress.close()
            if cluster.is_chief:
                self._logs.close()

    def _checkpoint(
        self,
        stopper: Stopper,
        progress: Progress,
        users: UserCallbacks,
        step: int,
        logs: dict[str, float],
        is_end: bool,
    ) -> bool:
        """Validate and save, between two steps of `fit` or at its end. Returns whether to go on."""
        self._step, speed = step, progress.tokens_per_second(step)
        is_regular, is_last = step % self._regime.checkpoint_every == 0, step == self._regime.steps
        is_signalled = self._cluster.any_worker(stopper.signal_number is not None)
        row: Validation | None = None
        with self._fitter.averaged():
            weights = self._fitter.weights()
            self._check_finite(logs["loss"], *weights.values())
            # After a signal, skip validation to save time, unless a checkpoint was due anyway.
            if is_regular or is_last or not is_signalled:
                row = self._new_row(logs, speed, is_regular)
                self._history.append(row)
        self._cluster.on_chief(lambda: self._save(weights, row))
        # If `fit` ends early without a signal, then a callback has stopped it after some step.
        is_stopped = is_end and not (is_last or is_signalled)
        if row:
            is_stopped = bool(self._cluster.on_chief(lambda: self._report(users, row, is_stopped)))
        is_stopped = self._cluster.any_worker(is_stopped)
        if self._cluster.any_worker(stopper.signal_number is not None):
            announce(f"Stopped and saved at step {step}. The same command resumes the run.")
            raise Interrupted(stopper.signal_number or signal.SIGTERM)
        progress.restart(step)
        if is_last or is_stopped or self._is_out_of_patience():
            users.stop()
            return False
        if self._cluster.any_worker(history.has_diverged(self._history)):
            raise self._divergence_error("The loss has blown up, and has not come back")
        return True

    def _new_row(self, logs: dict[str, float], speed: float, is_regular: bool) -> Validation:
        """Validate the weights that the fitter holds. The chief adds the BLEU later."""
        announce(f"Validating step {self._step:,}")
        losses = self._losses()
        self._check_finite(valid_loss := losses["valid_loss"])
        optional = {"loss_scale": self._fitter.loss_scale(), "added_loss": logs.get("added_loss")}
        return {
            "loss": logs["loss"],
            "perplexity": logs["perplexity"],
            "step": self._step,
            "regular": is_regular,
            "learning_rate": self._fitter.rate(),
            "tokens_per_second": speed,
            "valid_loss": valid_loss,
            "valid_perplexity": math.exp(valid_loss),
            "valid_bleu": None,
            "gradient_norm": logs["gradient_norm"],
            **{name: value for name, value in optional.items() if value},
            **losses,
        }

    def _check_finite(self, *values: float | np.ndarray) -> None:
        if not all(np.isfinite(value).all() for value in values):
            raise self._divergence_error("The loss or the weights are not finite")

    def _divergence_error(self, problem: str) -> InputError:
        sound = history.last_sound(self._history)["step"] if self._history else None
        outcome = f"go on from the sound checkpoint of step {sound}" if sound else "start again"
        return InputError(
            f"{problem} by step {self._step}. To {outcome}, run the same command with one of "
            f"these: a --peak-rate below {self._plan.highest_rate:.3g}, more --warmup-steps, "
            "--clip-norm 1 or less, or a new --data-seed for another order of the data."
        )

    def _is_out_of_patience(self) -> bool:
        patience = self._settings.patience
        if patience is None:
            return False
        is_out = self._measure.validations_since_best(self._history) >= patience
        # Only the chief knows the BLEU and the callbacks' metrics.
        if is_out := self._cluster.any_worker(is_out and self._cluster.is_chief):
            better = self._measure.describe_better()
            announce(f"Stopping early: no {better} in {patience} validations")
        return is_out

    def _save(self, weights: Arrays, row: Validation | None) -> None:
        model = dataclasses.replace(self._model_metadata, weights=weights)
        samples: Samples = []
        if row:
            bleu, samples = self._validator.bleu(model)
            row |= bleu
            self._validated[self._step] = {x: y for x, y in row.items() if x.startswith("valid_")}
        state = self._fitter.state(), self._fitter.users_optimizer
        Checkpoint(self._step, self._history, model, *state).write(self._folder)
        self._update_best_and_logs()
        if row:
            counts = self._regime.average_last, self._settings.keep_checkpoints
            checkpoints.prune(self._folder, self._history, *counts)
            self._logs.add_events(row, samples[: max(_SAMPLES, len(self._valid))])
            say(_describe(row) + validation.describe_each(row, self._valid))
            if (sound := history.last_sound(self._history)) is not row:
                warn(f"The loss has blown up since step {sound['step']}, whose checkpoint is kept.")

    def _report(self, users: UserCallbacks, row: Validation, is_stopped: bool) -> bool:
        """End the callbacks' epoch, and store what they add. Return whether they end the run.

        The checkpoint is written first, so the callbacks can read it, and an error cannot lose it.
        """
        metrics, asks_to_stop = users.end_epoch(row)
        is_stopped = is_stopped or asks_to_stop
        if metrics or is_stopped:
            row |= metrics
            stopped_short_of = self._regime.steps if is_stopped else None
            checkpoints.amend(self._folder.checkpoint(self._step), self._history, stopped_short_of)
            self._update_best_and_logs()
            self._logs.add_events({"step": self._step, **metrics}, [])
        if self._measure.column not in row:
            raise InputError(
                f"--best-by follows {self._measure.column}, but the callbacks' on_epoch_end added "
                f"{', '.join(metrics) or 'nothing'} to the logs. Correct that, and resume the run."
            )
        return is_stopped

    def _update_best_and_logs(self) -> None:
        """Update the best model and the logs to the newest checkpoint."""
        logs = self._logs
        if not self._history:
            return
        if self._best_step() == self._step:
            StoredModel.read(self._folder.checkpoint(self._step)).write(self._folder.best_model)
        logs.write(self._history)

    def _best_step(self) -> int:
        return self._history[-1 - self._measure.validations_since_best(self._history)]["step"]

    def finish(self) -> Translator:
        """Write the final model and its results, and return it."""
        (model, steps), figures = self._final_model()
        # A resumed run may have changed the search settings.
        model = dataclasses.replace(model, search=self._plan.search)
        self._cluster.on_chief(lambda: finishing.write_final_model(self._folder, model))
        translator = self._validator.translator_with(model)
        translator.origin = self._folder.path
        if self._plan.is_multilingual:
            translator.source, translator.target = self._plan.corpora.directions[0]
        entropies = [corpus.unigram_entropy for corpus in self._valid.values()]
        results: dict[str, Any] = {
            "steps": self._step,
            "train_pairs": sum(self._sizes),
            "averaged_steps": steps,
            "changes": len(self._plan.recorded()["changes"]),
            "valid_loss": figures["valid_loss"],
            "valid_unigram_entropy": statistics.fmean(entropies),
            "synthetic": model.synthetic,
        }
        if self._initial:
            results |= {"valid_bleu": figures["valid_bleu"]}
            results |= {f"initial_{x}": self._initial[x] for x in ("valid_loss", "valid_bleu")}
        if self._plan.is_multilingual:
            how = self._plan.corpora, self._sizes, figures, self._initial or {}
            results["directions"] = finishing.figures_by_direction(*how)
        self._cluster.on_chief(
            lambda: finishing.write_results(self._plan, translator, self._texts.test, results)
        )
        if self._initial and self._cluster.is_chief:
            validation.warn_if_worse(self._folder, self._initial, figures)
        return translator

    def _final_model(self) -> tuple[Candidate, Figures]:
        """The best model if the run ended early, blew up or fine-tunes, and else the average."""
        rows, is_early = self._history, self._step < self._regime.steps
        has_blown_up = self._cluster.any_worker(bool(rows) and history.last_sound(rows) != rows[-1])
        if rows and (is_early or has_blown_up or self._ends_with_best):
            if (step := self._best_step()) < self._step:
                announce(f"The final model is that of step {step}, which validated best")
            best = Candidate(StoredModel.read(self._folder.best_model), [step])
            return best, self._figures_of(best)
        steps = checkpoints.steps_to_average(self._history, self._step, self._regime.average_last)
        average = finishing.averaged(self._folder, steps)
        figures = self._figures_of(average)
        if len(average.steps) == 1:
            return average, figures
        last = finishing.averaged(self._folder, [self._step])
        last_figures = self._figures_of(last)
        losses = figures["valid_loss"], last_figures["valid_loss"]
        if not self._cluster.any_worker(losses[0] > losses[1] + finishing.CLEARLY_WORSE):
            return average, figures
        announce(
            f"The final model is the last checkpoint, whose validation loss of {losses[1]:.3f} is "
            f"better than the average's {losses[0]:.3f}"
        )
        return last, last_figures

    def _figures_of(self, candidate: Candidate) -> Figures:
        model, steps = candidate
        known = self._validated.get(steps[0]) if len(steps) == 1 else None
        # Only the chief keeps earlier figures. So with several processes, all validate again.
        if known and self._cluster.workers == 1:
            return known
        self._fitter.set_weights(model.weights)
        return self._validate(model)


def _describe(row: Validation) -> str:
    bleu = "" if row["valid_bleu"] is None else f", BLEU {row['valid_bleu']:.1f}"
    return (
        f"step {row['step']}: loss {row['loss']:.3f}, {row['tokens_per_second']:,.0f} tokens/s; "
        f"validation loss {row['valid_loss']:.3f}, perplexity {row['valid_perplexity']:.2f}{bleu}"
    )
