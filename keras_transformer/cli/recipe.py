"""The command line of a recipe: a script that says what to train, and on which corpus."""

import argparse
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from keras_transformer.cli.common import Parser, run_command
from keras_transformer.cli.opening import load_translator
from keras_transformer.cli.train import (
    add_setting_arguments,
    folder_for_seed,
    given_settings,
    train_and_report,
)
from keras_transformer.core.errors import flag
from keras_transformer.core.presets import find_preset
from keras_transformer.formats.corpus import Splits
from keras_transformer.formats.lines import read_lines
from keras_transformer.training.data.synthetic import synthetic_splits
from keras_transformer.training.plan import Plan
from keras_transformer.training.record import REMEDIES
from keras_transformer.training.settings import INCIDENTAL, SEEDS, TrainingSettings
from keras_transformer.training.user_code import BuildModel, BuildOptimizer, UserCode
from keras_transformer.translation import scores
from keras_transformer.translation.translator import raw_results

Experiment = Callable[[argparse.Namespace], TrainingSettings]

_DEMO_SETTINGS: dict[str, Any] = {
    "preset": "tiny",
    "hidden_dim": 64,
    "intermediate_dim": 128,
    "dropout": 0.0,
    "max_length": 32,
    "tokens_per_step": 512,
    "steps": 500,
    "warmup_steps": 100,
    "peak_rate": 0.006,
    "moving_average": 0.98,
    "checkpoint_every": 250,
    "valid_bleu_sentences": 32,
}

# Settings in which a run may differ and still be the paper's experiment.
_FREE = (*SEEDS, *INCIDENTAL, "precision", "patience")


def run_recipe(
    experiment: Experiment,
    parser: argparse.ArgumentParser,
    *,
    paper_bleu: Mapping[str, float] | None = None,
    lower_cased_bleu: bool = False,
    build_model: BuildModel | None = None,
    build_optimizer: BuildOptimizer | None = None,
    callbacks: Sequence[Any] = (),
) -> argparse.Namespace | None:
    """Run a script as a command that trains, resumes and reports like `keras-transformer train`.

    It takes a flag for every training setting, and `--data-dir`, `--output`, `--dry-run`, `--demo`.
    It returns the flags, with the finished run's folder as `output`. It returns None after a dry
    run or a demo, and in any process but the chief.

    Args:
        experiment: Takes the parsed flags and returns `TrainingSettings`. The user's flags then
            override those.
        parser: The script's description, and any flags of its own.
        paper_bleu: The paper's result for each preset. The run's BLEU is printed beside it if
            the user changed neither the data nor the settings.
        lower_cased_bleu: Also print the BLEU of lower-cased Moses tokens, as used for Multi30k.
        build_model: As in `train`.
        build_optimizer: As in `train`.
        callbacks: As in `train`.

    Example:
        >>> import sys
        >>> import keras_transformer as kt
        >>> def experiment(options):
        ...     splits = kt.datasets.multi30k("de", data_dir=options.data_dir)._asdict()
        ...     return TrainingSettings(source="en", target="de", output="run", **splits)
        >>> sys.argv = ["my_recipe.py", "--preset", "tiny", "--dry-run"]
        >>> run_recipe(experiment, argparse.ArgumentParser())  # doctest: +ELLIPSIS
        --source                en
        ...
    """
    options = recipe_parser(parser).parse_args()

    is_finished = False

    def run() -> None:
        nonlocal is_finished
        plan = plan_recipe(experiment, options, given_settings(options))
        plan.code = UserCode(build_model, build_optimizer, callbacks)
        if not (results := train_and_report(plan, options.dry_run)):
            return
        if options.demo:
            print("These scores are on synthetic text. They show only that the pipeline works.")
            return
        is_finished, options.output = True, plan.folder.path
        has_one_test_set = plan.data.test and not plan.is_multilingual
        if has_one_test_set and paper_bleu:
            print(compare_with_paper(experiment, options, plan, results, paper_bleu))
        elif has_one_test_set and lower_cased_bleu:
            _, references, translations = (list(read_lines(x)) for x in plan.folder.test_files())
            ((_, target),) = plan.corpora.directions
            score = scores.lower_cased_bleu(translations, references, target)
            print(f"lc.tok BLEU{score:6.2f}  lower-cased Moses tokens, as in papers on Multi30k")

    run_command(run)
    return options if is_finished else None


