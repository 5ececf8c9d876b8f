"""The options and the report that the scripts in `recipes/` share."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from keras_transformer.cli.common import Parser, load_translator, run_command
from keras_transformer.cli.train import add_setting_arguments, given_settings, train_and_report
from keras_transformer.data.corpus import Splits
from keras_transformer.data.file_corpus import folder_splits
from keras_transformer.data.lines import read_lines
from keras_transformer.data.prepared import default_cache
from keras_transformer.data.synthetic import synthetic_splits
from keras_transformer.model_folder import checkpoint_folders
from keras_transformer.presets import find_preset
from keras_transformer.training.plan import Plan
from keras_transformer.training.settings import TrainingSettings, flag

_DEMO_SETTINGS = {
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
_FREE = "seed devices micro_batch_tokens precision patience valid_bleu_sentences cache_dir".split()


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """An experiment. `settings` override the preset, and a user's flags override both."""

    name: str
    source: str
    target: str
    download: Callable[[str, str, Path], Splits]
    file_stems: Sequence[str] = ("train", "valid", "test")
    settings: dict[str, Any] = field(default_factory=dict)
    settings_by_preset: dict[str, dict[str, Any]] = field(default_factory=dict)
    paper_bleu: dict[str, float] = field(default_factory=dict)  # By preset.
    prints_lower_cased_bleu: bool = False


def recipe_parser(description: str | None) -> Parser:
    parser = Parser(description=description)
    data = parser.add_mutually_exclusive_group()
    data.add_argument("--data-dir", type=Path, metavar="DIR", help="read the text from this folder")
    data.add_argument(
        "--demo", action="store_true", help="a short run on a synthetic corpus, with no download"
    )
    parser.add_argument("--output", type=Path, metavar="RUN", help="the run folder (under runs/)")
    add_setting_arguments(parser)
    return parser


def run_recipe(recipe: Recipe, options: argparse.Namespace) -> None:
    run_command(lambda: _run(recipe, options))


def _run(recipe: Recipe, options: argparse.Namespace) -> None:
    plan = plan_recipe(recipe, options, given_settings(options))
    results = train_and_report(plan, options.dry_run)
    if results and options.demo:
        print("These scores are on synthetic sentences. They show only that the pipeline works.")
    elif results and recipe.paper_bleu:
        print(beside_the_paper(recipe, options, plan, results))
    elif results and recipe.prints_lower_cased_bleu:
        from keras_transformer.evaluation.scores import lower_cased_bleu

        translations, references = (
            list(read_lines(plan.output / f"test.{kind}.txt"))
            for kind in ("translation", "reference")
        )
        score = lower_cased_bleu(translations, references, recipe.target)
        print(f"lc.tok BLEU{score:6.2f}  lower-cased Moses tokens, as papers on Multi30k report")


def beside_the_paper(
    recipe: Recipe, options: argparse.Namespace, plan: Plan, results: dict[str, Any]
) -> str:
    preset = plan.settings.preset
    table_3 = find_preset(preset).table_3_bleu if recipe.target == "de" else None
    papers = plan_recipe(recipe, options, {"preset": preset}).options()
    ours = plan.options() | {"steps": results["steps"]}
    differences = [flag(name) for name in ours if ours[name] != papers[name] and name not in _FREE]
    if preset not in recipe.paper_bleu and not table_3:
        differences.insert(0, "--preset")
    if options.data_dir:
        differences.insert(0, "--data-dir")
    if differences:
        return f"Not comparable with the paper, because of: {', '.join(differences)}."
    if preset in recipe.paper_bleu:
        score, published = results["paper_bleu"], recipe.paper_bleu[preset]
        return f"Paper BLEU on newstest2014: ours {score:.1f}, the paper's {published} ({preset})"
    score = _table_3_bleu(plan)
    return f"Paper BLEU on newstest2013, not averaged: ours {score:.1f}, the paper's {table_3}"


def _table_3_bleu(plan: Plan) -> float:
    from keras_transformer.evaluation.scores import paper_bleu

    sources, references = zip(*plan.data.valid, strict=True)
    translations = load_translator(checkpoint_folders(plan.output)[-1]).translate(sources)
    return paper_bleu(translations, references, plan.settings.target)


def plan_recipe(recipe: Recipe, options: argparse.Namespace, given: dict[str, Any]) -> Plan:
    languages = (recipe.source, recipe.target)
    preset = given.get("preset", recipe.settings.get("preset", "base"))
    settings = recipe.settings | recipe.settings_by_preset.get(preset, {})
    name = f"{recipe.name}-{preset}"
    if options.demo:
        data, name = synthetic_splits(recipe.target), f"synthetic-{'-'.join(languages)}"
        # The demo's own sizes suit only its own preset.
        settings = _DEMO_SETTINGS if given.get("preset", "tiny") == "tiny" else {"max_length": 32}
    elif options.data_dir:
        data = folder_splits(options.data_dir, *languages, recipe.file_stems)
    else:
        data = recipe.download(*languages, Path(options.cache_dir or default_cache()))
    return Plan(
        TrainingSettings(
            source=recipe.source,
            target=recipe.target,
            output=options.output or Path("runs", name),
            **data._asdict(),
            **(settings | given),
        )
    )
