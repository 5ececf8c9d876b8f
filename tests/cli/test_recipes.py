import argparse
import json
import runpy

import pytest

from keras_transformer.cli.recipe import compare_with_paper, plan_recipe, recipe_parser
from keras_transformer.cli.train import given_settings
from tests.helpers import ROOT, backend_free, synthetic, training_options

pytestmark = backend_free
PAPER = {"tokens_per_step": 25_000, "warmup_steps": 4_000, "label_smoothing": 0.1, "beam_size": 4}


def planned(script, *arguments):
    experiment = runpy.run_path(ROOT / "recipes" / script)["experiment"]
    options = recipe_parser(argparse.ArgumentParser()).parse_args(arguments)
    return experiment, options, plan_recipe(experiment, options, given_settings(options))


def beside_the_paper(experiment, options, plan, results, changes=()):
    published = runpy.run_path(ROOT / "recipes/wmt_en_de.py")["PAPER_BLEU"]
    plan.recorded = lambda: {"changes": [{"setting": name} for name in changes]}
    results = {"averaged_steps": range(plan.regime.average_last)} | results
    return compare_with_paper(experiment, options, plan, results, published)


@pytest.fixture
def run_script(monkeypatch, capsys):
    def run(script, *arguments):
        monkeypatch.setattr("sys.argv", [script, *map(str, arguments)])
        runpy.run_path(str(ROOT / "recipes" / script), run_name="__main__")
        return capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("script", "preset", "expected"),
    [
        ("wmt_en_de.py", "base", (37_000, 100_000, 0.1, 5, 1_500)),
        ("wmt_en_de.py", "big", (37_000, 300_000, 0.3, 20, 600)),
        ("wmt_en_fr.py", "base", (32_000, 100_000, 0.1, 5, 1_500)),
        ("wmt_en_fr.py", "big", (32_000, 300_000, 0.1, 20, 600)),
    ],
)
def test_the_settings_are_the_papers(script, preset, expected):
    options = planned(script, "--preset", preset)[2].options()
    names = ("vocabulary_size", "steps", "dropout", "average_last", "checkpoint_every")
    assert tuple(options[name] for name in names) == expected
    assert options.items() >= PAPER.items()
    assert not any(options[name] for name in ("normalize_first", "attention_dropout", "clip_norm"))


@pytest.mark.parametrize(
    ("arguments", "steps", "expected"),
    [
        (["--devices", "8", "--seed", "5"], 100_000, "ours 27.0, the paper's 27.3"),
        (["--preset", "big"], 300_000, "the paper's 28.4"),
        (["--dropout", "0.2"], 100_000, "because of: --dropout."),
        (["--patience", "2"], 30_000, "because of: --steps."),
        (["--preset", "tiny"], 3_000, "because of: --preset."),
    ],
)
def test_only_the_papers_experiment_is_set_beside_the_paper(arguments, steps, expected):
    results = {"steps": steps, "paper_bleu": 27.0, "bleu": 26.0}
    assert expected in beside_the_paper(*planned("wmt_en_de.py", *arguments), results)


def test_a_rescued_run_or_a_smaller_average_is_not_set_beside_the_paper():
    run, results = planned("wmt_en_de.py"), {"steps": 100_000, "paper_bleu": 27.0}
    assert "--peak-rate changing." in beside_the_paper(*run, results, ["peak_rate"])
    assert "fewer checkpoints." in beside_the_paper(*run, results | {"averaged_steps": [100_000]})


def test_a_row_of_table_3_is_compared_on_the_validation_set(monkeypatch):
    from tests.helpers import MODEL

    recipe, options, plan = planned("wmt_en_de.py", "--preset", "a-heads-1")
    plan.data = synthetic()
    monkeypatch.setattr(plan.folder, "checkpoints", lambda: [MODEL])
    report = beside_the_paper(recipe, options, plan, {"steps": 100_000})
    assert "newstest2013, not averaged" in report and "the paper's 24.9" in report


def test_a_dry_run_reads_and_writes_nothing(run_script, tmp_path):
    output, errors = run_script("wmt_en_de.py", "--dry-run", "--output", tmp_path / "run")
    assert all(fact in output for fact in ("63,082,496", "25,000", "1 x CPU", "newstest2014"))
    assert "warning: No GPU was found" in errors and not list(tmp_path.iterdir())


def test_a_data_folder_is_never_set_beside_the_paper(run_script, tmp_path):
    training_options(tmp_path)
    for language in ("en", "de"):
        (tmp_path / f"test.{language}").write_text("A dog.\n")
    output, _ = run_script(
        *("wmt_en_de.py", "--data-dir", tmp_path, "--output", tmp_path / "run"),
        *("--preset", "tiny", "--steps", 1, "--valid-bleu-sentences", 0),
    )
    assert (
        "sacreBLEU" in output and "Not comparable with the paper, because of: --data-dir" in output
    )


@pytest.mark.slow
def test_the_demo_learns_its_grammar(run_script, tmp_path):
    output, _ = run_script("multi30k.py", "--target", "fr", "--demo", "--output", tmp_path)
    assert "synthetic test set" in output
    assert float(output.split("sacreBLEU")[1].split()[0]) >= 90


@pytest.mark.slow
def test_the_multilingual_recipe_trains_and_reports_zero_shot(run_script, tmp_path):
    splits = {"train": synthetic().train, "val": synthetic().valid}
    splits["test_2016_flickr"] = synthetic().test
    for split, pairs in splits.items():
        english, german = zip(*list(pairs)[: 300 if split == "train" else 4], strict=True)
        french = [line[::-1] for line in english]
        for language, lines in {"en": english, "de": german, "fr": french}.items():
            (tmp_path / f"{split}.{language}").write_text("\n".join(lines))
    output, _ = run_script(
        *("multilingual.py", "--zero-shot", "--data-dir", tmp_path, "--output", tmp_path / "run"),
        *("--steps", 2, "--vocabulary-size", 400, "--valid-bleu-sentences", 0, "--beam-size", 1),
    )
    results = json.loads((tmp_path / "run/results.json").read_text())
    assert set(results["directions"]) == {"en-de", "en-fr", "de-en", "fr-en"}
    assert "de-fr zero-shot" in output and "fr-de by way of English" in output
