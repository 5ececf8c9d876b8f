"""The training loop: fit, validate and checkpoint, then average, translate and score."""

import dataclasses
import functools
import math
import signal
from pathlib import Path
from typing import Any

import numpy as np

from keras_transformer.core import files
from keras_transformer.core.errors import InputError, warn
from keras_transformer.core.languages import NO_LANGUAGES
from keras_transformer.core.progress import announce, say
from keras_transformer.core.signals import Interrupted
from keras_transformer.model.transformer import Transformer
from keras_transformer.storage import model_folder, run_folder
from keras_transformer.storage.model_folder import Arrays, StoredModel
from keras_transformer.storage.stored_keras_model import check_rebuilds, user_class_of
from keras_transformer.text.tokenizer import Tokenizer
from keras_transformer.training import checkpoints, fine_tuning, validation
from keras_transformer.training.callbacks import Checkpoints, Progress, Stopper
from keras_transformer.training.checkpoints import Checkpoint, History, Validation
from keras_transformer.training.computation import Computation
from keras_transformer.training.data.prepared import PreparedCorpus
from keras_transformer.training.distribution.cluster import Cluster
from keras_transformer.training.fitting import Fitter
from keras_transformer.training.logs import Logs
from keras_transformer.training.plan import Plan
from keras_transformer.training.preparation import Texts, prepared_corpora
from keras_transformer.training.user_callbacks import UserCallbacks
from keras_transformer.training.validation import Figures, Validator
from keras_transformer.translation import scores
from keras_transformer.translation.lengths import length_ratio
from keras_transformer.translation.results import warn_briefly
from keras_transformer.translation.translator import Translator, raw_results

_SAMPLES = 5
_BETTER = {"loss": "lower validation loss", "bleu": "higher validation BLEU"}


