"""The end of a run: its final model, and its results on the validation and test sets."""

import statistics
from pathlib import Path
from typing import Any, NamedTuple

from keras_transformer.core import files
from keras_transformer.core.errors import InputError, warn
from keras_transformer.core.languages import Languages
from keras_transformer.core.progress import announce, say
from keras_transformer.formats.corpus import Pair
from keras_transformer.storage import model_folder
from keras_transformer.storage.model_folder import StoredModel
from keras_transformer.storage.run_folder import FORMAT_VERSION, RunFolder
from keras_transformer.text.detection import other_language
from keras_transformer.training.corpora import Corpora
from keras_transformer.training.plan import Plan
from keras_transformer.training.validation import Figures, column_of, for_direction
from keras_transformer.translation import scores
from keras_transformer.translation.results import warn_briefly
from keras_transformer.translation.translator import Translator, raw_results

# An average whose validation loss is this many nats above the last checkpoint's is clearly worse.
# That is 2% of perplexity. Within this margin, the run ends with the average, as the paper does.
CLEARLY_WORSE = 0.02


class Candidate(NamedTuple):
    """A model that may become the final one, and the steps of the checkpoints that it is from."""

    model: StoredModel
    steps: list[int]


def averaged(folder: RunFolder, steps: list[int]) -> Candidate:
    """The mean of the checkpoints of `steps` (section 6.1), without those that are lost."""
    whole = [step for step in steps if _is_whole(folder.checkpoint(step))]
    if len(whole) > 1:
        announce(f"Averaging the checkpoints of steps {', '.join(map(str, whole))}")
    folders = [folder.checkpoint(step) for step in whole]
    return Candidate(model_folder.average(folders, StoredModel.read), whole)


def _is_whole(folder: Path) -> bool:
    try:
        StoredModel.read(folder)
    except InputError:
        warn(f"The checkpoint {folder} is missing or damaged, and is left out of the average.")
        return False
    return True


def write_final_model(folder: RunFolder, model: StoredModel) -> None:
    """Write the final model. If it replaces another, keep that one with its results."""
    if folder.final_model.exists() and not _holds(folder.final_model, model):
        _keep_earlier(folder)
    model.write(folder.final_model)


def _holds(folder: Path, model: StoredModel) -> bool:
    """Whether the folder's model has these weights and this search."""
    try:
        return StoredModel.read(folder).computes_like(model)
    except InputError:
        return False


def figures_by_direction(
    corpora: Corpora, sizes: list[int], final: Figures, initial: Figures
) -> dict[str, dict[str, Any]]:
    """Each direction's size, its share of a step and its validation figures."""
    pairs, shares = corpora.by_direction(sizes), corpora.fractions_of_a_step(sizes)
    found = {}
    for languages in corpora.directions:
        own = {"train_pairs": pairs[languages], "share": shares[languages]}
        for prefix, figures, name in (
            ("", final, "valid_loss"),
            ("", final if initial else {}, "valid_bleu"),
            ("initial_", initial, "valid_loss"),
            ("initial_", initial, "valid_bleu"),
        ):
            if (column := column_of(name, languages)) in figures:
                own[prefix + name] = figures[column]
        found[languages.name] = own
    return found


def write_results(
    plan: Plan, translator: Translator, test: dict[Languages, list[Pair]], figures: dict[str, Any]
) -> None:
    """Translate and score the test pairs, and write the scores with the other `figures`."""
    folder, results = plan.folder, {"format_version": FORMAT_VERSION, **figures}
    texts: dict[Path, list[str]] = {}
    scored = []
    for languages, pairs in test.items():
        name = languages.name if plan.is_multilingual else ""
        say(f"Translating {name or plan.corpora.test[languages].name}: {len(pairs):,} sentences")
        sources, references = map(list, zip(*pairs, strict=True))
        own = for_direction(translator, languages)
        warn_briefly(reviewed := raw_results(own, sources, split_sentences=False))
        translations = [result.text for result in reviewed]
        texts |= zip(folder.test_files(name), (sources, references, translations), strict=True)
        scored.append(scores.evaluate(translations, references, target=languages.target))
        if name:
            wrong = sum(bool(other_language(x, languages.target)) for x in translations)
            results["directions"][name] |= scored[-1] | {"wrong_language": wrong}
    if plan.data.test:
        results |= {"test": plan.data.test.name}
        results |= _means(scored) if plan.is_multilingual else scored[0]
    earlier = {path: folder.read_test_file(path) for path in folder.written_test_files()}
    if earlier and earlier != texts:
        _keep_earlier(folder)
    for path, lines in texts.items():
        files.write_lines(path, lines)
    files.write_json(folder.results, results)


def _means(scored: list[dict[str, Any]]) -> dict[str, Any]:
    names = ("bleu", "chrf", "paper_bleu")
    means = {name: statistics.fmean(each[name] for each in scored) for name in names}
    return means | {"sentences": sum(each["sentences"] for each in scored)}


def _keep_earlier(folder: RunFolder) -> None:
    say(f"The run's earlier model and results are kept in {folder.keep_final_model()}")
