"""A run's settings.json: the settings in force, and each change that a resumed run has made."""

from typing import Any, TypedDict

from keras_transformer.core import files
from keras_transformer.core.errors import InputError, flag
from keras_transformer.storage.run_folder import FORMAT_VERSION
from keras_transformer.training.history import History, Measure
from keras_transformer.training.plan import Plan
from keras_transformer.training.settings import OPTIONS

REMEDIES = ("peak_rate", "warmup_steps", "clip_norm", "data_seed")  # For a run that has diverged.
_KNOWN_BY_CONTENT = ("train", "valid", "initial_model", "tokenizer")


class Change(TypedDict):
    """A setting that has had another value since `step`."""

    step: int
    setting: str
    before: Any
    after: Any


def check_same_settings(plan: Plan, history: History) -> None:
    """Refuse to resume if a setting has changed that must not."""
    before = _with_defaults(plan, plan.recorded().get("fixed", {}))
    now = plan.fixed_options()
    # A flag may override the precision that "auto" chose, as on a machine that lacks it.
    if "auto" in (before["precision"], now["precision"]):
        del now["precision"]
    # If no callback ever logged the --best-by metric, its name was a mistake, so it may change.
    measure = Measure.parse(before["best_by"])
    if measure.needs_a_callback and not any(measure.column in row for row in history):
        del now["best_by"]
    changes = [
        f"{flag(name)} has other content"
        if name in _KNOWN_BY_CONTENT
        else f"{flag(name)} was {before.get(name)}, now {value}"
        for name, value in now.items()
        if before.get(name) != value
    ]
    if changes:
        raise InputError(
            f"{plan.folder} holds a run with other settings: {'; '.join(changes)}. "
            "Restore them to resume it, or choose another --output."
        )


def changed_settings(plan: Plan) -> dict[str, tuple[Any, Any]]:
    """The old and the new value of each setting that differs from the run's previous start."""
    record, now = plan.recorded(), plan.options()
    before = _with_defaults(plan, record.get("options", {}))
    names = [x.name for x in OPTIONS if x.metadata["may_change"] and x.name != "cache_dir"]
    changed = {x: (before[x], now[x]) for x in (*names, "precision") if before[x] != now[x]}
    test = plan.data.test
    if record.get("test", record.get("fixed", {}).get("test")) != (test and test.fingerprint):
        changed["test"] = record.get("data", {}).get("test"), test and test.name
    return changed


def describe(change: Change) -> str:
    """The change in words."""
    before, after = ("unset" if x is None else x for x in (change["before"], change["after"]))
    return f"From step {change['step']:,} on, {flag(change['setting'])} is {after}, not {before}"


def write(plan: Plan, precision: str, row_length: int, changes: list[Change]) -> None:
    """Record the plan's settings, and add `changes` to those of the run's earlier starts."""
    earlier = plan.recorded().get("changes", []) if plan.folder.has_models() else []
    record = {
        "format_version": FORMAT_VERSION,
        "data": {name: corpus and corpus.name for name, corpus in plan.data._asdict().items()},
        "options": plan.options(),
        "fixed": plan.fixed_options(),
        "test": plan.data.test and plan.data.test.fingerprint,
        "holdout_seed": plan.holdout_seed,
        "cleans_languages": plan.cleans_languages,
        "precision": precision,
        "row_length": row_length,
        "changes": earlier + changes,
    }
    files.write_json(plan.folder.settings, record)


def _with_defaults(plan: Plan, recorded: dict[str, Any]) -> dict[str, Any]:
    """An option that did not exist when the run started counts as having had its default."""
    return {field.name: field.default for field in OPTIONS} | vars(plan.default_config) | recorded
