"""`compare`, on copies of one run whose settings and translations are replaced."""

import json
import random
import shutil

import numpy as np
import pytest
import sacrebleu

from keras_transformer.translation.significance import compare, p_values_over_seeds
from tests.helpers import backend_free, synthetic, train

pytestmark = backend_free
SOURCES, REFERENCES = map(list, zip(*synthetic().test.pairs[:60], strict=True))


def damaged(share, seed):
    chance = random.Random(seed)
    return [" ".join(x for x in line.split() if chance.random() > share) for line in REFERENCES]


def bleu(lines):
    return sacrebleu.corpus_bleu(lines, [REFERENCES]).score


def test_one_seed_each_gives_sacrebleus_paired_bootstrap():
    systems = [damaged(0.2, 0), damaged(0.22, 1), damaged(0.3, 2)]
    theirs = compare(list(zip("abc", systems, strict=True)), [REFERENCES], "de")["systems"]
    ours = p_values_over_seeds(
        [[each] for each in (*systems, systems[0])], REFERENCES, ["de"] * len(REFERENCES)
    )
    assert ours == pytest.approx([*(row["bleu_p_value"] for row in theirs[1:]), 1], abs=0.003)


def test_a_difference_within_the_spread_of_seeds_is_not_significant():
    baseline, other = [damaged(0.05, 0), damaged(0.4, 1)], [damaged(0.3, 2)]
    assert (
        p_values_over_seeds([baseline[:1], other], REFERENCES, ["de"] * len(REFERENCES))[0] < 0.01
    )
    assert p_values_over_seeds([baseline, other], REFERENCES, ["de"] * len(REFERENCES))[0] > 0.05


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    train(folder := tmp_path_factory.mktemp("trained"), steps=1)
    return folder / "run"


def copy_of(run, folder, lines, **options):
    shutil.copytree(run, folder)
    for name, text in (("source", SOURCES), ("reference", REFERENCES), ("translation", lines)):
        (folder / f"test.{name}.txt").write_text("\n".join(text) + "\n")
    record, results = (json.loads((run / x).read_text()) for x in ("settings.json", "results.json"))
    record["fixed"] |= options
    record["options"] |= options
    (folder / "settings.json").write_text(json.dumps(record))
    (folder / "results.json").write_text(json.dumps(results | {"bleu": bleu(lines)}))
    return folder


def test_seeds_share_a_row_and_settings_tell_rows_apart(trained, tmp_path, run_cli):
    lines = [damaged(0.1, 0), damaged(0.5, 1), damaged(0.12, 2), damaged(0.1, 3)]
    options = [{}, {"label_smoothing": 0.0}, {"seed": 2, "devices": 8}, {}]
    runs = [copy_of(trained, tmp_path / f"run-{i}", lines[i], **options[i]) for i in range(4)]
    first, second, same_seed = json.loads(run_cli("compare", *runs, runs[0], "--json")[1])
    assert [first["runs"], same_seed["runs"]] == [[str(runs[0]), str(runs[2])], [str(runs[3])]]
    assert [x["settings"] for x in (first, second)] == [{"label_smoothing": x} for x in (0.1, 0)]
    scores = [bleu(lines[0]), bleu(lines[2])]
    assert first["bleu_p_value"] is None and second["bleu_p_value"] < 0.01
    heading, row, *_ = run_cli("compare", *runs)[1].splitlines()
    assert heading.split() == "run label_smoothing parameters seeds perplexity sacreBLEU p".split()
    assert f"{np.mean(scores):.2f} ± {np.std(scores, ddof=1):.2f}" in row and "baseline" in row


def test_other_test_sets_and_unfinished_runs_are_named(trained, tmp_path, run_cli):
    scored = copy_of(trained, tmp_path / "scored", damaged(0.1, 0), label_smoothing=0.0)
    status, output, errors = run_cli("compare", scored, trained, "--json")
    assert status == 0 and "no p-value" in errors and json.loads(output)[1]["bleu_p_value"] is None
    (scored / "results.json").unlink()
    status, _, errors = run_cli("compare", trained, scored)
    assert status == 2 and f"Finish the run {scored}" in errors


def test_each_line_is_split_into_words_by_the_rules_of_its_language():
    # Without the Chinese tokeniser, each of these lines would be one word that matches nothing.
    references = [f"{number}只狗在草地上跑步" for number in range(40)]
    near, far = [x[:-1] for x in references], [x[:4] + "看见一只猫" for x in references]
    english = ["A dog runs on the grass."]
    systems, targets = [[english + near], [english + far]], ["en"] + ["zh"] * 40
    assert p_values_over_seeds(systems, english + references, targets)[0] < 0.01
