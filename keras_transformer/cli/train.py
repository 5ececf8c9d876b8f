"""Train a model on your own files, or resume its run."""

import argparse
import dataclasses
import json
import typing
from pathlib import Path
from typing import Any

from keras_transformer.cli.common import add_import_option
from keras_transformer.core.errors import InputError, flag
from keras_transformer.core.files import PathLike
from keras_transformer.storage.run_folder import RunFolder
from keras_transformer.training.fine_tuning import with_languages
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
    for side, example in (("--source", "en"), ("--target", "de")):
        help = f"such as {example}, or several for a multilingual model (from --initial-model)"
        parser.add_argument(side, nargs="+", metavar="LANG", help=help)
    parser.add_argument("--output", type=Path, metavar="RUN", help="the run folder (under runs/)")
    add_import_option(parser)
    add_setting_arguments(parser)


def add_setting_arguments(parser: argparse.ArgumentParser) -> None:
    """Add `--dry-run`, and a flag for each option of `TrainingSettings`."""
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="print the settings, parameter count and devices, without training",
    )
    group = parser.add_argument_group(
        "settings",
        "Settings that you leave out come from the preset or, in fine-tuning, from the model and "
        "the size of the corpus.",
    )
    for field in OPTIONS:
        kind: Any = (typing.get_args(field.type) or [field.type])[0]
        default = "" if field.default is None or kind is bool else f" ({field.default})"
        how: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
        if field.name == "columns":
            how = {"nargs": 2, "metavar": ("SOURCE", "TARGET")}
        elif typing.get_origin(kind):
            how = {"type": float, "nargs": "+", "metavar": "X"}
        elif kind is not bool:
            how = {"type": kind, "metavar": {int: "N", float: "X", str: "NAME"}[kind]}
        if field.name == "prefix":
            how["metavar"] = "TEXT"
        group.add_argument(flag(field.name), help=field.metadata["help"] + default, **how)


def given_settings(options: argparse.Namespace) -> dict[str, Any]:
    """The settings whose flags the user passed."""
    values = {field.name: getattr(options, field.name) for field in OPTIONS}
    return {name: value for name, value in values.items() if value is not None}


def run(options: argparse.Namespace) -> None:
    """Run the command."""
    if options.modules and not options.initial_model:
        raise InputError(
            "--import serves only to open an --initial-model. To train a new model of your own "
            "class, pass build_model to kt.train or kt.run_recipe."
        )
    knows_its_task = options.initial_model or options.prefix is not None
    if not (options.source and options.target) and not knows_its_task:
        raise InputError("Pass --source and --target, such as en and de.")
    data = {name: getattr(options, name) for name in ("train", "valid", "test")}
    data |= {"source": options.source or "", "target": options.target or "", "output": ""}
    settings = with_languages(TrainingSettings(**data, **given_settings(options)))
    corpus_name = options.train[0].name.lstrip(".").partition(".")[0]
    sides = ("+".join(dict.fromkeys(side)) for side in zip(*settings.directions, strict=True))
    usual = Path("runs", "-".join([corpus_name, *sides]))
    output = options.output or folder_for_seed(usual, settings.seed, TrainingSettings.seed)
    train_and_report(Plan(dataclasses.replace(settings, output=output)), options.dry_run)


def folder_for_seed(usual: PathLike, seed: int, usual_seed: int) -> PathLike:
    """The run folder. Another seed gets `-seed-N`, unless `usual` already holds its run."""
    run = RunFolder(usual)
    if seed == usual_seed or (run.has_models() and run.read_settings()["options"]["seed"] == seed):
        return usual
    return run.path.with_name(f"{run.path.name}-seed-{seed}")


def train_and_report(plan: Plan, is_dry_run: bool) -> dict[str, Any] | None:
    """Train and print the results. Only the chief returns them; a dry run has none."""
    from keras_transformer.training.run import dry_run, run_plan
    from keras_transformer.translation.scores import describe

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
    if "initial_valid_loss" in results:
        change = f"loss {results['initial_valid_loss']:.3f} to {results['valid_loss']:.3f}"
        if results["valid_bleu"] is not None:
            change += (
                f", greedy BLEU {results['initial_valid_bleu']:.1f} to {results['valid_bleu']:.1f}"
            )
        print(f"Validation before and after fine-tuning: {change}")
    if "bleu" in results:
        table = _table(results) if "directions" in results else describe(results)
        print(f"Scores on {results['test']}:\n{table}")
    return results


def _table(results: dict[str, Any]) -> str:
    """The test scores of each direction, and their means."""
    rows = {name: own for name, own in results["directions"].items() if "bleu" in own}
    wrong = sum(own["wrong_language"] for own in rows.values())
    rows["mean"] = results | {"wrong_language": wrong}
    width = max(map(len, rows))
    lines = [f"{'':<{width}}  sacreBLEU    chrF  in another language"]
    for name, own in rows.items():
        counts = f"{own['wrong_language']:,} of {own['sentences']:,}"
        lines.append(f"{name:<{width}}  {own['bleu']:9.2f}  {own['chrf']:6.2f}  {counts}")
    return "\n".join(lines)