def recipe_parser(own: argparse.ArgumentParser) -> Parser:
    """The script's own flags, with those that every recipe has."""
    parser = Parser(description=own.description, parents=[own], add_help=False)
    data = parser.add_mutually_exclusive_group()
    data.add_argument("--data-dir", type=Path, metavar="DIR", help="read the text from this folder")
    data.add_argument(
        "--demo", action="store_true", help="a short run on a synthetic corpus, with no download"
    )
    parser.add_argument("--output", type=Path, metavar="RUN", help="the run folder (under runs/)")
    add_setting_arguments(parser)
    return parser


def plan_recipe(experiment: Experiment, options: argparse.Namespace, given: dict[str, Any]) -> Plan:
    """Plan the experiment or its demo. The `given` settings override the experiment's."""
    settings = experiment(options)
    if options.demo:
        # The demo's sizes and rates suit only the preset tiny.
        sizes = _DEMO_SETTINGS if given.get("preset", "tiny") == "tiny" else {"max_length": 32}
        settings = TrainingSettings(**_demo_text(settings), **sizes)
    seeds = given.get("seed", settings.seed), settings.seed
    folder = options.output or folder_for_seed(settings.output, *seeds)
    return Plan(dataclasses.replace(settings, output=folder, **given))


def _demo_text(settings: TrainingSettings) -> dict[str, Any]:
    """The demo's languages, corpora and folder."""
    directions = settings.directions
    # Each corpus of a multilingual run serves both directions between its languages.
    pairs = directions if len(directions) == 1 else sorted({tuple(sorted(x)) for x in directions})
    splits = [synthetic_splits(target, source) for source, target in pairs]
    data = {
        name: corpora[0] if len(corpora) == 1 else corpora
        for name, corpora in zip(Splits._fields, map(list, zip(*splits, strict=True)), strict=True)
    }
    name = directions[0].name if len(directions) == 1 else "multilingual"
    return data | {
        "source": settings.source,
        "target": settings.target,
        "output": f"runs/synthetic-{name}",
    }


def compare_with_paper(
    experiment: Experiment,
    options: argparse.Namespace,
    plan: Plan,
    results: dict[str, Any],
    paper_bleu: Mapping[str, float],
) -> str:
    """Our BLEU beside the paper's, or the flags that make the two incomparable."""
    preset, ((_, target),) = plan.settings.preset, plan.corpora.directions
    table_3 = find_preset(preset).table_3_bleu if target == "de" else None
    papers = plan_recipe(experiment, options, {"preset": preset}).options()
    ours = plan.options() | {"steps": results["steps"]}
    differences = [flag(name) for name in ours if ours[name] != papers[name] and name not in _FREE]
    changed = {change["setting"] for change in plan.recorded().get("changes", [])}
    differences += [f"{flag(x)} changing" for x in REMEDIES if x in changed and x not in _FREE]
    if len(results["averaged_steps"]) < papers["average_last"]:
        differences.append("an average of fewer checkpoints")
    differences += [name for name in ("build_model", "build_optimizer") if getattr(plan.code, name)]
    if preset not in paper_bleu and not table_3:
        differences.insert(0, "--preset")
    if options.data_dir:
        differences.insert(0, "--data-dir")
    if differences:
        return f"Not comparable with the paper, because of: {', '.join(differences)}."
    if preset in paper_bleu:
        score, published = results["paper_bleu"], paper_bleu[preset]
        return f"Paper BLEU on newstest2014: ours {score:.1f}, the paper's {published} ({preset})"
    sources, references = zip(*plan.data.valid, strict=True)
    last = load_translator(plan.folder.checkpoints()[-1])
    reviewed = raw_results(last, sources, split_sentences=False)
    translations = [result.text for result in reviewed]
    score = scores.paper_bleu(translations, [references], target)
    return f"Paper BLEU on newstest2013, not averaged: ours {score:.1f}, the paper's {table_3}"
