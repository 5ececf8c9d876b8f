"""Fit, validate, checkpoint; and at the end average, translate and score."""

import dataclasses
import functools
import math
import signal
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from keras_transformer import files, model_folder, run_folder
from keras_transformer.data.tokenizer import Tokenizer
from keras_transformer.errors import InputError, InputWarning, say, warn
from keras_transformer.evaluation import scores
from keras_transformer.model.weights import assign_values, build_with_weights, named_weights
from keras_transformer.model_folder import Arrays, StoredModel
from keras_transformer.training import checkpoints
from keras_transformer.training.callbacks import Interrupted, Progress, Stopper
from keras_transformer.training.checkpoints import Checkpoint, History, Validation
from keras_transformer.training.distribution.cluster import Cluster
from keras_transformer.training.fitting import Fitter
from keras_transformer.training.logs import Logs
from keras_transformer.training.plan import Plan
from keras_transformer.training.preparation import Texts, prepared_corpora
from keras_transformer.translator import Translator

_SAMPLES = 5


class TrainingLoop:
    """Every process runs this in step. Only the chief has `texts`, and only it writes."""

    def __init__(self, plan: Plan, cluster: Cluster, texts: Texts | None) -> None:
        self._settings, self._regime = plan.settings, plan.regime
        self._folder, self._cluster = plan.folder, cluster
        self._texts = texts or Texts([], [])
        self._test_name = plan.data.test.name if plan.data.test else None
        if not self._folder.settings.exists():
            raise InputError(f"This worker cannot see {self._folder}. Use a shared file system.")
        tokenizer = Tokenizer.load(self._folder.tokenizer)
        corpus, self._valid = prepared_corpora(plan, tokenizer)
        config = dataclasses.replace(plan.config, vocabulary_size=tokenizer.vocabulary_size)
        self._fitter = Fitter(plan, config, cluster, corpus)
        metadata = plan.settings.source, plan.settings.target, plan.data.train.synthetic
        self._model_metadata = StoredModel(config, {}, tokenizer, *metadata)
        self._translator: Translator | None = None
        self._say(
            f"Model       {self._fitter.model.count_params():,} parameters; "
            f"{self._fitter.tokens_per_step:,.0f} tokens a step in {self._fitter.shape.describe()}"
        )

        self._step = 0
        self._history: History = []
        if folders := self._folder.checkpoints():
            newest = Checkpoint.read(folders[-1])
            self._step, self._history = newest.step, newest.history
            self._fitter.set_weights(newest.model.weights)
            self._fitter.set_state(newest.state)
            self._say(f"Resuming from step {self._step}")
        elif plan.initial_model:
            self._fitter.set_weights(plan.initial_model.weights)

    @functools.cached_property
    def _logs(self) -> Logs:
        kind = ", synthetic corpus" if self._model_metadata.synthetic else ""
        return Logs(self._folder, f"{self._settings.source} to {self._settings.target}{kind}")

    def train(self) -> None:
        """Train to the last step, or until patience runs out."""
        steps, cluster = self._regime.steps, self._cluster
        # A killed run may have written its checkpoint, but not what follows from it.
        cluster.on_chief(self._update_best_and_logs)
        stopper = Stopper(cluster)
        progress = Progress(self._step, steps, self._fitter.tokens_per_step, cluster.is_chief)
        try:
            with stopper.catching_signals():
                while self._step < steps and not self._is_out_of_patience():
                    self._train_to_next_checkpoint(stopper, progress)
        finally:
            progress.close()
            if cluster.is_chief:
                self._logs.close()

    def _train_to_next_checkpoint(self, stopper: Stopper, progress: Progress) -> None:
        every = self._regime.checkpoint_every
        goal = min(self._regime.steps, (self._step // every + 1) * every)
        logs = self._fitter.fit(self._step, goal, [stopper, progress])
        self._step += stopper.steps_taken
        weights = self._fitter.weights()
        self._check_finite(logs["loss"], *weights.values())

        row: Validation | None = None
        if self._step == goal:  # Else a signal came, and time is short.
            valid_loss = self._fitter.validation_loss(self._valid)
            self._check_finite(valid_loss)
            row = {
                "loss": logs["loss"],
                "perplexity": logs["perplexity"],
                "step": self._step,
                "regular": self._step % every == 0,
                "learning_rate": self._fitter.rate(),
                "tokens_per_second": progress.tokens_per_second,
                "valid_loss": valid_loss,
                "valid_perplexity": math.exp(valid_loss),
                "valid_bleu": None,
            }
            self._history.append(row)
        self._cluster.on_chief(lambda: self._save(weights, row))
        if self._cluster.any_worker(stopper.signal_number is not None):
            self._say(f"Stopped and saved at step {self._step}. The same command resumes the run.")
            raise Interrupted(stopper.signal_number or signal.SIGTERM)

    def _check_finite(self, *values: float | np.ndarray) -> None:
        if not all(np.isfinite(value).all() for value in values):
            raise InputError(
                f"The loss or the weights are not finite by step {self._step}. Any checkpoint in "
                f"{self._folder} is from before that. Start a run with a lower --peak-rate, more "
                "--warmup-steps, or --clip-norm 1."
            )

    def _is_out_of_patience(self) -> bool:
        patience = self._settings.patience
        if patience is None or checkpoints.validations_since_best(self._history) < patience:
            return False
        self._say(f"Stopping early: no lower validation loss in {patience} validations")
        return True

    def _save(self, weights: Arrays, row: Validation | None) -> None:
        model = dataclasses.replace(self._model_metadata, weights=weights)
        samples = []
        if row and self._texts.valid:
            sources, references = zip(*self._texts.valid, strict=True)
            with warnings.catch_warnings(action="ignore", category=InputWarning):
                translations = self._translator_with(model).translate(sources, beam_size=1)
            bleu = scores.sacrebleu_for(self._settings.target)
            row["valid_bleu"] = bleu.corpus_score(translations, [references]).score
            samples = list(zip(sources, references, translations, strict=True))[:_SAMPLES]
        Checkpoint(self._step, self._history, model, self._fitter.state()).write(self._folder)
        self._update_best_and_logs()
        if row:
            self._logs.add_events(row, samples)
            say(_describe(row))

    def _update_best_and_logs(self) -> None:
        """Bring the best model and the logs up to the newest checkpoint, and drop old ones."""
        logs = self._logs
        if not self._history:
            return
        best = self._history[-1 - checkpoints.validations_since_best(self._history)]
        if best["step"] == self._step:
            StoredModel.read(self._folder.checkpoint(self._step)).write(self._folder.best_model)
        logs.write(self._history)
        checkpoints.prune(self._folder, self._history, self._regime.average_last)

    def finish(self) -> Translator:
        """Write the final model and its results, and return it."""
        self._cluster.on_chief(self._write_final_model)
        model = StoredModel.read(self._folder.final_model)
        self._fitter.set_weights(model.weights)
        valid_loss = self._fitter.validation_loss(self._valid)
        translator = self._translator_with(model)
        self._cluster.on_chief(lambda: self._write_results(translator, valid_loss))
        return translator

    def _write_final_model(self) -> None:
        if self._step < self._regime.steps:
            say("The final model is the one with the lowest validation loss")
            StoredModel.read(self._folder.best_model).write(self._folder.final_model)
            return
        steps = checkpoints.steps_to_average(self._history, self._step, self._regime.average_last)
        whole = [step for step in steps if _is_whole(self._folder.checkpoint(step))]
        if len(whole) > 1:
            say(f"Averaging the checkpoints of steps {', '.join(map(str, whole))}")
        averaged = model_folder.average([self._folder.checkpoint(step) for step in whole])
        averaged.write(self._folder.final_model)

    def _write_results(self, translator: Translator, valid_loss: float) -> None:
        settings = self._settings
        results: dict[str, Any] = {
            "format_version": run_folder.FORMAT_VERSION,
            "steps": self._step,
            "valid_loss": valid_loss,
            "valid_unigram_entropy": self._valid.unigram_entropy,
            "synthetic": self._model_metadata.synthetic,
        }
        if self._texts.test:
            say(f"Translating {self._test_name}: {len(self._texts.test):,} sentences")
            sources, references = zip(*self._texts.test, strict=True)
            translations = translator.translate(
                sources, beam_size=settings.beam_size, length_penalty=settings.length_penalty
            )
            files.write_lines(self._folder.test_sources, sources)
            files.write_lines(self._folder.test_references, references)
            files.write_lines(self._folder.test_translations, translations)
            results |= {"test": self._test_name}
            results |= scores.evaluate(translations, references, target=settings.target)
        files.write_json(self._folder.results, results)

    def _translator_with(self, model: StoredModel) -> Translator:
        """A model of its own, on one device, so that its search is compiled just once."""
        if self._translator is None:
            built = build_with_weights(model.config, model.weights)
            self._translator = Translator(
                built, model.tokenizer, source=model.source, target=model.target
            )
            self._translator.synthetic = model.synthetic
        else:
            assign_values(named_weights(self._translator.model), model.weights)
        return self._translator

    def _say(self, message: str) -> None:
        if self._cluster.is_chief:
            say(message)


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
