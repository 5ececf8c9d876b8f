"""Validating a run's models, and comparing them with the model that the run started from."""

from typing import TypedDict

from keras_transformer.core import files
from keras_transformer.core.errors import warn
from keras_transformer.core.progress import announce
from keras_transformer.engines.opening import Opened, keras_engine
from keras_transformer.formats.corpus import Pair
from keras_transformer.model.weights import assign_values, named_weights
from keras_transformer.storage.model_folder import StoredModel
from keras_transformer.storage.run_folder import FORMAT_VERSION, RunFolder
from keras_transformer.translation import scores
from keras_transformer.translation.translator import Translator, raw_results, translator_of


class Figures(TypedDict):
    """A model's loss and BLEU on the validation set."""

    valid_loss: float
    valid_bleu: float | None


class Validator:
    """Translates the validation pairs.

    It keeps a separate copy of the model on one device, so that the search is compiled only once.
    """

    def __init__(self, pairs: list[Pair], target: str) -> None:
        self._pairs, self._target = pairs, target
        self._translator: Translator | None = None

    def translator_with(self, model: StoredModel) -> Translator:
        """Return the shared translator, after loading the weights of `model` into it."""
        if self._translator is None:
            engine = keras_engine([("the run's model", model)])
            self._translator = translator_of(Opened(engine, model.tokenizer, model))
        else:
            assign_values(named_weights(self._translator.model), model.weights)
        return self._translator

    def bleu(self, model: StoredModel) -> tuple[float | None, list[tuple[str, str, str]]]:
        """Return the greedy sacreBLEU score, and each (source, reference, translation).

        The score is None if there are no validation pairs.
        """
        if not self._pairs:
            return None, []
        sources, references = zip(*self._pairs, strict=True)
        announce(f"Translating {len(sources):,} validation sentences")
        results = raw_results(
            self.translator_with(model), sources, beam_size=1, split_sentences=False
        )
        translations = [result.text for result in results]
        score = scores.sacrebleu_for(self._target).corpus_score(translations, [references]).score
        return score, list(zip(sources, references, translations, strict=True))


def read_initial(folder: RunFolder, sentences: int) -> Figures | None:
    """The initial model's validation figures, as saved by an earlier start of this run.

    Returns None if none were saved, or if their BLEU was for another number of `sentences`.
    """
    if not folder.initial_validation.exists():
        return None
    record = files.read_json(folder.initial_validation, FORMAT_VERSION, "Delete it.")
    if record.get("valid_bleu_sentences") != sentences:
        return None
    return {"valid_loss": record["valid_loss"], "valid_bleu": record["valid_bleu"]}


def write_initial(folder: RunFolder, sentences: int, figures: Figures) -> None:
    """Save the initial model's validation figures for `read_initial`."""
    record = {"format_version": FORMAT_VERSION, "valid_bleu_sentences": sentences, **figures}
    files.write_json(folder.initial_validation, record)


def warn_if_worse(folder: RunFolder, before: Figures, after: Figures) -> None:
    """Warn if fine-tuning has made the validation loss or BLEU worse."""
    harm = []
    if after["valid_loss"] > before["valid_loss"]:
        harm.append(f"its loss rose from {before['valid_loss']:.3f} to {after['valid_loss']:.3f}")
    first, last = before["valid_bleu"], after["valid_bleu"]
    if first is not None and last is not None and last < first:
        harm.append(f"its BLEU fell from {first:.2f} to {last:.2f}")
    if harm:
        warn(
            f"{folder.final_model} validates worse than --initial-model: {' and '.join(harm)}. "
            "Keep the initial model, or train again with a lower --peak-rate or with more text."
        )


def describe(figures: Figures) -> str:
    """The figures in words."""
    bleu = "" if figures["valid_bleu"] is None else f", BLEU {figures['valid_bleu']:.1f}"
    return f"validation loss {figures['valid_loss']:.3f}{bleu}"
