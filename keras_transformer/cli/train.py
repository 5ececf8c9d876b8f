"""Train a model on your own files, or resume its run."""

import argparse
import json
import typing
from pathlib import Path
from typing import Any

from keras_transformer.errors import flag
from keras_transformer.training.plan import Plan
from keras_transformer.training.settings import OPTIONS, TrainingSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    data: dict[str, Any] = {"nargs": "+", "action": "extend", "type": Path, "metavar": "FILE"}
    parser.add_argument(
        "--train", required=True, help="one or more corpora, in any known format", **data
    )
    parser.add_argument("--valid", help="validation text (a sample held out of --train)", **data)
    parser.add_argument("--test", help="text to translate and score at the end", **data)
    parser.add_argument("--source", required=True, metavar="LANG", help="such as en")
    parser.add_argument("--target", required=True, metavar="LANG", help="such as de")
    parser.add_argument("--output", required=True, type=Path, metavar="RUN", help="the run folder")
    add_setting_arguments(parser)


def add_setting_arguments(parser: argparse.ArgumentParser) -> None:
    """Add `--dry-run`, and a flag for each option of `TrainingSettings`."""
    parser.add_argument(
        "--dry-run", action="store_true", help="print the settings, parameters and devices; stop"
    )
    group = parser.add_argument_group("settings", "The preset supplies those that are left out.")
    for field in OPTIONS:
        kind: Any = (typing.get_args(field.type) or [field.type])[0]
        default = "" if field.default is None else f" ({field.default})"
        how: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
        if kind is not bool:
            how = {"type": kind, "metavar": {int: "N", float: "X", str: "NAME"}[kind]}
        group.add_argument(flag(field.name), help=field.metadata["help"] + default, **how)


def given_settings(options: argparse.Namespace) -> dict[str, Any]:
    """The settings whose flags the user passed."""
    values = {field.name: getattr(options, field.name) for field in OPTIONS}
    return {name: value for name, value in values.items() if value is not None}


def run(options: argparse.Namespace) -> None:
    """Run the command."""
    names = ("source", "target", "train", "valid", "test", "output")
    data = {name: getattr(options, name) for name in names}
    train_and_report(Plan(TrainingSettings(**data, **given_settings(options))), options.dry_run)


def train_and_report(plan: Plan, is_dry_run: bool) -> dict[str, Any] | None:
    """Train and print the results. Only the chief returns them; a dry run has none."""
    from keras_transformer.evaluation.scores import describe
    from keras_transformer.training.run import dry_run, run_plan

    if is_dry_run:
        print(dry_run(plan))
        return None
    _, cluster = run_plan(plan)
    if not cluster.is_chief:
        return None
    results = json.loads(plan.folder.results.read_bytes())
    print(f"Model after {results['steps']:,} steps: {plan.folder.final_model}")
    print(
        f"Loss on {plan.data.valid.name}: {results['valid_loss']:.3f} "
        f"(unigram entropy {results['valid_unigram_entropy']:.3f})"
    )
    if "bleu" in results:
        print(f"Scores on {results['test']}:\n{describe(results)}")
    return results