class TrainingLoop:
    """The loop that all processes run in lockstep. Only the chief has `texts` and writes files."""

    def __init__(
        self, plan: Plan, cluster: Cluster, computation: Computation, texts: Texts | None
    ) -> None:
        self._settings = plan.settings
        self._folder, self._cluster = plan.folder, cluster
        self._texts = texts or Texts([], [])
        self._test_name = plan.data.test.name if plan.data.test else None
        if not self._folder.settings.exists():
            raise InputError(f"This worker cannot see {self._folder}. Use a shared file system.")
        tokenizer = Tokenizer.load(self._folder.tokenizer)
        if plan.initial_model:
            plan.initial_model = fine_tuning.with_tokenizer(plan.initial_model, tokenizer)
        corpora, self._valid = prepared_corpora(plan, tokenizer)
        self._regime = plan.regime
        self._ends_with_best = plan.has_fine_tuning_regime and plan.regime.average_last == 1
        config = dataclasses.replace(plan.config, vocabulary_size=tokenizer.vocabulary_size)
        announce("Building the model")
        self._fitter = Fitter(plan, config, cluster, computation, corpora)
        self._model_metadata = _metadata(plan, self._fitter.model, tokenizer, corpora[0])
        self._callbacks = plan.code.callbacks if cluster.is_chief else ()
        self._validator = Validator(self._texts.valid, plan.settings.target)
        announce(
            f"Model       {self._fitter.model.count_params():,} parameters; "
            f"{self._fitter.tokens_per_step:,.0f} tokens a step in {self._fitter.shape.describe()}"
        )

        self._step = 0
        self._history: History = []
        # The validations that this process has made, by step.
        self._validated: dict[int, Figures] = {}
        self._initial = plan.initial_model and self._start_from(plan.initial_model.weights)
        if folders := self._folder.checkpoints():
            newest = Checkpoint.read(folders[-1])
            self._check_same_code(newest)
            self._step, self._history = newest.step, newest.history
            if not self._fitter.uses_lora:
                self._fitter.set_weights(newest.model.weights)
            self._fitter.set_state(newest.state)
            announce(f"Resuming from step {self._step}")

    def _check_same_code(self, checkpoint: Checkpoint) -> None:
        """Refuse to resume with another model or optimizer than the checkpoint's."""
        models = checkpoint.model.identity, self._model_metadata.identity
        checkpoints.check_same(self._folder, "model", *models)
        both = checkpoint.optimizer, self._fitter.users_optimizer
        optimizers = (each or {"class": "the paper's Adam"} for each in both)
        checkpoints.check_same(self._folder, "optimizer", *optimizers)

    def _start_from(self, weights: Arrays) -> Figures:
        """Load the initial model's weights, and report and return their validation figures."""
        try:
            self._fitter.set_weights(weights)
        except InputError as error:
            raise InputError(
                f"The weights of --initial-model do not fit the model of build_model ({error}). "
                "Make build_model return the same architecture, or leave out --initial-model."
            ) from error
        sentences = self._settings.valid_bleu_sentences
        figures = (
            validation.read_initial(self._folder, sentences) if self._folder.has_models() else None
        )
        if self._cluster.any_worker(figures is None) or figures is None:
            found = figures = self._validate(
                dataclasses.replace(self._model_metadata, weights=weights)
            )
            self._cluster.on_chief(lambda: validation.write_initial(self._folder, sentences, found))
        announce(f"Before fine-tuning: {validation.describe(figures)}")
        return figures

    def _validate(self, model: StoredModel) -> Figures:
        """Validate `model`, whose weights the fitter must already hold.

        BLEU is computed only when fine-tuning.
        """
        announce("Computing the validation loss")
        valid_loss = self._fitter.validation_loss(self._valid)
        bleu = self._validator.bleu(model)[0] if self._settings.initial_model else None
        return {"valid_loss": valid_loss, "valid_bleu": bleu}

    @functools.cached_property
    def _logs(self) -> Logs:
        kind = ", synthetic corpus" if self._model_metadata.synthetic else ""
        return Logs(self._folder, f"{self._settings.source} to {self._settings.target}{kind}")

    def train(self) -> None:
        """Train to the last step, or until patience runs out."""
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
                if self._step < steps and not self._is_out_of_patience():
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
    ) -> bool:
        """Validate and save, between two steps of `fit`. Returns whether to go on."""
        self._step, speed = step, progress.tokens_per_second(step)
        is_regular, is_last = step % self._regime.checkpoint_every == 0, step == self._regime.steps
        is_signalled = self._cluster.any_worker(stopper.signal_number is not None)
        row: Validation | None = None
        with self._fitter.averaged():
            weights = self._fitter.weights()
            self._check_finite(logs["loss"], *weights.values())
            # After a signal, skip validation to save time, unless a checkpoint was due anyway.
            if is_regular or is_last or not is_signalled:
                announce(f"Validating step {step:,}")
                valid_loss = self._fitter.validation_loss(self._valid)
                self._check_finite(valid_loss)
                row = {
                    "loss": logs["loss"],
                    "perplexity": logs["perplexity"],
                    "step": step,
                    "regular": is_regular,
                    "learning_rate": self._fitter.rate(),
                    "tokens_per_second": speed,
                    "valid_loss": valid_loss,
                    "valid_perplexity": math.exp(valid_loss),
                    "valid_bleu": None,
                }
                self._history.append(row)
        self._cluster.on_chief(lambda: self._save(weights, row))
        asks_to_stop = self._cluster.any_worker(row is not None and users.end_epoch(row))
        if self._cluster.any_worker(stopper.signal_number is not None):
            announce(f"Stopped and saved at step {step}. The same command resumes the run.")
            raise Interrupted(stopper.signal_number or signal.SIGTERM)
        progress.restart(step)
        if is_last or asks_to_stop or self._is_out_of_patience():
            users.stop()
            return False
        return True

    def _check_finite(self, *values: float | np.ndarray) -> None:
        if not all(np.isfinite(value).all() for value in values):
            raise InputError(
                f"The loss or the weights are not finite by step {self._step}. Any checkpoint in "
                f"{self._folder} is from before that. Start a run with a lower --peak-rate, more "
                "--warmup-steps, or --clip-norm 1."
            )

    def _is_out_of_patience(self) -> bool:
        patience, best_by = self._settings.patience, self._settings.best_by
        if patience is None:
            return False
        is_out = checkpoints.validations_since_best(self._history, best_by) >= patience
        # Only the chief knows the BLEU.
        if is_out := self._cluster.any_worker(is_out and self._cluster.is_chief):
            announce(f"Stopping early: no {_BETTER[best_by]} in {patience} validations")
        return is_out

    def _save(self, weights: Arrays, row: Validation | None) -> None:
        model = dataclasses.replace(self._model_metadata, weights=weights)
        samples: list[tuple[str, str, str]] = []
        if row:
            row["valid_bleu"], samples = self._validator.bleu(model)
            self._validated[self._step] = row
        state = self._fitter.state(), self._fitter.users_optimizer
        Checkpoint(self._step, self._history, model, *state).write(self._folder)
        self._update_best_and_logs()
        if row:
            self._logs.add_events(row, samples[:_SAMPLES])
            say(_describe(row))

    def _update_best_and_logs(self) -> None:
        """Update the best model and the logs to the newest checkpoint, and prune old ones."""
        logs = self._logs
        if not self._history:
            return
        if self._best_step() == self._step:
            StoredModel.read(self._folder.checkpoint(self._step)).write(self._folder.best_model)
        logs.write(self._history)
        checkpoints.prune(self._folder, self._history, self._regime.average_last)

    def _best_step(self) -> int:
        since = checkpoints.validations_since_best(self._history, self._settings.best_by)
        return self._history[-1 - since]["step"]

    def finish(self) -> Translator:
        """Write the final model and its results, and return it."""
        only_step = self._cluster.on_chief(self._write_final_model)
        model = StoredModel.read(self._folder.final_model)
        figures = self._validated.get(only_step or 0)
        if self._cluster.any_worker(self._cluster.is_chief and figures is None):
            self._fitter.set_weights(model.weights)
            figures = self._validate(model)
        translator = self._validator.translator_with(model)
        self._cluster.on_chief(lambda: self._write_results(translator, figures))
        return translator

    def _write_final_model(self) -> int | None:
        """Write the final model. Return its step, or None if it averages several checkpoints."""
        if self._history and (self._step < self._regime.steps or self._ends_with_best):
            best = self._best_step()
            if best < self._step:
                say(f"The final model is that of step {best}, which validated best")
            StoredModel.read(self._folder.best_model).write(self._folder.final_model)
            return best
        steps = checkpoints.steps_to_average(self._history, self._step, self._regime.average_last)
        whole = [step for step in steps if _is_whole(self._folder.checkpoint(step))]
        if len(whole) > 1:
            say(f"Averaging the checkpoints of steps {', '.join(map(str, whole))}")
        averaged = model_folder.average(
            [self._folder.checkpoint(step) for step in whole], StoredModel.read
        )
        averaged.write(self._folder.final_model)
        return whole[0] if len(whole) == 1 else None

    def _write_results(self, translator: Translator, figures: Figures | None) -> None:
        assert figures, "The chief has them."
        settings = self._settings
        results: dict[str, Any] = {
            "format_version": run_folder.FORMAT_VERSION,
            "steps": self._step,
            "valid_loss": figures["valid_loss"],
            "valid_unigram_entropy": self._valid.unigram_entropy,
            "synthetic": self._model_metadata.synthetic,
        }
        if self._initial:
            results |= {"valid_bleu": figures["valid_bleu"]}
            results |= {f"initial_{name}": value for name, value in self._initial.items()}
        if self._texts.test:
            say(f"Translating {self._test_name}: {len(self._texts.test):,} sentences")
            sources, references = zip(*self._texts.test, strict=True)
            warn_briefly(reviewed := raw_results(translator, sources))
            translations = [result.text for result in reviewed]
            files.write_lines(self._folder.test_sources, sources)
            files.write_lines(self._folder.test_references, references)
            files.write_lines(self._folder.test_translations, translations)
            results |= {"test": self._test_name}
            results |= scores.evaluate(translations, references, target=settings.target)
        files.write_json(self._folder.results, results)
        if self._initial:
            validation.warn_if_worse(self._folder, self._initial, figures)


