"""The end of a run: its final model, and its results on the validation and test sets."""

from pathlib import Path
from typing import Any, NamedTuple

from keras_transformer.core import files
from keras_transformer.core.errors import InputError, warn
from keras_transformer.core.progress import announce, say
from keras_transformer.formats.corpus import Pair
from keras_transformer.storage import model_folder
from keras_transformer.storage.model_folder import StoredModel
from keras_transformer.storage.run_folder import FORMAT_VERSION, RunFolder
from keras_transformer.training.plan import Plan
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


def write_results(
    plan: Plan, translator: Translator, test: list[Pair], figures: dict[str, Any]
) -> None:
    """Translate and score the test pairs, and write the scores with the other `figures`."""
    folder, results = plan.folder, {"format_version": FORMAT_VERSION, **figures}
    texts: dict[Path, list[str]] = {}
    if plan.data.test:
        say(f"Translating {plan.data.test.name}: {len(test):,} sentences")
        sources, references = map(list, zip(*test, strict=True))
        warn_briefly(reviewed := raw_results(translator, sources, split_sentences=False))
        translations = [result.text for result in reviewed]
        texts = dict(zip(folder.test_files, (sources, references, translations), strict=True))
        results |= {"test": plan.data.test.name}
        results |= scores.evaluate(translations, references, target=plan.settings.target)
    earlier = {path: folder.read_test_file(path) for path in folder.test_files if path.exists()}
    if earlier and earlier != texts:
        _keep_earlier(folder)
    for path, lines in texts.items():
        files.write_lines(path, lines)
    files.write_json(folder.results, results)


def _keep_earlier(folder: RunFolder) -> None:
    say(f"The run's earlier model and results are kept in {folder.keep_final_model()}")
