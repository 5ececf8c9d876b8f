"""Validating a run's models, and comparing them with the model that the run started from."""

import itertools
import statistics
from collections.abc import Iterable
from typing import Any

from keras_transformer.core import files
from keras_transformer.core.errors import warn
from keras_transformer.core.languages import Languages
from keras_transformer.core.progress import announce
from keras_transformer.engines.opening import Opened, keras_engine
from keras_transformer.formats.corpus import Pair
from keras_transformer.model.weights import assign_values, named_weights
from keras_transformer.storage.model_folder import StoredModel
from keras_transformer.storage.run_folder import FORMAT_VERSION, RunFolder
from keras_transformer.translation import scores
from keras_transformer.translation.assembly import in_direction
from keras_transformer.translation.translator import Translator, raw_results, translator_of

# A model's `valid_loss` and `valid_bleu`. With several directions, those are the means of entries
# such as `valid_loss_en-de`.
Figures = dict[str, Any]
Samples = list[tuple[str, str, str]]  # Each has a source, its reference and its translation.


def column_of(name: str, languages: Languages) -> str:
    """The name of one direction's figure."""
    return f"{name}_{languages.name}"


def with_mean(name: str, values: dict[Languages, float]) -> Figures:
    """The figure of each direction, and their mean, in which a small direction counts as much."""
    each = {column_of(name, x): value for x, value in values.items() if len(values) > 1}
    return {name: statistics.fmean(values.values()) if values else None, **each}


class Validator:
    """Translates the validation pairs.

    It keeps a separate copy of the model on one device, so that the search is compiled only once.
    """

    def __init__(self, pairs: dict[Languages, list[Pair]]) -> None:
        self._pairs = {languages: own for languages, own in pairs.items() if own}
        self._translator: Translator | None = None

    def translator_with(self, model: StoredModel) -> Translator:
        """Return the shared translator, after loading the weights of `model` into it."""
        if self._translator is None:
            engine = keras_engine([("the run's model", model)])
            self._translator = translator_of(Opened(engine, model.tokenizer, model))
        else:
            assign_values(named_weights(self._translator.model), model.weights)
        return self._translator

    def bleu(self, model: StoredModel) -> tuple[Figures, Samples]:
        """Return the greedy sacreBLEU scores, and the translations with the directions in turn.

        `valid_bleu` is None if there are no validation pairs.
        """
        found, samples = {}, []
        if count := sum(map(len, self._pairs.values())):
            announce(f"Translating {count:,} validation sentences")
            translator = self.translator_with(model)
        for languages, pairs in self._pairs.items():
            sources, references = zip(*pairs, strict=True)
            own = for_direction(translator, languages)
            results = raw_results(own, sources, beam_size=1, split_sentences=False)
            translations = [result.text for result in results]
            bleu = scores.sacrebleu_for(languages.target)
            found[languages] = bleu.corpus_score(translations, [references]).score
            samples.append(zip(sources, references, translations, strict=True))
        in_turn = itertools.chain.from_iterable(itertools.zip_longest(*samples))
        return with_mean("valid_bleu", found), list(filter(None, in_turn))


def for_direction(translator: Translator, languages: Languages) -> Translator:
    """The translator of a run's model, for one of the run's directions."""
    return in_direction(translator, *languages) if translator.directions else translator


def read_initial(folder: RunFolder, sentences: int) -> Figures | None:
    """The initial model's validation figures, as saved by an earlier start of this run.

    Returns None if none were saved, or if their BLEU was for another number of `sentences`.
    """
    if not folder.initial_validation.exists():
        return None
    record = files.read_json(folder.initial_validation, FORMAT_VERSION, "Delete it.")
    if record.get("valid_bleu_sentences") != sentences:
        return None
    others = ("format_version", "valid_bleu_sentences")
    return {name: value for name, value in record.items() if name not in others}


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


def describe(figures: Figures, languages: Languages | None = None) -> str:
    """The figures in words: those of one direction, or else of all."""
    loss, bleu = (
        figures.get(column_of(name, languages) if languages else name)
        for name in ("valid_loss", "valid_bleu")
    )
    return f"validation loss {loss:.3f}" + ("" if bleu is None else f", BLEU {bleu:.1f}")


def describe_each(figures: Figures, directions: Iterable[Languages]) -> str:
    """A further line for each direction, if there are several."""
    own = (x for x in directions if column_of("valid_loss", x) in figures)
    return "".join(f"\n  {each.name}: {describe(figures, each)}" for each in own)
