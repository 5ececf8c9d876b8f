"""Finished runs side by side, as in the paper's Table 3. Needs no Keras."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

from keras_transformer.core import files
from keras_transformer.core.errors import InputError, warn
from keras_transformer.storage.model_folder import StoredModel
from keras_transformer.storage.run_folder import FORMAT_VERSION, RunFolder
from keras_transformer.training import checkpoints
from keras_transformer.training.record import REMEDIES
from keras_transformer.training.settings import INCIDENTAL, OPTIONS, SEEDS
from keras_transformer.translation.significance import p_values_over_seeds

SCORES = ("valid_perplexity", "bleu", "chrf", "paper_bleu")


class FinishedRun:
    """What a run folder says about its experiment.

    Attributes:
        settings: What sets the experiment apart from others. Seeds are not among them.
        seeds: The run's `seed` and `data_seed`.
        scores: Those of `SCORES` that the run has.
    """

    def __init__(self, path: files.PathLike) -> None:
        self.folder = folder = RunFolder(path)
        if not folder.settings.exists():
            raise InputError(f"{folder} is not a run folder. Give the --output of a training run.")
        record = folder.read_settings()
        remedy = f"Finish the run {folder}, or leave it out."
        results = files.read_json(folder.results, FORMAT_VERSION, remedy)
        has_gone_on = any(x > folder.checkpoint(results["steps"]) for x in folder.checkpoints())
        if has_gone_on or results.get("changes", 0) != len(record.get("changes", [])):
            raise InputError(f"{folder} has changed since its results were written. {remedy}")
        model = StoredModel.read(folder.final_model)
        self.parameters = sum(values.size for values in model.weights.values())
        self.vocabulary = bytes(model.tokenizer)
        self.seeds = [record["options"].get(name) for name in SEEDS]
        self.settings = self._settings(record, model)
        self.valid_fingerprint = record["fixed"]["valid"]
        results["valid_perplexity"] = math.exp(results["valid_loss"])
        self.scores = {name: results[name] for name in SCORES if name in results}
        # The test of significance takes the sentences of all directions as one test set.
        tested = [x for x, own in results.get("directions", {"": results}).items() if "bleu" in own]
        self.sources: list[str] = []
        self.references: list[str] = []
        self.translations: list[str] = []
        self.targets: list[str] = []  # The language of each reference.
        for name in tested:
            sources, references, translations = map(folder.read_test_file, folder.test_files(name))
            self.sources += sources
            self.references += references
            self.translations += translations
            self.targets += [_target_of(name, record["options"]["target"])] * len(sources)
        self.names = {**record["data"], "initial_model": record["options"].get("initial_model")}

    def _settings(self, record: dict[str, Any], model: StoredModel) -> dict[str, Any]:
        defaults = {field.name: field.default for field in OPTIONS}
        # `fixed` holds the hashes of files in place of their names.
        settings = defaults | record["options"] | record["fixed"] | model.identity
        settings["test"] = record.get("test", settings.get("test"))
        settings["precision"] = record.get("precision", settings["precision"])
        settings["optimizer"] = None
        if folders := self.folder.checkpoints():
            settings["optimizer"] = checkpoints.optimizer_of(folders[-1])
        changes = [x for x in record.get("changes", []) if x["setting"] in REMEDIES]
        settings["changed"] = ", ".join(f"{x['setting']} at {x['step']}" for x in changes) or None
        # A preset only stands for other settings.
        return {n: x for n, x in settings.items() if n not in (*SEEDS, *INCIDENTAL, "preset")}


def _target_of(direction: str, targets: str | list[str]) -> str:
    """Which of a run's targets a direction has. Codes such as pt-BR have hyphens of their own."""
    codes = [targets] if isinstance(targets, str) else targets
    return max(codes, key=lambda code: (direction.endswith(f"-{code}"), len(code)))


def compare_runs(paths: Sequence[files.PathLike]) -> list[dict[str, Any]]:
    """One row for each experiment, covering all its seeds. The first run's row is the baseline."""
    groups: list[list[FinishedRun]] = []
    for run in map(FinishedRun, paths):
        # Two runs with the same settings and seeds must differ in something else, such as the
        # user's code, so they get separate rows.
        fitting = (
            group
            for group in groups
            if group[0].settings == run.settings and all(x.seeds != run.seeds for x in group)
        )
        if group := next(fitting, None):
            group.append(run)
        else:
            groups.append([run])
    firsts = [group[0] for group in groups]
    if len({(run.vocabulary, run.valid_fingerprint) for run in firsts}) > 1:
        warn(
            "The runs differ in vocabulary or validation text, so perplexities are not comparable."
        )
    shown = _differing_settings(firsts)
    return [
        {
            "runs": [str(run.folder) for run in group],
            "settings": settings,
            "parameters": group[0].parameters,
            **{name: _summary([run.scores[name] for run in group]) for name in group[0].scores},
            "bleu_p_value": p_value,
        }
        for group, settings, p_value in zip(groups, shown, _p_values(groups), strict=True)
    ]


def _differing_settings(runs: list[FinishedRun]) -> list[dict[str, Any]]:
    """For each run, its values of the settings in which any two differ."""
    names = dict.fromkeys(name for run in runs for name in run.settings)
    shown: list[dict[str, Any]] = [{} for _ in runs]
    for name in names:
        values = [run.settings.get(name) for run in runs]
        if all(value == values[0] for value in values):
            continue
        for row, run, value in zip(shown, runs, values, strict=True):
            is_hash = value and run.names.get(name)
            row[name] = f"{run.names[name]} ({value!s:.6})" if is_hash else value
    return shown


def _summary(values: list[float]) -> dict[str, Any]:
    spread = statistics.stdev(values) if len(values) > 1 else None
    return {"mean": statistics.fmean(values), "standard_deviation": spread, "values": values}


def _p_values(groups: list[list[FinishedRun]]) -> list[float | None]:
    """Each experiment's p-value against the first, or None if it lacks the first's test set."""
    baseline = groups[0][0]
    test = baseline.sources, baseline.references
    paired = [i for i, (run, *_) in enumerate(groups) if (run.sources, run.references) == test]
    if len(paired) < len(groups):
        warn(f"Not all runs have the test set of {baseline.folder}, so those have no p-value.")
    found = {}
    if baseline.references and len(paired) > 1:
        systems = [[run.translations for run in groups[index]] for index in paired]
        p_values = p_values_over_seeds(systems, baseline.references, baseline.targets)
        found = dict(zip(paired[1:], p_values, strict=True))
    return [found.get(index) for index in range(len(groups))]