def _metadata(
    plan: Plan, model: Transformer, tokenizer: Tokenizer, corpus: PreparedCorpus
) -> StoredModel:
    """The model's metadata, without weights. Raise an error if the model cannot be rebuilt."""
    asked = plan.settings.source, plan.settings.target
    source, target = (None if code in NO_LANGUAGES else code for code in asked)
    facts = source, target, plan.data.train.synthetic, plan.search, user_class_of(model)
    metadata = StoredModel(
        model.config, {}, tokenizer, *facts, length_ratio(corpus.sample(tokenizer))
    )
    if plan.code.build_model:
        check_rebuilds(model, metadata)
    return metadata


def _is_whole(folder: Path) -> bool:
    try:
        StoredModel.read(folder)
    except InputError:
        warn(f"The checkpoint {folder} is missing or damaged, and is left out of the average.")
        return False
    return True


def _describe(row: Validation) -> str:
    bleu = "" if row["valid_bleu"] is None else f", BLEU {row['valid_bleu']:.1f}"
    return (
        f"step {row['step']}: loss {row['loss']:.3f}, {row['tokens_per_second']:,.0f} tokens/s; "
        f"validation loss {row['valid_loss']:.3f}, perplexity {row['valid_perplexity']:.2f}{bleu}"
    )
